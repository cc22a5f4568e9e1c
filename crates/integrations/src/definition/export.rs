use indexmap::IndexMap;
use muster_model::rule::Schedule;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A read endpoint that runs by itself, into a file or a table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ScheduledExport {
    #[schema(read_only)]
    pub id: i64,
    /// The name of a published endpoint.
    pub endpoint: String,
    pub parameters: IndexMap<String, String>,
    /// On the clock of the consumer's zone. Give this or `everyMinutes`.
    pub schedule: Option<Schedule>,
    pub every_minutes: Option<u32>,
    /// A name that ends in `.csv`, `.xml` or `.json`, and may hold `{date}` and `{time}`. Give this or `table`.
    pub file: Option<String>,
    pub table: Option<String>,
    /// Add to the table's rows, in place of replacing them.
    pub append: bool,
    pub disabled: bool,
    #[schema(read_only)]
    pub next_at: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExportRun {
    pub id: i64,
    pub started_at: i64,
    /// Null while it runs.
    pub duration_ms: Option<u64>,
    /// The file or the table.
    pub target: String,
    pub rows: u64,
    pub error: Option<String>,
}
