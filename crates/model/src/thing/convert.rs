//! Between what devices send and what is stored. Errors read on from the property's name.

use super::{Property, PropertyType, Scaling};
use crate::{Json, Value, excerpt, limits};

const UNSCALED: (f64, f64) = (1.0, 0.0);

impl Property {
    /// The stored form of a device's reading.
    pub fn read(&self, sent: &Json, own: Option<&Scaling>) -> Result<Value, String> {
        self.convert(sent, self.scaling(own))
    }

    /// The stored form of a desired value, which people give in stored units.
    pub fn read_desired(&self, wanted: &Json) -> Result<Value, String> {
        self.convert(wanted, UNSCALED)
    }

    /// A desired value in the device's own units.
    pub fn for_device(&self, value: &Value, own: Option<&Scaling>) -> Json {
        let (scale, offset) = self.scaling(own);
        match value.as_number() {
            Some(stored) if (scale, offset) != UNSCALED => {
                let sent = tidy((stored - offset) / scale);
                // Firmware that works in tenths often cannot parse "215.0".
                whole(sent).map_or_else(|| sent.into(), Json::from)
            }
            _ => value.to_json(),
        }
    }

    fn scaling(&self, own: Option<&Scaling>) -> (f64, f64) {
        let own = own.copied().unwrap_or_default();
        (own.scale.or(self.scale).unwrap_or(1.0), own.offset.or(self.offset).unwrap_or(0.0))
    }

    fn convert(&self, sent: &Json, scaling: (f64, f64)) -> Result<Value, String> {
        let wrong = |expected: &str| {
            let shown = sent.as_str().map_or_else(|| excerpt(&sent.to_string()), excerpt);
            format!("is {shown}, which is not {expected}")
        };
        let value = match self.kind {
            _ if sent.is_null() => return Err("is null".into()),
            PropertyType::Float => {
                Value::Float(scaled(sent, scaling).ok_or_else(|| wrong("a number"))?)
            }
            PropertyType::Int => {
                Value::Int(integer(sent, scaling).ok_or_else(|| wrong("a 64-bit whole number"))?)
            }
            PropertyType::Bool => Value::Bool(flag(sent).ok_or_else(|| wrong("true or false"))?),
            PropertyType::String => Value::Text(text(sent).ok_or_else(|| wrong("text"))?),
            PropertyType::Enum => {
                let choice = text(sent).and_then(|text| self.choice(&text));
                Value::Text(choice.ok_or_else(|| wrong(&format!("one of {}", self.some_values())))?)
            }
            PropertyType::Json if depth(sent) > limits::VALUE_DEPTH => {
                return Err(format!("is nested more than {} deep", limits::VALUE_DEPTH));
            }
            PropertyType::Json => Value::Json(sent.to_string()),
        };
        self.check_bounds(&value)?;
        Ok(value)
    }

    fn some_values(&self) -> String {
        let shown = self.values.iter().take(10).map(|value| excerpt(value));
        shown.chain(self.values.get(10).map(|_| "…".into())).collect::<Vec<_>>().join(", ")
    }

    fn choice(&self, sent: &str) -> Option<String> {
        let exact = self.values.iter().find(|value| *value == sent);
        exact
            .or_else(|| self.values.iter().find(|value| value.eq_ignore_ascii_case(sent.trim())))
            .cloned()
    }

    fn check_bounds(&self, value: &Value) -> Result<(), String> {
        if matches!(value, Value::Text(text) | Value::Json(text) if text.len() > limits::VALUE_BYTES)
        {
            return Err(format!("is longer than {} bytes", limits::VALUE_BYTES));
        }
        match (value.as_number(), self.min, self.max) {
            (Some(number), Some(min), _) if number < min => {
                Err(format!("is {number}, below the minimum {min}"))
            }
            (Some(number), _, Some(max)) if number > max => {
                Err(format!("is {number}, above the maximum {max}"))
            }
            _ => Ok(()),
        }
    }
}

