//! Line protocol. Names come from an alphabet that needs no escaping, so what devices write freely
//! is only ever inside a string field, and there never as a control character.

use std::{borrow::Cow, fmt::Write};

use muster_model::{
    DeviceAddress, Json, Value,
    record::{Record, TIEBREAKS},
};

use super::fields::{ProductFields, field_for};

pub(super) const GENERATION: &str = "@generation";
pub(super) const SEQ: &str = "@seq";
pub(super) const BAD_CLOCK: &str = "@badClock";

/// Starts a text that is stored as a JSON string.
const ESCAPED: char = '␛';
/// The last millisecond that InfluxDB can hold, in the year 2262.
const LATEST_MS: i64 = i64::MAX / TIEBREAKS as i64 - 2;

/// A leading underscore is InfluxDB's own.
pub(super) fn measurement(product_key: &str) -> Cow<'_, str> {
    if product_key.starts_with('_') { format!("@{product_key}").into() } else { product_key.into() }
}

pub(super) fn time_ns((time_ms, tiebreak): (i64, u32)) -> i64 {
    time_ms.clamp(0, LATEST_MS) * i64::from(TIEBREAKS) + i64::from(tiebreak.min(TIEBREAKS))
}

/// `None` for a record with neither values nor an identity, since a point needs a field.
pub(super) fn encode(
    address: &DeviceAddress,
    internal_id: &str,
    record: &Record,
    fields: &ProductFields,
) -> Option<String> {
    if record.values.is_empty() && record.identity.is_none() {
        return None;
    }
    let (product_key, name) = (address.product_key(), address.name());
    let mut line = String::with_capacity(160);
    // Tags in order, which spares InfluxDB sorting them.
    line.extend([&measurement(product_key), ",deviceId=", name, ",internalId=", internal_id]);
    line.extend([",productKey=", product_key, " "]);
    for (property, value) in &record.values {
        let field = field_for(fields, property, value)?;
        match value {
            Value::Float(number) => write!(line, "{field}={number},"),
            Value::Int(number) => write!(line, "{field}={number}i,"),
            Value::Bool(flag) => write!(line, "{field}={flag},"),
            Value::Text(text) | Value::Json(text) => write!(line, "{field}=\"{}\",", escape(text)),
        }
        .ok()?;
    }
    if let Some(identity) = &record.identity {
        write!(line, "{GENERATION}=\"{}\",{SEQ}={}i,", escape(&identity.generation), identity.seq)
            .ok()?;
    }
    if record.bad_clock {
        write!(line, "{BAD_CLOCK}=true,").ok()?;
    }
    line.pop();
    write!(line, " {}", time_ns(record.key())).ok()?;
    Some(line)
}

pub(super) fn escape(text: &str) -> String {
    let stored: Cow<str> = match text.starts_with(ESCAPED) || text.contains(|c: char| c < ' ') {
        true => format!("{ESCAPED}{}", Json::from(text)).into(),
        false => text.into(),
    };
    stored.replace('\\', "\\\\").replace('"', "\\\"")
}

pub(super) fn read_text(stored: &Json) -> Option<String> {
    let stored = stored.as_str()?;
    Some(
        stored
            .strip_prefix(ESCAPED)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_else(|| stored.into()),
    )
}

pub(super) fn read_value(kind: &str, stored: &Json) -> Option<Value> {
    match kind {
        "float" => stored.as_f64().map(Value::Float),
        "int" => stored.as_i64().map(Value::Int),
        "bool" => stored.as_bool().map(Value::Bool),
        "json" => read_text(stored).map(Value::Json),
        _ => read_text(stored).map(Value::Text),
    }
}
