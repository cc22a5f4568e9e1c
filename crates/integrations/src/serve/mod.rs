//! Answers a request under `/x/`, whatever comes of it, and logs it.

mod allowance;
mod rest;
pub(crate) mod route;
mod soap;

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use allowance::Allowance;
use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::{HeaderValue, Method, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use muster_model::{Problem, limits};
use rustls::pki_types::CertificateDer;

use crate::{
    Description, Integrations,
    auth::Caller,
    data,
    definition::{ConsumerLimits, LoggedRequest},
    failure::{Failure, Outcome, shortened},
    live::Live,
};

const OPENAPI_PATH: &str = "/openapi.json";
const DOCS_PATH: &str = "/docs";
const SOAP_PATH: &str = "/soap";
pub(crate) const OWN_PATHS: [&str; 3] = [OPENAPI_PATH, DOCS_PATH, SOAP_PATH];
const LOGGED_BYTES: usize = 700;
/// What proxies log for a caller that did not wait.
const HUNG_UP: u16 = 499;
const DRAINING: Duration = Duration::from_secs(3);

/// What the server knows of a request beyond its text.
pub struct Visitor {
    pub address: IpAddr,
    /// The scheme and host by which it reached the server.
    pub origin: String,
    /// Its own first.
    pub certificates: Vec<CertificateDer<'static>>,
    /// Makes the page that shows a consumer's endpoints.
    pub page: fn(&Description) -> Response,
}

/// One request. What has been learned of it is logged when it is dropped.
struct Exchange<'a> {
    hub: &'a Integrations,
    consumer: &'a Live,
    head: &'a Parts,
    visitor: &'a Visitor,
    /// Below the consumer's prefix.
    path: &'a str,
    timestamp: i64,
    started: Instant,
    status: u16,
    failure: Option<Failure>,
    endpoint: Option<String>,
    caller: Option<String>,
    is_let_in: bool,
    /// Failures are SOAP faults of this version.
    soap: Option<soap::Version>,
    /// Or else problem documents in XML.
    wants_xml: bool,
}

impl Integrations {
    /// A caller that hangs up ends a request that only reads, and no other.
    pub async fn answer(self: Arc<Self>, request: Request, visitor: Visitor) -> Response {
        if request.method().is_safe() {
            return self.tasks.track_future(self.dispatch(request, visitor)).await;
        }
        let answering =
            self.tasks.clone().spawn(async move { self.dispatch(request, visitor).await });
        answering.await.unwrap_or_else(|_| {
            rest::refusal(&Failure::new(500, "the request was cut short"), false)
        })
    }

    async fn dispatch(&self, request: Request, visitor: Visitor) -> Response {
        let (head, mut body) = request.into_parts();
        let response = self.respond(&head, &mut body, visitor).await;
        // What has not been read is read on for a while, or its sender would see a reset and no answer.
        if !body.is_end_stream() && !head.headers.contains_key(header::EXPECT) {
            let _ = tokio::time::timeout(DRAINING, collect(&mut body, 0)).await;
        }
        response
    }

