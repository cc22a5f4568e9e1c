use muster_model::filter::GroupId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An outside system, served under `/x/{name}`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Consumer {
    /// Lower-case letters, digits and `-`. It is unique in the server, and never changes.
    pub name: String,
    pub description: String,
    pub disabled: bool,
    pub scope: DataScope,
    pub limits: ConsumerLimits,
    pub authentication: Authentication,
    pub upstreams: Vec<Upstream>,
    /// The IANA zone of its schedules, and of times that it sends with no offset.
    pub time_zone: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DataScope {
    /// The whole fleet unless given. Devices that the consumer creates join the first.
    pub groups: Option<Vec<GroupId>>,
    /// Whether its endpoints may save devices, submit reports and set desired state.
    pub write: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ConsumerLimits {
    pub requests_per_minute: u32,
    /// Requests at once.
    pub concurrency: u32,
    pub timeout_seconds: u32,
    pub body_kib: u32,
}

impl Default for ConsumerLimits {
    fn default() -> Self {
        Self { requests_per_minute: 6_000, concurrency: 16, timeout_seconds: 15, body_kib: 1_024 }
    }
}

/// Any one way suffices. The consumer's own API keys are always one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Authentication {
    pub mode: AuthenticationMode,
    pub oauth: Option<OAuth>,
    pub certificate: Option<ClientCertificates>,
    /// Anyone may read the OpenAPI document, the WSDL and the page that shows them.
    pub open_docs: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuthenticationMode {
    None,
    /// A caller with no credentials is let in, and one with wrong credentials is not.
    Optional,
    #[default]
    Required,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth {
    /// Exactly as in the tokens' `iss`.
    pub issuer: String,
    pub audience: String,
    /// A token needs them all.
    pub scopes: Vec<String>,
    /// Where the issuer's keys are. Found through its OpenID configuration unless given.
    pub jwks_url: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClientCertificates {
    /// The certificates of the authorities that sign them, as PEM.
    pub authority: String,
    /// The common names that are let in. All unless given.
    pub subjects: Vec<String>,
}

/// An HTTP service that steps may call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Upstream {
    pub name: String,
    /// Steps' paths are added to it.
    pub url: String,
    /// A header such as `Authorization: Bearer KEY`. It is never shown, and is kept unless another is
    /// given or the URL's host changes. Empty text removes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    #[schema(read_only)]
    pub has_secret: bool,
    /// Send the caller's bearer token on.
    pub pass_token: bool,
    /// For one try.
    pub timeout_seconds: u32,
    /// Of requests that are safe to repeat.
    pub retries: u32,
}

impl Default for Upstream {
    fn default() -> Self {
        Self {
            name: String::new(),
            url: String::new(),
            secret: None,
            has_secret: false,
            pass_token: false,
            timeout_seconds: 5,
            retries: 2,
        }
    }
}

impl Consumer {
    pub fn upstream(&self, name: &str) -> Option<&Upstream> {
        self.upstreams.iter().find(|upstream| upstream.name == name)
    }

    pub(crate) fn without_secrets(mut self) -> Self {
        for upstream in &mut self.upstreams {
            upstream.has_secret = upstream.secret.take().is_some();
        }
        self
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerKey {
    pub id: i64,
    pub name: String,
    pub prefix: String,
    pub created_at: i64,
    /// Only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}
