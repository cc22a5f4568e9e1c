use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    bulk::{BulkJob, BulkRequest, BulkResult, Count, ResultQuery},
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// Count the devices that a bulk action would be about
#[utoipa::path(post, path = "/bulk/preview", tag = "bulk", request_body = BulkRequest, responses((status = 200, body = Count)))]
pub async fn preview_bulk(
    Caller(platform, actor): Caller,
    Body(request): Body<BulkRequest>,
) -> Answer<Json<Count>> {
    Ok(Json(Count { devices: platform.bulk_targets(&actor, &request).await?.len() as u64 }))
}

/// Start a bulk action
#[utoipa::path(post, path = "/bulk", tag = "bulk", request_body = BulkRequest, responses((status = 202, body = BulkJob)))]
pub async fn start_bulk(
    Caller(platform, actor): Caller,
    Body(request): Body<BulkRequest>,
) -> Answer<(StatusCode, Json<BulkJob>)> {
    Ok((StatusCode::ACCEPTED, Json(platform.start_bulk(&actor, request).await?)))
}

/// List bulk actions, newest first
#[utoipa::path(get, path = "/bulk", tag = "bulk", params(PageQuery), responses((status = 200, body = Page<BulkJob>)))]
pub async fn list_bulk(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<BulkJob>>> {
    Ok(Json(platform.bulk_jobs(&actor, &page).await?))
}

/// Read a bulk action's progress
#[utoipa::path(get, path = "/bulk/{id}", tag = "bulk", params(("id" = i64, Path)), responses((status = 200, body = BulkJob)))]
pub async fn read_bulk(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<BulkJob>> {
    Ok(Json(platform.bulk_job(&actor, id).await?))
}

/// List what became of each device
#[utoipa::path(get, path = "/bulk/{id}/results", tag = "bulk", params(("id" = i64, Path), ResultQuery, PageQuery),
    responses((status = 200, body = Page<BulkResult>)))]
pub async fn list_bulk_results(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Params(query): Params<ResultQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<BulkResult>>> {
    Ok(Json(platform.bulk_results(&actor, id, &query, &page).await?))
}
