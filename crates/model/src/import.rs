//! What importing a list of devices did, or would do.

use serde::{Deserialize, Serialize};

use crate::spreadsheet::guarded;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Import {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    /// The rows that have no error, in the file's order.
    pub devices: Vec<ImportedDevice>,
    /// Only a preview has any: with one, an import is refused whole.
    pub errors: Vec<RowError>,
    pub ignored_columns: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ImportedDevice {
    pub line: u64,
    pub name: String,
    pub label: String,
    pub tags: Vec<String>,
    pub gateway: bool,
    /// Whether a gateway carries it.
    pub carried: bool,
    pub effect: Effect,
    /// Of a device that has just been created. They are shown only here.
    pub credentials: Option<NewCredentials>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Created,
    Updated,
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewCredentials {
    pub username: String,
    pub password: String,
    pub secret: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RowError {
    pub line: u64,
    pub message: String,
}

impl Import {
    /// No name or credential holds anything that needs quotes.
    pub fn credentials_as_csv(&self) -> String {
        let rows = self.devices.iter().filter_map(|device| {
            let NewCredentials { username, password, secret } = device.credentials.as_ref()?;
            Some(format!("{},{},{password},{secret}\r\n", guarded(&device.name), guarded(username)))
        });
        format!("name,username,password,secret\r\n{}", String::from_iter(rows))
    }
}
