//! How a consumer's callers are recognised.

use leptos::prelude::*;
use muster_integrations::definition::{
    Authentication, ClientCertificates, Consumer, ConsumerKey, OAuth,
};
use muster_model::Problem;

use super::{About, admin, area, check_unchanged, choice, input, path_of, seen};
use crate::{
    components::{Ago, Confirm, Table, checkbox, hidden},
    error::AppError,
    format,
    pages::alerts::pairs,
    served::{Fields, Typed, button},
    server::{comma_list, continue_at, show_once},
};

const MODES: [(&str, &str); 3] = [
    ("required", "Required"),
    ("optional", "Optional: anyone may call, and wrong credentials are refused"),
    ("none", "None: anyone may call"),
];

#[server(prefix = "/ui", endpoint = "served/save-consumer-access")]
async fn save_consumer_access(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), fields) = (admin()?, Fields(typed));
    let has_any = |names: &[&str]| names.iter().any(|name| fields.text(name).is_some());
    let authentication = Authentication {
        mode: fields.choice("mode")?.unwrap_or_default(),
        oauth: has_any(&["issuer", "audience", "scopes", "jwks"]).then(|| OAuth {
            issuer: fields.get("issuer").trim().into(),
            audience: fields.get("audience").trim().into(),
            scopes: comma_list(&fields.get("scopes").replace(' ', ",")),
            jwks_url: fields.text("jwks"),
        }),
        certificate: has_any(&["authority", "subjects"]).then(|| ClientCertificates {
            authority: fields.get("authority").trim().into(),
            subjects: comma_list(fields.get("subjects")),
        }),
        open_docs: fields.has("docs"),
    };
    let saved = hub
        .change_consumer(&actor, fields.get("consumer"), |consumer| {
            check_unchanged(&fields, &consumer).map(|()| Consumer { authentication, ..consumer })
        })
        .await?;
    Ok(continue_at(path_of(&saved.name, "access?saved=1")))
}

#[server(prefix = "/ui", endpoint = "served/create-consumer-key")]
async fn create_consumer_key(
    consumer: String,
    #[server(default)] name: String,
) -> Result<String, AppError> {
    let (hub, actor) = admin()?;
    let key = hub.create_key(&actor, &consumer, &name).await?.key.unwrap_or_default();
    let text = format!("Copy the key now, because it is not shown again: {key}");
    show_once("API key", path_of(&consumer, "access"), || view! { <p>{text.clone()}</p> });
    Ok(text)
}

#[server(prefix = "/ui", endpoint = "served/revoke-consumer-key")]
async fn revoke_consumer_key(consumer: String, id: i64) -> Result<String, AppError> {
    let (hub, actor) = admin()?;
    Ok(hub.revoke_key(&actor, &consumer, id).await.map(|()| String::new())?)
}

fn key_row(
    about: &About,
    ConsumerKey { id, name, prefix, created_at, .. }: ConsumerKey,
) -> AnyView {
    let question = format!("Revoke the key {name}?");
    let revoking = about.form(
        format!("revoking-{id}"),
        "revoke-consumer-key",
        "inline",
        button("danger", "id", id, "Revoke key"),
    );
    view! {
        <tr id=format!("key-{id}")>
            <td><strong>{name}</strong><small class="below"><code>{prefix}"…"</code></small></td>
            <td class="muted"><Ago time_ms=created_at /></td>
            <td class="short"><Confirm id=format!("revoke-{id}") label="Revoke" question consequence="It stops working at once.">{revoking}</Confirm></td>
        </tr>
    }
    .into_any()
}

/// What a form that came back to its page says. Typing in the form hides it.
pub fn saved(about: &About) -> Option<AnyView> {
    about
        .asked
        .fields
        .has("saved")
        .then(|| view! { <p class="notice good result" role="status">"Saved."</p> }.into_any())
}

pub async fn tab(about: &About) -> Result<AnyView, Problem> {
    let Authentication { mode, oauth, certificate, open_docs } =
        about.consumer.authentication.clone();
    let (has_oauth, has_certificate) = (oauth.is_some(), certificate.is_some());
    let (oauth, certificate) = (oauth.unwrap_or_default(), certificate.unwrap_or_default());
    let listener = match about.hub.settings().certificate_port {
        Some(port) => view! { <p class="muted">{format!("They are asked for on port {port}.")}</p> }.into_any(),
        None => view! { <p class="notice warn">"The server asks for none yet. Start it with " <code>"--consumers-tls"</code> "."</p> }.into_any(),
    };
    let settings = view! {
        {hidden("seen", seen(&about.consumer))}
        <h2>"Who may call"</h2>
        {choice("Authentication", "mode", pairs(&MODES), &format::api_name(mode), "An API key, a token or a certificate will each do.")}
        {checkbox("docs", "Anyone may read its docs", open_docs)}
        <details open=has_oauth>
            <summary>"OAuth 2 bearer tokens"</summary>
            <div class="stack">
                {input("Issuer", "issuer", oauth.issuer, "As in the tokens, such as https://id.example.org/realms/plant.")}
                {input("Audience", "audience", oauth.audience, "")}
                {input("Scopes", "scopes", oauth.scopes.join(" "), "A token needs them all. Put spaces between.")}
                {input("Key set URL", "jwks", oauth.jwks_url.unwrap_or_default(), "Only if the issuer has no OpenID configuration.")}
            </div>
        </details>
        <details open=has_certificate>
            <summary>"Client certificates"</summary>
            <div class="stack">
                {listener}
                {area("Authority", "authority", certificate.authority, "The certificate of the authority that signs them, as PEM.", 4)}
                {input("Common names", "subjects", certificate.subjects.join(", "), "Those that are let in, with commas between. All unless given.")}
            </div>
        </details>
        <div class="actions"><button type="submit" class="primary">"Save access"</button></div>
        {saved(about)}
    };
    let keys = about
        .hub
        .keys(&about.asked.actor, &about.consumer.name)
        .await?
        .into_iter()
        .map(|key| key_row(about, key))
        .collect_view();
    let new_key = view! {
        <h2>"Make an API key"</h2>
        {input("Key name", "name", "", "It goes in X-API-Key, and opens this consumer's endpoints and nothing else.")}
        <div class="actions"><button type="submit">"Make key"</button></div>
    };
    Ok(view! {
        {about.form("access", "save-consumer-access", "card stack narrow", settings)}
        {about.form("new-key", "create-consumer-key", "card stack narrow", new_key)}
        {(!keys.is_empty()).then(|| view! { <div id="keys" class="card flush narrow"><Table columns=&["Key", "Made", "Actions"]>{keys}</Table></div> })}
    }
    .into_any())
}
