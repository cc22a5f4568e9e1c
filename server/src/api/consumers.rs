use axum::{Json, extract::Request, http::StatusCode, response::Response};
use muster_integrations::definition::{
    Consumer, ConsumerFile, ConsumerKey, ExportRun, LoggedRequest, ScheduledExport,
};
use muster_model::{Page, PageQuery, filter::Named, limits};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Body, Builder, InPath, Params};
use crate::http::{Answer, consumers::file_of, files::uploaded};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ConsumerPath {
    pub consumer: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PartPath {
    consumer: String,
    id: i64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// Only requests that failed, of which as many are kept again.
    #[serde(default)]
    failed: bool,
}

/// Create a consumer
#[utoipa::path(post, path = "/consumers", tag = "consumers", request_body = Consumer, responses((status = 201, body = Consumer)))]
pub async fn create_consumer(
    Builder(hub, actor): Builder,
    Body(consumer): Body<Consumer>,
) -> Answer<(StatusCode, Json<Consumer>)> {
    Ok((StatusCode::CREATED, Json(hub.create_consumer(&actor, consumer).await?)))
}

/// List consumers by name
#[utoipa::path(get, path = "/consumers", tag = "consumers", responses((status = 200, body = Page<Consumer>)))]
pub async fn list_consumers(Builder(hub, actor): Builder) -> Answer<Json<Page<Consumer>>> {
    Ok(Json(hub.consumers(&actor).await?.into()))
}

/// Read a consumer
#[utoipa::path(get, path = "/consumers/{consumer}", tag = "consumers", params(ConsumerPath), responses((status = 200, body = Consumer)))]
pub async fn read_consumer(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
) -> Answer<Json<Consumer>> {
    Ok(Json(hub.consumer(&actor, &path.consumer).await?))
}

/// Replace a consumer's settings and upstreams
#[utoipa::path(put, path = "/consumers/{consumer}", tag = "consumers", params(ConsumerPath), request_body = Consumer, responses((status = 200, body = Consumer)))]
pub async fn replace_consumer(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
    Body(consumer): Body<Consumer>,
) -> Answer<Json<Consumer>> {
    Ok(Json(hub.change_consumer(&actor, &path.consumer, |_| Ok(consumer)).await?))
}

/// Delete a consumer with its endpoints, keys, exports and logs
#[utoipa::path(delete, path = "/consumers/{consumer}", tag = "consumers", params(ConsumerPath), responses((status = 204)))]
pub async fn delete_consumer(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
) -> Answer<StatusCode> {
    hub.delete_consumer(&actor, &path.consumer).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Export a consumer and its drafts as a file, without keys or secrets
#[utoipa::path(get, path = "/consumers/{consumer}/file", tag = "consumers", params(ConsumerPath), responses((status = 200, body = ConsumerFile)))]
pub async fn export_consumer(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
) -> Answer<Response> {
    file_of(&hub, &actor, &path.consumer).await
}

/// Import such a file under this name
///
/// Its endpoints become drafts. A consumer that exists keeps its own settings.
#[utoipa::path(put, path = "/consumers/{consumer}/file", tag = "consumers", params(ConsumerPath), request_body = ConsumerFile, responses((status = 200, body = Consumer)))]
pub async fn import_consumer(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
    request: Request,
) -> Answer<Json<Consumer>> {
    let file = uploaded(request, "the file", limits::IMPORT_BYTES).await?;
    Ok(Json(hub.import_consumer(&actor, &file, Some(&path.consumer)).await?))
}

/// Make an API key for a consumer's endpoints
///
/// It is shown only in this answer.
#[utoipa::path(post, path = "/consumers/{consumer}/keys", tag = "consumers", params(ConsumerPath), request_body = Named, responses((status = 201, body = ConsumerKey)))]
pub async fn create_consumer_key(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
    Body(Named { name }): Body<Named>,
) -> Answer<(StatusCode, Json<ConsumerKey>)> {
    Ok((StatusCode::CREATED, Json(hub.create_key(&actor, &path.consumer, &name).await?)))
}

/// List a consumer's keys
#[utoipa::path(get, path = "/consumers/{consumer}/keys", tag = "consumers", params(ConsumerPath), responses((status = 200, body = Page<ConsumerKey>)))]
pub async fn list_consumer_keys(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
) -> Answer<Json<Page<ConsumerKey>>> {
    Ok(Json(hub.keys(&actor, &path.consumer).await?.into()))
}

/// Revoke a consumer's key
#[utoipa::path(delete, path = "/consumers/{consumer}/keys/{id}", tag = "consumers", params(PartPath), responses((status = 204)))]
pub async fn revoke_consumer_key(
    Builder(hub, actor): Builder,
    InPath(path): InPath<PartPath>,
) -> Answer<StatusCode> {
    hub.revoke_key(&actor, &path.consumer, path.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a consumer's requests, newest first
#[utoipa::path(get, path = "/consumers/{consumer}/requests", tag = "consumers", params(ConsumerPath, LogQuery, PageQuery), responses((status = 200, body = Page<LoggedRequest>)))]
pub async fn list_requests(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
    Params(LogQuery { failed }): Params<LogQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<LoggedRequest>>> {
    Ok(Json(hub.requests(&actor, &path.consumer, failed, &page).await?))
}

/// Schedule an export
#[utoipa::path(post, path = "/consumers/{consumer}/exports", tag = "consumers", params(ConsumerPath), request_body = ScheduledExport, responses((status = 201, body = ScheduledExport)))]
pub async fn create_export(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
    Body(export): Body<ScheduledExport>,
) -> Answer<(StatusCode, Json<ScheduledExport>)> {
    Ok((StatusCode::CREATED, Json(hub.save_export(&actor, &path.consumer, None, export).await?)))
}

/// List a consumer's scheduled exports
#[utoipa::path(get, path = "/consumers/{consumer}/exports", tag = "consumers", params(ConsumerPath), responses((status = 200, body = Page<ScheduledExport>)))]
pub async fn list_exports(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
) -> Answer<Json<Page<ScheduledExport>>> {
    Ok(Json(hub.exports(&actor, &path.consumer).await?.into()))
}

/// Replace a scheduled export
#[utoipa::path(put, path = "/consumers/{consumer}/exports/{id}", tag = "consumers", params(PartPath), request_body = ScheduledExport, responses((status = 200, body = ScheduledExport)))]
pub async fn replace_export(
    Builder(hub, actor): Builder,
    InPath(path): InPath<PartPath>,
    Body(export): Body<ScheduledExport>,
) -> Answer<Json<ScheduledExport>> {
    Ok(Json(hub.save_export(&actor, &path.consumer, Some(path.id), export).await?))
}

/// Delete a scheduled export. What it has written stays
#[utoipa::path(delete, path = "/consumers/{consumer}/exports/{id}", tag = "consumers", params(PartPath), responses((status = 204)))]
pub async fn delete_export(
    Builder(hub, actor): Builder,
    InPath(path): InPath<PartPath>,
) -> Answer<StatusCode> {
    hub.delete_export(&actor, &path.consumer, path.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Run an export now, and answer once it has run
#[utoipa::path(post, path = "/consumers/{consumer}/exports/{id}/runs", tag = "consumers", params(PartPath), responses((status = 201, body = ExportRun)))]
pub async fn run_export(
    Builder(hub, actor): Builder,
    InPath(path): InPath<PartPath>,
) -> Answer<(StatusCode, Json<ExportRun>)> {
    Ok((StatusCode::CREATED, Json(hub.run_export(&actor, &path.consumer, path.id).await?)))
}

/// List an export's runs, newest first
#[utoipa::path(get, path = "/consumers/{consumer}/exports/{id}/runs", tag = "consumers", params(PartPath, PageQuery), responses((status = 200, body = Page<ExportRun>)))]
pub async fn list_export_runs(
    Builder(hub, actor): Builder,
    InPath(path): InPath<PartPath>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<ExportRun>>> {
    Ok(Json(hub.export_runs(&actor, &path.consumer, path.id, &page).await?))
}
