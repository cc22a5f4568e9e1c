//! One device's part in a rollout.

use serde::{Deserialize, Serialize};

use super::RolloutId;
use crate::{DeviceAddress, Problem};

/// From `Offered` to `Restarting` they are in the order in which they come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum UpdateState {
    #[default]
    Waiting,
    /// The offer has been taken back, and the device has yet to answer.
    Withdrawn,
    Offered,
    Downloading,
    Verifying,
    Installing,
    /// The device has said that it succeeded, and has yet to report the new version.
    Restarting,
    Succeeded,
    Failed,
    /// It has not come back in time.
    Missing,
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub rollout_id: RolloutId,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub device: DeviceAddress,
    pub wave: u32,
    pub state: UpdateState,
    /// Of the download, if the device tells.
    pub percent: u32,
    pub reason: Option<String>,
    /// What it ran when it was offered the image.
    pub from_version: Option<String>,
    pub to_version: String,
    /// How many offers it has had.
    pub attempts: u32,
    pub offered_at: Option<i64>,
    pub changed_at: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct UpdateQuery {
    pub wave: Option<u32>,
    /// A state, or `updating` for any between `waiting` and a result.
    pub state: Option<String>,
}

impl UpdateState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Withdrawn => "withdrawn",
            Self::Offered => "offered",
            Self::Downloading => "downloading",
            Self::Verifying => "verifying",
            Self::Installing => "installing",
            Self::Restarting => "restarting",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Missing => "missing",
            Self::Skipped => "skipped",
        }
    }

    /// Such a device counts against the limit of devices at once.
    pub fn is_updating(self) -> bool {
        (Self::Withdrawn..=Self::Restarting).contains(&self)
    }

    /// Such a device may fetch the image, and can still be stopped.
    pub fn is_fetching(self) -> bool {
        (Self::Offered..=Self::Verifying).contains(&self)
    }
}

impl TryFrom<String> for UpdateState {
    type Error = Problem;

    fn try_from(name: String) -> Result<Self, Problem> {
        serde_json::from_value(name.into())
            .map_err(|cause| Problem::invalid(format!("state: {cause}")))
    }
}