    async fn respond(&self, head: &Parts, body: &mut Body, visitor: Visitor) -> Response {
        let timestamp = self.now_ms();
        let rest = head.uri.path().strip_prefix("/x/").unwrap_or_default();
        let (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let found = self
            .live(name)
            .await
            .and_then(|found| found.ok_or_else(|| Problem::not_found("consumer", name)));
        let consumer = match found {
            Ok(consumer) => consumer,
            Err(problem) => return rest::refusal(&problem.into(), false),
        };
        let mut exchange = Exchange {
            hub: self,
            consumer: &consumer,
            head,
            visitor: &visitor,
            path,
            timestamp,
            started: Instant::now(),
            status: HUNG_UP,
            failure: None,
            endpoint: None,
            caller: None,
            is_let_in: false,
            soap: (path == SOAP_PATH && head.method == Method::POST)
                .then(|| soap::Version::of(&head.headers)),
            wants_xml: rest::prefers_xml(&head.headers),
        };
        let answered = exchange.serve(body).await;
        let (response, failure) = match (answered, exchange.soap) {
            (Ok(response), _) => (response, None),
            (Err(failure), Some(version)) => (soap::fault(version, &failure), Some(failure)),
            (Err(failure), None) => (rest::refusal(&failure, exchange.wants_xml), Some(failure)),
        };
        exchange.status =
            failure.as_ref().map_or(response.status().as_u16(), |failure| failure.status);
        exchange.failure = failure;
        response
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let forwarded = self
            .head
            .headers
            .get("x-forwarded-for")
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let query = self.head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let error =
            self.failure.as_ref().map(|failure| shortened(&failure.in_full(), LOGGED_BYTES));
        let entry = LoggedRequest {
            id: 0,
            timestamp: self.timestamp,
            method: shortened(self.head.method.as_str(), limits::NAME_CHARS),
            path: shortened(&[self.path, &query].concat(), limits::LABEL_CHARS),
            endpoint: self.endpoint.take(),
            caller: self.caller.take(),
            address: self.visitor.address.to_canonical().to_string(),
            forwarded_for: forwarded.map(|text| shortened(&text, limits::LABEL_CHARS)),
            status: self.status,
            duration_ms: self.started.elapsed().as_millis() as u64,
            step: self.failure.as_ref().and_then(|failure| failure.step.clone()),
            error: error.or_else(|| (self.status == HUNG_UP).then(|| "the caller hung up".into())),
        };
        let gate = &self.consumer.gate;
        let entry = if self.is_let_in { Some(entry) } else { gate.strangers.lock().admit(entry) };
        entry.into_iter().for_each(|entry| gate.log.lock().add(entry));
    }
}

impl Exchange<'_> {
    async fn serve(&mut self, body: &mut Body) -> Outcome<Response> {
        let Self { hub, consumer, head, visitor, path, .. } = *self;
        let definition = &consumer.definition;
        if definition.disabled {
            return Err(Failure::new(403, "this consumer is disabled"));
        }
        let is_document = OWN_PATHS.contains(&path) && self.soap.is_none();
        // Before the limits, so that a stranger cannot use up the consumer's allowance.
        let is_open = is_document && definition.authentication.open_docs;
        let caller = match is_open {
            true => Caller::default(),
            false => hub.identify(consumer, &head.headers, visitor).await?,
        };
        self.caller = caller
            .known
            .as_ref()
            .map(|(by, name)| shortened(&format!("{by} {name}"), limits::LABEL_CHARS));
        self.is_let_in = !is_open;
        if is_document {
            let limits = ConsumerLimits {
                requests_per_minute: limits::DOCUMENTS_PER_MINUTE,
                ..Default::default()
            };
            let _place = consumer.gate.documents.admit(&limits, hub.now_ms())?;
            return self.document().await;
        }
        let _place = consumer.gate.allowance.admit(&definition.limits, hub.now_ms())?;
        match self.soap {
            Some(_) => Box::pin(self.serve_soap(body, caller)).await,
            None => self.serve_rest(body, caller).await,
        }
    }

    async fn document(&self) -> Outcome<Response> {
        if ![Method::GET, Method::HEAD].contains(&self.head.method) {
            return Err(route::wrong_method(if self.path == SOAP_PATH {
                "GET, POST"
            } else {
                "GET"
            }));
        }
        let description = self.hub.description(self.consumer, &self.visitor.origin);
        let (path, page) = (self.path.to_owned(), self.visitor.page);
        let writing = data::compute(true, move || {
            Ok(match &*path {
                OPENAPI_PATH => axum::Json(description.openapi()).into_response(),
                DOCS_PATH => page(&description),
                _ => typed(200, "text/xml; charset=utf-8", description.wsdl()),
            })
        });
        writing.await
    }

    fn time_left(&self) -> Duration {
        Duration::from_secs(self.consumer.definition.limits.timeout_seconds.into())
            .saturating_sub(self.started.elapsed())
    }

    async fn read_body(&self, body: &mut Body) -> Outcome<Bytes> {
        let most_kib = self.consumer.definition.limits.body_kib as usize;
        let reading = tokio::time::timeout(self.time_left(), collect(body, most_kib << 10));
        match self.hub.stopping.run_until_cancelled(reading).await {
            Some(Ok(Ok(Some(bytes)))) => Ok(bytes),
            Some(Ok(Ok(None))) => Err(Failure::new(
                413,
                format!("the body is over this consumer's limit of {most_kib} KiB"),
            )),
            Some(Ok(Err(_))) => Err(Failure::invalid("the body was cut off")),
            Some(Err(_)) => Err(Failure::new(408, "the body did not arrive within the time limit")),
            None => Err(Failure::new(503, "the server is stopping")),
        }
    }
}

/// `None` if it is over `most_bytes`. It is then read on, up to a bound, and not kept.
async fn collect(body: &mut Body, most_bytes: usize) -> Result<Option<Bytes>, axum::Error> {
    let (mut chunks, mut bytes, mut length) =
        (std::mem::take(body).into_data_stream(), Vec::new(), 0);
    while let Some(chunk) =
        chunks.next().await.filter(|_| length <= 2 * limits::BODY_BYTES).transpose()?
    {
        length += chunk.len();
        if length <= most_bytes {
            bytes.extend_from_slice(&chunk);
        }
    }
    Ok((length <= most_bytes).then(|| bytes.into()))
}

fn typed(status: u16, content_type: &'static str, text: String) -> Response {
    let mut response = Response::new(Body::from(text));
    *response.status_mut() = status.try_into().unwrap_or_default();
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn failed(failure: &Failure, status: u16, content_type: &'static str, text: String) -> Response {
    let mut response = typed(status, content_type, text);
    let own =
        failure.header.iter().filter_map(|(name, value)| Some((name.clone(), value.parse().ok()?)));
    let challenge = (failure.status == 401 && failure.header.is_none())
        .then_some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")));
    response.headers_mut().extend(own.chain(challenge));
    response
}
