//! What a consumer's OpenAPI document says, as a page.

use leptos::prelude::*;
use muster_integrations::{
    Description,
    definition::{AuthenticationMode, Endpoint, Field, FieldType, Method, Place},
};
use muster_model::Problem;

use super::{About, endpoints::route};
use crate::{
    components::{Empty, Table},
    format,
    server::origin,
};

pub(super) async fn tab(about: &About) -> Result<AnyView, Problem> {
    let description =
        about.hub.describe(&about.asked.actor, &about.consumer.name, &origin()?).await?;
    Ok(reference(
        &description,
        Some(format!("/ui/consumer-document?consumer={}", description.name)),
    ))
}

/// Each field with its path, and then those inside it.
fn flattened(outer: &str, fields: &[Field], rows: &mut Vec<(String, Field)>) {
    for field in fields {
        let name = format!("{outer}{}{}", field.name, if field.list { "[]" } else { "" });
        rows.push((name.clone(), field.clone()));
        flattened(&format!("{name}."), &field.fields, rows);
    }
}

pub(super) fn fields_table(
    title: &'static str,
    fields: &[Field],
    are_parameters: bool,
) -> Option<AnyView> {
    let mut rows = Vec::new();
    flattened("", fields, &mut rows);
    let row = |(name, field): (String, Field)| {
        let facts = [
            Some(field.kind.name().to_owned()),
            are_parameters.then(|| format!("in the {}", format::api_name(field.place))),
            field.is_needed().then(|| "required".into()),
            (!field.values.is_empty()).then(|| format!("one of {}", field.values.join(" | "))),
            field.minimum.map(|least| format!("from {least}")),
            field.maximum.map(|most| format!("up to {most}")),
            (!field.default.is_empty()).then(|| format!("{} unless given", field.default)),
        ];
        let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
        view! { <tr><td><code>{name}</code></td><td class="wide">{facts}<small class="below">{field.description}</small></td></tr> }
    };
    let rows = rows.into_iter().map(row).collect_view();
    (!rows.is_empty()).then(|| view! { <div class="fields"><h3>{title}</h3><Table columns=&["Name", "Is"]>{rows}</Table></div> }.into_any())
}

/// Names are letters, digits and marks that a shell takes as they are.
fn command(description: &Description, endpoint: &Endpoint) -> String {
    let needed = |place| {
        endpoint.parameters.iter().filter(move |field| field.place == place && field.is_needed())
    };
    let path = needed(Place::Path).fold(endpoint.path.clone(), |path, field| {
        path.replace(&format!("{{{}}}", field.name), &field.name.to_uppercase())
    });
    let query = Vec::from_iter(
        needed(Place::Query).map(|field| format!("{}={}", field.name, field.name.to_uppercase())),
    )
    .join("&");
    let parts = [
        (endpoint.method != Method::Get).then(|| format!(" -X {}", endpoint.method.name())),
        (description.mode == AuthenticationMode::Required)
            .then(|| " -H \"X-API-Key: $KEY\"".into()),
        Some(String::from_iter(
            needed(Place::Header).map(|field| format!(" -H '{}: VALUE'", field.name)),
        )),
        endpoint
            .body()
            .filter(|body| body.required)
            .map(|_| " -H 'Content-Type: application/json' --data-binary @body.json".into()),
    ];
    let url =
        format!("{}{path}{}{query}", description.url, if query.is_empty() { "" } else { "?" })
            .replace('\'', "%27");
    format!("curl{} '{url}'", String::from_iter(parts.into_iter().flatten()))
}

fn operation(description: &Description, endpoint: &Endpoint) -> AnyView {
    let formats = Vec::from_iter(
        endpoint.formats().into_iter().map(|format| format.extension().to_uppercase()),
    )
    .join(", ");
    let statuses = Vec::from_iter(endpoint.statuses().into_iter().map(|status| status.to_string()))
        .join(" or ");
    let shape = endpoint.answer.shape.as_ref();
    let what = shape.map_or(String::new(), |shape| match (shape.list, shape.kind) {
        (true, _) => " with a list".into(),
        (_, FieldType::Object) => " with an object".into(),
        (_, kind) => format!(" with {}", kind.name()),
    });
    let body = endpoint.body().and_then(|body| {
        fields_table(if body.list { "Body: a list of" } else { "Body" }, &body.fields, false)
    });
    view! {
        <section class="card stack" id=endpoint.name.clone()>
            <div><h2>{route(endpoint)}</h2><p class="muted">{endpoint.summary.clone()}</p></div>
            {fields_table("Parameters", &endpoint.parameters, true)}
            {body}
            <p>{format!("Answers {statuses}{what}, as {formats}. Its SOAP operation is ")}<code>{endpoint.name.clone()}</code>"."</p>
            {shape.and_then(|shape| fields_table("Answer", &shape.fields, false))}
            <pre class="shown">{command(description, endpoint)}</pre>
        </section>
    }
    .into_any()
}

/// `console` is where someone who is signed in fetches the documents, with no key of the consumer's.
pub fn reference(description: &Description, console: Option<String>) -> AnyView {
    let Description { url, mode, limits, .. } = description;
    let ways = [
        Some("an API key, in X-API-Key".to_owned()),
        description.oauth.as_ref().map(|oauth| {
            let scopes = (!oauth.scopes.is_empty())
                .then(|| format!(" with the scopes {}", oauth.scopes.join(" ")));
            format!(
                "a bearer token from {} for the audience {}{}",
                oauth.issuer,
                oauth.audience,
                scopes.unwrap_or_default()
            )
        }),
        description.certificate_port.map(|port| format!("a client certificate, on port {port}")),
    ];
    let ways = Vec::from_iter(ways.into_iter().flatten()).join("; or ");
    let access = match mode {
        AuthenticationMode::None => "No credentials are needed.".into(),
        AuthenticationMode::Optional => format!("Credentials are optional: {ways}."),
        AuthenticationMode::Required => format!("Send {ways}."),
    };
    let document = |label: &'static str, path: &str, query: &str| {
        let href =
            console.as_ref().map_or(format!("{url}{path}"), |console| format!("{console}{query}"));
        view! { <dt>{label}</dt><dd><a href=href rel="external">{format!("{url}{path}")}</a></dd> }
    };
    let operations = match description.endpoints.iter().map(|endpoint| operation(description, endpoint)).collect_view() {
        none if none.is_empty() => view! { <div class="card"><Empty title="Nothing is published yet">"Each endpoint shows here once it is."</Empty></div> }.into_any(),
        all => all.into_any(),
    };
    view! {
        <section class="card stack">
            {(console.is_none() && !description.about.is_empty()).then(|| view! { <p>{description.about.clone()}</p> })}
            <dl class="terms">
                {console.is_some().then(|| view! { <dt>"This page"</dt><dd>{format!("{url}/docs")}</dd> })}
                {document("OpenAPI", "/openapi.json", "")}
                {document("WSDL", "/soap?wsdl", "&wsdl=true")}
                <dt>"Access"</dt><dd>{access}</dd>
                <dt>"Formats"</dt><dd>"Choose the answer's with Accept or ?format=, and name a body's in Content-Type."</dd>
                <dt>"Limits"</dt>
                <dd>{format!("{} requests a minute and {} at once, each within {} s and {} KiB.", format::count(limits.requests_per_minute.into()), limits.concurrency, limits.timeout_seconds, format::count(limits.body_kib.into()))}</dd>
                <dt>"Failures"</dt><dd>"Each is a problem document whose detail names the cause, or a SOAP fault."</dd>
            </dl>
        </section>
        {operations}
    }
    .into_any()
}
