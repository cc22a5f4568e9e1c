use axum::{Json, http::StatusCode};
use muster_integrations::definition::{
    Endpoint, EndpointState, EndpointVersion, TrialRequest, TrialRun,
};
use muster_model::{Page, Problem};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    consumers::ConsumerPath,
    extract::{Body, Builder, InPath, Params},
};
use crate::http::Answer;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct EndpointPath {
    consumer: String,
    endpoint: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DraftQuery {
    /// Refuse with 409 unless this is the draft's revision. 0 stands for none.
    revision: Option<i64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct KeepQuery {
    /// Give the draft the shape that the answer had, for the documents.
    #[serde(default)]
    keep: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct VersionQuery {
    /// Roll back to this version, in place of publishing the draft.
    version: Option<i64>,
}

/// List endpoints to start from
#[utoipa::path(get, path = "/endpoint-templates", tag = "consumers", responses((status = 200, body = Page<Endpoint>)))]
pub async fn list_endpoint_templates(_: Builder) -> Answer<Json<Page<Endpoint>>> {
    Ok(Json(muster_integrations::templates()?.into()))
}

/// List a consumer's endpoints by name
#[utoipa::path(get, path = "/consumers/{consumer}/endpoints", tag = "consumers", params(ConsumerPath), responses((status = 200, body = Page<EndpointState>)))]
pub async fn list_endpoints(
    Builder(hub, actor): Builder,
    InPath(path): InPath<ConsumerPath>,
) -> Answer<Json<Page<EndpointState>>> {
    Ok(Json(hub.endpoints(&actor, &path.consumer).await?.into()))
}

/// Read an endpoint's draft, and which version is served
#[utoipa::path(get, path = "/consumers/{consumer}/endpoints/{endpoint}", tag = "consumers", params(EndpointPath), responses((status = 200, body = EndpointState)))]
pub async fn read_endpoint(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
) -> Answer<Json<EndpointState>> {
    Ok(Json(hub.endpoint(&actor, &path.consumer, &path.endpoint).await?))
}

/// Save an endpoint's draft, which may be unfinished
#[utoipa::path(put, path = "/consumers/{consumer}/endpoints/{endpoint}", tag = "consumers", params(EndpointPath, DraftQuery), request_body = Endpoint, responses((status = 200, body = EndpointState)))]
pub async fn save_draft(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
    Params(DraftQuery { revision }): Params<DraftQuery>,
    Body(draft): Body<Endpoint>,
) -> Answer<Json<EndpointState>> {
    if !draft.name.is_empty() && draft.name != path.endpoint {
        return Err(Problem::invalid("the name in the body is not the one in the path").into());
    }
    Ok(Json(
        hub.save_draft(&actor, &path.consumer, Endpoint { name: path.endpoint, ..draft }, revision)
            .await?,
    ))
}

/// Delete an endpoint with its versions
#[utoipa::path(delete, path = "/consumers/{consumer}/endpoints/{endpoint}", tag = "consumers", params(EndpointPath), responses((status = 204)))]
pub async fn delete_endpoint(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
) -> Answer<StatusCode> {
    hub.delete_endpoint(&actor, &path.consumer, &path.endpoint).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Run the draft without its writes, and show each step's result and time
#[utoipa::path(post, path = "/consumers/{consumer}/endpoints/{endpoint}/trial", tag = "consumers", params(EndpointPath, KeepQuery), request_body = TrialRequest, responses((status = 200, body = TrialRun)))]
pub async fn try_draft(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
    Params(KeepQuery { keep }): Params<KeepQuery>,
    Body(request): Body<TrialRequest>,
) -> Answer<Json<TrialRun>> {
    let run = hub.try_draft(&actor, &path.consumer, &path.endpoint, request).await?;
    Ok(Json(if keep {
        hub.keep_trial(&actor, &path.consumer, &path.endpoint, run).await?
    } else {
        run
    }))
}

/// Publish the draft, or roll back to an earlier version
#[utoipa::path(post, path = "/consumers/{consumer}/endpoints/{endpoint}/publication", tag = "consumers", params(EndpointPath, VersionQuery), responses((status = 200, body = EndpointState)))]
pub async fn publish(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
    Params(VersionQuery { version }): Params<VersionQuery>,
) -> Answer<Json<EndpointState>> {
    Ok(Json(hub.publish(&actor, &path.consumer, &path.endpoint, version).await?))
}

/// Stop serving an endpoint, and keep its draft and versions
#[utoipa::path(delete, path = "/consumers/{consumer}/endpoints/{endpoint}/publication", tag = "consumers", params(EndpointPath), responses((status = 204)))]
pub async fn unpublish(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
) -> Answer<StatusCode> {
    hub.unpublish(&actor, &path.consumer, &path.endpoint).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List an endpoint's published versions, newest first
#[utoipa::path(get, path = "/consumers/{consumer}/endpoints/{endpoint}/versions", tag = "consumers", params(EndpointPath), responses((status = 200, body = Page<EndpointVersion>)))]
pub async fn list_versions(
    Builder(hub, actor): Builder,
    InPath(path): InPath<EndpointPath>,
) -> Answer<Json<Page<EndpointVersion>>> {
    Ok(Json(hub.versions(&actor, &path.consumer, &path.endpoint).await?.into()))
}
