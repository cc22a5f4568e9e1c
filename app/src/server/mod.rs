//! The server's side of the web app: who is visiting, and the document around each page.

mod document;
mod fields;
mod handlers;
mod visit;

use std::{net::SocketAddr, sync::Arc};

use axum::http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority};
pub use document::{consumer_docs, show_once};
pub(crate) use fields::{
    comma_list, given, page_of, parse_json, read_filter, read_query, whole_number,
};
pub use handlers::{page, server_function, server_function_paths};
use leptos::prelude::*;
use leptos_axum::ResponseOptions;
use muster_model::{Problem, ProblemKind};
use muster_platform::{Actor, Platform};
pub use visit::Visit;

pub use crate::pages::gateways::after_verifying;

/// What the pages need to know about this server.
pub struct Site {
    pub integrations: Arc<muster_integrations::Integrations>,
    /// The path under which this build's assets are served.
    pub assets: &'static str,
    pub has_wasm: bool,
    pub public_origin: Option<String>,
    pub scheme: &'static str,
    pub mqtt: DeviceEndpoint,
    pub logins: Logins,
    pub mappings_port: Option<u16>,
    /// Whether the broker replaces client ids by the username, on any port but that one.
    pub replaces_client_ids: bool,
    /// A demo's own sign-in, which its sign-in page offers.
    pub demo_sign_in: Option<(String, String)>,
}

/// Where people are told to point their devices.
#[derive(Clone)]
pub struct DeviceEndpoint {
    /// `None` for whichever host the browser used.
    pub host: Option<String>,
    pub port: u16,
    pub is_secure: bool,
}

/// How the broker treats the credentials that Muster issues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logins {
    /// Any client id will do.
    Many,
    /// The client id is the user name, so a device has one connection.
    One,
    /// It knows only its owner's accounts.
    Foreign,
}

impl From<SocketAddr> for DeviceEndpoint {
    fn from(bound: SocketAddr) -> Self {
        Self {
            host: (!bound.ip().is_unspecified()).then(|| bound.ip().to_string()),
            port: bound.port(),
            is_secure: false,
        }
    }
}

impl Site {
    /// Where a link that leaves the page should point: the public address, or else the one that was asked.
    pub fn origin(&self, request: &HeaderMap) -> String {
        let host =
            request.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let asked = || {
            format!("{}://{}", self.scheme, host.as_ref().map_or("localhost", Authority::as_str))
        };
        self.public_origin.clone().unwrap_or_else(asked)
    }
}

pub(crate) fn origin() -> Result<String, Problem> {
    let headers = with_context(|request: &Parts| request.headers.clone()).unwrap_or_default();
    Ok(Visit::current()?.site.origin(&headers))
}

pub(crate) fn signed_in() -> Result<(Arc<Platform>, Actor), Problem> {
    let visit = Visit::current()?;
    Ok((visit.platform.clone(), visit.signed_in()?.clone()))
}

/// The host to give devices: the configured one, or else the one that the browser used.
pub(crate) fn broker_host() -> Result<String, Problem> {
    let visited = request_header(header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let visited = visited.map(|visited| visited.host().trim_matches(['[', ']']).to_owned());
    Ok(Visit::current()?.site.mqtt.host.clone().or(visited).unwrap_or_else(|| "localhost".into()))
}

pub(crate) fn request_header(name: header::HeaderName) -> Option<String> {
    with_context(|request: &Parts| Some(request.headers.get(name)?.to_str().ok()?.to_owned()))
        .flatten()
}

/// Whether the browser posted the form itself, with no wasm to read the answer.
pub(crate) fn is_plain_form() -> bool {
    request_header(header::ACCEPT).is_some_and(|accepted| accepted.contains("text/html"))
}

/// Sends a plain form on to `path`, and returns it for a hydrated page to follow.
pub(crate) fn continue_at(path: String) -> String {
    if is_plain_form() {
        leptos_axum::redirect(&path);
    }
    path
}

pub(crate) fn set_status(kind: ProblemKind) {
    if let (Some(response), Ok(status)) =
        (use_context::<ResponseOptions>(), StatusCode::from_u16(kind.http_status()))
    {
        response.set_status(status);
    }
}

/// Every product, for a list to choose from.
pub(crate) async fn all_products(
    platform: &Platform,
    actor: &Actor,
) -> Result<Vec<muster_model::thing::ThingModel>, Problem> {
    let (mut products, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page =
            platform.products(actor, &page_of(after, muster_model::limits::LIST_PAGE)).await?;
        products.extend(page.items);
        cursor = page.next;
    }
    Ok(products)
}