/// Checks JSON that no property describes, such as an event or a method's result.
pub fn check_free_json(json: &Json) -> Result<(), String> {
    Property { kind: PropertyType::Json, ..Property::default() }.read_desired(json).map(drop)
}

fn scaled(sent: &Json, (scale, offset): (f64, f64)) -> Option<f64> {
    let number = sent.as_f64().or_else(|| sent.as_str()?.trim().parse().ok())?;
    let number = if (scale, offset) == UNSCALED { number } else { tidy(number * scale + offset) };
    number.is_finite().then_some(number)
}

fn integer(sent: &Json, scaling: (f64, f64)) -> Option<i64> {
    if scaling != UNSCALED {
        return whole(scaled(sent, scaling)?.round());
    }
    // Not through a float first, which would lose digits above 2^53.
    sent.as_i64()
        .or_else(|| sent.as_str()?.trim().parse().ok())
        .or_else(|| whole(scaled(sent, UNSCALED)?))
}

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

/// Drops the noise of binary arithmetic, so that 256 × 0.1 is stored as 25.6.
fn tidy(number: f64) -> f64 {
    format!("{number:.13e}").parse().unwrap_or(number)
}

fn flag(sent: &Json) -> Option<bool> {
    match text(sent)?.trim().to_ascii_lowercase().as_str() {
        "true" | "on" | "1" | "1.0" => Some(true),
        "false" | "off" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

fn text(sent: &Json) -> Option<String> {
    match sent {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(sent.to_string()),
        _ => None,
    }
}

fn depth(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn property(definition: Json) -> Property {
        serde_json::from_value(definition).unwrap()
    }

    #[test]
    fn the_model_decides_the_type() {
        for sent in [json!(25), json!(25.0), json!("25"), json!(" 2.5e1 ")] {
            assert_eq!(
                property(json!({"type": "float"})).read(&sent, None),
                Ok(Value::Float(25.0))
            );
            assert_eq!(property(json!({"type": "int"})).read(&sent, None), Ok(Value::Int(25)));
        }
        let switch = property(json!({"type": "enum", "values": ["on", "off"]}));
        assert_eq!(switch.read(&json!("ON"), None), Ok(Value::Text("on".into())));
    }

    #[test]
    fn integers_keep_all_64_bits() {
        let counter = property(json!({"type": "int"}));
        assert_eq!(counter.read(&json!(i64::MAX), None), Ok(Value::Int(i64::MAX)));
        assert_eq!(
            counter.read(&json!((i64::MAX - 1).to_string()), None),
            Ok(Value::Int(i64::MAX - 1))
        );
        assert!(counter.read(&json!(u64::MAX), None).is_err());
        assert!(counter.read(&json!(2.5), None).is_err());
    }

    #[test]
    fn what_is_not_a_finite_number_is_not_a_float() {
        for sent in
            [json!("nan"), json!("inf"), json!("1e999"), json!(""), json!(true), json!(null)]
        {
            assert!(property(json!({"type": "float"})).read(&sent, None).is_err(), "{sent}");
        }
    }

    #[test]
    fn scaling_comes_before_the_range_check_and_is_undone_on_the_way_down() {
        let level = property(json!({"type": "float", "scale": 0.1, "max": 100}));
        assert_eq!(level.read(&json!(256), None), Ok(Value::Float(25.6)));
        assert_eq!(level.read(&json!(1001), None), Err("is 100.1, above the maximum 100".into()));
        assert_eq!(level.for_device(&Value::Float(25.6), None), json!(256));

        let fraction = Scaling { scale: Some(100.0), offset: None };
        assert_eq!(level.read(&json!(0.57), Some(&fraction)), Ok(Value::Float(57.0)));
        assert_eq!(level.for_device(&Value::Float(57.0), Some(&fraction)), json!(0.57));
    }
}
