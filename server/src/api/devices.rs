use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    response::Response,
};
use muster_model::{
    Page, PageQuery,
    fleet::{
        Device, DeviceFilter, DevicePatch, IssuedDevice, NewDevice, Overview, Presences,
        Replacement,
    },
    import::Import,
};

use super::extract::{Addressed, Body, Caller, DevicePath, InPath, Params, ProductPath};
use crate::http::{
    Answer, Context,
    files::{self, ImportQuery},
    qr,
};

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

/// List all devices, by name unless sorted otherwise
#[utoipa::path(get, path = "/devices", tag = "devices", params(DeviceFilter, PageQuery), responses((status = 200, body = Page<Device>)))]
pub async fn list_devices(
    Caller(platform, actor): Caller,
    Params(filter): Params<DeviceFilter>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Device>>> {
    Ok(Json(platform.devices(&actor, &filter, &page).await?))
}

/// Create or update the devices in a CSV, all or none
///
/// New devices' credentials are shown only in this answer.
#[utoipa::path(post, path = "/products/{productKey}/devices/import", tag = "devices", params(ProductPath, ImportQuery),
    request_body(content = String, content_type = "text/csv"), responses((status = 200, body = Import)))]
pub async fn import_devices(
    Caller(platform, actor): Caller,
    InPath(path): InPath<ProductPath>,
    Params(query): Params<ImportQuery>,
    request: Request,
) -> Answer<Json<Import>> {
    let file = files::device_list(request).await?;
    Ok(Json(platform.import_devices(&actor, &path.product_key, &file, query.preview).await?))
}

/// Export the device list
#[utoipa::path(get, path = "/devices.csv", tag = "devices", params(DeviceFilter), responses((status = 200, content_type = "text/csv")))]
pub async fn export_devices(
    Caller(platform, actor): Caller,
    Params(filter): Params<DeviceFilter>,
) -> Answer<Response> {
    Ok(files::streamed("devices", platform.export_devices(actor, filter).await?))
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

/// Count a filter's devices by presence
#[utoipa::path(get, path = "/presence", tag = "devices", params(DeviceFilter), responses((status = 200, body = Presences)))]
pub async fn count_devices(
    Caller(platform, actor): Caller,
    Params(filter): Params<DeviceFilter>,
) -> Answer<Json<Presences>> {
    Ok(Json(platform.presences(&actor, &filter).await?))
}

/// Replace a device's hardware
///
/// It keeps its name, history and desired state. It gets new credentials, and an event that marks the change.
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/replacement", tag = "devices", params(DevicePath),
    request_body = Replacement, responses((status = 200, body = IssuedDevice)))]
pub async fn replace_hardware(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Body(replacement): Body<Replacement>,
) -> Answer<Json<IssuedDevice>> {
    Ok(Json(platform.replace_hardware(&actor, &device, replacement).await?))
}

/// Draw a QR code that opens the device's page
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/qr.svg", tag = "devices", params(DevicePath),
    responses((status = 200, content_type = "image/svg+xml")))]
pub async fn read_qr_code(
    State(context): State<Context>,
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    request: HeaderMap,
) -> Answer<Response> {
    qr::image(&context.site, &request, &platform.device(&actor, &device).await?)
}
