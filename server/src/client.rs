//! A running server's API, for the commands that use it.

use anyhow::{Context, Result, anyhow, bail};
use muster_model::Json;
use reqwest::{Client, Method, RequestBuilder, Response};
use url::Url;

pub struct Api {
    client: Client,
    url: Url,
    key: String,
}

impl Api {
    pub fn new(url: &Url, key: &str) -> Self {
        Self { client: Client::new(), url: url.clone(), key: key.into() }
    }

    /// `path` is under `/api/v1`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let origin = self.url.as_str().trim_end_matches('/');
        self.client.request(method, format!("{origin}/api/v1{path}")).bearer_auth(&self.key)
    }

    /// A refusal becomes an error in the server's own words.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request
            .send()
            .await
            .map_err(|cause| anyhow!("{}", anyhow::Error::new(cause).root_cause()))
            .with_context(|| {
                format!(
                    "no server answers at {}: start it, or give --url",
                    muster_platform::shown(&self.url)
                )
            })?;
        let status = response.status();
        if !status.is_success() {
            let problem: Json = response.json().await.unwrap_or_default();
            bail!(
                "{}",
                problem["detail"]
                    .as_str()
                    .map_or_else(|| format!("the server answers {status}"), str::to_owned)
            );
        }
        Ok(response)
    }
}
