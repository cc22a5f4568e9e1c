use axum::{Json, http::StatusCode};
use muster_model::{
    Page, PageQuery,
    firmware::{NewRollout, Rollout, RolloutId, RolloutPreview, Update, UpdateQuery},
};
use muster_platform::Control;

use super::extract::{Body, Caller, Id, InPath, Params};
use crate::http::Answer;

/// Start a rollout
#[utoipa::path(post, path = "/rollouts", tag = "rollouts", request_body = NewRollout, responses((status = 201, body = Rollout)))]
pub async fn start_rollout(
    Caller(platform, actor): Caller,
    Body(new): Body<NewRollout>,
) -> Answer<(StatusCode, Json<Rollout>)> {
    Ok((StatusCode::CREATED, Json(platform.start_rollout(&actor, new).await?)))
}

/// Count the devices that a rollout would update, and start nothing
#[utoipa::path(post, path = "/rollouts/preview", tag = "rollouts", request_body = NewRollout, responses((status = 200, body = RolloutPreview)))]
pub async fn preview_rollout(
    Caller(platform, actor): Caller,
    Body(new): Body<NewRollout>,
) -> Answer<Json<RolloutPreview>> {
    Ok(Json(platform.preview_rollout(&actor, &new).await?))
}

/// List rollouts, newest first
#[utoipa::path(get, path = "/rollouts", tag = "rollouts", params(PageQuery), responses((status = 200, body = Page<Rollout>)))]
pub async fn list_rollouts(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Rollout>>> {
    Ok(Json(platform.rollouts(&actor, &page).await?))
}

/// Read a rollout, with the counts of each wave
#[utoipa::path(get, path = "/rollouts/{id}", tag = "rollouts", params(("id" = i64, Path)), responses((status = 200, body = Rollout)))]
pub async fn read_rollout(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<RolloutId>>,
) -> Answer<Json<Rollout>> {
    Ok(Json(platform.rollout(&actor, id).await?))
}

/// List a rollout's devices, each with its state and reason
#[utoipa::path(get, path = "/rollouts/{id}/devices", tag = "rollouts", params(("id" = i64, Path), UpdateQuery, PageQuery), responses((status = 200, body = Page<Update>)))]
pub async fn list_rollout_devices(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<RolloutId>>,
    Params(query): Params<UpdateQuery>,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Update>>> {
    Ok(Json(platform.rollout_devices(&actor, id, query, &page).await?))
}

/// End a rollout, and start one that gives each device its former version
#[utoipa::path(post, path = "/rollouts/{id}/rollback", tag = "rollouts", params(("id" = i64, Path)), responses((status = 201, body = Rollout)))]
pub async fn roll_back(
    Caller(platform, actor): Caller,
    InPath(Id { id }): InPath<Id<RolloutId>>,
) -> Answer<(StatusCode, Json<Rollout>)> {
    Ok((StatusCode::CREATED, Json(platform.roll_back(&actor, id).await?)))
}

macro_rules! control {
    ($name:ident, $control:ident, $path:literal, $summary:literal) => {
        #[utoipa::path(post, path = $path, summary = $summary, tag = "rollouts", params(("id" = i64, Path)), responses((status = 200, body = Rollout)))]
        pub async fn $name(Caller(platform, actor): Caller, InPath(Id { id }): InPath<Id<RolloutId>>) -> Answer<Json<Rollout>> {
            Ok(Json(platform.control_rollout(&actor, id, Control::$control).await?))
        }
    };
}

control!(
    pause_rollout,
    Pause,
    "/rollouts/{id}/pause",
    "Begin no more updates, and let those under way finish"
);
control!(
    resume_rollout,
    Resume,
    "/rollouts/{id}/resume",
    "Go on after a pause, or in spite of what caused a halt"
);
control!(approve_wave, Approve, "/rollouts/{id}/approve", "Begin the next wave");
control!(
    cancel_rollout,
    Cancel,
    "/rollouts/{id}/cancel",
    "End a rollout, and take back the offers that are not being installed"
);
control!(
    retry_rollout,
    Retry,
    "/rollouts/{id}/retry",
    "Offer the image again to the devices that failed"
);
