use serde::{Deserialize, Serialize};

use crate::Json;

/// A reading in its stored type. The order of variants is part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Value {
    Float(f64),
    Int(i64),
    Bool(bool),
    Text(String),
    /// Serialised JSON.
    Json(String),
}

/// Firmware that keeps a setting as a 32-bit float reports it back about seven digits right.
const FLOAT_TOLERANCE: f64 = 1e-6;

impl Value {
    pub fn to_json(&self) -> Json {
        match self {
            Self::Float(number) => (*number).into(),
            Self::Int(number) => (*number).into(),
            Self::Bool(flag) => (*flag).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        }
    }

    /// For aggregates, in which `true` counts as 1.
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            Self::Int(number) => Some(*number as f64),
            Self::Bool(flag) => Some(f64::from(*flag)),
            Self::Text(_) | Self::Json(_) => None,
        }
    }

    /// Whether this reading is what was asked for.
    pub fn meets(&self, desired: &Self) -> bool {
        match (self, desired) {
            (Self::Float(a), Self::Float(b)) => (a - b).abs() <= FLOAT_TOLERANCE * b.abs().max(1.0),
            (Self::Json(_), Self::Json(_)) => {
                let canonical = |value: &Self| crate::content_hash::canonical(&value.to_json());
                canonical(self) == canonical(desired)
            }
            _ => self == desired,
        }
    }
}
