use axum::{Json, response::Response};
use muster_model::{
    Page, PageQuery,
    fleet::{ConnectionHistory, Event, Rejection, Reprocessed},
    history::{ChartQuery, ExportQuery, HistoryPage, HistoryQuery, Series, TimeQuery},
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

/// Read one property at a resolution that suits the period, with each window's extremes
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/chart", tag = "records", params(DevicePath, ChartQuery, TimeQuery),
    responses((status = 200, body = Series)))]
pub async fn read_chart(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(query): Params<ChartQuery>,
    Params(period): Params<TimeQuery>,
) -> Answer<Json<Series>> {
    let times = period.times(platform.clock.now_ms() + 1)?;
    Ok(Json(platform.series(&actor, &device, &query, times).await?))
}

/// Read when a device came and went, with its uptime and disconnects
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/connections", tag = "records", params(DevicePath, TimeQuery, PageQuery),
    responses((status = 200, body = ConnectionHistory)))]
pub async fn read_connections(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(period): Params<TimeQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<ConnectionHistory>> {
    Ok(Json(platform.connection_history(&actor, &device, &period, &page).await?))
}

/// Process a device's kept refusals again, at their original times
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/reprocess", tag = "records", params(DevicePath),
    responses((status = 200, body = Reprocessed)))]
pub async fn reprocess_device(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<Json<Reprocessed>> {
    Ok(Json(platform.reprocess(&actor, device.product_key(), Some(device.name())).await?))
}
