//! Devices, and what is recorded about them, as the API and the web app show them.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

pub use crate::filter::DeviceFilter;
use crate::{
    DeviceAddress, JsonObject,
    thing::{Overrides, PropertyType},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub product_key: String,
    pub name: String,
    pub label: String,
    pub tags: Vec<String>,
    pub gateway: bool,
    /// The gateway that carries this device, as `{productKey}.{deviceName}`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub via: Option<DeviceAddress>,
    pub overrides: Overrides,
    pub disabled: bool,
    /// A simulation made it. Absent for a real device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    /// Absent for a device that has none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_access_token: bool,
    pub online: bool,
    pub last_seen: Option<i64>,
    pub created_at: i64,
    /// Current values, in a list that was asked for `columns`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub values: Option<JsonObject>,
}

impl Device {
    pub fn title(&self) -> &str {
        if self.label.is_empty() { &self.name } else { &self.label }
    }

    pub fn login(&self) -> String {
        format!("{}.{}", self.product_key, self.name)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct NewDevice {
    pub name: String,
    pub label: Option<String>,
    pub tags: Option<Vec<String>>,
    pub gateway: Option<bool>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub via: Option<DeviceAddress>,
    /// This device's own scale and offset, by property.
    pub overrides: Option<Overrides>,
    /// For ThingsBoard's device API.
    pub access_token: Option<String>,
}

/// What is absent stays as it is.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[serde(deny_unknown_fields)]
pub struct DevicePatch {
    pub label: Option<String>,
    pub tags: Option<Vec<String>>,
    pub gateway: Option<bool>,
    /// Null takes the device from its gateway.
    #[serde(default, deserialize_with = "present")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub via: Option<Option<DeviceAddress>>,
    pub overrides: Option<Overrides>,
    pub disabled: Option<bool>,
    /// For ThingsBoard's device API. Null removes it.
    #[serde(default, deserialize_with = "present")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub access_token: Option<Option<String>>,
}

pub(crate) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

/// A device with new credentials, which are never shown again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct IssuedDevice {
    #[serde(flatten)]
    pub device: Device,
    /// The MQTT username and client id.
    pub username: String,
    /// The key for signed passwords.
    pub secret: String,
    /// The fixed password.
    pub password: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Replacement {
    /// Such as the new serial number. It goes into the event that marks the change.
    pub note: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Presences {
    pub online: u64,
    pub offline: u64,
    pub disabled: u64,
}

impl Presences {
    pub fn total(self) -> u64 {
        self.online + self.offline + self.disabled
    }
}

/// How a device was connected in a period.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ConnectionHistory {
    /// Not before the device was made, or retention starts.
    pub from: i64,
    pub to: i64,
    /// The share of the period for which it was online, from 0 to 1.
    pub uptime: f64,
    pub disconnects: u64,
    /// Newest first.
    pub items: Vec<ConnectionChange>,
    pub next: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ConnectionChange {
    pub timestamp: i64,
    pub online: bool,
    /// Whether it went offline by saying nothing for too long.
    pub silent: bool,
}

/// What became of kept input that was processed again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Reprocessed {
    /// Messages of which something more is now stored.
    pub recovered: u64,
    /// Messages that have nothing more to give, and stay as they were.
    pub unchanged: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum DeviceStatus {
    Online,
    Offline,
    Disabled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub timestamp: i64,
    #[serde(rename = "type")]
    pub kind: String,
    /// Whatever else the device sent, such as `description`.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub details: JsonObject,
}

/// A message of which something was not stored as sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Rejection {
    pub id: i64,
    pub product_key: String,
    pub device_id: String,
    pub received_at: i64,
    pub channel: String,
    /// Whether any of the message was stored.
    pub partial: bool,
    pub reason: String,
    /// The start of the payload, as text. The whole of it has a route of its own.
    pub payload: String,
    pub payload_bytes: u64,
    /// What it reports that the model lacks, each with the type that would fit.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub undeclared: IndexMap<String, PropertyType>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub products: u64,
    pub devices: u64,
    pub online: u64,
    /// Messages received in each 5 seconds of the last 5 minutes, oldest first.
    pub recent_messages: Vec<u64>,
    pub messages_per_minute: u64,
    pub recent_rejections: Vec<Rejection>,
    /// Why ingest is not acknowledging, if it is not.
    pub fault: Option<String>,
    /// Why history is falling behind, if it is. Its records wait in the journal.
    pub history_fault: Option<String>,
}
