//! Compares one row of a register with one stored record.

use muster_model::{
    Json, Value, excerpt,
    reconciliation::FindingKind::{self, ContentDiffers, UnitDiffers},
    record::Record,
    thing::{Property, Scaling},
    time::{self, SECOND_MS},
};

use super::resolve::Target;
use crate::{
    reconciliation::register::{Row, readings_of},
    registry::Known,
};

/// A source's clock and its gateway's stamp may be this far apart.
pub const CLOCK_SLACK_MS: i64 = 2 * SECOND_MS;
/// A spreadsheet saves about ten digits.
const TOLERANCE: f64 = 1e-9;

pub type Difference = (FindingKind, String);

pub fn compare_time(row: &Row, record: &Record) -> Option<Difference> {
    let time = row.time.filter(|_| !record.bad_clock)?;
    (time.ms.abs_diff(record.time_ms) > time.precision_ms.max(CLOCK_SLACK_MS).unsigned_abs()).then(
        || {
            let [listed, stored] = [time.ms, record.time_ms].map(time::rfc3339);
            (
                ContentDiffers,
                format!("its time is {listed} in the register and {stored} in history"),
            )
        },
    )
}

/// The first value that differs, or else the first unit.
pub fn compare_values(
    row: &Row,
    target: &Target,
    device: &Known,
    record: &Record,
) -> Option<Difference> {
    let (cells, mut other_unit) = (Vec::from_iter(row.values()), None);
    for column in &target.columns {
        let Some(text) = cells.get(column.place).copied().filter(|text| !text.is_empty()) else {
            continue;
        };
        let name = match (&column.property, &record.values[..]) {
            (Some(name), _) | (None, [(name, _)]) => name,
            _ => {
                return Some((
                    ContentDiffers,
                    "the record does not have exactly one value: add a property column".into(),
                ));
            }
        };
        let (stored, scaling) = (record.value(name), device.row.overrides.get(name));
        let property = device.product.property(name).map(|(_, property)| property);
        if !stored
            .zip(property)
            .is_some_and(|(stored, property)| agrees(text, stored, property, scaling))
        {
            let stored = stored.map_or("absent".into(), |stored| match stored {
                Value::Text(text) | Value::Json(text) => excerpt(text),
                other => other.to_json().to_string(),
            });
            return Some((
                ContentDiffers,
                format!("{name} is {} in the register and {stored} in history", excerpt(text)),
            ));
        }
        // A value that is scaled on its way in was sent in a unit of its own.
        let unscaled = property
            .filter(|property| scaling.is_none() && property.scale.or(property.offset).is_none());
        if let Some(unit) = unscaled.and_then(|property| property.unit.as_ref())
            && !column.unit.is_empty()
            && plain_unit(unit) != plain_unit(&column.unit)
        {
            let [listed, modelled] = [&column.unit, unit].map(|unit| excerpt(unit));
            other_unit.get_or_insert((
                UnitDiffers,
                format!("{name} is in {listed} in the register and in {modelled} in the model"),
            ));
        }
    }
    other_unit
}

fn plain_unit(unit: &str) -> String {
    unit.to_lowercase()
        .replace("deg", "")
        .replace(['°', 'º', ' '], "")
        .replace('²', "2")
        .replace('³', "3")
}

/// As it was sent, or as it was stored after scaling.
fn agrees(text: &str, stored: &Value, property: &Property, scaling: Option<&Scaling>) -> bool {
    let is_stored = |sent: Json| {
        [property.read(&sent, scaling), property.read_desired(&sent)].into_iter().flatten().any(
            |value| match (&value, stored) {
                (Value::Float(a), Value::Float(b)) => (a - b).abs() <= TOLERANCE * b.abs(),
                _ => value == *stored,
            },
        )
    };
    match stored {
        Value::Float(_) | Value::Int(_) => {
            let number =
                property.unit.as_deref().and_then(|unit| text.strip_suffix(unit)).unwrap_or(text);
            readings_of(number).any(|number| is_stored(number.into()))
        }
        Value::Json(_) => text.parse().is_ok_and(|json: Json| json == stored.to_json()),
        Value::Text(stored) if stored.trim() == text => true,
        Value::Text(_) | Value::Bool(_) => is_stored(text.into()),
    }
}
