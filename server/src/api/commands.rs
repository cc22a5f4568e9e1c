use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    command::{Command, MethodCall, ShadowPatch},
    shadow::ShadowDocument,
};

use super::extract::{Addressed, Body, Caller, DevicePath, Id, InPath, Params};
use crate::http::Answer;

/// Read a device's shadow
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/shadow", tag = "commands", params(DevicePath),
    responses((status = 200, body = ShadowDocument)))]
pub async fn read_shadow(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<Json<ShadowDocument>> {
    Ok(Json(platform.shadow(&actor, &device).await?))
}

/// Change desired state
///
/// 409 if `version` is given, and someone changed desired state after it.
#[utoipa::path(patch, path = "/products/{productKey}/devices/{deviceName}/shadow", tag = "commands", params(DevicePath),
    request_body = ShadowPatch, responses((status = 200, body = ShadowDocument)))]
pub async fn patch_shadow(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Body(patch): Body<ShadowPatch>,
) -> Answer<Json<ShadowDocument>> {
    Ok(Json(platform.patch_shadow(&actor, &device, patch).await?))
}

/// Call a method on a device
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/commands", tag = "commands", params(DevicePath),
    request_body = MethodCall, responses((status = 201, body = Command)))]
pub async fn call_method(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Body(call): Body<MethodCall>,
) -> Answer<(StatusCode, Json<Command>)> {
    Ok((StatusCode::CREATED, Json(platform.call_method(&actor, &device, call).await?)))
}

/// List method calls and changes of desired state, newest first
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/commands", tag = "commands", params(DevicePath, PageQuery),
    responses((status = 200, body = Page<Command>)))]
pub async fn list_commands(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Command>>> {
    Ok(Json(platform.commands(&actor, &device, &page).await?))
}

/// Read one command
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/commands/{id}", tag = "commands",
    params(DevicePath, ("id" = String, Path)), responses((status = 200, body = Command)))]
pub async fn read_command(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    InPath(Id { id }): InPath<Id<String>>,
) -> Answer<Json<Command>> {
    Ok(Json(platform.command(&actor, &device, &id).await?))
}
