//! The server's side of the web app: who is visiting, and the document around each page.

mod document;
mod handlers;

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
};

use axum::http::{StatusCode, header, request::Parts, uri::Authority};
pub use document::show_once;
pub use handlers::{page, server_function, server_function_paths};
use leptos::prelude::*;
use leptos_axum::ResponseOptions;
use muster_model::{PageQuery, Problem, ProblemKind};
use muster_platform::{Actor, Platform, SignIn};
use tower_sessions::Session;

pub use crate::pages::gateways::after_verifying;

const SESSION_KEY: &str = "user";

/// What the pages need to know about this server.
pub struct Site {
    /// The path under which this build's assets are served.
    pub assets: &'static str,
    pub has_wasm: bool,
    pub mqtt: DeviceEndpoint,
    pub logins: Logins,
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

/// One request from a browser. The server puts it in the request's extensions.
#[derive(Clone)]
pub struct Visit {
    pub platform: Arc<Platform>,
    pub actor: Option<Actor>,
    pub(crate) site: Arc<Site>,
    pub(crate) peer: IpAddr,
    session: Session,
    /// Takes the place of a plain form's redirect.
    answer_page: Arc<OnceLock<String>>,
}

impl Visit {
    pub async fn begin(
        platform: Arc<Platform>,
        site: Arc<Site>,
        session: Session,
        peer: IpAddr,
    ) -> Result<Self, Problem> {
        let actor = match session.get::<SignIn>(SESSION_KEY).await.map_err(session_failed)? {
            Some(sign_in) => platform.people.actor_for(sign_in).await?,
            None => None,
        };
        Ok(Self { platform, actor, site, peer, session, answer_page: Arc::default() })
    }

    pub fn signed_in(&self) -> Result<&Actor, Problem> {
        self.actor.as_ref().ok_or_else(|| {
            ProblemKind::Unauthenticated.because("you are signed out: sign in again")
        })
    }

    pub(crate) fn current() -> Result<Self, Problem> {
        with_context(|request: &Parts| request.extensions.get().cloned())
            .flatten()
            .ok_or_else(|| Problem::unavailable("the request has ended"))
    }

    pub(crate) async fn open_session(&self, sign_in: SignIn) -> Result<(), Problem> {
        // A new id, so that one planted before the sign-in is worth nothing.
        self.session.cycle_id().await.map_err(session_failed)?;
        self.session.insert(SESSION_KEY, sign_in).await.map_err(session_failed)
    }

    pub(crate) async fn close_session(&self) -> Result<(), Problem> {
        self.session.flush().await.map_err(session_failed)
    }

    /// Whether the session is still open, for a request that outlasts it.
    pub async fn is_still_signed_in(&self) -> bool {
        let sign_in = async {
            self.session.load().await.and(self.session.get::<SignIn>(SESSION_KEY).await).ok()?
        };
        match sign_in.await {
            Some(sign_in) => matches!(self.platform.people.actor_for(sign_in).await, Ok(Some(_))),
            None => false,
        }
    }
}

fn session_failed(cause: tower_sessions::session::Error) -> Problem {
    Problem::unavailable(format!("the session could not be read or saved: {cause}"))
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
fn is_plain_form() -> bool {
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

/// A form sends "" for what was left empty.
pub(crate) fn given(text: String) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub(crate) fn page_of(cursor: String, limit: usize) -> PageQuery {
    PageQuery { cursor: given(cursor), limit: Some(limit) }
}

pub(crate) fn comma_list(text: &str) -> Vec<String> {
    text.split(',').filter_map(|item| given(item.into())).collect()
}

pub(crate) fn parse_json<T: serde::de::DeserializeOwned>(
    what: &str,
    text: &str,
) -> Result<T, Problem> {
    serde_json::from_str(text)
        .map_err(|cause| Problem::invalid(format!("{what} could not be read as JSON: {cause}")))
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
