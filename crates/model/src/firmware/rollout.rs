//! A rollout, as it is asked for and as it stands.

use serde::{Deserialize, Serialize};

use super::{RolloutPlan, UpdateState};
use crate::{bulk::strict_filter, filter::DeviceFilter};

pub type RolloutId = i64;

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewRollout {
    pub product: String,
    /// Of a published image.
    pub version: String,
    /// Narrows the product's devices, as a list's filter does. It is applied once, at the start.
    #[serde(default, deserialize_with = "strict_filter")]
    pub filter: Option<DeviceFilter>,
    #[serde(default)]
    pub plan: RolloutPlan,
    /// The count that was confirmed. With any other, nothing is started.
    pub expect: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RolloutPreview {
    /// Those that would be updated.
    pub devices: u64,
    pub waves: Vec<u64>,
    /// They are left out.
    pub already_running: u64,
    /// They wait until they report a version.
    pub without_version: u64,
    /// They run a version that has no image, and so could not be rolled back.
    pub without_way_back: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum RolloutState {
    #[default]
    Running,
    AwaitingApproval,
    Paused,
    Halted,
    Finished,
    Cancelled,
    RolledBack,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub id: RolloutId,
    pub product_key: String,
    /// For a rollback, the version that it takes away.
    pub version: String,
    /// The rollout that this one undoes.
    pub rolls_back: Option<RolloutId>,
    pub rolled_back_by: Option<RolloutId>,
    pub filter: DeviceFilter,
    pub plan: RolloutPlan,
    pub state: RolloutState,
    /// Why it has halted, or what it waits for.
    pub reason: Option<String>,
    /// The newest wave that has begun, from 1.
    pub wave: u32,
    pub soak_ends_at: Option<i64>,
    /// Whether `approve` would begin the next wave now.
    pub can_approve: bool,
    pub waves: Vec<Wave>,
    pub created_at: i64,
    pub created_by: String,
    pub ended_at: Option<i64>,
    /// The last 100, oldest first.
    pub events: Vec<RolloutEvent>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Wave {
    pub number: u32,
    pub devices: u64,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Counts {
    pub waiting: u64,
    pub updating: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub missing: u64,
    pub skipped: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RolloutEvent {
    pub timestamp: i64,
    pub by: String,
    pub text: String,
}

impl RolloutState {
    /// Until then it holds its devices.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Cancelled | Self::RolledBack)
    }

    /// Whether devices of the waves that have begun are offered the image.
    pub fn is_offering(self) -> bool {
        matches!(self, Self::Running | Self::AwaitingApproval)
    }
}

impl Rollout {
    pub fn title(&self) -> String {
        let (product_key, version) = (&self.product_key, &self.version);
        match self.rolls_back {
            Some(_) => format!("Rollback of {product_key} {version}"),
            None => format!("{product_key} {version}"),
        }
    }

    pub fn counts(&self) -> Counts {
        let sum = |of: fn(&Counts) -> u64| self.waves.iter().map(|wave| of(&wave.counts)).sum();
        Counts {
            waiting: sum(|counts| counts.waiting),
            updating: sum(|counts| counts.updating),
            succeeded: sum(|counts| counts.succeeded),
            failed: sum(|counts| counts.failed),
            missing: sum(|counts| counts.missing),
            skipped: sum(|counts| counts.skipped),
        }
    }
}

impl Counts {
    pub fn add(&mut self, state: UpdateState, devices: u64) {
        *match state {
            UpdateState::Waiting => &mut self.waiting,
            UpdateState::Succeeded => &mut self.succeeded,
            UpdateState::Failed => &mut self.failed,
            UpdateState::Missing => &mut self.missing,
            UpdateState::Skipped => &mut self.skipped,
            _ => &mut self.updating,
        } += devices;
    }

    /// Those that were offered the image, and have a result.
    pub fn tried(&self) -> u64 {
        self.succeeded + self.failed + self.missing
    }

    pub fn total(&self) -> u64 {
        self.waiting + self.updating + self.tried() + self.skipped
    }
}
