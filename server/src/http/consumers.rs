//! Consumers' endpoints, and the web app's routes for a consumer's file.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Extension,
    body::Bytes,
    extract::{ConnectInfo, FromRequest, Multipart, Request, State},
    http::{HeaderMap, header, uri::Authority},
    response::{IntoResponse, Redirect, Response},
};
use axum_server::tls::TlsInfo;
use muster_app::server::{Visit, consumer_docs};
use muster_integrations::{Integrations, Visitor};
use muster_model::{Problem, limits, people::Role};
use muster_platform::Actor;
use serde::Deserialize;

use super::{Answer, Context, assets, files};
use crate::api::Params;

pub const ROUTE: &str = "/x/{*path}";

#[derive(Deserialize)]
pub struct Named {
    consumer: String,
    #[serde(default)]
    wsdl: bool,
}

fn visitor(peer: SocketAddr, origin: String) -> Visitor {
    Visitor {
        address: peer.ip(),
        origin,
        certificates: Vec::new(),
        page: |description| consumer_docs(assets::PREFIX, description),
    }
}

pub async fn answer(
    State(context): State<Context>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    let visitor = visitor(peer, context.site.origin(request.headers()));
    context.site.integrations.clone().answer(request, visitor).await
}

/// On the listener that asks for certificates. No proxy can stand in front of it, so the public address is not its own.
pub async fn answer_certified(
    State(context): State<Context>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(tls): Extension<Arc<TlsInfo>>,
    request: Request,
) -> Response {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let origin = format!("https://{}", host.as_ref().map_or("localhost", Authority::as_str));
    let certificates = tls.peer_certificates.iter().map(|der| der.clone().into()).collect();
    context
        .site
        .integrations
        .clone()
        .answer(request, Visitor { certificates, ..visitor(peer, origin) })
        .await
}

pub async fn file_of(
    integrations: &Integrations,
    actor: &Actor,
    consumer: &str,
) -> Answer<Response> {
    let file = integrations.export_consumer(actor, consumer).await?;
    let text = serde_json::to_string_pretty(&file)
        .map_err(|cause| Problem::unavailable(cause.to_string()))?;
    let name = format!("{}.consumer.json", file.consumer.name);
    Ok((files::attachment(&name), [(header::CONTENT_TYPE, "application/json")], text)
        .into_response())
}

/// The console's copy of a document, which needs no key of the consumer's.
pub async fn document(
    Extension(visit): Extension<Visit>,
    Params(Named { consumer, wsdl }): Params<Named>,
    headers: HeaderMap,
) -> Answer<Response> {
    let description = visit
        .site
        .integrations
        .describe(visit.signed_in()?, &consumer, &visit.site.origin(&headers))
        .await?;
    let (ending, content_type, text) = match wsdl {
        true => ("wsdl", "text/xml", description.wsdl()),
        false => ("openapi.json", "application/json", format!("{:#}", description.openapi())),
    };
    Ok((
        files::attachment(&format!("{}.{ending}", description.name)),
        [(header::CONTENT_TYPE, content_type)],
        text,
    )
        .into_response())
}

pub async fn export(
    Extension(visit): Extension<Visit>,
    Params(Named { consumer, .. }): Params<Named>,
) -> Answer<Response> {
    file_of(&visit.site.integrations, visit.signed_in()?, &consumer).await
}

/// A plain form, so a refusal goes back to its page.
pub async fn import(Extension(visit): Extension<Visit>, request: Request) -> Answer<Redirect> {
    let actor = visit.signed_in()?;
    actor.require(Role::Admin)?;
    let imported = async {
        let unread = || files::too_large("the file", limits::IMPORT_BYTES);
        let mut form = Multipart::from_request(request, &())
            .await
            .map_err(|_| Problem::invalid("choose a file"))?;
        let (mut file, mut name) = (Bytes::new(), String::new());
        while let Some(field) = form.next_field().await.map_err(|_| unread())? {
            match field.name() {
                Some("file") => file = field.bytes().await.map_err(|_| unread())?,
                _ => name = field.text().await.map_err(|_| unread())?,
            }
        }
        visit
            .site
            .integrations
            .import_consumer(actor, &file, Some(name.trim()).filter(|name| !name.is_empty()))
            .await
    };
    Ok(Redirect::to(&match imported.await {
        Ok(consumer) => format!("/integrations/{}", consumer.name),
        Err(problem) => {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("refused", &problem.message)
                .finish();
            format!("/integrations?{query}")
        }
    }))
}
