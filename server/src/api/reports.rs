use std::time::Duration;

use axum::{
    Json,
    extract::{FromRequestParts, Request, State},
};
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use muster_model::{
    Problem, ProblemKind,
    ack::{Acknowledgement, Failure},
    limits,
};

use super::extract::{Addressed, Caller, DevicePath, read_body};
use crate::http::{Answer, Context, ProblemDocument};

const LONGEST_WAIT: Duration = Duration::from_secs(4);

/// Send a report or a batch
///
/// The answer comes after the commit. A device may send its MQTT username and password as Basic
/// authentication in place of an API key.
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/reports", tag = "records", params(DevicePath),
    security(("key" = []), ("device" = [])), request_body = Object, responses((status = 200, body = Acknowledgement)))]
pub async fn report(
    State(context): State<Context>,
    Addressed(device): Addressed,
    request: Request,
) -> Answer<Json<Acknowledgement>> {
    let (mut head, body) = request.into_parts();
    let platform = &context.platform;
    let reporter = match head.headers.typed_get::<Authorization<Basic>>() {
        Some(login) if login.username() == device.to_string() => {
            platform.reporter_by_password(&device, login.password()).await?
        }
        Some(_) => {
            return Err(ProblemKind::Unauthenticated
                .because(format!("the username must be {device}"))
                .into());
        }
        None => {
            platform
                .reporter_for(&Caller::from_request_parts(&mut head, &context).await?.1, &device)
                .await?
        }
    };
    let payload = read_body(body, limits::PACKET_BYTES).await?;
    acknowledged(platform.report(&reporter, payload)).await
}

pub async fn acknowledged(
    commit: impl Future<Output = Result<Acknowledgement, Problem>>,
) -> Answer<Json<Acknowledgement>> {
    let committed = tokio::time::timeout(LONGEST_WAIT, commit).await;
    let acknowledgement = committed.map_err(|_| {
        Problem::unavailable("storage did not answer in time: send the report again")
    })??;
    let Some(failure) = &acknowledgement.error else { return Ok(Json(acknowledgement)) };
    let kind = if failure.code == Failure::TOO_LARGE {
        ProblemKind::TooLarge
    } else {
        ProblemKind::Invalid
    };
    let mut document = ProblemDocument::from(kind.because(&failure.message));
    document.acknowledgement = Some(Box::new(acknowledgement));
    Err(document)
}
