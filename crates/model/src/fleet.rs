//! Devices, and what is recorded about them, as the API and the web app show them.

use serde::{Deserialize, Deserializer, Serialize};

use crate::{DeviceAddress, JsonObject, thing::Overrides};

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
    pub online: bool,
    pub last_seen: Option<i64>,
    pub created_at: i64,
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
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct DeviceFilter {
    /// Part of a name, label or tag, in any letter case.
    pub search: Option<String>,
    pub product: Option<String>,
    pub status: Option<DeviceStatus>,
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
