//! Importing history from a file.

use serde::{Deserialize, Serialize};

use crate::import::RowError;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HistoryImportQuery {
    /// For a file with no device column.
    pub device: Option<String>,
    /// The IANA zone of times that have no offset. The product's unless given.
    pub tz: Option<String>,
    /// Store nothing until it is started.
    pub preview: bool,
    /// Store the rest even if some values have errors.
    pub skip_errors: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum HistoryImportState {
    #[default]
    Previewed,
    Running,
    Finished,
    Failed,
}

/// Its counts are of values, of which a wide row has several.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct HistoryImport {
    pub id: i64,
    pub product_key: String,
    pub state: HistoryImportState,
    /// Why it failed.
    pub reason: Option<String>,
    pub rows: u64,
    /// Of those rows, the ones from before raw retention.
    pub old_rows: u64,
    pub devices: u64,
    pub from: Option<i64>,
    pub to: Option<i64>,
    /// They are kept as readings.
    pub raw: u64,
    /// They are older than raw retention, and go into the rollups only.
    pub rolled_up: u64,
    /// They are older than the rollups' retention, or are old text, which has no rollups.
    pub too_old: u64,
    /// The file has them more than once, at the same time.
    pub repeated: u64,
    /// How many of `raw` and `rolledUp` have been dealt with.
    pub done: u64,
    /// Of `raw`, those that history had.
    pub already_stored: u64,
    pub properties: Vec<String>,
    /// Those that the product will learn.
    pub new_properties: Vec<String>,
    /// Columns, or keys, that are no property of the product.
    pub ignored: Vec<String>,
    /// The first few, as they were read.
    pub sample: Vec<ImportedValue>,
    pub error_count: u64,
    /// The first 100.
    pub errors: Vec<RowError>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ImportedValue {
    pub device: String,
    pub timestamp: i64,
    pub property: String,
    pub value: crate::Json,
}
