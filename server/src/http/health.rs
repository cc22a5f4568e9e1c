use axum::{extract::State, http::header, response::IntoResponse};
use muster_model::Problem;

use super::{Answer, Context};

pub async fn alive() -> &'static str {
    "ok\n"
}

/// HTTP starts after the embedded broker, and an external one that is not connected is a fault.
pub async fn ready(State(context): State<Context>) -> Answer<&'static str> {
    match context.platform.fault() {
        Some(fault) => Err(Problem::unavailable(fault).into()),
        None if context.stopping.is_cancelled() => {
            Err(Problem::unavailable("the server is shutting down").into())
        }
        None => Ok("ready\n"),
    }
}

pub async fn metrics(State(context): State<Context>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        context.platform.render_metrics(),
    )
}
