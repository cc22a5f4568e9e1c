//! The REST API. Each handler is a thin caller of one use case, and describes itself to OpenAPI.

mod alerts;
mod bulk;
mod commands;
mod consumers;
mod dashboards;
mod description;
mod devices;
mod endpoints;
mod extract;
mod firmware;
mod groups;
mod history_imports;
mod mappings;
mod notifications;
mod operations;
mod people;
mod products;
mod reconciliation;
mod records;
mod reports;
mod rollouts;
mod rules;
mod simulations;
mod system;
mod tenants;

use axum::{
    Router,
    extract::OriginalUri,
    routing::{any, get},
};
pub use extract::{Params, read_body};
use muster_model::{Problem, ProblemKind};
pub use reports::acknowledged;

use crate::http::{Context, ProblemDocument};

const PREFIX: &str = "/api/v1";

pub fn router() -> Router<Context> {
    Router::new()
        .nest(PREFIX, operations::router())
        .merge(crate::http::thingsboard::router())
        .route("/api/v1/openapi.json", get(description::serve))
        .route(
            "/api/{*unknown}",
            any(async |OriginalUri(uri): OriginalUri| {
                ProblemDocument::from(Problem::not_found("route", uri.path()))
            }),
        )
        .method_not_allowed_fallback(async || {
            ProblemDocument::from(
                ProblemKind::MethodNotAllowed.because("this route does not take that method"),
            )
        })
}
