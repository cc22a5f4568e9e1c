//! Middleware.

use std::net::SocketAddr;

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderName, HeaderValue, header},
    middleware::Next,
    response::Response,
};
use muster_app::server::Visit;
use muster_model::{Problem, ProblemKind};
use tower_sessions::Session;

use super::{Answer, Context};

pub async fn check_origin(
    State(context): State<Context>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    if !has_allowed_origin(&request, &context) {
        return Err(ProblemKind::Forbidden
            .because("the request comes from another origin; behind a proxy, set --public-url")
            .into());
    }
    Ok(next.run(request).await)
}

/// A browser names the origin of every write. Only API clients, which no cookie signs in, may omit it.
fn has_allowed_origin(request: &Request, context: &Context) -> bool {
    let text = |name| {
        request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default())
    };
    let host = request.uri().authority().map(|authority| authority.as_str()).or(text(header::HOST));
    match text(header::ORIGIN) {
        _ if request.method().is_safe() => true,
        None => ["/api/", "/x/"].iter().any(|prefix| request.uri().path().starts_with(prefix)),
        Some(origin) if context.public_origin.as_deref() == Some(origin) => true,
        Some(origin) => origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, from), host)| from.eq_ignore_ascii_case(host)),
    }
}

/// A client that hangs up must not stop a change between its commit and what follows from it.
pub async fn finish_writes(request: Request, next: Next) -> Answer<Response> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    Ok(tokio::spawn(next.run(request))
        .await
        .map_err(|_| Problem::unavailable("the request was cut short"))?)
}

pub async fn keep_in_step(
    State(context): State<Context>,
    request: Request,
    next: Next,
) -> Response {
    // These answer in any outage, and so never wait for the database.
    if ["/healthz", "/readyz", "/metrics"].contains(&request.uri().path()) {
        return next.run(request).await;
    }
    context.platform.in_step_with_followers(!request.method().is_safe(), next.run(request)).await
}

pub async fn begin_visit(
    State(context): State<Context>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    session: Session,
    mut request: Request,
    next: Next,
) -> Answer<Response> {
    request
        .extensions_mut()
        .insert(Visit::begin(context.platform, context.site, session, peer.ip()).await?);
    Ok(next.run(request).await)
}

pub async fn add_safety_headers(mut response: Response) -> Response {
    let defaults: [(HeaderName, &str); 4] = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The set-up link must not leave, and a form with no wasm finds its way back by this.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
