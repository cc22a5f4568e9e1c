use axum::{
    Extension, Json,
    body::{Body, to_bytes},
    extract::Request,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use leptos::server_fn::error::SERVER_FN_ERROR_HEADER;
use muster_model::{Problem, ProblemKind, limits};

use super::{Visit, document};
use crate::{error::AppError, format};

pub fn server_function_paths() -> impl Iterator<Item = &'static str> {
    leptos::server_fn::axum::server_fn_paths().map(|(path, _)| path)
}

/// Renders any page, after sending those who are not signed in to do so.
pub async fn page(Extension(visit): Extension<Visit>, request: Request) -> Response {
    // It is set once per process, and says so when asked again.
    let _ = any_spawner::Executor::init_tokio();
    match (request.uri().path(), &visit.actor) {
        (path, actor) if actor.is_some() || is_open_to_all(path) => {
            leptos_axum::render_app_async(document::shell)(request).await
        }
        ("/", _) => Redirect::to("/login").into_response(),
        _ => {
            let wanted = request.uri().path_and_query().map_or("/", |wanted| wanted.as_str());
            Redirect::to(&format::with_query("/login", "next", wanted)).into_response()
        }
    }
}

fn is_open_to_all(path: &str) -> bool {
    matches!(path, "/login" | "/setup" | "/join" | "/reset") || path.starts_with("/shared/")
}

pub async fn server_function(Extension(visit): Extension<Visit>, request: Request) -> Response {
    // Leptos would read a body of any size.
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, limits::MESSAGE_BYTES).await else {
        return refusal(
            ProblemKind::TooLarge
                .because(format!("the form is larger than {} bytes", limits::MESSAGE_BYTES)),
        );
    };
    let response = leptos_axum::handle_server_fns(Request::from_parts(head, Body::from(body)))
        .await
        .into_response();
    if let Some(page) = visit.answer_page.get() {
        return ([(header::CONTENT_SECURITY_POLICY, document::POLICY)], Html(page.clone()))
            .into_response();
    }
    if !(response.status().is_server_error()
        && response.headers().contains_key(SERVER_FN_ERROR_HEADER))
    {
        return response;
    }
    // Leptos answers every error with 500.
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    serde_json::from_slice(&body).map_or_else(
        |_| StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        |AppError(problem)| refusal(problem),
    )
}

fn refusal(problem: Problem) -> Response {
    (
        StatusCode::from_u16(problem.kind.http_status())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        Json(AppError(problem)),
    )
        .into_response()
}
