use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    people::{
        ApiKey, Invitation, IssuedApiKey, NewApiKey, NewInvitation, NewUser, User, UserPatch,
    },
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// Create a user
#[utoipa::path(post, path = "/users", tag = "access", request_body = NewUser, responses((status = 201, body = User)))]
pub async fn create_user(
    Caller(platform, actor): Caller,
    Body(new): Body<NewUser>,
) -> Answer<(StatusCode, Json<User>)> {
    Ok((StatusCode::CREATED, Json(platform.people.create_user(&actor, new).await?)))
}

/// List users
#[utoipa::path(get, path = "/users", tag = "access", params(PageQuery), responses((status = 200, body = Page<User>)))]
pub async fn list_users(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<User>>> {
    Ok(Json(platform.people.users(&actor, &page).await?))
}

/// Change a user's role, groups or password
#[utoipa::path(patch, path = "/users/{id}", tag = "access", params(("id" = i64, Path)),
    request_body = UserPatch, responses((status = 200, body = User)))]
pub async fn update_user(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(patch): Body<UserPatch>,
) -> Answer<Json<User>> {
    Ok(Json(platform.people.update_user(&actor, id, patch).await?))
}

/// Delete a user, unless they are the only admin
#[utoipa::path(delete, path = "/users/{id}", tag = "access", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_user(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.people.delete_user(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Create an API key
///
/// The key is shown only in this answer.
#[utoipa::path(post, path = "/keys", tag = "access", request_body = NewApiKey, responses((status = 201, body = IssuedApiKey)))]
pub async fn create_key(
    Caller(platform, actor): Caller,
    Body(new): Body<NewApiKey>,
) -> Answer<(StatusCode, Json<IssuedApiKey>)> {
    Ok((StatusCode::CREATED, Json(platform.people.create_key(&actor, new).await?)))
}

/// List API keys
#[utoipa::path(get, path = "/keys", tag = "access", params(PageQuery), responses((status = 200, body = Page<ApiKey>)))]
pub async fn list_keys(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<ApiKey>>> {
    Ok(Json(platform.people.keys(&actor, &page).await?))
}

/// Revoke an API key
#[utoipa::path(delete, path = "/keys/{id}", tag = "access", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_key(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.people.delete_key(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a link with which one person creates their account
///
/// Its token is shown only in this answer.
#[utoipa::path(post, path = "/invitations", tag = "access", request_body = NewInvitation, responses((status = 201, body = Invitation)))]
pub async fn invite(
    Caller(platform, actor): Caller,
    Body(new): Body<NewInvitation>,
) -> Answer<(StatusCode, Json<Invitation>)> {
    Ok((StatusCode::CREATED, Json(platform.people.invite(&actor, new).await?)))
}

/// List the invitations that can still be used
#[utoipa::path(get, path = "/invitations", tag = "access", params(PageQuery), responses((status = 200, body = Page<Invitation>)))]
pub async fn list_invitations(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Invitation>>> {
    Ok(Json(platform.people.invitations(&actor, &page).await?))
}

/// Revoke an invitation
#[utoipa::path(delete, path = "/invitations/{id}", tag = "access", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn revoke_invitation(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.people.revoke_invitation(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
