use axum::{Json, http::StatusCode};
use muster_model::{
    Page,
    history::TimeQuery,
    rule::{Rule, Trial, TrialQuery},
};

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// Create a rule
#[utoipa::path(post, path = "/rules", tag = "rules", request_body = Rule, responses((status = 201, body = Rule)))]
pub async fn create_rule(
    Caller(platform, actor): Caller,
    Body(rule): Body<Rule>,
) -> Answer<(StatusCode, Json<Rule>)> {
    Ok((StatusCode::CREATED, Json(platform.create_rule(&actor, rule).await?)))
}

/// List rules, oldest first
#[utoipa::path(get, path = "/rules", tag = "rules", responses((status = 200, body = Page<Rule>)))]
pub async fn list_rules(Caller(platform, actor): Caller) -> Answer<Json<Page<Rule>>> {
    Ok(Json(platform.rules(&actor).await?.into()))
}

/// Read a rule
#[utoipa::path(get, path = "/rules/{id}", tag = "rules", params(("id" = i64, Path)), responses((status = 200, body = Rule)))]
pub async fn read_rule(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<Json<Rule>> {
    Ok(Json(platform.rule(&actor, id).await?))
}

/// Replace a rule. If it now fires at other moments, its alerts are cleared
#[utoipa::path(put, path = "/rules/{id}", tag = "rules", params(("id" = i64, Path)), request_body = Rule, responses((status = 200, body = Rule)))]
pub async fn replace_rule(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
    Body(rule): Body<Rule>,
) -> Answer<Json<Rule>> {
    Ok(Json(platform.replace_rule(&actor, id, rule).await?))
}

/// Delete a rule, and clear its alerts
#[utoipa::path(delete, path = "/rules/{id}", tag = "rules", params(("id" = i64, Path)), responses((status = 204)))]
pub async fn delete_rule(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<i64>>,
) -> Answer<StatusCode> {
    platform.delete_rule(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Try a rule on one device's history, and save nothing
#[utoipa::path(post, path = "/rules/trial", tag = "rules", params(TrialQuery, TimeQuery), request_body = Rule, responses((status = 200, body = Trial)))]
pub async fn try_rule(
    Caller(platform, actor): Caller,
    Params(TrialQuery { device }): Params<TrialQuery>,
    Params(period): Params<TimeQuery>,
    Body(rule): Body<Rule>,
) -> Answer<Json<Trial>> {
    let times = period.times(platform.clock.now_ms())?;
    Ok(Json(platform.try_rule(&actor, rule, device.as_ref(), times).await?))
}
