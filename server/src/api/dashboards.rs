use axum::{Json, extract::State, http::StatusCode};
use muster_model::{
    Page,
    dashboard::{ChosenDevice, Dashboard, DashboardData, SharedLink},
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::{Answer, Context};

/// Create a dashboard
#[utoipa::path(post, path = "/dashboards", tag = "dashboards", request_body = Dashboard, responses((status = 201, body = Dashboard)))]
pub async fn create_dashboard(
    Caller(platform, actor): Caller,
    Body(new): Body<Dashboard>,
) -> Answer<(StatusCode, Json<Dashboard>)> {
    Ok((StatusCode::CREATED, Json(platform.create_dashboard(&actor, new).await?)))
}

/// List dashboards by name
#[utoipa::path(get, path = "/dashboards", tag = "dashboards", responses((status = 200, body = Page<Dashboard>)))]
pub async fn list_dashboards(Caller(platform, actor): Caller) -> Answer<Json<Page<Dashboard>>> {
    Ok(Json(platform.dashboards(&actor).await?.into()))
}

/// Read a dashboard's layout
#[utoipa::path(get, path = "/dashboards/{id}", tag = "dashboards", params(("id" = i64, Path)), responses((status = 200, body = Dashboard)))]
pub async fn read_dashboard(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Dashboard>> {
    Ok(Json(platform.dashboard(&actor, id).await?))
}

/// Replace a dashboard's name and widgets
#[utoipa::path(put, path = "/dashboards/{id}", tag = "dashboards", params(("id" = i64, Path)), request_body = Dashboard,
    responses((status = 200, body = Dashboard)))]
pub async fn replace_dashboard(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(new): Body<Dashboard>,
) -> Answer<Json<Dashboard>> {
    Ok(Json(platform.replace_dashboard(&actor, Dashboard { id, ..new }, None).await?))
}

/// Delete a dashboard and its links
#[utoipa::path(delete, path = "/dashboards/{id}", tag = "dashboards", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_dashboard(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_dashboard(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read what a dashboard shows now
#[utoipa::path(get, path = "/dashboards/{id}/data", tag = "dashboards", params(("id" = i64, Path), ChosenDevice),
    responses((status = 200, body = DashboardData)))]
pub async fn read_dashboard_data(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Params(chosen): Params<ChosenDevice>,
) -> Answer<Json<DashboardData>> {
    Ok(Json(platform.dashboard_data(&actor, id, chosen.device.as_deref()).await?))
}

/// Make a read-only link
///
/// Its token is shown only in this answer.
#[utoipa::path(post, path = "/dashboards/{id}/links", tag = "dashboards", params(("id" = i64, Path)), request_body = ChosenDevice,
    responses((status = 201, body = SharedLink)))]
pub async fn share_dashboard(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(chosen): Body<ChosenDevice>,
) -> Answer<(StatusCode, Json<SharedLink>)> {
    Ok((StatusCode::CREATED, Json(platform.share_dashboard(&actor, id, chosen.device).await?)))
}

/// List a dashboard's links
#[utoipa::path(get, path = "/dashboards/{id}/links", tag = "dashboards", params(("id" = i64, Path)), responses((status = 200, body = Page<SharedLink>)))]
pub async fn list_links(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Page<SharedLink>>> {
    Ok(Json(platform.shared_links(&actor, id).await?.into()))
}

/// Revoke a link
#[utoipa::path(delete, path = "/dashboards/{id}/links/{link}", tag = "dashboards", params(("id" = i64, Path), ("link" = i64, Path)),
    responses((status = 204)))]
pub async fn revoke_link(
    Caller(platform, actor): Caller,
    InPath((id, link)): InPath<(i64, i64)>,
) -> Answer<StatusCode> {
    platform.revoke_link(&actor, id, link).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read what a shared dashboard shows now, with no key
#[utoipa::path(get, path = "/shared/{token}", tag = "dashboards", params(("token" = String, Path)), security(()),
    responses((status = 200, body = DashboardData)))]
pub async fn read_shared(
    State(context): State<Context>,
    InPath(token): InPath<String>,
) -> Answer<Json<DashboardData>> {
    Ok(Json(context.platform.shared_data(&token).await?))
}
