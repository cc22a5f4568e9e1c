//! The embedded stylesheet, icon and wasm. Their path names the build, so they are cached for good.

use axum::{
    extract::Path,
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// An installed app needs these to stay where they are from build to build.
pub const AT_ROOT: [&str; 4] =
    ["/manifest.webmanifest", "/service-worker.js", "/icon-192.png", "/icon-512.png"];

pub fn has_wasm() -> bool {
    FILES.iter().any(|(name, ..)| name.ends_with(".wasm"))
}

pub async fn serve(Path((build, wanted)): Path<(String, String)>, request: HeaderMap) -> Response {
    if PREFIX.strip_prefix("/assets/") != Some(&build) {
        return StatusCode::NOT_FOUND.into_response();
    }
    file(&wanted, "public, max-age=31536000, immutable", &request)
}

pub async fn serve_at_root(uri: Uri, request: HeaderMap) -> Response {
    // A service worker may fetch only what the policy of its own script allows.
    let policy = [(header::CONTENT_SECURITY_POLICY, "default-src 'none'; connect-src 'self'")];
    (policy, file(uri.path().trim_start_matches('/'), "no-cache", &request)).into_response()
}

fn file(wanted: &str, caching: &'static str, request: &HeaderMap) -> Response {
    let found = FILES.iter().find(|(name, ..)| *name == wanted);
    let Some((name, plain, gzipped)) = found else { return StatusCode::NOT_FOUND.into_response() };
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("png") => "image/png",
        Some("webmanifest") => "application/manifest+json",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, caching),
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
