//! Simulations, as they are asked for and shown. Unlike the rest of the API, their keys are snake_case.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{DeviceAddress, JsonObject, Problem, excerpt, limits, names};

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct SimulationRequest {
    /// The run's name. A run of that name that has ended is removed, with what it made.
    pub process_id: String,
    pub process_type: String,
    /// Of virtual time.
    pub hours: f64,
    /// As many as the profile loader has, unless given.
    pub twins: Option<usize>,
    /// 1 unless given.
    pub seed: Option<u64>,
    /// The first virtual time, as RFC 3339. Its offset is the twins' local time.
    pub start: Option<String>,
    /// An hour unless given, or 10 over MQTT.
    pub tick_seconds: Option<u32>,
    /// Virtual seconds in a real one. 0 is flat out, which is the default except over MQTT.
    pub speed: Option<f64>,
    /// The process's own.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub settings: JsonObject,
    /// Limits a fleet, and the `devices` profiles, to one product.
    pub product: Option<String>,
    pub profiles: Option<Profiles>,
    /// The URL that is asked for a twin's state when the cache has none.
    pub warmer: Option<String>,
    /// The URLs that are called, in order, for each intent that falls due.
    #[serde(default)]
    pub executor: Vec<String>,
    /// The most outside calls at once. 5,000 unless given.
    pub concurrency: Option<usize>,
    /// Redis if the server has one, unless given.
    pub cache: Option<CacheKind>,
    /// Kafka if the server has it, and else a file, unless given.
    pub sink: Option<SinkKind>,
    /// The twins whose story is kept whatever the sink. The first ten unless given.
    #[serde(default)]
    pub follow: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(
    tag = "from",
    rename_all = "snake_case",
    deny_unknown_fields,
    expecting = "an object whose from is seed, devices or table"
)]
pub enum Profiles {
    Seed,
    /// A twin of each real device, with its product and its current readings.
    Devices,
    /// A twin of each row, with its columns.
    Table {
        table: String,
        /// `user_id` unless given.
        id_column: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum CacheKind {
    Memory,
    Redis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum SinkKind {
    File,
    Kafka,
    /// Simulated devices that connect and report.
    Mqtt,
    /// Simulated devices whose past is stored.
    History,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum EventTopic {
    #[default]
    #[serde(rename = "twin-history-events")]
    History,
    #[serde(rename = "agent-intents")]
    Intents,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Finished,
    Stopped,
    Failed,
}

/// Also the form in which it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Simulation {
    pub process_id: String,
    pub process_type: String,
    pub state: RunState,
    /// Why it failed.
    pub error: Option<String>,
    pub twins: usize,
    pub seed: u64,
    pub sink: SinkKind,
    pub start: String,
    pub tick_seconds: u32,
    pub ticks: u64,
    pub speed: f64,
    pub product: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub settings: JsonObject,
    /// The twins whose story is kept whatever the sink.
    pub follow: Vec<String>,
    pub created_by: String,
    pub created_at: i64,
    pub ended_at: Option<i64>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Figures {
    /// From 0 to 1.
    pub progress: f64,
    /// Those that every twin has finished. Simulated devices may still be sending their `records`.
    pub ticks_done: u64,
    /// Where the last of them ended.
    pub virtual_time: String,
    pub events: u64,
    pub intents: IntentCounts,
    pub states: StateCounts,
    pub records: RecordCounts,
    /// The sizes of the two downloads: history, then intents.
    pub file_bytes: [u64; 2],
    /// What holds the run up now.
    pub waiting: Option<String>,
    /// The last thing that went wrong without ending the run.
    pub last_fault: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct IntentCounts {
    /// Those that are neither executed nor failed have not fallen due.
    pub made: u64,
    pub executed: u64,
    pub failed: u64,
}

/// Where a twin's state came from, each time that it was needed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StateCounts {
    pub cache: u64,
    pub warmer: u64,
    pub default: u64,
    /// These are among the defaults.
    pub warmer_failures: u64,
}

/// What the server answered to simulated devices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RecordCounts {
    pub stored: u64,
    pub refused: u64,
}

/// One tick, or in a long run several. Also the form in which it is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PlotPoint {
    pub timestamp: i64,
    /// How many twins took each action, in the mean tick.
    pub actions: BTreeMap<String, f64>,
    /// The mean of each metric that is a number or a switch.
    pub metrics: IndexMap<String, f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TwinEvent {
    pub user_id: String,
    pub process_id: String,
    pub virtual_time: String,
    pub action: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub metrics: JsonObject,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProcessType {
    pub name: &'static str,
    pub description: &'static str,
}

/// For twins that run in another program.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct SimulatedDevices {
    pub product: String,
    pub twins: usize,
    /// Put them behind gateways, a hundred to each.
    #[serde(default)]
    pub gateways: bool,
}

/// One MQTT connection of a simulated fleet.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TwinLogin {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub username: DeviceAddress,
    pub password: String,
    /// Present if the product takes only signed passwords.
    pub secret: Option<String>,
    /// The devices of the next twins in order: itself, or those that it carries as a gateway.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub devices: Vec<DeviceAddress>,
}

impl SinkKind {
    pub fn makes_devices(self) -> bool {
        matches!(self, Self::Mqtt | Self::History)
    }
}

impl EventTopic {
    pub const ALL: [Self; 2] = [Self::History, Self::Intents];

    pub fn name(self) -> &'static str {
        match self {
            Self::History => "twin-history-events",
            Self::Intents => "agent-intents",
        }
    }
}

pub fn check_process_id(id: &str) -> Result<(), Problem> {
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c));
    if !is_plain {
        return Err(Problem::invalid(format!(
            "the process_id {} may hold only letters, digits and any of \"_-.:\"",
            excerpt(id)
        )));
    }
    if matches!(id, "." | ".." | "start" | "stop" | "new") {
        return Err(Problem::invalid(format!("\"{id}\" is reserved and cannot be a process_id")));
    }
    names::check_name("process_id", id, "_-.:", "")
}

pub fn check_twins(twins: usize) -> Result<(), Problem> {
    if !(1..=limits::TWINS).contains(&twins) {
        return Err(Problem::invalid(format!("a run has 1 to {} twins", limits::TWINS)));
    }
    Ok(())
}
