//! Firmware images going in and out.

use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, Request, State},
    http::{HeaderMap, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use headers::{ContentLength, HeaderMapExt};
use muster_app::server::Visit;
use muster_model::{
    Problem,
    firmware::{Firmware, NewFirmware, byte_range},
};
use muster_platform::{Actor, Download, Platform};

use super::{Answer, Context};
use crate::api::Params;

pub async fn publish(
    platform: &Platform,
    actor: &Actor,
    new: NewFirmware,
    request: Request,
) -> Result<Firmware, Problem> {
    let kind = request.headers().get(CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"multipart/")) {
        return Err(Problem::invalid(
            "send the image itself as the body, as curl's --upload-file does, and not a form",
        ));
    }
    let size = request.headers().typed_get().map(|ContentLength(size)| size);
    platform.publish_firmware(actor, new, size, request.into_body().into_data_stream()).await
}

pub fn answer(download: Download, asked: &HeaderMap) -> Response {
    let (status, headers, range) =
        byte_range::answer(asked, download.firmware.size, &download.firmware.sha256);
    (status, headers, Body::from_stream(download.stream(range))).into_response()
}

/// The link in a device's offer.
pub async fn follow_link(
    State(context): State<Context>,
    Path(token): Path<String>,
    asked: HeaderMap,
) -> Answer<Response> {
    Ok(answer(context.platform.download(&token).await?, &asked))
}

/// Answers with the page to go on to.
pub async fn upload(
    Extension(visit): Extension<Visit>,
    Params(new): Params<NewFirmware>,
    request: Request,
) -> Answer<Json<&'static str>> {
    publish(&visit.platform, visit.signed_in()?, new, request).await?;
    Ok(Json("/firmware/images"))
}
