use axum::{Json, response::Response};
use muster_model::{
    Page, PageQuery,
    fleet::{Event, Rejection},
    history::{ExportQuery, HistoryPage, HistoryQuery},
    stream::StreamAccount,
};

use super::extract::{Addressed, Caller, DevicePath, Id, InPath, Params};
use crate::http::{Answer, files};

/// Read one property's history, raw or aggregated
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/history", tag = "records", params(DevicePath, HistoryQuery),
    responses((status = 200, body = HistoryPage)))]
pub async fn read_history(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(query): Params<HistoryQuery>,
) -> Answer<Json<HistoryPage>> {
    Ok(Json(platform.history(&actor, &device, &query).await?))
}

/// Export raw history: the time, then a column for each property
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/history.csv", tag = "records", params(DevicePath, ExportQuery),
    responses((status = 200, content_type = "text/csv")))]
pub async fn export_history(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(query): Params<ExportQuery>,
) -> Answer<Response> {
    Ok(files::streamed(
        &device.to_string(),
        platform.export_history(&actor, &device, &query).await?,
    ))
}

/// List events, newest first
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/events", tag = "records", params(DevicePath, PageQuery),
    responses((status = 200, body = Page<Event>)))]
pub async fn list_events(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Event>>> {
    Ok(Json(platform.events(&actor, &device, &page).await?))
}

/// List refused input, newest first
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/rejections", tag = "records", params(DevicePath, PageQuery),
    responses((status = 200, body = Page<Rejection>)))]
pub async fn list_rejections(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Rejection>>> {
    Ok(Json(platform.rejections(&actor, &device, &page).await?))
}

/// Read a refused payload, byte for byte
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/rejections/{id}/payload", tag = "records",
    params(DevicePath, ("id" = i64, Path)), responses((status = 200, content_type = "application/octet-stream")))]
pub async fn read_rejected_payload(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Vec<u8>> {
    Ok(platform.rejected_payload(&actor, &device, id).await?)
}

/// Account for every seq of each generation, newest first
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/streams", tag = "records", params(DevicePath, PageQuery),
    responses((status = 200, body = Page<StreamAccount>)))]
pub async fn list_streams(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<StreamAccount>>> {
    Ok(Json(platform.streams(&actor, &device, &page).await?))
}
