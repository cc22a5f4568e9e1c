//! Every route, and what stands in front of them.

pub mod assets;
pub mod certificates;
pub mod consumers;
mod emqx;
pub mod files;
mod guards;
mod health;
pub mod images;
mod live;
mod problem;
pub mod qr;
pub mod reports;
pub mod thingsboard;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{any, get, post},
};
use muster_app::server::{self as app, Site};
use muster_model::limits;
use muster_platform::Platform;
pub use problem::{Answer, ProblemDocument};
use tokio_util::sync::CancellationToken;
use tower_sessions::{
    Expiry, SessionManagerLayer,
    cookie::{SameSite, time::Duration},
};

use crate::api;

const SESSION_DAYS: i64 = 30;

#[derive(Clone)]
pub struct Context {
    pub platform: Arc<Platform>,
    pub site: Arc<Site>,
    pub public_origin: Option<String>,
    pub stopping: CancellationToken,
}

pub fn router(context: Context, is_https: bool) -> Router {
    let sessions = SessionManagerLayer::new(context.platform.people.sessions())
        .with_name("muster_session")
        .with_secure(is_https)
        .with_same_site(SameSite::Lax)
        .with_expiry(Expiry::OnInactivity(Duration::days(SESSION_DAYS)));
    let web_app = app::server_function_paths()
        .fold(Router::new(), |router, path| router.route(path, post(app::server_function)))
        .route("/ui/live", get(live::signals))
        .route("/ui/import", post(files::import))
        .route("/ui/import-history", post(files::preview_history))
        .route("/ui/import-model", post(files::import_model))
        .route("/ui/upload-image", post(images::upload))
        .route("/ui/model.json", get(files::model))
        .route(
            "/ui/import-consumer",
            post(consumers::import).layer(DefaultBodyLimit::max(limits::IMPORT_BYTES)),
        )
        .route("/ui/consumer.json", get(consumers::export))
        .route("/ui/consumer-document", get(consumers::document))
        .route("/ui/qr.svg", get(qr::of_device))
        .route("/ui/devices.csv", get(files::devices))
        .route("/ui/history.csv", get(files::history))
        .route("/ui/events.jsonl", get(files::events))
        .route("/ui/report-file", get(reports::download))
        .route(
            "/ui/verify",
            post(reports::verify).layer(DefaultBodyLimit::max(limits::REGISTER_BYTES)),
        )
        .route("/", get(app::page))
        .route("/{*page}", get(app::page))
        .layer(middleware::from_fn_with_state(context.clone(), guards::begin_visit))
        .layer(sessions);
    (assets::AT_ROOT.iter())
        .fold(Router::new(), |router, path| router.route(path, get(assets::serve_at_root)))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .route("/assets/{build}/{name}", get(assets::serve))
        .route("/ota/{token}", get(images::follow_link))
        .route("/api/emqx/authenticate", any(emqx::authenticate))
        .route("/api/emqx/authorize", any(emqx::authorize))
        .merge(api::router())
        .merge(web_app)
        .layer(middleware::from_fn(guards::finish_writes))
        .route(consumers::ROUTE, any(consumers::answer))
        .layer(middleware::from_fn_with_state(context.clone(), guards::keep_in_step))
        .layer(middleware::from_fn_with_state(context.clone(), guards::check_origin))
        .layer(middleware::map_response(guards::add_safety_headers))
        .with_state(context)
}

/// For the listener that asks for client certificates. It has nothing of the web app or the API.
pub fn consumers_router(context: Context) -> Router {
    Router::new()
        .route(consumers::ROUTE, any(consumers::answer_certified))
        .route("/assets/{build}/{name}", get(assets::serve))
        .layer(middleware::from_fn_with_state(context.clone(), guards::keep_in_step))
        .layer(middleware::from_fn_with_state(context.clone(), guards::check_origin))
        .layer(middleware::map_response(guards::add_safety_headers))
        .with_state(context)
}
