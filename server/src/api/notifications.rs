use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    notification::{Channel, Delivery, DeliveryFilter},
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// Create a channel. A webhook's signing key is shown only in this answer
#[utoipa::path(post, path = "/channels", tag = "notifications", request_body = Channel, responses((status = 201, body = Channel)))]
pub async fn create_channel(
    Caller(platform, actor): Caller,
    Body(channel): Body<Channel>,
) -> Answer<(StatusCode, Json<Channel>)> {
    Ok((StatusCode::CREATED, Json(platform.create_channel(&actor, channel).await?)))
}

/// List channels, without their secrets
#[utoipa::path(get, path = "/channels", tag = "notifications", responses((status = 200, body = Page<Channel>)))]
pub async fn list_channels(Caller(platform, actor): Caller) -> Answer<Json<Page<Channel>>> {
    Ok(Json(platform.channels(&actor).await?.into()))
}

/// Replace a channel
#[utoipa::path(put, path = "/channels/{id}", tag = "notifications", params(("id" = i64, Path)), request_body = Channel, responses((status = 200, body = Channel)))]
pub async fn replace_channel(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(channel): Body<Channel>,
) -> Answer<Json<Channel>> {
    Ok(Json(platform.replace_channel(&actor, id, channel).await?))
}

/// Delete a channel that no rule uses
#[utoipa::path(delete, path = "/channels/{id}", tag = "notifications", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_channel(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_channel(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send each recipient a test, and say how that went
#[utoipa::path(post, path = "/channels/{id}/test", tag = "notifications", params(("id" = i64, Path)), responses((status = 200, body = Page<Delivery>)))]
pub async fn test_channel(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Page<Delivery>>> {
    Ok(Json(platform.test_channel(&actor, id).await?.into()))
}

/// List messages with what became of them, newest first
#[utoipa::path(get, path = "/deliveries", tag = "notifications", params(DeliveryFilter, PageQuery), responses((status = 200, body = Page<Delivery>)))]
pub async fn list_deliveries(
    Caller(platform, actor): Caller,
    Params(filter): Params<DeliveryFilter>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Delivery>>> {
    Ok(Json(platform.deliveries(&actor, &filter, &page).await?))
}

/// Try a message that has failed or is waiting again now
#[utoipa::path(post, path = "/deliveries/{id}/retry", tag = "notifications", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn retry_delivery(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.retry_delivery(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
