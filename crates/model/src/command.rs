//! Desired-state changes and method calls: as people ask for them, and as devices see them.

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Json, JsonObject, Problem, limits, message::Origin, time::SECOND_MS};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum CommandStatus {
    /// The device has not received it.
    Queued,
    /// The device's MQTT client has it.
    Sent,
    Confirmed,
    Failed,
    Expired,
    Superseded,
}

impl CommandStatus {
    pub const ALL: [Self; 6] =
        [Self::Queued, Self::Sent, Self::Confirmed, Self::Failed, Self::Expired, Self::Superseded];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Sent => "sent",
            Self::Confirmed => "confirmed",
            Self::Failed => "failed",
            Self::Expired => "expired",
            Self::Superseded => "superseded",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Sent)
    }
}

impl TryFrom<String> for CommandStatus {
    type Error = Problem;

    fn try_from(name: String) -> Result<Self, Problem> {
        Self::ALL
            .into_iter()
            .find(|status| status.name() == name)
            .ok_or_else(|| Problem::not_found("status", name))
    }
}

/// A command has either `method` or `desired`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub id: String,
    pub status: CommandStatus,
    #[serde(flatten)]
    pub request: CommandRequest,
    pub created_by: String,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub sent_at: Option<i64>,
    pub finished_at: Option<i64>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub result: Option<Json>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub error: Option<Json>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct CommandRequest {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub params: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub desired: Option<JsonObject>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct ShadowPatch {
    /// Values in stored units. Null withdraws a property.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub desired: JsonObject,
    /// Refuse the patch if someone changed desired state after this version.
    pub version: Option<u64>,
    /// 24 hours unless given. Null never expires.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u64>))]
    pub ttl_seconds: Ttl,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct MethodCall {
    pub method: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub params: Option<Json>,
    /// 24 hours unless given. Null never expires.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u64>))]
    pub ttl_seconds: Ttl,
}

/// A time to live in seconds, where an absent key and null mean different things.
#[derive(Debug, Clone, Copy)]
pub struct Ttl(pub Option<u64>);

impl Default for Ttl {
    fn default() -> Self {
        Self(Some(limits::DEFAULT_TTL_SECONDS))
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Option::deserialize(input).map(Self)
    }
}

impl Ttl {
    pub fn expiry_ms(self, now_ms: i64) -> Result<Option<i64>, Problem> {
        match self.0 {
            None => Ok(None),
            Some(seconds @ 1..=limits::LONGEST_TTL_SECONDS) => {
                Ok(Some(now_ms + seconds as i64 * SECOND_MS))
            }
            Some(_) => {
                let most = limits::LONGEST_TTL_SECONDS;
                Err(Problem::invalid(format!(
                    "ttlSeconds must be from 1 to {most}, or null for never"
                )))
            }
        }
    }
}

/// The payload of `cmd/set`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandMessage {
    pub id: String,
    /// With `device_id`, names the child that a gateway is to pass the command to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub product_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    #[serde(flatten)]
    pub request: CommandRequest,
    pub expires_at: Option<i64>,
}

/// The payload of `cmd/reply`.
#[derive(Debug, Deserialize)]
pub struct CommandReply {
    pub id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub ok: bool,
    pub result: Option<Json>,
    pub error: Option<Json>,
}
