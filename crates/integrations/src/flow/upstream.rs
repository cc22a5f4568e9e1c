//! Calls to a consumer's upstream services.

use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use bytes::Bytes;
use muster_model::limits;
use url::Url;

use super::{Flow, Sources, text};
use crate::{
    Integrations,
    data::{self, Data, Val},
    definition::{AnswerSettings, Call, Format, Method, Upstream},
    failure::{Failure, Outcome, shortened},
    formats::{self, Media, Parsed},
    reference::Known,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const ACCEPT: &str = "application/json, application/xml;q=0.9, text/csv;q=0.8, */*;q=0.1";

/// A call, filled in.
#[derive(PartialEq, Eq, Hash)]
pub struct Request {
    upstream: String,
    method: Method,
    url: Url,
    headers: Vec<(HeaderName, HeaderValue)>,
    body: Option<(Format, Bytes)>,
    only_looks: bool,
    reads_numbers: bool,
}

/// A try that failed.
struct Miss {
    failure: Failure,
    may_pass: bool,
    was_sent: bool,
}

pub fn header_of(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name.trim().parse().ok()?, HeaderValue::from_bytes(value.trim().as_bytes()).ok()?))
}

/// The innermost cause says most, and none holds the URL.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Integrations {
    /// Every request that leaves begins here, so that it passes the guard.
    pub(crate) async fn outside(
        &self,
        method: Method,
        url: &Url,
    ) -> Result<reqwest::RequestBuilder, String> {
        let guard = self.platform.guard();
        guard.check(url).map_err(|blocked| blocked.to_string())?;
        let client =
            self.client.get_or_try_init(async || guard.client()).await.map_err(root_cause)?;
        Ok(client.request(method.name().parse().unwrap_or_default(), url.clone()))
    }
}

