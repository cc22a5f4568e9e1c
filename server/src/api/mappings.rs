use axum::{Json, http::StatusCode};
use muster_model::{
    Page,
    mapping::{Adopted, Definition, MappedMessage, Mapping, NewMapping, Preset},
};

use super::extract::{Body, Caller, Id, InPath};
use crate::http::Answer;

/// List the presets for stock firmware
#[utoipa::path(get, path = "/mapping-presets", tag = "mappings", responses((status = 200, body = Page<Preset>)))]
pub async fn list_presets(_: Caller) -> Answer<Json<Page<Preset>>> {
    Ok(Json(muster_platform::presets()?.into()))
}

/// Create a mapping, with a login for its devices
#[utoipa::path(post, path = "/mappings", tag = "mappings", request_body = NewMapping, responses((status = 201, body = Mapping)))]
pub async fn create_mapping(
    Caller(platform, actor): Caller,
    Body(new): Body<NewMapping>,
) -> Answer<(StatusCode, Json<Mapping>)> {
    Ok((StatusCode::CREATED, Json(platform.create_mapping(&actor, new).await?)))
}

/// List mappings, oldest first
#[utoipa::path(get, path = "/mappings", tag = "mappings", responses((status = 200, body = Page<Mapping>)))]
pub async fn list_mappings(Caller(platform, actor): Caller) -> Answer<Json<Page<Mapping>>> {
    Ok(Json(platform.mappings(&actor).await?.into()))
}

/// Read a mapping
#[utoipa::path(get, path = "/mappings/{id}", tag = "mappings", params(("id" = i64, Path)), responses((status = 200, body = Mapping)))]
pub async fn read_mapping(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Mapping>> {
    Ok(Json(platform.mapping(&actor, id).await?))
}

/// Replace a mapping's definition
///
/// If its topics change, its devices are disconnected once.
#[utoipa::path(put, path = "/mappings/{id}/definition", tag = "mappings", params(("id" = i64, Path)), request_body = Definition,
    responses((status = 200, body = Mapping)))]
pub async fn replace_mapping(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(definition): Body<Definition>,
) -> Answer<Json<Mapping>> {
    Ok(Json(platform.replace_mapping(&actor, id, definition).await?))
}

/// Delete a mapping and its login, and none of its devices
#[utoipa::path(delete, path = "/mappings/{id}", tag = "mappings", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_mapping(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_mapping(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List a mapping's recent messages and what it makes of them, newest first
#[utoipa::path(get, path = "/mappings/{id}/messages", tag = "mappings", params(("id" = i64, Path)), responses((status = 200, body = Page<MappedMessage>)))]
pub async fn list_mapped_messages(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Page<MappedMessage>>> {
    Ok(Json(platform.mapped_messages(&actor, id, None).await?.into()))
}

/// Try a definition on a mapping's recent messages, and save nothing
#[utoipa::path(post, path = "/mappings/{id}/try", tag = "mappings", params(("id" = i64, Path)), request_body = Definition,
    responses((status = 200, body = Page<MappedMessage>)))]
pub async fn try_mapping(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(draft): Body<Definition>,
) -> Answer<Json<Page<MappedMessage>>> {
    Ok(Json(platform.mapped_messages(&actor, id, Some(draft)).await?.into()))
}

/// Adopt all of a mapping's devices that are in the inbox
#[utoipa::path(post, path = "/mappings/{id}/adopt", tag = "mappings", params(("id" = i64, Path)), responses((status = 200, body = Adopted)))]
pub async fn adopt_waiting(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Adopted>> {
    Ok(Json(platform.adopt_waiting(&actor, id).await?))
}
