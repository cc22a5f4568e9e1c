//! How the server and the services under it are doing.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct System {
    pub version: String,
    /// Why ingest is not acknowledging, if it is not.
    pub fault: Option<String>,
    pub services: Vec<Service>,
    pub journal: Journal,
    pub projections: Vec<Projection>,
    /// Points that InfluxDB refused, and that wait to be tried again or discarded.
    pub set_aside: u64,
    /// Hours of single devices that have ended and are not yet in the rollups.
    pub hours_to_roll_up: u64,
    /// Why rollups are not being made, if they are not.
    pub rollup_fault: Option<String>,
    /// Messages that an external broker says it has dropped since it started, for any client.
    pub broker_dropped: Option<u64>,
    /// Present when Muster tells the broker about its devices.
    pub accounts: Option<AccountProgress>,
    /// What the Kafka output will never send, newest first.
    #[serde(default)]
    pub output_gaps: Vec<OutputGap>,
    /// The further servers on the stack. The one that answers is the leader.
    #[serde(default)]
    pub followers: Vec<Follower>,
    /// Present with `--backup-folder`.
    #[serde(default)]
    pub backups: Option<Backups>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Follower {
    pub address: String,
    /// False if the broker gives it no reports, and it only stands by.
    pub takes_reports: bool,
    /// Reports that it has committed under this leader.
    pub messages: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Backups {
    /// When the newest whole one was taken.
    pub newest_at: Option<i64>,
    /// Why the last try failed, if it did.
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct OutputGap {
    /// With `last_position`, the journal's entries that were passed over.
    pub first_position: u64,
    pub last_position: u64,
    /// When the output went on from there.
    pub detached_at: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Service {
    pub part: Part,
    /// What it is, with its version once that is known.
    pub name: String,
    /// Null for a part that is built in.
    pub address: Option<String>,
    /// Null while it works.
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Broker,
    Database,
    Shadows,
    History,
    /// Present with `--kafka-output`.
    Output,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// Entries ever committed.
    pub position: u64,
    pub bytes: u64,
    pub quota_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Projection {
    /// `shadow`, `history`, `rules`, `redis` or `kafka`.
    pub name: String,
    /// Journal entries that it does not show yet.
    pub lag: u64,
}

/// The current round of changes to the broker's accounts, or the last one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct AccountProgress {
    pub done: u64,
    pub waiting: u64,
    /// False until the broker's accounts have been compared with the registry and set right, since it was reached.
    pub compared: bool,
    pub fault: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct SetAsidePoint {
    pub id: i64,
    pub product_key: String,
    pub device_id: String,
    pub timestamp: i64,
    /// The start of its line protocol.
    pub line: String,
    pub reason: String,
    pub refused_at: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Retried {
    pub stored: u64,
    pub refused: u64,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Broker => "broker",
            Self::Database => "database",
            Self::Shadows => "shadows",
            Self::History => "history",
            Self::Output => "output",
        }
    }
}
