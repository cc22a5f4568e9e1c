use axum::{
    Json,
    extract::Request,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use muster_model::{
    Page, PageQuery,
    firmware::{
        Firmware, FirmwareId, FirmwareQuery, NewFirmware, RunningVersion, Update, VersionCount,
    },
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Addressed, Caller, DevicePath, Id, InPath, Params};
use crate::http::{Answer, images};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct VersionQuery {
    product: String,
    /// Without it, the devices that have reported none.
    version: Option<String>,
}

/// Publish an image
///
/// The body is the image itself, of up to 4 GiB.
#[utoipa::path(post, path = "/firmware", tag = "firmware", params(NewFirmware),
    request_body(content = String, content_type = "application/octet-stream"), responses((status = 201, body = Firmware)))]
pub async fn publish_firmware(
    Caller(platform, actor): Caller,
    Params(new): Params<NewFirmware>,
    request: Request,
) -> Answer<(StatusCode, Json<Firmware>)> {
    Ok((StatusCode::CREATED, Json(images::publish(&platform, &actor, new, request).await?)))
}

/// List images, newest first
#[utoipa::path(get, path = "/firmware", tag = "firmware", params(FirmwareQuery, PageQuery), responses((status = 200, body = Page<Firmware>)))]
pub async fn list_firmware(
    Caller(platform, actor): Caller,
    Params(query): Params<FirmwareQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Firmware>>> {
    Ok(Json(platform.firmware_list(&actor, &query, &page).await?))
}

/// Read what is known of an image
#[utoipa::path(get, path = "/firmware/{id}", tag = "firmware", params(("id" = i64, Path)), responses((status = 200, body = Firmware)))]
pub async fn read_firmware(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<FirmwareId>>,
) -> Answer<Json<Firmware>> {
    Ok(Json(platform.firmware(&actor, id).await?))
}

/// Delete an image that no rollout is using
#[utoipa::path(delete, path = "/firmware/{id}", tag = "firmware", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_firmware(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<FirmwareId>>,
) -> Answer<StatusCode> {
    platform.delete_firmware(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Download an image, or with `Range` a part of it
#[utoipa::path(get, path = "/firmware/{id}/image", tag = "firmware", params(("id" = i64, Path)),
    responses((status = 200, content_type = "application/octet-stream", body = String)))]
pub async fn download_firmware(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<FirmwareId>>,
    asked: HeaderMap,
) -> Answer<Response> {
    Ok(images::answer(platform.firmware_image(&actor, id).await?, &asked))
}

/// Count the devices that run each version
#[utoipa::path(get, path = "/firmware/versions", tag = "firmware", params(FirmwareQuery), responses((status = 200, body = Page<VersionCount>)))]
pub async fn count_versions(
    Caller(platform, actor): Caller,
    Params(query): Params<FirmwareQuery>,
) -> Answer<Json<Page<VersionCount>>> {
    Ok(Json(platform.fleet_versions(&actor, &query).await?.into()))
}

/// List the devices that run a version
#[utoipa::path(get, path = "/firmware/devices", tag = "firmware", params(VersionQuery, PageQuery), responses((status = 200, body = Page<RunningVersion>)))]
pub async fn list_devices_running(
    Caller(platform, actor): Caller,
    Params(VersionQuery { product, version }): Params<VersionQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<RunningVersion>>> {
    Ok(Json(platform.devices_running(&actor, &product, version, &page).await?))
}

/// Read the version that a device runs
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/firmware", tag = "firmware", params(DevicePath), responses((status = 200, body = RunningVersion)))]
pub async fn read_running_version(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<Json<RunningVersion>> {
    Ok(Json(platform.running_version(&actor, &device).await?))
}

/// List a device's updates, newest first
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/updates", tag = "firmware", params(DevicePath, PageQuery), responses((status = 200, body = Page<Update>)))]
pub async fn list_device_updates(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Update>>> {
    Ok(Json(platform.device_updates(&actor, &device, &page).await?))
}
