//! Devices that publish on an external broker and that Muster does not know.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    pub product_key: String,
    pub name: String,
    pub first_seen: i64,
    pub last_seen: i64,
    /// How many it has published. None of them is stored.
    pub messages: u64,
    /// The start of its last report, as text.
    pub sample: String,
}
