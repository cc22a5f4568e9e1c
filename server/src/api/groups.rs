use axum::{Json, http::StatusCode};
use muster_model::{
    Page,
    filter::{Group, Named, SavedView},
};

use super::extract::{Addressed, Body, Caller, DevicePath, Id, InPath};
use crate::http::Answer;

/// Create a group
#[utoipa::path(post, path = "/groups", tag = "groups", request_body = Named, responses((status = 201, body = Group)))]
pub async fn create_group(
    Caller(platform, actor): Caller,
    Body(Named { name }): Body<Named>,
) -> Answer<(StatusCode, Json<Group>)> {
    Ok((StatusCode::CREATED, Json(platform.create_group(&actor, &name).await?)))
}

/// List groups by name
#[utoipa::path(get, path = "/groups", tag = "groups", responses((status = 200, body = Page<Group>)))]
pub async fn list_groups(Caller(platform, actor): Caller) -> Answer<Json<Page<Group>>> {
    Ok(Json(platform.groups(&actor, None).await?.into()))
}

/// Rename a group
#[utoipa::path(patch, path = "/groups/{id}", tag = "groups", params(("id" = i64, Path)), request_body = Named, responses((status = 204)))]
pub async fn rename_group(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(Named { name }): Body<Named>,
) -> Answer<StatusCode> {
    platform.rename_group(&actor, id, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete a group, and none of its devices
#[utoipa::path(delete, path = "/groups/{id}", tag = "groups", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_group(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_group(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the groups that a device is in
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/groups", tag = "groups", params(DevicePath),
    responses((status = 200, body = Page<Group>)))]
pub async fn list_device_groups(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<Json<Page<Group>>> {
    Ok(Json(platform.groups(&actor, Some(&device)).await?.into()))
}

/// Put a device in a group
#[utoipa::path(put, path = "/products/{productKey}/devices/{deviceName}/groups/{id}", tag = "groups",
    params(DevicePath, ("id" = i64, Path)), responses((status = 204)))]
pub async fn join_group(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.set_member(&actor, id, &device, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Take a device out of a group
#[utoipa::path(delete, path = "/products/{productKey}/devices/{deviceName}/groups/{id}", tag = "groups",
    params(DevicePath, ("id" = i64, Path)), responses((status = 204)))]
pub async fn leave_group(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.set_member(&actor, id, &device, false).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a device one of the caller's favourites
#[utoipa::path(put, path = "/products/{productKey}/devices/{deviceName}/favourite", tag = "groups", params(DevicePath), responses((status = 204)))]
pub async fn add_favourite(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<StatusCode> {
    platform.set_favourite(&actor, &device, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Take a device from the caller's favourites
#[utoipa::path(delete, path = "/products/{productKey}/devices/{deviceName}/favourite", tag = "groups", params(DevicePath), responses((status = 204)))]
pub async fn remove_favourite(
    Caller(platform, actor): Caller,
    Addressed(device): Addressed,
) -> Answer<StatusCode> {
    platform.set_favourite(&actor, &device, false).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Save a filter under a name, in place of any that has it
#[utoipa::path(post, path = "/views", tag = "groups", request_body = SavedView, responses((status = 201, body = SavedView)))]
pub async fn save_view(
    Caller(platform, actor): Caller,
    Body(view): Body<SavedView>,
) -> Answer<(StatusCode, Json<SavedView>)> {
    Ok((StatusCode::CREATED, Json(platform.save_view(&actor, view).await?)))
}

/// List saved views by name
#[utoipa::path(get, path = "/views", tag = "groups", responses((status = 200, body = Page<SavedView>)))]
pub async fn list_views(Caller(platform, actor): Caller) -> Answer<Json<Page<SavedView>>> {
    Ok(Json(platform.views(&actor).await?.into()))
}

/// Delete a saved view
#[utoipa::path(delete, path = "/views/{id}", tag = "groups", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_view(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_view(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
