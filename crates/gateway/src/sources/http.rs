//! `POST /{productKey}/{deviceName}`, or `POST /` with the device in each record.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Request, State},
    http::{Method, StatusCode, header},
};
use muster_model::{DeviceAddress, limits};
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, sync::Semaphore};

use super::{Context, OnFault, refusal};
use crate::{queue::Stop, reading::Reading};

/// Bounds the memory of requests that wait for room.
const REQUESTS_AT_ONCE: usize = 32;
const BODY_WITHIN: std::time::Duration = std::time::Duration::from_secs(30);

struct Door {
    context: Context,
    token: Option<String>,
    places: Semaphore,
}

pub async fn serve(context: Context, listener: TcpListener, token: Option<String>) -> Result<()> {
    let door = Arc::new(Door { context, token, places: Semaphore::new(REQUESTS_AT_ONCE) });
    let answer = async |State(door): State<Arc<Door>>, request: Request| {
        let (status, body) =
            door.take(request).await.unwrap_or_else(|(status, cause)| (status, refusal(&cause)));
        (status, Json(body))
    };
    Ok(axum::serve(listener, Router::new().fallback(answer).with_state(door)).await?)
}

impl Door {
    async fn take(
        &self,
        request: Request,
    ) -> Result<(StatusCode, muster_model::Json), (StatusCode, String)> {
        let given =
            request.headers().get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        if self
            .token
            .as_ref()
            .is_some_and(|token| Sha256::digest(format!("Bearer {token}")) != Sha256::digest(given))
        {
            return Err((
                StatusCode::UNAUTHORIZED,
                "send the source's token, as Authorization: Bearer TOKEN".into(),
            ));
        }
        let usage = |status| (status, "use POST /{productKey}/{deviceName}".to_owned());
        let device = match request.uri().path().trim_matches('/') {
            _ if request.method() != Method::POST => {
                return Err(usage(StatusCode::METHOD_NOT_ALLOWED));
            }
            "" => None,
            path => {
                let (product_key, name) =
                    path.split_once('/').ok_or(usage(StatusCode::NOT_FOUND))?;
                Some(
                    DeviceAddress::new(product_key, name)
                        .map_err(|problem| (StatusCode::BAD_REQUEST, problem.message))?,
                )
            }
        };
        let _place = self.places.acquire().await;
        let body =
            tokio::time::timeout(BODY_WITHIN, to_bytes(request.into_body(), limits::MESSAGE_BYTES))
                .await;
        let body =
            body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body did not arrive".into()))?;
        let body = body.map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("a body holds at most {} bytes", limits::MESSAGE_BYTES),
            )
        })?;
        let readings = Reading::parse_all(&body, device.as_ref(), self.context.clock.now())
            .map_err(|cause| (StatusCode::BAD_REQUEST, cause))?;
        drop(body);
        let appended = self
            .context
            .store(readings, OnFault::Tell)
            .await
            .map_err(|cause| (StatusCode::SERVICE_UNAVAILABLE, cause.to_string()))?;
        let status = match appended.stop {
            None => StatusCode::OK,
            Some(Stop::Full) => StatusCode::INSUFFICIENT_STORAGE,
            Some(Stop::Fault(_)) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Ok((status, appended.answer()))
    }
}
