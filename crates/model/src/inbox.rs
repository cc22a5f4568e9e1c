//! Devices that Muster does not know, and that publish on an external broker or through a mapping.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    pub product_key: String,
    pub name: String,
    /// What its topics call it, where that is no name that Muster allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub first_seen: i64,
    pub last_seen: i64,
    /// How many it has published. None of them is stored.
    pub messages: u64,
    /// The start of its last report, as text.
    pub sample: String,
}
