//! The one place where a problem becomes HTTP.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use muster_model::{Problem, ProblemKind, ack::Acknowledgement};
use serde::Serialize;
use utoipa::ToSchema;

pub type Answer<T> = Result<T, ProblemDocument>;

/// An RFC 9457 problem document.
#[derive(Serialize, ToSchema)]
pub struct ProblemDocument {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// The cause, fit to show.
    detail: String,
    code: ProblemKind,
    /// A report that failed whole also has its acknowledgement's `id` and `error`.
    #[serde(flatten)]
    #[schema(ignore)]
    pub acknowledgement: Option<Box<Acknowledgement>>,
}

impl From<Problem> for ProblemDocument {
    fn from(Problem { kind, message }: Problem) -> Self {
        let title = status_of(kind).canonical_reason().unwrap_or_default();
        Self {
            kind: "about:blank",
            title,
            status: kind.http_status(),
            detail: message,
            code: kind,
            acknowledgement: None,
        }
    }
}

impl IntoResponse for ProblemDocument {
    fn into_response(self) -> Response {
        let mut response = (
            status_of(self.code),
            [(header::CONTENT_TYPE, "application/problem+json")],
            Json(&self),
        )
            .into_response();
        let (name, value) = match self.code {
            ProblemKind::Unauthenticated => (header::WWW_AUTHENTICATE, "Bearer"),
            ProblemKind::Unavailable => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

fn status_of(kind: ProblemKind) -> StatusCode {
    StatusCode::from_u16(kind.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}
