use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    tenant::{AuditEntry, AuditQuery, Tenant, TenantSettings},
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// Create a tenant
///
/// To work in it, a server admin's key sends its id in the header `Muster-Tenant`.
#[utoipa::path(post, path = "/tenants", tag = "tenants", request_body = TenantSettings, responses((status = 201, body = Tenant)))]
pub async fn create_tenant(
    Caller(platform, actor): Caller,
    Body(settings): Body<TenantSettings>,
) -> Answer<(StatusCode, Json<Tenant>)> {
    Ok((StatusCode::CREATED, Json(platform.create_tenant(&actor, settings).await?)))
}

/// List tenants
#[utoipa::path(get, path = "/tenants", tag = "tenants", params(PageQuery), responses((status = 200, body = Page<Tenant>)))]
pub async fn list_tenants(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Tenant>>> {
    Ok(Json(platform.tenants(&actor, &page).await?))
}

/// Replace a tenant's name and quotas
#[utoipa::path(put, path = "/tenants/{id}", tag = "tenants", params(("id" = i64, Path)), request_body = TenantSettings,
    responses((status = 200, body = Tenant)))]
pub async fn replace_tenant(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(settings): Body<TenantSettings>,
) -> Answer<Json<Tenant>> {
    Ok(Json(platform.replace_tenant(&actor, id, settings).await?))
}

/// Delete a tenant that has no devices, with all else that it has
#[utoipa::path(delete, path = "/tenants/{id}", tag = "tenants", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_tenant(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_tenant(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List who changed or commanded what, newest first
#[utoipa::path(get, path = "/audit", tag = "tenants", params(AuditQuery, PageQuery), responses((status = 200, body = Page<AuditEntry>)))]
pub async fn list_audit(
    Caller(platform, actor): Caller,
    Params(query): Params<AuditQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<AuditEntry>>> {
    Ok(Json(platform.people.audit_log(&actor, &query, &page).await?))
}
