use leptos::prelude::*;
use muster_integrations::definition::Upstream;

use super::{About, admin, input, number, path_of};
use crate::{
    components::{Confirm, Empty, Table, checkbox, hidden, link},
    error::AppError,
    served::{Fields, Typed, button},
    server::continue_at,
};

#[server(prefix = "/ui", endpoint = "served/save-upstream")]
async fn save_upstream(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), fields, usual) = (admin()?, Fields(typed), Upstream::default());
    let (consumer, edited) = (fields.get("consumer"), fields.text("edited"));
    let upstream = Upstream {
        name: edited.clone().unwrap_or(fields.get("name").trim().into()),
        url: fields.get("url").trim().into(),
        secret: fields.text("secret").or(fields.has("forget").then(String::new)),
        pass_token: fields.has("pass"),
        timeout_seconds: number(&fields, "timeout", "the time limit")?
            .unwrap_or(usual.timeout_seconds),
        retries: number(&fields, "retries", "retries")?.unwrap_or(usual.retries),
        ..usual
    };
    let saving = hub.change_consumer(&actor, consumer, |mut consumer| {
        match consumer.upstreams.iter_mut().find(|old| Some(&old.name) == edited.as_ref()) {
            Some(old) => *old = upstream,
            None => consumer.upstreams.push(upstream),
        }
        Ok(consumer)
    });
    saving.await?;
    Ok(if edited.is_some() {
        continue_at(path_of(consumer, "upstreams"))
    } else {
        "Added. Call it from a step.".into()
    })
}

#[server(prefix = "/ui", endpoint = "served/delete-upstream")]
async fn delete_upstream(consumer: String, name: String) -> Result<String, AppError> {
    let (hub, actor) = admin()?;
    let deleting = hub.change_consumer(&actor, &consumer, |mut consumer| {
        consumer.upstreams.retain(|upstream| upstream.name != name);
        Ok(consumer)
    });
    Ok(deleting.await.map(|_| String::new())?)
}

fn row(about: &About, upstream: &Upstream) -> AnyView {
    let (name, question) =
        (upstream.name.clone(), format!("Delete the upstream {}?", upstream.name));
    let marks = [
        (upstream.has_secret, "Sends a secret header. "),
        (upstream.pass_token, "Passes the caller's token on."),
    ];
    let deleting = view! {
        <Confirm id=format!("delete-{}", upstream.name) label="Delete" question consequence="Drafts that call it will need another.">
            {button("danger", "name", name, "Delete upstream")}
        </Confirm>
    };
    view! {
        <tr id=format!("upstream-{}", upstream.name)>
            <td><strong>{upstream.name.clone()}</strong><small class="below">{upstream.url.clone()}</small></td>
            <td class="muted wide">{String::from_iter(marks.into_iter().filter(|(is_so, _)| *is_so).map(|(_, words)| words))}</td>
            <td class="wide">
                <div class="actions at-end">
                    {link("button", about.path(&format!("upstreams?edit={}", upstream.name)), "Edit".into())}
                    {about.form(format!("deleting-{}", upstream.name), "delete-upstream", "inline", deleting)}
                </div>
            </td>
        </tr>
    }
    .into_any()
}

pub fn tab(about: &About) -> AnyView {
    let edited = about.consumer.upstream(about.asked.fields.get("edit"));
    let list = match about.consumer.upstreams.iter().map(|upstream| row(about, upstream)).collect_view() {
        none if none.is_empty() => view! { <Empty title="No upstreams yet">"An upstream is an HTTP service that this consumer's steps may call."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Upstream", "Credentials", "Actions"]>{rows}</Table> }.into_any(),
    };
    let (is_new, upstream) = (edited.is_none(), edited.cloned().unwrap_or_default());
    let hint = match upstream.has_secret {
        true => "It has one, which is kept unless you type another or change the host.",
        false => "Optional, such as Authorization: Bearer KEY. It is never shown again.",
    };
    let editor = view! {
        <h2>{if is_new { "Add an upstream".into() } else { format!("Edit {}", upstream.name) }}</h2>
        {if is_new { input("Name", "name", "", "") } else { hidden("edited", &upstream.name) }}
        {input("URL", "url", &upstream.url, "Steps add their paths to it. A private address needs the server's --allow-networks.")}
        {input("Secret header", "secret", "", hint)}
        {upstream.has_secret.then(|| checkbox("forget", "Forget the secret header", false))}
        {checkbox("pass", "Pass the caller's bearer token on", upstream.pass_token)}
        <div class="row">
            {input("Time limit, in seconds", "timeout", upstream.timeout_seconds, "For one try.")}
            {input("Retries", "retries", upstream.retries, "Only where repeating is safe.")}
        </div>
        <div class="actions">
            <button type="submit" class="primary">{if is_new { "Add upstream" } else { "Save upstream" }}</button>
            {(!is_new).then(|| link("button", about.path("upstreams"), "Cancel".into()))}
        </div>
    };
    let list = is_new.then(|| view! { <div id="upstreams" class="card flush">{list}</div> });
    (
        list,
        about.form(
            format!("editing-{}", upstream.name),
            "save-upstream",
            "card stack narrow",
            editor,
        ),
    )
        .into_any()
}
