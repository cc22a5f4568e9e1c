//! Who is visiting, by their session.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use axum::http::request::Parts;
use leptos::prelude::with_context;
use muster_model::{Problem, ProblemKind, TenantId};
use muster_platform::{Actor, DEFAULT_TENANT, Platform, SignIn};
use tower_sessions::Session;

use super::Site;
use crate::viewer::Viewer;

const USER: &str = "user";
/// The one that a server admin is working in.
const TENANT: &str = "tenant";

/// One request from a browser. The server puts it in the request's extensions.
#[derive(Clone)]
pub struct Visit {
    pub platform: Arc<Platform>,
    pub actor: Option<Actor>,
    pub site: Arc<Site>,
    pub(crate) peer: IpAddr,
    tenant_name: Option<String>,
    session: Session,
    /// Takes the place of a plain form's redirect.
    pub(super) answer_page: Arc<OnceLock<String>>,
}

impl Visit {
    pub async fn begin(
        platform: Arc<Platform>,
        site: Arc<Site>,
        session: Session,
        peer: IpAddr,
    ) -> Result<Self, Problem> {
        let actor = actor_of(&platform, &session).await?;
        let tenant_name = match &actor {
            Some(actor) if actor.tenant() != DEFAULT_TENANT => {
                Some(platform.people.tenant_name(actor).await?)
            }
            _ => None,
        };
        Ok(Self { platform, actor, site, peer, tenant_name, session, answer_page: Arc::default() })
    }

    pub fn signed_in(&self) -> Result<&Actor, Problem> {
        self.actor.as_ref().ok_or_else(|| {
            ProblemKind::Unauthenticated.because("you are signed out: sign in again")
        })
    }

    /// Differs after an upgrade, and after another tab has changed who is looking or at which tenant.
    pub fn stamp(&self) -> String {
        self.stamp_for(self.actor.as_ref())
    }

    /// Whether it is still the same visitor with the same rights, for a request that lasts.
    pub async fn is_unchanged(&self) -> bool {
        let is_same = |now: Option<Actor>| {
            self.stamp_for(now.as_ref()) == self.stamp()
                && now
                    .zip(self.actor.as_ref())
                    .is_some_and(|(now, before)| now.has_same_reach(before))
        };
        self.session.load().await.is_ok()
            && actor_of(&self.platform, &self.session).await.is_ok_and(is_same)
    }

    fn stamp_for(&self, actor: Option<&Actor>) -> String {
        let who = actor.map(|actor| (actor.user, actor.tenant(), actor.role, actor.is_limited()));
        format!("{} {who:?}", self.site.assets)
    }

    pub(crate) fn current() -> Result<Self, Problem> {
        with_context(|request: &Parts| request.extensions.get().cloned())
            .flatten()
            .ok_or_else(|| Problem::unavailable("the request has ended"))
    }

    pub(crate) fn viewer(&self) -> Viewer {
        let Some(actor) = &self.actor else {
            return Viewer { stamp: self.stamp(), ..Viewer::default() };
        };
        Viewer {
            name: actor.name.clone(),
            role: Some(actor.role),
            is_limited: actor.is_limited(),
            is_server_admin: actor.is_server_admin,
            tenant: self.tenant_name.clone(),
            stamp: self.stamp(),
        }
    }

    pub(crate) async fn open_session(&self, sign_in: SignIn) -> Result<(), Problem> {
        // A new id, so that one planted before the sign-in is worth nothing.
        self.session.cycle_id().await.map_err(session_failed)?;
        if self.actor.as_ref().and_then(|actor| actor.user) != Some(sign_in.0) {
            self.session.remove_value(TENANT).await.map_err(session_failed)?;
        }
        self.session.insert(USER, sign_in).await.map_err(session_failed)
    }

    pub(crate) async fn close_session(&self) -> Result<(), Problem> {
        self.session.flush().await.map_err(session_failed)
    }

    pub(crate) async fn enter(&self, tenant: TenantId) -> Result<(), Problem> {
        let actor = self.signed_in()?;
        actor.require_server_admin()?;
        self.platform.people.enter(actor.clone(), tenant).await?;
        self.session.insert(TENANT, tenant).await.map_err(session_failed)
    }
}

async fn actor_of(platform: &Platform, session: &Session) -> Result<Option<Actor>, Problem> {
    let Some(sign_in) = session.get(USER).await.map_err(session_failed)? else { return Ok(None) };
    let Some(actor) = platform.people.actor_for(sign_in).await? else { return Ok(None) };
    let tenant = session.get(TENANT).await.map_err(session_failed)?.unwrap_or(actor.tenant());
    match platform.people.enter(actor.clone(), tenant).await {
        Err(problem) if problem.kind == ProblemKind::Unavailable => Err(problem),
        // The tenant has gone, or the right to be in it has.
        entered => Ok(Some(entered.unwrap_or(actor))),
    }
}

fn session_failed(cause: tower_sessions::session::Error) -> Problem {
    Problem::unavailable(format!("the session could not be read or saved: {cause}"))
}
