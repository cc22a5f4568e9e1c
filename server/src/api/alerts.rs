use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    alert::{Alert, AlertFilter, AlertSelection, AlertsChanged, NewNote, Silence},
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// List alerts, newest first
#[utoipa::path(get, path = "/alerts", tag = "alerts", params(AlertFilter, PageQuery), responses((status = 200, body = Page<Alert>)))]
pub async fn list_alerts(
    Caller(platform, actor): Caller,
    Params(filter): Params<AlertFilter>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Alert>>> {
    Ok(Json(platform.alerts(&actor, &filter, &page).await?))
}

/// Read an alert
#[utoipa::path(get, path = "/alerts/{id}", tag = "alerts", params(("id" = i64, Path)), responses((status = 200, body = Alert)))]
pub async fn read_alert(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Alert>> {
    Ok(Json(platform.alert(&actor, id).await?))
}

/// Acknowledge alerts, which keeps them from being escalated
#[utoipa::path(post, path = "/alerts/acknowledge", tag = "alerts", request_body = AlertSelection, responses((status = 200, body = AlertsChanged)))]
pub async fn acknowledge_alerts(
    Caller(platform, actor): Caller,
    Body(selection): Body<AlertSelection>,
) -> Answer<Json<AlertsChanged>> {
    Ok(Json(platform.acknowledge_alerts(&actor, selection).await?))
}

/// Clear alerts. A rule fires again only after its conditions have ended
#[utoipa::path(post, path = "/alerts/clear", tag = "alerts", request_body = AlertSelection, responses((status = 200, body = AlertsChanged)))]
pub async fn clear_alerts(
    Caller(platform, actor): Caller,
    Body(selection): Body<AlertSelection>,
) -> Answer<Json<AlertsChanged>> {
    Ok(Json(platform.clear_alerts(&actor, selection).await?))
}

/// Add a note to an alert
#[utoipa::path(post, path = "/alerts/{id}/notes", tag = "alerts", params(("id" = i64, Path)), request_body = NewNote, responses((status = 201, body = Alert)))]
pub async fn add_note(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(NewNote { text }): Body<NewNote>,
) -> Answer<(StatusCode, Json<Alert>)> {
    Ok((StatusCode::CREATED, Json(platform.add_note(&actor, id, &text).await?)))
}

/// Keep matching alerts from being told for a time
#[utoipa::path(post, path = "/silences", tag = "alerts", request_body = Silence, responses((status = 201, body = Silence)))]
pub async fn create_silence(
    Caller(platform, actor): Caller,
    Body(silence): Body<Silence>,
) -> Answer<(StatusCode, Json<Silence>)> {
    Ok((StatusCode::CREATED, Json(platform.create_silence(&actor, silence).await?)))
}

/// List the silences that have not ended
#[utoipa::path(get, path = "/silences", tag = "alerts", responses((status = 200, body = Page<Silence>)))]
pub async fn list_silences(Caller(platform, actor): Caller) -> Answer<Json<Page<Silence>>> {
    Ok(Json(platform.silences(&actor).await?.into()))
}

/// End a silence now
#[utoipa::path(delete, path = "/silences/{id}", tag = "alerts", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn end_silence(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.end_silence(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
