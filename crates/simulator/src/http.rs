//! A warmer and an executor that call outside services.

use std::{error::Error, time::Duration};

use async_trait::async_trait;
use muster_model::{Json, JsonObject, Problem, limits};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, RequestBuilder};
use serde_json::json;
use url::Url;

use crate::{Executor, Intent, Result, Warmer};

const PATIENCE: Duration = Duration::from_secs(10);
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// `{user_id}`, as a URL's path spells it.
const PLACEHOLDER: &str = "%7Buser_id%7D";

/// Gets the URL with `user_id` and `process_id` in its query, and the first also for `{user_id}` in its path.
pub struct HttpWarmer {
    pub client: Client,
    pub url: Url,
}

/// Posts the intent to each URL in turn, from the second on with the answer before as `previous`.
pub struct HttpExecutor {
    pub client: Client,
    pub urls: Vec<Url>,
}

#[async_trait]
impl Warmer for HttpWarmer {
    async fn fetch(&self, process_id: &str, user_id: &str) -> Result<JsonObject> {
        let (mut url, segment) = (self.url.clone(), utf8_percent_encode(user_id, IN_SEGMENT));
        url.set_path(&self.url.path().replace(PLACEHOLDER, &segment.to_string()));
        url.query_pairs_mut().append_pair("user_id", user_id).append_pair("process_id", process_id);
        match call(self.client.get(url)).await.map_err(Problem::unavailable)? {
            Json::Object(state) => Ok(state),
            _ => Err(Problem::unavailable("its answer is not a JSON object")),
        }
    }
}

#[async_trait]
impl Executor for HttpExecutor {
    async fn execute(&self, intent: &Intent<'_>) -> Result<()> {
        let mut body = json!(intent);
        for (number, url) in (1..).zip(&self.urls) {
            let answer = call(self.client.post(url.clone()).json(&body)).await;
            body["previous"] = answer
                .map_err(|cause| Problem::unavailable(format!("service {number}: {cause}")))?;
        }
        Ok(())
    }
}

/// An answer that is not JSON is taken as text. No error names the URL, which may hold a secret.
async fn call(request: RequestBuilder) -> Result<Json, String> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
        causes.last().unwrap_or(&error).to_string()
    };
    let mut response = request.timeout(PATIENCE).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("it answers {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(part) = response.chunk().await.map_err(failed)? {
        body.extend(part);
        if body.len() > limits::OUTSIDE_ANSWER_BYTES {
            return Err(format!("its answer is over {} KiB", limits::OUTSIDE_ANSWER_BYTES >> 10));
        }
    }
    Ok(serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()))
}
