use axum::{
    Json,
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use muster_model::{
    Page, PageQuery, limits,
    reconciliation::{GatewaySummary, Period, Report, Snapshot},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Addressed, Caller, DevicePath, Id, InPath, Params};
use crate::http::{Answer, files::uploaded, reports::Export};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct VerifyQuery {
    /// The IANA zone of the register's times that have no offset.
    tz: Option<String>,
    /// Also keep the result as a snapshot.
    #[serde(default)]
    save: bool,
}

/// List gateways with their backlogs, the worst first
#[utoipa::path(get, path = "/gateways", tag = "reconciliation", params(PageQuery),
    responses((status = 200, body = Page<GatewaySummary>)))]
pub async fn list_gateways(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<GatewaySummary>>> {
    Ok(Json(platform.gateways(&actor, &page).await?))
}

/// Account for what a gateway accepted in a period
#[utoipa::path(get, path = "/products/{productKey}/devices/{deviceName}/reconciliation", tag = "reconciliation",
    params(DevicePath, Period, Export), responses((status = 200, content((Report = "application/json"), ("text/csv")))))]
pub async fn reconcile(
    Caller(platform, actor): Caller,
    Addressed(gateway): Addressed,
    Params(period): Params<Period>,
    Params(export): Params<Export>,
) -> Answer<Response> {
    export.of(&platform.reconcile(&actor, &gateway, &period).await?)
}

/// Make the same report, and keep it as a snapshot
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/reconciliation", tag = "reconciliation",
    params(DevicePath, Period, Export), responses((status = 201, content((Report = "application/json"), ("text/csv")))))]
pub async fn save_snapshot(
    Caller(platform, actor): Caller,
    Addressed(gateway): Addressed,
    Params(period): Params<Period>,
    Params(export): Params<Export>,
) -> Answer<Response> {
    let report = platform.reconcile(&actor, &gateway, &period).await?;
    Ok((StatusCode::CREATED, export.of(&platform.save_snapshot(&actor, report).await?)?)
        .into_response())
}

/// Make the report, and check it against history
///
/// The body is a source's own register as CSV, or empty.
#[utoipa::path(post, path = "/products/{productKey}/devices/{deviceName}/reconciliation/verify", tag = "reconciliation",
    params(DevicePath, Period, VerifyQuery, Export), request_body(content = Option<String>, content_type = "text/csv"),
    responses((status = 200, content((Report = "application/json"), ("text/csv")))))]
pub async fn verify(
    Caller(platform, actor): Caller,
    Addressed(gateway): Addressed,
    Params(period): Params<Period>,
    Params(query): Params<VerifyQuery>,
    Params(export): Params<Export>,
    request: Request,
) -> Answer<Response> {
    let verifying = platform.begin_verifying(&actor, &gateway).await?;
    // So that an export that failed, and left an empty file, does not pass.
    let names_a_file = request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/"));
    let register = Some(uploaded(request, "the register", limits::REGISTER_BYTES).await?)
        .filter(|body| names_a_file || !body.is_empty());
    let report = platform.verify(verifying, &period, register, query.tz.as_deref()).await?;
    export.of(&if query.save { platform.save_snapshot(&actor, report).await? } else { report })
}

/// List snapshots of reports, newest first
#[utoipa::path(get, path = "/snapshots", tag = "reconciliation", params(PageQuery),
    responses((status = 200, body = Page<Snapshot>)))]
pub async fn list_snapshots(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Snapshot>>> {
    Ok(Json(platform.snapshots(&actor, &page).await?))
}

/// Read a snapshot
#[utoipa::path(get, path = "/snapshots/{id}", tag = "reconciliation", params(("id" = i64, Path), Export),
    responses((status = 200, content((Report = "application/json"), ("text/csv")))))]
pub async fn read_snapshot(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Params(export): Params<Export>,
) -> Answer<Response> {
    export.of(&platform.snapshot(&actor, id).await?)
}

/// Delete a snapshot
#[utoipa::path(delete, path = "/snapshots/{id}", tag = "reconciliation", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_snapshot(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_snapshot(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
