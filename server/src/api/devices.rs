use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    fleet::{Device, DeviceFilter, DevicePatch, IssuedDevice, NewDevice, Overview},
};

use super::extract::{Addressed, Body, Caller, DevicePath, InPath, Params, ProductPath};
use crate::http::Answer;

/// Create a device
///
/// Its secret and password are shown only in this answer.
#[utoipa::path(post, path = "/products/{productKey}/devices", tag = "devices", params(ProductPath),
    request_body = NewDevice, responses((status = 201, body = IssuedDevice)))]
pub async fn create_device(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
    Body(new): Body<NewDevice>,
) -> Answer<(StatusCode, Json<IssuedDevice>)> {
    Ok((StatusCode::CREATED, Json(platform.create_device(&actor, &path.product_key, new).await?)))
}

/// List a product's devices by name
#[utoipa::path(get, path = "/products/{productKey}/devices", tag = "devices", params(ProductPath, DeviceFilter, PageQuery),
    responses((status = 200, body = Page<Device>)))]
pub async fn list_product_devices(
    caller: Caller,
    InPath(path): InPath<ProductPath>,
    Params(filter): Params<DeviceFilter>,
    page: Params<PageQuery>,
) -> Answer<Json<Page<Device>>> {
    list_devices(caller, Params(DeviceFilter { product: Some(path.product_key), ..filter }), page)
        .await
}

/// List all devices by name
#[utoipa::path(get, path = "/devices", tag = "devices", params(DeviceFilter, PageQuery), responses((status = 200, body = Page<Device>)))]
pub async fn list_devices(
    Caller(platform, actor): Caller,
    Params(filter): Params<DeviceFilter>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Device>>> {
    Ok(Json(platform.devices(&actor, &filter, &page).await?))
}

/// Read a device
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}", tag = "devices", params(DevicePath),
    responses((status = 200, body = Device)))]
pub async fn read_device(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<Json<Device>> {
    Ok(Json(platform.device(&actor, &device).await?))
}

/// Change, disable or enable a device
#[utoipa::path(patch, path = "/products/{productKey}/devices/{deviceName}", tag = "devices", params(DevicePath),
    request_body = DevicePatch, responses((status = 200, body = Device)))]
pub async fn update_device(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Body(patch): Body<DevicePatch>,
) -> Answer<Json<Device>> {
    Ok(Json(platform.update_device(&actor, &device, patch).await?))
}

/// Delete a device and all its data
#[utoipa::path(delete, path = "/products/{productKey}/devices/{deviceName}", tag = "devices", params(DevicePath),
    responses((status = 204)))]
pub async fn delete_device(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<StatusCode> {
    platform.delete_device(&actor, &device).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Replace a device's credentials, and disconnect it
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/credentials", tag = "devices", params(DevicePath),
    responses((status = 200, body = IssuedDevice)))]
pub async fn rotate_credentials(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<Json<IssuedDevice>> {
    Ok(Json(platform.rotate_credentials(&actor, &device).await?))
}

/// Read the fleet's counts, message rate and recent refusals
#[utoipa::path(get, path = "/overview", tag = "devices", responses((status = 200, body = Overview)))]
pub async fn read_overview(Caller(platform, actor): Caller) -> Answer<Json<Overview>> {
    Ok(Json(platform.overview(&actor).await?))
}
