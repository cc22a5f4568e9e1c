//! Mappings as the API shows and takes them.

use serde::{Deserialize, Serialize};

use super::Definition;
use crate::{DeviceAddress, JsonObject};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Mapping {
    pub id: i64,
    pub name: String,
    /// The user name of its devices, and the gateway that carries them.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub login: DeviceAddress,
    /// Of the login. It is shown only when the mapping is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    pub definition: Definition,
    /// The filters that its login may use.
    pub topics: Vec<String>,
    /// Those that an external broker does not let Muster subscribe to.
    pub refused_topics: Vec<String>,
    pub devices: u64,
    /// In the inbox.
    pub waiting: u64,
}

/// Names either a `preset` or a `definition`.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NewMapping {
    /// The preset's unless given.
    pub name: String,
    pub preset: Option<String>,
    /// With no `product`, one that learns is made for it.
    pub definition: Option<Definition>,
    /// Levels to put before each of its topics.
    pub prefix: Option<String>,
    /// In place of the definition's.
    pub time_zone: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = MappingPreset))]
#[serde(rename_all = "camelCase")]
pub struct Preset {
    pub key: String,
    pub name: String,
    /// Of the product that is made for it.
    pub offline_after_seconds: u32,
    pub definition: Definition,
}

/// A message, and what a mapping makes of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct MappedMessage {
    pub topic: String,
    /// Its start, as text.
    pub payload: String,
    pub received_at: i64,
    /// As its topic names it.
    pub device: Option<String>,
    /// Null until it is adopted.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub adopted_as: Option<DeviceAddress>,
    /// The message's own, if that is used.
    pub timestamp: Option<i64>,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub properties: JsonObject,
    pub online: Option<bool>,
    /// Why it, or a part of it, comes to nothing.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Adopted {
    pub adopted: u64,
}
