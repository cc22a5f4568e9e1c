//! How a number is likely to move, from its unit, its bounds, its name and its neighbours in the model.

use muster_model::{
    Value,
    thing::{Property, ThingModel},
};

use super::settings::{LARGEST, Shape};

/// A usual mean and swing for each unit.
const USUAL: [(&str, f64, f64); 14] = [
    ("°C", 21.0, 4.0),
    ("°F", 70.0, 7.0),
    ("%", 55.0, 12.0),
    ("%RH", 55.0, 12.0),
    ("hPa", 1_013.0, 4.0),
    ("bar", 3.0, 0.4),
    ("ppm", 700.0, 200.0),
    ("lx", 400.0, 350.0),
    ("V", 230.0, 3.0),
    ("A", 2.0, 0.6),
    ("W", 400.0, 120.0),
    ("kW", 2.0, 0.6),
    ("Hz", 50.0, 0.04),
    ("dBm", -70.0, 4.0),
];
/// What a meter counts in a day.
const COUNTED: [(&str, f64); 3] = [("Wh", 9_600.0), ("kWh", 9.6), ("m³", 0.4)];

/// Also a mode that can be `off`.
pub fn is_switch(property: &Property) -> bool {
    let can_be_off = property.values.iter().any(|value| value.eq_ignore_ascii_case("off"));
    property.writable && (can_be_off || property.switch_positions().is_some())
}

/// Off, or of a valve open: not as it usually is.
pub fn is_switched(value: &Value) -> bool {
    match value {
        Value::Bool(is_on) => !is_on,
        Value::Text(text) => ["off", "open"].iter().any(|word| text.eq_ignore_ascii_case(word)),
        _ => false,
    }
}

/// It has a mean and a swing.
pub fn shape(model: &ThingModel, name: &str, property: &Property) -> Shape {
    let (mean, swing) = middle(property);
    let plain = Shape { mean: Some(mean), swing: Some(swing), ..Shape::default() };
    let first = |fits: &dyn Fn(&Property) -> bool| {
        model.properties.iter().find(|(_, other)| fits(other)).map(|(name, _)| name.clone())
    };
    let (unit, name) = (property.unit.as_deref().unwrap_or_default(), name.to_lowercase());
    let steady = |mean, per_day| Shape {
        mean: Some(mean),
        swing: Some(0.0),
        drift_per_day: Some(per_day),
        ..Shape::default()
    };
    match (unit, first(&|other| other.writable && other.unit == property.unit)) {
        _ if property.writable => plain,
        ("A" | "W" | "kW", _) => Shape { switch: first(&is_switch), ..plain },
        ("°C" | "°F", follows @ Some(_)) => Shape {
            swing: Some(swing / 5.0),
            follows,
            switch: first(&is_switch),
            switched: Some(mean - 1.5 * swing),
            lag_minutes: Some(20.0),
            ..plain
        },
        ("%", _) if name.contains("batt") => steady(95.0, -0.3),
        ("%", _) if name.contains("level") => {
            let is_valve = |other: &Property| {
                is_switch(other)
                    && other.values.iter().any(|value| value.eq_ignore_ascii_case("open"))
            };
            Shape {
                switch: first(&is_valve),
                switched: Some(5.0),
                lag_minutes: Some(30.0),
                ..plain
            }
        }
        _ => COUNTED
            .iter()
            .find(|(counted, _)| *counted == unit)
            .map_or(plain, |(_, per_day)| steady(property.min.unwrap_or(0.0).max(0.0), *per_day)),
    }
}

/// A mean and a swing that lie well within the bounds.
fn middle(property: &Property) -> (f64, f64) {
    let usual = USUAL.iter().find(|(unit, ..)| property.unit.as_deref() == Some(unit));
    let [least, most] =
        [property.min, property.max].map(|bound| bound.map(|bound| bound.clamp(-LARGEST, LARGEST)));
    let fits = |(mean, swing): &(f64, f64)| {
        least.is_none_or(|least| least <= mean - swing)
            && most.is_none_or(|most| mean + swing <= most)
    };
    match (usual.map(|(_, mean, swing)| (*mean, *swing)).filter(fits), least, most) {
        (Some(usual), ..) => usual,
        (None, Some(least), Some(most)) => ((least + most) / 2.0, (most - least) / 6.0),
        (None, Some(least), None) => (least + 50.0, 15.0),
        (None, None, Some(most)) => ((most - 30.0).min(50.0), 15.0),
        (None, None, None) => (50.0, 15.0),
    }
}
