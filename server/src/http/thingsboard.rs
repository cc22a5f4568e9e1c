//! ThingsBoard's HTTP device API. The path holds the device's token, so it is never logged.

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    routing::{any, post},
};
use muster_model::{ProblemKind, ack::Acknowledgement, limits, thingsboard::AttributeRequest};

use super::{Answer, Context, ProblemDocument};
use crate::api::{Params, acknowledged, read_body};

pub fn router() -> Router<Context> {
    let report = |has_times| {
        post(move |State(context), Path(token), body| report(context, token, body, has_times))
    };
    let unsupported = any(async || {
        let cause = "over HTTP, Muster has only ThingsBoard's telemetry and attributes: use MQTT";
        ProblemDocument::from(ProblemKind::NotFound.because(cause))
    });
    ["rpc", "rpc/{id}", "attributes/updates", "claim", "firmware"]
        .into_iter()
        .fold(Router::new(), |router, path| {
            router.route(&format!("/api/v1/{{token}}/{path}"), unsupported.clone())
        })
        .route("/api/v1/provision", unsupported)
        .route("/api/v1/{token}/telemetry", report(true))
        .route("/api/v1/{token}/attributes", report(false).get(attributes))
}

async fn report(
    context: Context,
    token: String,
    body: Body,
    has_times: bool,
) -> Answer<Json<Acknowledgement>> {
    let reporter = context.platform.reporter_by_token(&token).await?;
    let payload = read_body(body, limits::PACKET_BYTES).await?;
    acknowledged(context.platform.report_as_thingsboard(&reporter, payload, has_times)).await
}

async fn attributes(
    State(Context { platform, .. }): State<Context>,
    Path(token): Path<String>,
    Params(request): Params<AttributeRequest>,
) -> Answer<Json<muster_model::Json>> {
    Ok(Json(platform.attributes(&platform.reporter_by_token(&token).await?, &request).await))
}
