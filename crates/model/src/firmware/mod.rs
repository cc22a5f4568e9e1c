//! Firmware images, the rollouts that bring them to devices, and what is said on the way.

#[cfg(feature = "images")]
pub mod byte_range;
mod messages;
mod plan;
mod rollout;
#[cfg(feature = "images")]
pub mod signing;
mod update;

pub use messages::{Chunk, ChunkRequest, Image, Offer, Stage, Status};
pub use plan::{Approval, HaltLimits, RolloutPlan, WaveSize, Window};
pub use rollout::{
    Counts, NewRollout, Rollout, RolloutEvent, RolloutId, RolloutPreview, RolloutState, Wave,
};
use serde::{Deserialize, Serialize};
pub use update::{Update, UpdateQuery, UpdateState};

use crate::{DeviceAddress, Problem, excerpt, limits};

pub type FirmwareId = i64;

/// A published image. Nothing of it ever changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Firmware {
    pub id: FirmwareId,
    pub product_key: String,
    pub version: String,
    pub notes: String,
    /// In bytes.
    pub size: u64,
    /// In hex.
    pub sha256: String,
    /// Ed25519, in hex.
    pub signature: Option<String>,
    pub created_at: i64,
    pub created_by: String,
}

/// What goes with an upload.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
pub struct NewFirmware {
    pub product: String,
    /// As devices will report it.
    pub version: String,
    pub notes: Option<String>,
    /// What `muster firmware sign` prints.
    pub signature: Option<String>,
    /// If it is given, an image with another is refused.
    pub sha256: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct FirmwareQuery {
    pub product: Option<String>,
}

/// How many devices of a product run a version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct VersionCount {
    pub product_key: String,
    /// Null for the devices that have reported none.
    pub version: Option<String>,
    pub devices: u64,
}

/// What a device last said that it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RunningVersion {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub device: DeviceAddress,
    pub version: Option<String>,
    /// When it first reported this one.
    pub since: Option<i64>,
}

impl NewFirmware {
    /// Trims what was pasted, and writes hex in lower case.
    pub fn checked(self) -> Result<Self, Problem> {
        let given = |text: Option<String>| {
            text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let hex = |what: &str, text: Option<String>, digits: usize| match given(text) {
            Some(text) if text.len() != digits || hex::decode(&text).is_err() => {
                Err(Problem::invalid(format!("{what} must be {digits} hex digits")))
            }
            text => Ok(text.map(|text| text.to_lowercase())),
        };
        let notes = given(self.notes);
        if notes.as_ref().is_some_and(|notes| notes.chars().count() > limits::NOTE_CHARS) {
            let most = limits::NOTE_CHARS;
            return Err(Problem::invalid(format!("the notes are longer than {most} characters")));
        }
        Ok(Self {
            product: self.product,
            version: checked_version(&self.version)?,
            notes,
            signature: hex("the signature", self.signature, 128)?,
            sha256: hex("the SHA-256", self.sha256, 64)?,
        })
    }
}

/// A version is only ever compared for equality, so any scheme serves.
pub fn checked_version(version: &str) -> Result<String, Problem> {
    let version = version.trim();
    if !(1..=limits::NAME_CHARS).contains(&version.chars().count())
        || version.contains(char::is_control)
    {
        return Err(Problem::invalid(format!(
            "the version {} must be one line of 1 to {} characters",
            excerpt(version),
            limits::NAME_CHARS
        )));
    }
    Ok(version.into())
}
