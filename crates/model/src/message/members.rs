//! The members of a message or record that Muster knows, read with no map and no copy of their names.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};

use crate::Json;

#[derive(Clone, Copy, Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
pub enum Name {
    Id,
    Version,
    Records,
    Losses,
    Streams,
    Queue,
    SentAt,
    Generation,
    Seq,
    ProductKey,
    DeviceId,
    Timestamp,
    ReceivedAt,
    Replayed,
    TimeQuality,
    Properties,
    Events,
    #[serde(other)]
    Other,
}

/// Null counts as absent, and of a member that is given twice the last counts.
#[derive(Default)]
pub struct Members([Json; Name::Other as usize + 1]);

impl Members {
    pub fn has_any(&self, names: &[Name]) -> bool {
        names.iter().any(|name| !self.0[*name as usize].is_null())
    }

    pub fn take(&mut self, name: Name) -> Option<Json> {
        Some(self.0[name as usize].take()).filter(|value| !value.is_null())
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = object.next_entry::<Name, Json>()? {
            self.0[name as usize] = value;
        }
        Ok(self)
    }
}
