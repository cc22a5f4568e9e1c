//! The acknowledgement that goes out on `data/reply` after the commit.

use serde::{Deserialize, Serialize};

use crate::{Json, RangeSet};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Acknowledgement {
    /// The message's own `id`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub id: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acks: Option<Vec<StreamAck>>,
    /// Present when the message failed whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// What was left out of records that were stored, and times that could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The fate of this message's records in one stream. The lists do not overlap, and are final.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct StreamAck {
    pub product_key: String,
    pub device_id: String,
    /// Null for records with no identity.
    pub generation: Option<String>,
    pub committed: RangeSet,
    pub lost: RangeSet,
    pub rejected: Vec<Rejected>,
    pub conflicts: Vec<Conflict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Rejected {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The place in `records` of a record with no identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Conflict {
    pub seq: u64,
    pub stored_hash: String,
    pub received_hash: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub code: String,
    pub message: String,
    pub retryable: bool,
}

impl Acknowledgement {
    pub fn failed(id: Option<Json>, failure: Failure) -> Self {
        Self { id, error: Some(failure), ..Self::default() }
    }
}

impl Failure {
    pub const TOO_LARGE: &str = "too_large";

    pub fn permanent(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), retryable: false }
    }

    pub fn retryable(code: &str, message: impl Into<String>) -> Self {
        Self { retryable: true, ..Self::permanent(code, message) }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::permanent("invalid", message)
    }

    pub fn too_large(message: String) -> Self {
        Self::permanent(Self::TOO_LARGE, message)
    }
}
