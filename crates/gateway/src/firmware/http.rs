//! `GET /ota/{child}/{token}`, the link in a child's offer.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use muster_model::DeviceAddress;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::io::ReaderStream;

use super::Depot;

pub async fn serve(depot: Arc<Depot>, listener: TcpListener) -> Result<()> {
    Ok(axum::serve(
        listener,
        Router::new().route("/ota/{child}/{token}", get(download)).with_state(depot),
    )
    .await?)
}

async fn download(
    State(depot): State<Arc<Depot>>,
    Path((child, token)): Path<(DeviceAddress, String)>,
    asked: HeaderMap,
) -> Result<Response, (StatusCode, String)> {
    let pending = depot.ready_for(&child).filter(|pending| {
        Sha256::digest(depot.token(&child, &pending.id)) == Sha256::digest(&token)
    });
    let image = pending
        .ok_or((StatusCode::NOT_FOUND, "this is no link of an update that is under way".into()))?
        .image;
    let (status, headers, range) =
        muster_model::firmware::byte_range::answer(&asked, image.size, &image.sha256);
    let reader = depot.shelf.read(&image, range).await;
    let reader = reader.map_err(|cause| {
        (StatusCode::SERVICE_UNAVAILABLE, format!("the image cannot be read: {cause}"))
    })?;
    Ok((status, headers, Body::from_stream(ReaderStream::with_capacity(reader, 1 << 14)))
        .into_response())
}
