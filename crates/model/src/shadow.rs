//! A device's latest reported and desired state: a pure fold over its journal entries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    JsonObject, Value,
    command::CommandStatus,
    record::{Change, DesiredPatch, Entry, Freshness, Record},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Shadow {
    /// The journal position of the last change, so a replay arrives at the same number.
    pub version: u64,
    pub updated_ms: i64,
    /// The position at which the desired set last became worth sending again.
    pub desired_revision: u64,
    pub reported: BTreeMap<String, Reported>,
    pub desired: BTreeMap<String, Desired>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reported {
    pub value: Value,
    pub time_ms: i64,
    pub bad_clock: bool,
    /// It came in a late record, so no rule may act on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Desired {
    pub value: Value,
    pub command: String,
    pub position: u64,
    pub set_ms: i64,
    pub expires_ms: Option<i64>,
    pub persistent: bool,
    /// Only a persistent value outlives being met.
    pub met: bool,
    /// Another value of its command was replaced, so the command can no longer be met in full.
    pub overtaken: bool,
}

/// A command that has nothing outstanding any more, and how its last value ended.
pub type Ending = (String, CommandStatus);

impl Desired {
    /// A persistent value that was met has stopped waiting, so it has no deadline.
    pub fn deadline_ms(&self) -> Option<i64> {
        self.expires_ms.filter(|_| !self.met)
    }

    pub fn has_expired(&self, now_ms: i64) -> bool {
        self.deadline_ms().is_some_and(|deadline_ms| deadline_ms <= now_ms)
    }
}

impl Shadow {
    /// Applies the entry at `position`, unless the shadow has already passed it.
    pub fn apply(&mut self, position: u64, entry: &Entry) -> Vec<Ending> {
        let mut ended = Vec::new();
        if position <= self.version {
            return ended;
        }
        let now_ms = entry.received_ms;
        let expired = self
            .drop_desired(CommandStatus::Expired, &mut ended, |_, held| held.has_expired(now_ms));
        let changed = match &entry.change {
            Change::Reported { record, freshness } => {
                self.report(record, *freshness, now_ms, &mut ended)
            }
            Change::Desired(patch) => {
                self.desire(patch, position, now_ms, &mut ended);
                self.desired_revision = position;
                true
            }
            Change::DesiredRefused { command } => {
                // The message that was refused also held every older value, and any may be the cause.
                let refused = self
                    .desired
                    .values()
                    .find(|held| held.command == *command)
                    .map_or(0, |held| held.position);
                self.drop_desired(CommandStatus::Failed, &mut ended, |_, held| {
                    held.position <= refused && !held.met
                })
            }
            Change::DesiredExpired | Change::DeviceRemoved | Change::Happened { .. } => false,
        };
        if expired {
            self.desired_revision = position;
        }
        if changed || expired {
            // Input that is processed again keeps its old time of receipt.
            (self.version, self.updated_ms) = (position, now_ms.max(self.updated_ms));
        }
        ended.retain(|(command, _)| {
            !self.desired.values().any(|held| held.command == *command && !held.met)
        });
        ended
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.desired.values().filter_map(Desired::deadline_ms).min()
    }

    fn report(
        &mut self,
        record: &Record,
        freshness: Freshness,
        received_ms: i64,
        ended: &mut Vec<Ending>,
    ) -> bool {
        if matches!(freshness, Freshness::HistoryOnly | Freshness::Imported) {
            return false;
        }
        let is_current = freshness == Freshness::Current;
        let mut changed = false;
        for (name, value) in &record.values {
            let reading = || Reported {
                value: value.clone(),
                time_ms: record.time_ms,
                bad_clock: record.bad_clock,
                late: !is_current,
            };
            match self.reported.get_mut(name) {
                Some(held) if record.time_ms >= held.time_ms || held.bad_clock && is_current => {
                    *held = reading();
                    changed = true;
                }
                Some(_) => continue,
                None => {
                    self.reported.insert(name.clone(), reading());
                    changed = true;
                }
            }
            if let Some(held) = self.desired.get_mut(name)
                && is_current
                && !held.met
                && received_ms >= held.set_ms
                && value.meets(&held.value)
            {
                let status = if held.overtaken {
                    CommandStatus::Superseded
                } else {
                    CommandStatus::Confirmed
                };
                ended.push((held.command.clone(), status));
                held.met = true;
                if !held.persistent {
                    self.desired.remove(name);
                }
                changed = true;
            }
        }
        changed
    }

    fn desire(
        &mut self,
        patch: &DesiredPatch,
        position: u64,
        set_ms: i64,
        ended: &mut Vec<Ending>,
    ) {
        self.drop_desired(CommandStatus::Superseded, ended, |name, _| {
            patch.withdrawn.contains(name) || patch.set.iter().any(|wish| wish.property == *name)
        });
        for held in self.desired.values_mut() {
            held.overtaken |= ended.iter().any(|(command, _)| *command == held.command);
        }
        for wish in &patch.set {
            let desired = Desired {
                value: wish.value.clone(),
                command: patch.command.clone(),
                position,
                set_ms,
                expires_ms: patch.expires_ms,
                persistent: wish.persistent,
                met: false,
                overtaken: false,
            };
            self.desired.insert(wish.property.clone(), desired);
        }
    }

    fn drop_desired(
        &mut self,
        status: CommandStatus,
        ended: &mut Vec<Ending>,
        should_drop: impl Fn(&String, &Desired) -> bool,
    ) -> bool {
        let before = self.desired.len();
        for (_, held) in self.desired.extract_if(.., |name, held| should_drop(name, held)) {
            if !held.met {
                ended.push((held.command, status));
            }
        }
        self.desired.len() < before
    }

    pub fn document(&self, device_name: &str) -> ShadowDocument {
        let mut document = ShadowDocument {
            device_id: device_name.into(),
            version: self.version,
            timestamp: (self.version > 0).then_some(self.updated_ms),
            ..ShadowDocument::default()
        };
        for (name, held) in &self.reported {
            document.reported.insert(name.clone(), held.value.to_json());
            let about = ReportedMetadata { timestamp: held.time_ms, bad_clock: held.bad_clock };
            document.metadata.reported.insert(name.clone(), about);
        }
        for (name, held) in &self.desired {
            document.desired.insert(name.clone(), held.value.to_json());
            if !self.reported.get(name).is_some_and(|reported| reported.value.meets(&held.value)) {
                document.delta.insert(name.clone(), held.value.to_json());
            }
            let about = DesiredMetadata {
                timestamp: held.set_ms,
                expires_at: held.deadline_ms(),
                command_id: held.command.clone(),
                met: held.met,
            };
            document.metadata.desired.insert(name.clone(), about);
        }
        document
    }
}

/// The shadow as the API shows it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ShadowDocument {
    pub device_id: String,
    /// Rises with each change, may jump, and never falls.
    pub version: u64,
    pub timestamp: Option<i64>,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub reported: JsonObject,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub desired: JsonObject,
    /// The desired values that differ from what is reported.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub delta: JsonObject,
    pub metadata: ShadowMetadata,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ShadowMetadata {
    pub reported: BTreeMap<String, ReportedMetadata>,
    pub desired: BTreeMap<String, DesiredMetadata>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ReportedMetadata {
    pub timestamp: i64,
    pub bad_clock: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct DesiredMetadata {
    pub timestamp: i64,
    pub expires_at: Option<i64>,
    pub command_id: String,
    pub met: bool,
}
