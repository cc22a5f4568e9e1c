//! The OpenAPI document, which is made when it is first asked for.

use std::sync::LazyLock;

use axum::{http::header::CONTENT_TYPE, response::IntoResponse};
use utoipa::{
    OpenApi,
    openapi::{
        Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use super::{PREFIX, operations};
use crate::http::ProblemDocument;

#[derive(OpenApi)]
#[openapi(
    info(title = "Muster", version = "1", description = "Times are Unix milliseconds."),
    security(("key" = [])),
    components(schemas(ProblemDocument, muster_model::fleet::DeviceStatus, muster_model::history::Aggregate))
)]
struct Description;

static TEXT: LazyLock<String> = LazyLock::new(|| {
    let v1 = operations::DESCRIBED
        .iter()
        .fold(OpenApiRouter::new(), |all, operation| all.routes(operation()));
    let whole = OpenApiRouter::with_openapi(Description::openapi()).nest(PREFIX, v1);
    // Every key in it is text, so it cannot fail to be written.
    completed(whole.into_openapi()).to_json().unwrap_or_default()
});

pub async fn serve() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], TEXT.as_str())
}

/// Adds what every operation shares.
fn completed(mut description: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let components = description.components.get_or_insert_default();
    components.add_security_scheme("key", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components
        .add_security_scheme("device", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    let content = Content::new(Some(Ref::from_schema_name("ProblemDocument")));
    let problem = ResponseBuilder::new()
        .description("Why it failed")
        .content("application/problem+json", content)
        .build();
    for path in description.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete]
                .into_iter()
                .flatten()
        {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    description
}
