use serde::{Deserialize, Serialize};

use crate::fleet::Device;

/// A gateway's queue, as it last told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct GatewaySummary {
    pub device: Device,
    /// Null if it has never told of its queue.
    pub reported_at: Option<i64>,
    pub backlog: u64,
    pub oldest_age_ms: u64,
    /// From 0 to 1.
    pub fill: f64,
    /// By how many records a second the backlog shrinks. Below 0 it grows.
    pub drain_rate: Option<f64>,
    pub seconds_to_empty: Option<u64>,
    pub fault: Option<String>,
    /// In the last day.
    pub unexplained: u64,
    /// Whether its queue was lost in the last day.
    pub was_reset: bool,
}
