//! What has been published, and the ways back.

use leptos::prelude::*;
use muster_integrations::definition::{EndpointState, EndpointVersion};
use muster_model::Problem;

use crate::{
    components::{Ago, Confirm, Table, badge, hidden},
    error::AppError,
    pages::integrations::{About, admin, endpoints::route, path_of},
    served::{Fields, Typed, button},
    server::continue_at,
};

#[server(prefix = "/ui", endpoint = "served/change-publication")]
async fn change_publication(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((hub, actor), form) = (admin()?, Fields(typed));
    let (consumer, name) = (form.get("consumer"), form.get("endpoint"));
    if let Some(version) = form.parsed("serve")? {
        hub.publish(&actor, consumer, name, Some(version)).await?;
    } else if let Some(version) = form.parsed::<i64>("restore")? {
        let kept = hub
            .versions(&actor, consumer, name)
            .await?
            .into_iter()
            .find(|kept| kept.version == version);
        hub.save_draft(
            &actor,
            consumer,
            kept.ok_or_else(|| Problem::not_found("version", version))?.endpoint,
            None,
        )
        .await?;
    } else if form.has("delete") {
        hub.delete_endpoint(&actor, consumer, name).await?;
        return Ok(continue_at(path_of(consumer, "")));
    } else {
        hub.unpublish(&actor, consumer, name).await?;
    }
    Ok(continue_at(path_of(consumer, &format!("endpoints/{name}"))))
}

pub async fn section(about: &About, state: &EndpointState) -> Result<AnyView, Problem> {
    let name = state.draft.name.clone();
    let row = |EndpointVersion { version, published_at, published_by, endpoint }| {
        let question = format!("Replace the draft with version {version}?");
        let restore = (endpoint != state.draft).then(|| {
            view! { <Confirm id=format!("restore-{version}") label="Copy to draft" question consequence="Unpublished changes are lost.">{button("danger", "restore", version, "Replace draft")}</Confirm> }
        });
        let serve = if state.published == Some(version) {
            badge("good", "Live")
        } else {
            button("", "serve", version, "Roll back to this")
        };
        view! {
            <tr id=format!("version-{version}")>
                <td><strong>{format!("Version {version}")}</strong><small class="below">{route(&endpoint)}</small></td>
                <td class="muted"><Ago time_ms=published_at />{format!(" by {published_by}")}</td>
                <td class="wide"><div class="actions at-end">{serve}{restore}</div></td>
            </tr>
        }
    };
    let rows = about
        .hub
        .versions(&about.asked.actor, &about.consumer.name, &name)
        .await?
        .into_iter()
        .map(row)
        .collect_view();
    let (withdraw, delete) =
        (format!("Stop serving {name}?"), format!("Delete the endpoint {name}?"));
    let content = view! {
        {hidden("endpoint", &name)}
        {(!rows.is_empty()).then(|| view! { <div class="card flush"><h2>"Versions"</h2><Table columns=&["Version", "Published", "Actions"]>{rows}</Table></div> })}
        <div class="actions">
            {state.published.map(|_| view! { <Confirm id="unpublish" label="Unpublish" question=withdraw consequence="Callers get 404. Its draft and versions stay.">{button("danger", "withdraw", 1, "Stop serving")}</Confirm> })}
            <Confirm id="delete" label="Delete" question=delete consequence="Its draft and versions go with it.">{button("danger", "delete", 1, "Delete endpoint")}</Confirm>
        </div>
    };
    Ok(about.form("versions", "change-publication", "stack", content))
}
