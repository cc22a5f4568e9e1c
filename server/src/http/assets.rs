//! The embedded stylesheet, icon and wasm. Their path names the build, so they are cached for good.

use axum::{
    extract::Path,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};

include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub fn has_wasm() -> bool {
    FILES.iter().any(|(name, ..)| name.ends_with(".wasm"))
}

pub async fn serve(Path((build, wanted)): Path<(String, String)>, request: HeaderMap) -> Response {
    let found = FILES
        .iter()
        .find(|(name, ..)| *name == wanted)
        .filter(|_| PREFIX.strip_prefix("/assets/") == Some(&build));
    let Some((name, plain, gzipped)) = found else { return StatusCode::NOT_FOUND.into_response() };
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    if request
        .get(header::ACCEPT_ENCODING)
        .and_then(|accepted| accepted.to_str().ok())
        .is_some_and(|accepted| accepted.contains("gzip"))
    {
        return (headers, [(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))], *gzipped)
            .into_response();
    }
    (headers, *plain).into_response()
}
