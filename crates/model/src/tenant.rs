//! Tenants, who share a server and see nothing of each other, and the record of what their people did.

use serde::{Deserialize, Serialize};

use crate::{JsonObject, TenantId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    pub id: TenantId,
    pub name: String,
    /// Null for no limit.
    pub device_quota: Option<u32>,
    /// Null for no limit.
    pub messages_per_minute: Option<u32>,
    pub devices: u64,
    /// Messages turned away for the rate since the server started.
    pub over_quota: u64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TenantSettings {
    pub name: String,
    pub device_quota: Option<u32>,
    pub messages_per_minute: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub id: i64,
    pub timestamp: i64,
    /// A username, or `key` and the key's name.
    pub actor: String,
    /// Such as `device.delete`.
    pub action: String,
    pub subject: String,
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub details: JsonObject,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct AuditQuery {
    /// Part of an actor, action or subject, in any letter case.
    pub search: Option<String>,
}
