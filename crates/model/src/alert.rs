//! What rules raise, and the silences that keep it quiet.

use serde::{Deserialize, Serialize};

use crate::{DeviceAddress, filter::GroupId, rule::RuleId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum AlertState {
    Open,
    Acknowledged,
    Cleared,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub id: i64,
    pub rule_id: RuleId,
    /// As it was when the alert opened.
    pub rule_name: String,
    /// With `deviceId`, null for an alert about the server.
    pub product_key: Option<String>,
    pub device_id: Option<String>,
    /// The device's label, or else its name.
    pub device_title: Option<String>,
    pub severity: Severity,
    pub state: AlertState,
    pub message: String,
    /// Late records would have raised it. It was never open, and nobody was told.
    pub historical: bool,
    /// It tells of a loop of commands that was stopped at this rule.
    #[serde(rename = "loop")]
    pub is_loop: bool,
    /// A silence has kept it from being told.
    pub silenced: bool,
    pub escalated: bool,
    pub opened_at: i64,
    pub acknowledged_at: Option<i64>,
    pub acknowledged_by: Option<String>,
    pub cleared_at: Option<i64>,
    /// Null if its conditions ended.
    pub cleared_by: Option<String>,
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Note {
    pub timestamp: i64,
    pub author: String,
    pub text: String,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewNote {
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams, utoipa::ToSchema), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct AlertFilter {
    pub state: Option<AlertState>,
    /// Whether it is open or acknowledged.
    pub active: Option<bool>,
    pub historical: Option<bool>,
    pub severity: Option<Severity>,
    /// A rule's id.
    pub rule: Option<RuleId>,
    /// A product's key.
    pub product: Option<String>,
    pub group: Option<GroupId>,
    /// As `{productKey}.{deviceName}`.
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>), schema(value_type = Option<String>))]
    pub device: Option<DeviceAddress>,
    /// Only alerts with this id or a lower one, so that none is changed unseen.
    pub up_to: Option<i64>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum AlertSelection {
    Ids(Vec<i64>),
    Filter(AlertFilter),
}

#[derive(Debug, Clone, Copy, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AlertsChanged {
    pub changed: u64,
}

/// For a time, nobody is told of the alerts that it matches. With no rule, product, group or device it matches all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Silence {
    /// Given by the server.
    pub id: i64,
    pub reason: String,
    pub rule: Option<RuleId>,
    pub product_key: Option<String>,
    pub group: Option<GroupId>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub device: Option<DeviceAddress>,
    /// Now unless given.
    pub from: i64,
    pub until: i64,
    /// Given by the server.
    pub created_by: String,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Info, Self::Warning, Self::Critical];

    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }

    pub fn raising(self) -> &'static str {
        match self {
            Self::Info => "raise an info alert",
            Self::Warning => "raise a warning",
            Self::Critical => "raise a critical alert",
        }
    }
}

impl AlertState {
    pub const ALL: [Self; 3] = [Self::Open, Self::Acknowledged, Self::Cleared];

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Acknowledged => "acknowledged",
            Self::Cleared => "cleared",
        }
    }
}

impl Alert {
    pub fn address(&self) -> Option<DeviceAddress> {
        DeviceAddress::new(self.product_key.as_ref()?, self.device_id.as_ref()?).ok()
    }
}
