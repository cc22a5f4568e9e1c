//! Numbers, values, ages and links as the pages write them.

use muster_model::{
    Json,
    thing::Property,
    time::{DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Seven digits: enough for a coordinate, and few enough to hide the noise of a 32-bit float.
pub fn number(number: f64) -> String {
    if number != 0.0 && !(1e-6..1e15).contains(&number.abs()) {
        return format!("{number:.2e}");
    }
    let decimals = (6.0 - number.abs().log10().floor()).clamp(1.0, 12.0) as usize;
    format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn count(count: u64) -> String {
    let digits: Vec<char> = count.to_string().chars().collect();
    digits.rchunks(3).rev().map(String::from_iter).collect::<Vec<_>>().join(",")
}

pub fn devices(devices: u64) -> String {
    format!("{} {}", count(devices), if devices == 1 { "device" } else { "devices" })
}

/// To the digits that matter for a mean of readings that differ by `spread`.
#[cfg(feature = "ssr")]
pub fn rounded_like(mean: f64, spread: f64) -> f64 {
    let unit = 10_f64.powf(spread.log10().floor() - 1.0);
    Some((mean / unit).round() * unit).filter(|rounded| rounded.is_finite()).unwrap_or(mean)
}

pub fn bytes(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0)
    {
        Some((shift, unit)) => format!(
            "{} {unit}",
            number((bytes as f64 / (1_u64 << shift) as f64 * 10.0).round() / 10.0)
        ),
        None => format!("{bytes} B"),
    }
}

pub fn value(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Number(float) if float.is_f64() => float.as_f64().map(number).unwrap_or_default(),
        other => other.to_string(),
    }
}

/// A boolean that can be switched reads as on or off.
pub fn reading(reading: &Json, property: &Property) -> String {
    match reading {
        Json::Bool(is_on) if property.writable => if *is_on { "on" } else { "off" }.into(),
        other => value(other),
    }
}

pub fn reading_with_unit(value: &Json, property: &Property) -> String {
    let text = reading(value, property);
    property.unit.iter().fold(text, |text, unit| format!("{text} {unit}"))
}

pub fn property_label(name: &str, property: &Property) -> String {
    property.label.clone().unwrap_or_else(|| name.into())
}

const TIME_UNITS: [(i64, &str); 4] =
    [(DAY_MS, "d"), (HOUR_MS, "h"), (MINUTE_MS, "min"), (SECOND_MS, "s")];

pub fn percent(share: f64) -> String {
    format!("{}%", number((share * 1_000.0).round() / 10.0))
}

pub fn rate(per_second: f64) -> String {
    match per_second {
        100.0.. => format!("{}/s", count(per_second.round() as u64)),
        _ => format!("{}/s", number((per_second * 10.0).round() / 10.0 + 0.0)),
    }
}

/// In its two largest units, such as `2 h 40 min`.
pub fn duration(length_ms: u64) -> String {
    let mut left_ms = length_ms;
    let parts = TIME_UNITS.map(|(unit_ms, unit)| {
        let whole = left_ms / unit_ms.unsigned_abs();
        left_ms %= unit_ms.unsigned_abs();
        (whole > 0).then(|| format!("{} {unit}", count(whole)))
    });
    let largest = Vec::from_iter(parts.into_iter().skip_while(Option::is_none).take(2).flatten());
    if largest.is_empty() { "0 s".into() } else { largest.join(" ") }
}

pub fn age(elapsed_ms: i64) -> String {
    match TIME_UNITS.into_iter().find(|(unit_ms, _)| elapsed_ms.abs() >= *unit_ms) {
        Some((unit_ms, unit)) if elapsed_ms >= 3 * SECOND_MS => {
            format!("{} {unit} ago", elapsed_ms / unit_ms)
        }
        Some((unit_ms, unit)) if elapsed_ms <= -10 * SECOND_MS => {
            format!("in {} {unit}", -elapsed_ms / unit_ms)
        }
        _ => "just now".into(),
    }
}

/// Names hold nothing that a path would need escaped.
pub fn device_path(product_key: &str, name: &str) -> String {
    format!("/devices/{product_key}/{name}")
}

pub fn report_path(product_key: &str, name: &str) -> String {
    format!("/gateways/{product_key}/{name}/report")
}

pub fn product_path(key: &str) -> String {
    format!("/products/{key}/model")
}

pub fn with_query(path: &str, name: &str, value: &str) -> String {
    format!("{path}?{name}={}", escaped(value))
}

/// The router's own escaping differs between the server and the browser, and queries are compared.
fn escaped(value: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',').remove(b'/');
    utf8_percent_encode(value, ESCAPED)
}

/// Without the pairs whose value is empty.
pub fn query(pairs: &[(&str, String)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    Vec::from_iter(given.map(|(name, value)| format!("{name}={}", escaped(value)))).join("&")
}

pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// What the API calls an enum's variant.
#[cfg(feature = "ssr")]
pub fn api_name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// One part of a query, also if its value is empty.
#[cfg(feature = "ssr")]
pub fn pair(name: &str, value: &str) -> String {
    format!("{}={}", escaped(name), escaped(value))
}
