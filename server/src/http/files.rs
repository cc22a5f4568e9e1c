//! Files going in and out, and the web app's routes for them, which are no server functions.

use std::sync::Arc;

use axum::{
    Extension, Json,
    body::{Body, Bytes, to_bytes},
    extract::Request,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::Stream;
use muster_app::server::Visit;
use muster_model::{
    DeviceAddress, Problem, ProblemKind,
    fleet::DeviceFilter,
    history::ExportQuery,
    history_import::{HistoryImport, HistoryImportQuery},
    import::Import,
    limits,
    simulation::EventTopic,
};
use muster_platform::{Actor, Platform};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Answer;
use crate::api::Params;

pub const CSV: &str = "text/csv; charset=utf-8";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportQuery {
    /// Only say what would happen, with every error by its line.
    #[serde(default)]
    pub preview: bool,
}

#[derive(Deserialize)]
pub struct Product {
    product: String,
}

#[derive(Deserialize)]
pub struct OneDevice {
    pub device: DeviceAddress,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ModelQuery {
    /// In place of any key in the file. If that product exists, its model is replaced.
    pub key: Option<String>,
    /// Refuse to replace a product.
    #[serde(default)]
    pub new: bool,
}

#[derive(Deserialize)]
pub struct RunTopic {
    simulation: String,
    #[serde(default)]
    topic: EventTopic,
}

/// `name` must hold nothing that a header would need quoted.
pub fn attachment(name: &str) -> [(header::HeaderName, String); 1] {
    [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", name.replace(':', "")))]
}

/// An error midway breaks the connection, so that half a file cannot pass for a whole one.
pub fn streamed(
    name: &str,
    pages: impl Stream<Item = Result<String, Problem>> + Send + 'static,
) -> Response {
    (attachment(&format!("{name}.csv")), [(header::CONTENT_TYPE, CSV)], Body::from_stream(pages))
        .into_response()
}

pub fn too_large(what: &str, most_bytes: usize) -> Problem {
    ProblemKind::TooLarge
        .because(format!("{what} was cut off, or is over the limit of {} MiB", most_bytes >> 20))
}

pub async fn uploaded(request: Request, what: &str, most_bytes: usize) -> Result<Bytes, Problem> {
    to_bytes(request.into_body(), most_bytes).await.map_err(|_| too_large(what, most_bytes))
}

pub async fn device_list(request: Request) -> Result<Bytes, Problem> {
    uploaded(request, "the file", limits::IMPORT_BYTES).await
}

pub async fn take_history(
    platform: &Arc<Platform>,
    actor: &Actor,
    product: &str,
    query: HistoryImportQuery,
    request: Request,
) -> Result<HistoryImport, Problem> {
    platform.check_history_import(actor, product, &query).await?;
    let file = uploaded(request, "the file", limits::HISTORY_FILE_BYTES).await?;
    platform.import_history(actor, product, query, file).await
}

#[derive(Deserialize)]
pub struct HistoryFile {
    product: String,
    device: Option<String>,
    tz: Option<String>,
}

/// Answers with the page of its preview.
pub async fn preview_history(
    Extension(visit): Extension<Visit>,
    Params(HistoryFile { product, device, tz }): Params<HistoryFile>,
    request: Request,
) -> Answer<Json<String>> {
    let query = HistoryImportQuery { device, tz, preview: true, skip_errors: false };
    let import =
        take_history(&visit.platform, visit.signed_in()?, &product, query, request).await?;
    Ok(Json(format!("/history-imports/{}", import.id)))
}

pub async fn import(
    Extension(visit): Extension<Visit>,
    Params(Product { product }): Params<Product>,
    Params(query): Params<ImportQuery>,
    request: Request,
) -> Answer<Json<Import>> {
    let actor = visit.signed_in()?;
    Ok(Json(
        visit
            .platform
            .import_devices(actor, &product, &device_list(request).await?, query.preview)
            .await?,
    ))
}

/// Answers with the page to go on to.
pub async fn import_model(
    Extension(visit): Extension<Visit>,
    Params(ModelQuery { key, new }): Params<ModelQuery>,
    request: Request,
) -> Answer<Json<String>> {
    let (actor, key) =
        (visit.signed_in()?, key.as_deref().map(str::trim).filter(|key| !key.is_empty()));
    let file = uploaded(request, "the file", limits::MESSAGE_BYTES).await?;
    Ok(Json(format!(
        "/products/{}/model",
        visit.platform.import_model(actor, key, new, &file).await?.key
    )))
}

pub async fn model(
    Extension(visit): Extension<Visit>,
    Params(Product { product }): Params<Product>,
) -> Answer<impl IntoResponse> {
    let model = visit.platform.product(visit.signed_in()?, &product).await?;
    let text = serde_json::to_string_pretty(&model)
        .map_err(|cause| Problem::unavailable(cause.to_string()))?;
    Ok((
        attachment(&format!("{}.json", model.key)),
        [(header::CONTENT_TYPE, "application/json")],
        text,
    ))
}

pub async fn devices(
    Extension(visit): Extension<Visit>,
    Params(filter): Params<DeviceFilter>,
) -> Answer<Response> {
    let actor = visit.signed_in()?.clone();
    Ok(streamed("devices", visit.platform.export_devices(actor, filter).await?))
}

pub async fn history(
    Extension(visit): Extension<Visit>,
    Params(OneDevice { device }): Params<OneDevice>,
    Params(query): Params<ExportQuery>,
) -> Answer<Response> {
    Ok(streamed(
        &device.to_string(),
        visit.platform.export_history(visit.signed_in()?, &device, &query).await?,
    ))
}

pub async fn events(
    Extension(visit): Extension<Visit>,
    Params(RunTopic { simulation, topic }): Params<RunTopic>,
) -> Answer<Response> {
    events_of(&visit.platform, visit.signed_in()?, &simulation, topic).await
}

pub async fn events_of(
    platform: &Platform,
    actor: &Actor,
    process_id: &str,
    topic: EventTopic,
) -> Answer<Response> {
    let (lines, bytes) = platform.simulation_events(actor, process_id, topic).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl".into()),
        (header::CONTENT_LENGTH, bytes.to_string()),
    ];
    Ok((
        attachment(&format!("{process_id}-{}.jsonl", topic.name())),
        headers,
        Body::from_stream(lines),
    )
        .into_response())
}
