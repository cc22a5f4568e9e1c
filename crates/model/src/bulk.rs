//! One change made to many devices.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{
    DeviceAddress, JsonObject, excerpt,
    filter::{DeviceFilter, GroupId},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields)]
pub enum BulkAction {
    SetDesired {
        #[cfg_attr(feature = "openapi", schema(value_type = Object))]
        desired: JsonObject,
    },
    Tag {
        tag: String,
    },
    Untag {
        tag: String,
    },
    AddToGroup {
        group: GroupId,
    },
    RemoveFromGroup {
        group: GroupId,
    },
    Disable,
    Enable,
    Delete,
}

/// Names either `devices` or a `filter`.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BulkRequest {
    pub action: BulkAction,
    /// Each as `{productKey}.{deviceName}`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
    pub devices: Option<Vec<DeviceAddress>>,
    #[serde(default, deserialize_with = "strict_filter")]
    pub filter: Option<DeviceFilter>,
    /// The count that was confirmed. With any other, nothing is done.
    pub expect: Option<u64>,
}

/// A mistyped key would otherwise select the whole fleet.
pub(crate) fn strict_filter<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<DeviceFilter>, D::Error> {
    let Some(filter) = Option::<JsonObject>::deserialize(input)? else { return Ok(None) };
    match filter.keys().find(|key| !DeviceFilter::KEYS.contains(&key.as_str())) {
        Some(key) => Err(D::Error::custom(format!("a filter has no key {}", excerpt(key)))),
        None => serde_json::from_value(filter.into()).map_err(D::Error::custom),
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Count {
    pub devices: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct BulkJob {
    pub id: i64,
    pub action: BulkAction,
    pub state: JobState,
    pub created_by: String,
    pub created_at: i64,
    pub total: u64,
    pub succeeded: u64,
    pub failed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum JobState {
    Running,
    Finished,
    /// The server stopped, or its database failed, before every device had a result.
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BulkResult {
    pub device: String,
    /// Null while it is not known.
    pub ok: Option<bool>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ResultQuery {
    /// Leave out the devices for which it worked.
    #[serde(default)]
    pub unsuccessful: bool,
}
