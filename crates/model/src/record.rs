//! What the journal holds. These types are stored by position, not by name: a release may add a
//! variant at the end of an enum, and may change nothing else.

use serde::{Deserialize, Serialize};

use crate::{DeviceId, Json, Value, fleet::Event, limits};

/// The number of distinct tiebreaks: a millisecond's nanoseconds.
pub const TIEBREAKS: u32 = 1_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub device: DeviceId,
    /// The server's time when the change reached it.
    pub received_ms: i64,
    pub change: Change,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Reported {
        record: Record,
        freshness: Freshness,
    },
    Desired(DesiredPatch),
    /// Desired values whose time had run out at `received_ms` are dropped.
    DesiredExpired,
    /// The device answered with an error the desired set whose newest command this is.
    DesiredRefused {
        command: String,
    },
    DeviceRemoved,
    /// Follows the entry of the record that had these events.
    Happened {
        time_ms: i64,
        freshness: Freshness,
        events: Vec<Occurrence>,
    },
}

/// As much of an event as rules need.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Occurrence {
    pub kind: String,
    pub description: String,
}

/// One report, as history keeps it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub time_ms: i64,
    /// Orders records that share a millisecond.
    pub tiebreak: u32,
    pub bad_clock: bool,
    pub identity: Option<Identity>,
    /// Sorted by name.
    pub values: Vec<(String, Value)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub generation: String,
    pub seq: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Freshness {
    Current,
    Late,
    /// Late and with no plausible time, so it says nothing about the present.
    HistoryOnly,
    /// From a file. Neither shadows nor rules take it.
    Imported,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DesiredPatch {
    pub command: String,
    pub expires_ms: Option<i64>,
    pub set: Vec<Wish>,
    pub withdrawn: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    pub property: String,
    pub value: Value,
    pub persistent: bool,
}

impl From<&Event> for Occurrence {
    fn from(event: &Event) -> Self {
        let description = event.details.get("description").and_then(Json::as_str);
        let description =
            description.unwrap_or_default().chars().take(limits::LABEL_CHARS).collect();
        Self { kind: event.kind.clone(), description }
    }
}

impl Record {
    pub fn key(&self) -> (i64, u32) {
        (self.time_ms, self.tiebreak)
    }

    /// Takes over the values of a record that was added to this one later, or this one to it. False if it is another record.
    pub fn absorb(&mut self, other: &mut Self) -> bool {
        let is_addition = self.key() == other.key()
            && (self.identity.is_none() || other.identity.is_none())
            && other.values.iter().all(|(name, _)| self.value(name).is_none());
        if is_addition {
            self.identity = self.identity.take().or(other.identity.take());
            self.values.append(&mut other.values);
            self.values.sort_by(|(a, _), (b, _)| a.cmp(b));
        }
        is_addition
    }

    pub fn value(&self, property: &str) -> Option<&Value> {
        self.values.iter().find(|(name, _)| name == property).map(|(_, value)| value)
    }
}
