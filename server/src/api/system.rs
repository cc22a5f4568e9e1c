use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    fleet::IssuedDevice,
    inbox::Sighting,
    system::{Retried, SetAsidePoint, System},
};

use super::extract::{Addressed, Caller, DevicePath, Params};
use crate::http::Answer;

/// Read the state of each service, the journal and the projections
#[utoipa::path(get, path = "/system", tag = "system", responses((status = 200, body = System)))]
pub async fn read_system(Caller(platform, actor): Caller) -> Answer<Json<System>> {
    Ok(Json(platform.system(&actor).await?))
}

/// List the points that InfluxDB refused, newest first
#[utoipa::path(get, path = "/system/set-aside", tag = "system", params(PageQuery), responses((status = 200, body = Page<SetAsidePoint>)))]
pub async fn list_set_aside(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<SetAsidePoint>>> {
    Ok(Json(platform.set_aside(&actor, &page).await?))
}

/// Send the refused points to InfluxDB again
#[utoipa::path(post, path = "/system/set-aside/retry", tag = "system", responses((status = 200, body = Retried)))]
pub async fn retry_set_aside(Caller(platform, actor): Caller) -> Answer<Json<Retried>> {
    Ok(Json(platform.retry_set_aside(&actor).await?))
}

/// Discard the refused points for good
#[utoipa::path(delete, path = "/system/set-aside", tag = "system", responses((status = 204)))]
pub async fn discard_set_aside(Caller(platform, actor): Caller) -> Answer<StatusCode> {
    platform.discard_set_aside(&actor).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List unknown devices that have published on an external broker or through a mapping
#[utoipa::path(get, path = "/inbox", tag = "inbox", params(PageQuery), responses((status = 200, body = Page<Sighting>)))]
pub async fn list_inbox(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Sighting>>> {
    Ok(Json(platform.inbox(&actor, &page).await?))
}

/// Register a device from the inbox
///
/// A product that does not exist is made too, with `learn` on. A device that exists and is only joined to its
/// mapping keeps its credentials, and they are empty here.
#[utoipa::path(post, path = "/inbox/{productKey}/{deviceName}/adopt", tag = "inbox", params(DevicePath), responses((status = 201, body = IssuedDevice)))]
pub async fn adopt(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<(StatusCode, Json<IssuedDevice>)> {
    Ok((StatusCode::CREATED, Json(platform.adopt(&actor, &device).await?)))
}

/// Take a device out of the inbox, until it publishes again
#[utoipa::path(delete, path = "/inbox/{productKey}/{deviceName}", tag = "inbox", params(DevicePath), responses((status = 204)))]
pub async fn dismiss(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<StatusCode> {
    platform.dismiss(&actor, &device).await?;
    Ok(StatusCode::NO_CONTENT)
}
