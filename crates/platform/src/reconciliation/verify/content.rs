//! Compares one row of a register with one stored record.

use muster_model::{
    Json, Value, excerpt,
    reconciliation::FindingKind::{self, ContentDiffers, UnitDiffers},
    record::Record,
    thing::{Property, PropertyType, Scaling},
    time::{self, SECOND_MS},
};

use super::resolve::Target;
use crate::{notation::Notation, reconciliation::register::Row, registry::Known};

/// A source's clock and its gateway's stamp may be this far apart.
pub const CLOCK_SLACK_MS: i64 = 2 * SECOND_MS;
/// A spreadsheet saves about ten digits.
const TOLERANCE: f64 = 5e-9;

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

/// One value of a row.
struct Listed<'a> {
    text: &'a str,
    unit: &'a str,
    /// `None` if the row names no property, and the record has not exactly one.
    property: Option<(&'a String, &'a Property)>,
    scaling: Option<&'a Scaling>,
    notation: Notation,
}

fn listed<'a>(
    row: &'a Row,
    target: &'a Target,
    device: &'a Known,
    record: &'a Record,
) -> impl Iterator<Item = Listed<'a>> {
    let mut cells = row.values().enumerate();
    target.columns.iter().filter_map(move |column| {
        let (_, text) =
            cells.find(|(place, _)| *place == column.place).filter(|(_, text)| !text.is_empty())?;
        let property = match (&column.property, &record.values[..]) {
            (Some(name), _) | (None, [(name, _)]) => device.product.property(name),
            _ => None,
        };
        let scaling = property.and_then(|(name, _)| device.row.overrides.get(name));
        Some(Listed { text, unit: &column.unit, property, scaling, notation: target.notation })
    })
}

pub fn has_values_of(row: &Row, target: &Target, device: &Known, record: &Record) -> bool {
    listed(row, target, device, record).all(|value| value.is_in(record))
}

/// Whether the row has values, and the model would take none of them.
pub fn is_refused_whole(row: &Row, target: &Target, device: &Known) -> bool {
    let no_record = Record::default();
    let mut values = listed(row, target, device, &no_record).peekable();
    values.peek().is_some() && values.all(|value| value.is_in(&no_record))
}

/// The first value that differs, or else the first unit.
pub fn compare_values(
    row: &Row,
    target: &Target,
    device: &Known,
    record: &Record,
) -> Option<Difference> {
    let values = || listed(row, target, device, record);
    let Some(other) = values().find(|value| !value.is_in(record)) else {
        return values().find_map(|value| value.compare_unit());
    };
    let Some((name, _)) = other.property else {
        return Some((
            ContentDiffers,
            "the record does not have exactly one value: add a property column".into(),
        ));
    };
    let stored = record.value(name).map_or("absent".into(), |stored| match stored {
        Value::Text(text) | Value::Json(text) => excerpt(text),
        other => other.to_json().to_string(),
    });
    Some((
        ContentDiffers,
        format!("{name} is {} in the register and {stored} in history", excerpt(other.text)),
    ))
}

impl Listed<'_> {
    /// A value that the model refuses is rightly absent.
    fn is_in(&self, record: &Record) -> bool {
        let Some((name, property)) = self.property else { return false };
        let sent = self.as_sent(property);
        let Some(stored) = record.value(name) else {
            return sent.iter().all(|sent| property.read(sent, self.scaling).is_err());
        };
        // The register may have it as it was sent, or as it was stored after scaling.
        let values = sent
            .iter()
            .flat_map(|sent| [property.read(sent, self.scaling), property.read_desired(sent)]);
        values.flatten().any(|value| match (&value, stored) {
            (Value::Float(a), Value::Float(b)) => (a - b).abs() <= TOLERANCE * b.abs(),
            (Value::Text(a), Value::Text(b)) => a == b.trim(),
            (Value::Json(_), Value::Json(_)) => value.to_json() == stored.to_json(),
            _ => value == *stored,
        })
    }

    fn as_sent(&self, property: &Property) -> Vec<Json> {
        match property.kind {
            PropertyType::Float | PropertyType::Int => {
                let number = property.unit.as_deref().and_then(|unit| self.text.strip_suffix(unit));
                self.notation.readings_of(number.unwrap_or(self.text)).map(Json::from).collect()
            }
            PropertyType::Json => self.text.parse().into_iter().collect(),
            _ => vec![self.text.into()],
        }
    }

    fn compare_unit(&self) -> Option<Difference> {
        // A value that is scaled on its way in was sent in a unit of its own.
        let (name, property) = self.property.filter(|(_, property)| {
            self.scaling.is_none() && property.scale.or(property.offset).is_none()
        })?;
        let unit = property
            .unit
            .as_deref()
            .filter(|unit| !self.unit.is_empty() && plain_unit(unit) != plain_unit(self.unit))?;
        let [listed, modelled] = [self.unit, unit].map(excerpt);
        Some((
            UnitDiffers,
            format!("{name} is in {listed} in the register and in {modelled} in the model"),
        ))
    }
}

fn plain_unit(unit: &str) -> String {
    unit.to_lowercase()
        .replace("deg", "")
        .replace(['°', 'º', ' '], "")
        .replace('²', "2")
        .replace('³', "3")
}
