use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Consumer, Endpoint, Field, Format, ScheduledExport};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointState {
    pub draft: Endpoint,
    /// Rises with each change of the draft.
    pub revision: i64,
    /// The version that is served.
    pub published: Option<i64>,
    /// Whether the draft differs from what is served.
    pub has_changes: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointVersion {
    pub version: i64,
    pub published_at: i64,
    pub published_by: String,
    pub endpoint: Endpoint,
}

/// The request that a trial run pretends to have had.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TrialRequest {
    pub parameters: IndexMap<String, String>,
    pub body: String,
    pub body_format: Format,
    pub answer_format: Format,
    /// For upstreams that are passed the caller's. It is not kept.
    #[serde(skip_serializing)]
    pub token: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TrialRun {
    /// Of the draft that ran.
    pub revision: i64,
    pub request: TrialRequest,
    pub steps: Vec<StepRun>,
    pub status: u16,
    /// The start of the answer.
    pub answer: String,
    pub error: Option<String>,
    /// What the answer shows of its shape.
    pub shape: Option<Field>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StepRun {
    pub name: String,
    pub duration_ms: f64,
    /// The start of its result, as JSON.
    pub output: String,
    /// Such as how many look-ups it made, or what it would have written.
    pub note: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoggedRequest {
    pub id: i64,
    pub timestamp: i64,
    pub method: String,
    /// With its query.
    pub path: String,
    pub endpoint: Option<String>,
    /// A key's name, a token's subject or a certificate's common name.
    pub caller: Option<String>,
    pub address: String,
    /// What `X-Forwarded-For` claimed.
    pub forwarded_for: Option<String>,
    pub status: u16,
    pub duration_ms: u64,
    /// The step that failed.
    pub step: Option<String>,
    /// It may say more than the caller was told.
    pub error: Option<String>,
}

/// A consumer as a file, without its keys and secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ConsumerFile {
    /// The version of this format: 1.
    pub muster_consumer: u32,
    pub consumer: Consumer,
    /// The names of the groups of its scope, whose ids differ between servers.
    #[serde(default)]
    pub groups: Option<Vec<String>>,
    #[serde(default)]
    pub endpoints: Vec<Endpoint>,
    #[serde(default)]
    pub exports: Vec<ScheduledExport>,
}
