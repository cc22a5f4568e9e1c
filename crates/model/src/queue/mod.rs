//! What a store-and-forward gateway says of its queue, as `queue` in a batch.

mod watch;

use serde::{Deserialize, Serialize};
pub use watch::{Sample, Watch};

use crate::{Json, excerpt, limits};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct QueueState {
    pub records: u64,
    pub bytes: u64,
    /// The `bytes` at which it is full.
    pub quota_bytes: u64,
    /// The `records` at which it is full, if that is limited too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota_records: Option<u64>,
    pub oldest_age_ms: u64,
    /// Why the gateway accepts nothing, if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// Changes when the queue is begun anew, and so has lost whatever it held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Records that it has lost for devices that the server does not take now, and so cannot declare.
    pub held_losses: u64,
    /// Every generation that it still has. What was queued in another is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generations: Option<Vec<String>>,
    /// Its size while the link was down: how many milliseconds ago, records and bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<u64>>))]
    pub earlier: Vec<[u64; 3]>,
}

impl QueueState {
    pub(crate) fn read(sent: Json) -> Result<Self, String> {
        let mut state: Self =
            serde_json::from_value(sent).map_err(|cause| excerpt(&cause.to_string()))?;
        let names = state.generations.as_deref().unwrap_or_default();
        if state.earlier.len().max(names.len()) > limits::QUEUE_LIST {
            return Err(format!("a list in it has more than {} items", limits::QUEUE_LIST));
        }
        names
            .iter()
            .chain(&state.id)
            .try_for_each(|name| crate::message::check_generation(name))?;
        let sizes =
            [state.records, state.bytes, state.quota_bytes, state.oldest_age_ms, state.held_losses];
        if sizes
            .iter()
            .chain(state.earlier.iter().flatten())
            .any(|size| *size > limits::HIGHEST_SEQ)
        {
            return Err(format!("a number in it is above {}", limits::HIGHEST_SEQ));
        }
        state.fault = state.fault.map(|fault| fault.chars().take(limits::LABEL_CHARS).collect());
        Ok(state)
    }

    /// How full it is, in thousandths.
    pub fn permille(&self) -> u64 {
        self.permille_with(self.records, self.bytes)
    }

    fn permille_with(&self, records: u64, bytes: u64) -> u64 {
        let share =
            |used: u64, most: u64| used.saturating_mul(1_000).checked_div(most).unwrap_or(0);
        share(bytes, self.quota_bytes)
            .max(share(records, self.quota_records.unwrap_or(0)))
            .min(1_000)
    }
}
