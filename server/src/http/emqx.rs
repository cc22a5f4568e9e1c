//! EMQX's hooks. They answer 200 whatever they are sent, since EMQX takes an error for no opinion.

use axum::{
    Json,
    body::to_bytes,
    extract::{Request, State},
};
use headers::{Authorization, HeaderMapExt, authorization::Bearer};
use muster_broker::bridge::emqx::Question;

use super::Context;

/// Each of MQTT's strings has at most 64 KiB.
const BODY_BYTES: usize = 256 * 1024;

pub async fn authenticate(
    State(context): State<Context>,
    request: Request,
) -> Json<muster_model::Json> {
    let (secret, question) = read(request).await;
    Json(context.platform.answer_emqx_login(&secret, &question).await)
}

pub async fn authorize(
    State(context): State<Context>,
    request: Request,
) -> Json<muster_model::Json> {
    let (secret, question) = read(request).await;
    Json(context.platform.answer_emqx_access(&secret, &question).await)
}

/// What cannot be read is empty, and so is denied.
async fn read(request: Request) -> (String, Question) {
    let secret = request
        .headers()
        .typed_get()
        .map(|Authorization::<Bearer>(secret)| secret.token().to_owned());
    let body = to_bytes(request.into_body(), BODY_BYTES).await.unwrap_or_default();
    (secret.unwrap_or_default(), serde_json::from_slice(&body).unwrap_or_default())
}
