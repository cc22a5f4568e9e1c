//! The part of InfluxDB's HTTP API that 1.x, 2.x and 3 share: `/ping`, `/write` and `/query`.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use muster_model::{
    Json,
    rollup::{Level, Retention},
};
use percent_encoding::percent_decode_str;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::Deserialize;
use url::Url;

use crate::{Error, Result};

pub(super) const PATIENCE: Duration = Duration::from_secs(60);
const PING_PATIENCE: Duration = Duration::from_secs(5);
const REASON_CHARS: usize = 500;

#[derive(Clone)]
pub struct Settings {
    /// With a user and password for 1.x.
    pub url: Url,
    pub token: Option<String>,
    pub database: String,
    /// Needed on 2.x only if the token sees several.
    pub organisation: Option<String>,
    pub retention_days: u32,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub(super) settings: Settings,
    /// Follows the product that keeps most.
    retention_days: Arc<AtomicU32>,
}

/// What a server says of itself.
pub struct Identity {
    pub version: String,
    pub now_ms: Option<i64>,
}

/// How a write ended, unless it is worth trying again as it is.
pub(super) enum Written {
    Whole,
    TooLarge,
    /// Some or all of the lines were refused.
    Refused(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Series {
    pub columns: Vec<String>,
    pub values: Vec<Vec<Json>>,
    pub partial: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    results: Vec<Answer>,
    series: Vec<Series>,
    error: Option<String>,
    message: Option<String>,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self> {
        let http = reqwest::Client::builder()
            .connect_timeout(PING_PATIENCE)
            .timeout(PATIENCE)
            .redirect(reqwest::redirect::Policy::none());
        let retention_days = Arc::new(settings.retention_days.into());
        Ok(Self { http: http.build().map_err(unreachable)?, settings, retention_days })
    }

    pub(super) fn for_rollups(&self) -> Self {
        let database = format!("{}_rollups", self.database());
        let days = Retention::default().days(Some(Level::Day), self.retention_days());
        let settings = Settings { database, ..self.settings.clone() };
        Self { http: self.http.clone(), settings, retention_days: Arc::new(days.into()) }
    }

    pub(super) fn retention_days(&self) -> u32 {
        self.retention_days.load(Ordering::Acquire)
    }

    /// True if that is a change, which the next set-up carries out.
    pub(super) fn keep_for(&self, days: u32) -> bool {
        self.retention_days.swap(days, Ordering::AcqRel) != days
    }

    pub fn database(&self) -> &str {
        &self.settings.database
    }

    pub async fn ping(&self) -> Result<Identity> {
        let response = succeed(self.request(Method::GET, "ping").timeout(PING_PATIENCE)).await?;
        let text = |name: &str| response.headers().get(name)?.to_str().ok();
        let now_ms = text("date")
            .and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
        let now_ms = now_ms.map(|now| now.as_millisecond());
        let version = match text("x-influxdb-version") {
            Some(version) => Some(version.to_owned()),
            // Early releases of 3 give it only in the body.
            None => response
                .json::<Json>()
                .await
                .ok()
                .and_then(|body| Some(body["version"].as_str()?.to_owned())),
        };
        let version = version
            .ok_or_else(|| Error::service("what answers at InfluxDB's address is not InfluxDB"))?;
        Ok(Identity { version: version.trim_start_matches('v').into(), now_ms })
    }

    pub(super) async fn write<'a>(&self, lines: impl Iterator<Item = &'a str>) -> Result<Written> {
        let text = lines.fold(String::new(), |text, line| text + line + "\n");
        let body = tokio::task::spawn_blocking(move || {
            let mut body = GzEncoder::new(Vec::new(), Compression::fast());
            body.write_all(text.as_bytes())?;
            body.finish()
        });
        let body = body.await.map_err(unreachable)?.map_err(unreachable)?;
        let request = self.request(Method::POST, "write").query(&[("db", self.database())]);
        let request = request
            .header(header::CONTENT_ENCODING, "gzip")
            .header(header::CONTENT_TYPE, "text/plain; charset=utf-8");
        let response = request.body(body).send().await.map_err(unreachable)?;
        match response.status() {
            status if status.is_success() => Ok(Written::Whole),
            StatusCode::PAYLOAD_TOO_LARGE => Ok(Written::TooLarge),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => {
                Ok(Written::Refused(reason(response).await))
            }
            _ => Err(failure(response).await),
        }
    }

    /// The inner error is InfluxDB's objection to the statement. No parameters are bound, because
    /// 3.0 to 3.6 ignore them: statements hold only numbers and names that cannot end a quote.
    pub(super) async fn try_query(
        &self,
        method: Method,
        statement: &str,
    ) -> Result<Result<Series, String>> {
        let request = self.request(method, "query").query(&[
            ("db", self.database()),
            ("epoch", "ns"),
            ("q", statement),
        ]);
        let response =
            request.header(header::ACCEPT, "application/json").send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::BAD_REQUEST
            | StatusCode::FORBIDDEN
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::NOT_IMPLEMENTED => {
                return Ok(Err(reason(response).await));
            }
            _ => return Err(failure(response).await),
        }
        let mut answer: Answer = response.json().await.map_err(unreachable)?;
        let mut result = answer.results.pop().unwrap_or_default();
        Ok(answer.error.or(result.error).map_or(Ok(result.series.pop().unwrap_or_default()), Err))
    }

    pub(super) async fn query(&self, method: Method, statement: &str) -> Result<Series> {
        self.try_query(method, statement)
            .await?
            .map_err(|objection| Error::service(format!("InfluxDB says: {objection}")))
    }

    /// 3 Core cannot delete, and a user may not be allowed to. The points then stay, unseen, until they expire.
    pub(super) async fn delete_series(&self, internal_id: &str) -> Result<()> {
        let statement = format!("DELETE WHERE \"internalId\" = '{internal_id}'");
        let reason = match self.try_query(Method::POST, &statement).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(objection)) => objection,
            Err(error) => self.ping().await.map(|_| error.to_string())?,
        };
        tracing::warn!(
            internal_id,
            reason,
            "a deleted device's points stay in InfluxDB until they expire"
        );
        Ok(())
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/{path}", self.base()));
        let url = &self.settings.url;
        match &self.settings.token {
            Some(token) => request.header(header::AUTHORIZATION, format!("Token {token}")),
            None if url.password().is_some() => request
                .basic_auth(percent_decode_str(url.username()).decode_utf8_lossy(), self.secret()),
            None => request,
        }
    }

    /// With no credentials in it, so that it can be shown.
    pub fn base(&self) -> String {
        let url = &self.settings.url;
        format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
    }

    pub(super) fn secret(&self) -> Option<String> {
        let password =
            || Some(percent_decode_str(self.settings.url.password()?).decode_utf8_lossy().into());
        self.settings.token.clone().or_else(password)
    }
}

pub(super) async fn succeed(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(unreachable)?;
    if response.status().is_success() { Ok(response) } else { Err(failure(response).await) }
}

pub(super) async fn failure(response: Response) -> Error {
    Error::service(format!("InfluxDB answers {}: {}", response.status(), reason(response).await))
}

async fn reason(response: Response) -> String {
    let text = response.text().await.unwrap_or_default();
    let answer: Answer = serde_json::from_str(&text).unwrap_or_default();
    answer.error.or(answer.message).unwrap_or(text).trim().chars().take(REASON_CHARS).collect()
}

pub(super) fn unreachable(cause: impl Into<anyhow::Error>) -> Error {
    Error::service(format!("InfluxDB does not answer: {}", cause.into().root_cause()))
}
