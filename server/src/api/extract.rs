//! Extractors that fail with a problem document.

use std::sync::Arc;

use axum::{
    Json,
    body::{Bytes, to_bytes},
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::request::Parts,
};
use headers::{Authorization, HeaderMapExt, authorization::Bearer};
use muster_integrations::Integrations;
use muster_model::{DeviceAddress, Problem, ProblemKind, limits};
use muster_platform::{Actor, Platform};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use crate::http::{Answer, Context, ProblemDocument};

/// The platform, and the API key that is calling it.
pub struct Caller(pub Arc<Platform>, pub Actor);

/// The same, for what manages consumers.
pub struct Builder(pub Arc<Integrations>, pub Actor);

pub struct Params<T>(pub T);

pub struct InPath<T>(pub T);

/// JSON, whatever the content type says: `curl -d` names another.
pub struct Body<T>(pub T);

pub struct Addressed(pub DeviceAddress);

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
pub struct ProductPath {
    pub product_key: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Path)]
pub struct DevicePath {
    product_key: String,
    device_name: String,
}

#[derive(Deserialize)]
pub struct Id<T> {
    pub id: T,
}

impl FromRequestParts<Context> for Caller {
    type Rejection = ProblemDocument;

    async fn from_request_parts(request: &mut Parts, context: &Context) -> Answer<Self> {
        let missing = || {
            ProblemKind::Unauthenticated.because("send an API key, as Authorization: Bearer KEY")
        };
        let Authorization(key) =
            request.headers.typed_get::<Authorization<Bearer>>().ok_or_else(missing)?;
        let people = &context.platform.people;
        let mut actor = people.actor_for_key(key.token()).await?;
        if let Some(tenant) = request.headers.get("muster-tenant") {
            let tenant = tenant.to_str().ok().and_then(|id| id.parse().ok());
            let tenant =
                tenant.ok_or_else(|| Problem::invalid("Muster-Tenant must be a tenant's id"))?;
            actor = people.enter(actor, tenant).await?;
        }
        Ok(Self(context.platform.clone(), actor))
    }
}

impl FromRequestParts<Context> for Builder {
    type Rejection = ProblemDocument;

    async fn from_request_parts(request: &mut Parts, context: &Context) -> Answer<Self> {
        let Caller(_, actor) = Caller::from_request_parts(request, context).await?;
        Ok(Self(context.site.integrations.clone(), actor))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Context> for Params<T> {
    type Rejection = ProblemDocument;

    async fn from_request_parts(request: &mut Parts, _: &Context) -> Answer<Self> {
        Ok(Self(
            Query::try_from_uri(&request.uri).map_err(|cause| unreadable("the query", &cause))?.0,
        ))
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Context> for InPath<T> {
    type Rejection = ProblemDocument;

    async fn from_request_parts(request: &mut Parts, context: &Context) -> Answer<Self> {
        Ok(Self(
            Path::from_request_parts(request, context)
                .await
                .map_err(|cause| unreadable("the path", &cause))?
                .0,
        ))
    }
}

impl FromRequestParts<Context> for Addressed {
    type Rejection = ProblemDocument;

    async fn from_request_parts(request: &mut Parts, context: &Context) -> Answer<Self> {
        let InPath(DevicePath { product_key, device_name }) =
            InPath::from_request_parts(request, context).await?;
        Ok(Self(
            DeviceAddress::new(&product_key, &device_name).map_err(|_| {
                Problem::not_found("device", format!("{product_key}.{device_name}"))
            })?,
        ))
    }
}

impl<T: DeserializeOwned> FromRequest<Context> for Body<T> {
    type Rejection = ProblemDocument;

    async fn from_request(request: Request, _: &Context) -> Answer<Self> {
        let bytes = read_body(request.into_body(), limits::MESSAGE_BYTES).await?;
        Ok(Self(Json::from_bytes(&bytes).map_err(|cause| unreadable("the body", &cause))?.0))
    }
}

/// The source names the field, and has none of axum's preamble.
fn unreadable(what: &str, rejection: &dyn std::error::Error) -> Problem {
    Problem::invalid(format!(
        "{what} could not be read: {}",
        rejection.source().unwrap_or(rejection)
    ))
}

pub async fn read_body(body: axum::body::Body, most_bytes: usize) -> Result<Bytes, Problem> {
    let too_large = |_| {
        ProblemKind::TooLarge.because(format!(
            "the body was cut off, or is over the limit of {} bytes",
            limits::MESSAGE_BYTES
        ))
    };
    to_bytes(body, most_bytes).await.map_err(too_large)
}
