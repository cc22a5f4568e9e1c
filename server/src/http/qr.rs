//! A QR code that opens a device's page. It holds no secret, so whoever scans it signs in as usual.

use axum::{
    Extension,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use muster_app::server::{Site, Visit};
use muster_model::{Problem, fleet::Device};
use qrcode::{QrCode, render::svg};

use super::{Answer, files::OneDevice};
use crate::api::Params;

pub fn image(site: &Site, request: &HeaderMap, device: &Device) -> Answer<Response> {
    let address =
        format!("{}/devices/{}/{}", site.origin(request), device.product_key, device.name);
    let code = QrCode::new(address).map_err(|cause| {
        Problem::invalid(format!("the address does not fit a QR code: {cause}"))
    })?;
    let drawn = code.render::<svg::Color>().min_dimensions(256, 256).build();
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], drawn).into_response())
}

pub async fn of_device(
    Extension(visit): Extension<Visit>,
    Params(OneDevice { device }): Params<OneDevice>,
    request: HeaderMap,
) -> Answer<Response> {
    image(&visit.site, &request, &visit.platform.device(visit.signed_in()?, &device).await?)
}