impl Flow<'_> {
    fn upstream(&self, name: &str) -> Outcome<&Upstream> {
        self.consumer
            .definition
            .upstream(name)
            .ok_or_else(|| Failure::internal(format!("there is no upstream {name}")))
    }

    pub(super) async fn request(&self, call: &Call, known: Known<'_>) -> Outcome<Request> {
        let mut url: Url = self
            .upstream(&call.upstream)?
            .url
            .parse()
            .map_err(|_| Failure::internal("the upstream has no URL"))?;
        let (path, pairs) = text::url_parts(&call.path, known)?;
        if !path.is_empty() {
            url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        }
        let query =
            Vec::from_iter(url.query().map(String::from).into_iter().chain(pairs)).join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        let mut headers = Vec::new();
        for (name, template) in &call.headers {
            let Some(value) = text::narrowing(template, known)? else { continue };
            let refuse =
                || Failure::invalid(format!("{template} holds a character that a header cannot"));
            headers.push(header_of(name, &value).ok_or_else(refuse)?);
        }
        let mut body = None;
        if !call.body.trim().is_empty() {
            let (value, format) = (self.evaluate(&call.body, known).await?, call.format);
            let written = data::compute(value.is_heavy(), move || {
                // An object with one key names the XML's outermost element.
                let members = Vec::from_iter(value.members().take(2));
                match &members[..] {
                    [(root, inner)] if format == Format::Xml => {
                        formats::write(inner, format, root, &AnswerSettings::default())
                    }
                    _ => formats::write(&value, format, "request", &AnswerSettings::default()),
                }
            });
            let written = written.await?;
            self.count_read(written.len())?;
            body = Some((format, written.into()));
        }
        Ok(Request {
            upstream: call.upstream.clone(),
            method: call.method,
            url,
            headers,
            body,
            only_looks: call.only_looks(),
            reads_numbers: call.numbers,
        })
    }

    pub(super) async fn call(&self, request: &Request) -> Outcome<Val> {
        if self.is_trial() && !request.only_looks {
            self.note(|| format!("Not sent: {} {}.", request.method.name(), request.url.path()));
            return Ok(Val::Null);
        }
        let upstream = self.upstream(&request.upstream)?;
        let can_repeat =
            request.only_looks || matches!(request.method, Method::Put | Method::Delete);
        let mut retries = 0;
        loop {
            match self.try_once(upstream, request).await {
                Err(miss)
                    if miss.may_pass
                        && (can_repeat || !miss.was_sent)
                        && retries < upstream.retries =>
                {
                    tokio::time::sleep(FIRST_PAUSE * (1 << retries)).await;
                    retries += 1;
                }
                result => return result.map_err(|miss| miss.failure),
            }
        }
    }

    async fn try_once(&self, upstream: &Upstream, request: &Request) -> Result<Val, Miss> {
        let name = &upstream.name;
        let for_good = |failure| Miss { failure, may_pass: false, was_sent: true };
        let unreachable = |cause| {
            Failure::new(502, format!("the upstream {name} could not be reached")).caused_by(cause)
        };
        let broken = |error: reqwest::Error| Miss {
            may_pass: true,
            was_sent: !error.is_connect(),
            failure: match error.is_timeout() {
                true => Failure::new(
                    504,
                    format!(
                        "the upstream {name} did not answer within {} s",
                        upstream.timeout_seconds
                    ),
                ),
                false => unreachable(root_cause(error)),
            },
        };
        let sending = self
            .hub
            .outside(request.method, &request.url)
            .await
            .map_err(unreachable)
            .map_err(for_good)?;
        let mut headers =
            axum::http::HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(ACCEPT))]);
        let content_type = request.body.iter().map(|(format, _)| {
            (header::CONTENT_TYPE, HeaderValue::from_static(formats::content_type(*format)))
        });
        let secret = upstream
            .secret
            .iter()
            .filter_map(|secret| secret.split_once(':'))
            .filter_map(|(name, value)| header_of(name, value));
        let token = self
            .token
            .iter()
            .filter(|_| upstream.pass_token)
            .filter_map(|token| header_of("authorization", &format!("Bearer {token}")));
        for (name, value) in
            content_type.chain(request.headers.iter().cloned()).chain(secret).chain(token)
        {
            headers.insert(name, value);
        }
        let sending =
            sending.headers(headers).timeout(Duration::from_secs(upstream.timeout_seconds.into()));
        let sending =
            request.body.iter().fold(sending, |sending, (_, body)| sending.body(body.clone()));
        let (mut response, mut body) = (sending.send().await.map_err(broken)?, Vec::new());
        let (status, media) = (response.status(), Media::of(response.headers()));
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend(chunk);
            if !status.is_success() {
                break;
            }
            if body.len() > limits::BODY_BYTES {
                let most = limits::BODY_BYTES >> 20;
                return Err(for_good(Failure::new(
                    502,
                    format!("the upstream {name} answered with over {most} MiB"),
                )));
            }
        }
        if !status.is_success() {
            let said = format!(
                "{} {}: {}",
                request.method.name(),
                request.url.path(),
                shortened(String::from_utf8_lossy(&body).trim(), 200)
            );
            let failure = refusal(upstream, status).caused_by(said);
            return Err(Miss {
                failure,
                may_pass: matches!(status.as_u16(), 429 | 502..=504),
                was_sent: true,
            });
        }
        self.count_read(body.len()).map_err(for_good)?;
        let (is_long, reads_numbers) = (data::is_long(&body), request.reads_numbers);
        let unreadable = Failure::new(
            502,
            format!("the upstream {name} accepted the call, and its answer could not be read"),
        );
        let reading = data::compute(is_long, move || {
            read_answer(&body, media, reads_numbers).map_err(|cause| unreadable.caused_by(cause))
        });
        let (Parsed(value, separator), is_text) = reading.await.map_err(for_good)?;
        if is_text {
            self.note(|| "It answered in XML or CSV, so its numbers are text unless this step is set to read them.".into());
        }
        let mut sources = self.sources.lock();
        *sources = Sources { has_upstream: true, ..sources.with(separator) };
        Ok(value)
    }
}

/// With whether its numbers are still text.
fn read_answer(
    body: &[u8],
    media: Result<Media, String>,
    reads_numbers: bool,
) -> Result<(Parsed, bool), String> {
    if body.is_empty() {
        return Ok((Parsed(Val::Null, None), false));
    }
    let media = media?;
    match media.parse(body, "it", &[]) {
        Ok(Parsed(value, separator)) if reads_numbers => {
            Ok((Parsed(data::with_numbers(&value), separator), false))
        }
        Ok(parsed) => Ok((parsed, media.format != Format::Json)),
        // Such as a plain OK.
        Err(_)
            if media.is_vague && !matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) =>
        {
            Ok((Parsed(data::text(media.decode(body, "it")?.trim()), None), false))
        }
        Err(cause) => Err(cause),
    }
}

/// What the caller can act on is passed on. The rest is a fault between Muster and the upstream.
fn refusal(upstream: &Upstream, status: StatusCode) -> Failure {
    let passed = match status.as_u16() {
        code @ (404 | 409 | 429 | 500..=504) => code,
        code @ (401 | 403) if upstream.pass_token => code,
        _ => 502,
    };
    Failure::new(passed, format!("the upstream {} answered {status}", upstream.name))
}
