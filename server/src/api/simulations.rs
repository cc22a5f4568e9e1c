use axum::{Json, http::StatusCode, response::Response};
use muster_model::{
    Page, PageQuery,
    simulation::{
        EventTopic, PlotPoint, ProcessType, SimulatedDevices, Simulation, SimulationRequest,
        TwinEvent, TwinLogin,
    },
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Caller, InPath, Params};
use crate::http::{Answer, files};

#[derive(Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Path)]
pub struct ProcessId {
    process_id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StoryQuery {
    user_id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// `twin-history-events` unless given.
    #[serde(default)]
    #[param(inline)]
    topic: EventTopic,
}

fn whole<T>(items: Vec<T>) -> Json<Page<T>> {
    Json(Page { items, next: None })
}

/// List the processes that can be simulated
#[utoipa::path(get, path = "/process-types", tag = "simulations", responses((status = 200, body = Page<ProcessType>)))]
pub async fn list_process_types(
    Caller(platform, actor): Caller,
) -> Answer<Json<Page<ProcessType>>> {
    Ok(whole(platform.process_types(&actor)?))
}

/// Start a simulation
#[utoipa::path(post, path = "/simulations/start", tag = "simulations", request_body = SimulationRequest, responses((status = 202, body = Simulation)))]
pub async fn start_simulation(
    Caller(platform, actor): Caller,
    Body(request): Body<SimulationRequest>,
) -> Answer<(StatusCode, Json<Simulation>)> {
    Ok((StatusCode::ACCEPTED, Json(platform.start_simulation(&actor, request).await?)))
}

/// Stop a simulation, and answer once it has stopped
#[utoipa::path(post, path = "/simulations/stop", tag = "simulations", request_body = ProcessId, responses((status = 200, body = Simulation)))]
pub async fn stop_simulation(
    Caller(platform, actor): Caller,
    Body(ProcessId { process_id }): Body<ProcessId>,
) -> Answer<Json<Simulation>> {
    Ok(Json(platform.stop_simulation(&actor, &process_id).await?))
}

/// List simulations, newest first
#[utoipa::path(get, path = "/simulations", tag = "simulations", params(PageQuery), responses((status = 200, body = Page<Simulation>)))]
pub async fn list_simulations(
    Caller(platform, actor): Caller,
    Params(page): Params<PageQuery>,
) -> Answer<Json<Page<Simulation>>> {
    Ok(Json(platform.simulations(&actor, &page).await?))
}

/// Read a simulation's state and progress
#[utoipa::path(get, path = "/simulations/{process_id}", tag = "simulations", params(ProcessId), responses((status = 200, body = Simulation)))]
pub async fn read_simulation(
    Caller(platform, actor): Caller,
    InPath(ProcessId { process_id }): InPath<ProcessId>,
) -> Answer<Json<Simulation>> {
    Ok(Json(platform.simulation(&actor, &process_id).await?))
}

/// Stop a simulation, and delete it with its devices and files
#[utoipa::path(delete, path = "/simulations/{process_id}", tag = "simulations", params(ProcessId), responses((status = 204)))]
pub async fn remove_simulation(
    Caller(platform, actor): Caller,
    InPath(ProcessId { process_id }): InPath<ProcessId>,
) -> Answer<StatusCode> {
    platform.remove_simulation(&actor, &process_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read the actions and mean metrics of all twins over virtual time
#[utoipa::path(get, path = "/simulations/{process_id}/plots", tag = "simulations", params(ProcessId), responses((status = 200, body = Page<PlotPoint>)))]
pub async fn read_plots(
    Caller(platform, actor): Caller,
    InPath(ProcessId { process_id }): InPath<ProcessId>,
) -> Answer<Json<Page<PlotPoint>>> {
    Ok(whole(platform.simulation_plots(&actor, &process_id).await?))
}

/// Read one twin's events, oldest first
#[utoipa::path(get, path = "/simulations/{process_id}/story", tag = "simulations", params(ProcessId, StoryQuery), responses((status = 200, body = Page<TwinEvent>)))]
pub async fn read_story(
    Caller(platform, actor): Caller,
    InPath(ProcessId { process_id }): InPath<ProcessId>,
    Params(StoryQuery { user_id }): Params<StoryQuery>,
) -> Answer<Json<Page<TwinEvent>>> {
    Ok(whole(platform.twin_story(&actor, &process_id, &user_id).await?))
}

/// Download one topic's events as JSON Lines
#[utoipa::path(get, path = "/simulations/{process_id}/events", tag = "simulations", params(ProcessId, EventsQuery),
    responses((status = 200, content_type = "application/jsonl", body = String)))]
pub async fn download_events(
    Caller(platform, actor): Caller,
    InPath(ProcessId { process_id }): InPath<ProcessId>,
    Params(EventsQuery { topic }): Params<EventsQuery>,
) -> Answer<Response> {
    files::events_of(&platform, &actor, &process_id, topic).await
}

/// Make simulated devices for twins that run in another program
#[utoipa::path(post, path = "/simulations/{process_id}/devices", tag = "simulations", params(ProcessId), request_body = SimulatedDevices,
    responses((status = 201, body = Page<TwinLogin>)))]
pub async fn create_simulated_devices(
    Caller(platform, actor): Caller,
    InPath(ProcessId { process_id }): InPath<ProcessId>,
    Body(wanted): Body<SimulatedDevices>,
) -> Answer<(StatusCode, Json<Page<TwinLogin>>)> {
    Ok((
        StatusCode::CREATED,
        whole(platform.create_simulated_devices(&actor, &process_id, wanted).await?),
    ))
}
