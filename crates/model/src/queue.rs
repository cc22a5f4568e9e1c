//! What a store-and-forward gateway says of its queue, as `queue` in a batch.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct QueueState {
    pub records: u64,
    pub bytes: u64,
    /// The `bytes` at which it is full.
    pub quota_bytes: u64,
    pub oldest_age_ms: u64,
    /// Why the gateway accepts nothing, if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// Every generation that it still has. What was queued in another is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generations: Option<Vec<String>>,
    /// Its size while the link was down: how many milliseconds ago, records and bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<u64>>))]
    pub earlier: Vec<[u64; 3]>,
}
