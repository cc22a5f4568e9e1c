use leptos::prelude::*;
use muster_integrations::{
    definition::{Endpoint, EndpointState},
    templates,
};
use muster_model::Problem;

use super::{About, admin, choice, input, path_of};
use crate::{
    components::{Empty, Table, badge, link},
    error::AppError,
    server::continue_at,
};

#[server(prefix = "/ui", endpoint = "served/create-endpoint")]
async fn create_endpoint(
    consumer: String,
    #[server(default)] name: String,
    #[server(default)] template: String,
) -> Result<String, AppError> {
    let ((hub, actor), name) = (admin()?, name.trim());
    let start = templates()?.into_iter().find(|one| one.name == template);
    let mut draft =
        start.unwrap_or_else(|| Endpoint { path: format!("/{name}"), ..Endpoint::default() });
    if !name.is_empty() {
        draft.name = name.into();
    }
    let saved = hub.save_draft(&actor, &consumer, draft, Some(0)).await?;
    Ok(continue_at(path_of(&consumer, &format!("endpoints/{}?at=request", saved.draft.name))))
}

pub fn state_badges(state: &EndpointState) -> AnyView {
    let Some(version) = state.published else { return badge("idle", "Draft") };
    let changes = state.has_changes.then(|| (" ", badge("warn", "Unpublished changes")));
    view! { <span class="badge good">{format!("Version {version} is live")}</span>{changes} }
        .into_any()
}

pub fn route(endpoint: &Endpoint) -> AnyView {
    view! { <code class="route"><strong>{endpoint.method.name()}</strong>" "{endpoint.path.clone()}</code> }.into_any()
}

pub async fn tab(about: &About) -> Result<AnyView, Problem> {
    let row = |state: EndpointState| {
        let (badges, route, Endpoint { name, summary, .. }) =
            (state_badges(&state), route(&state.draft), state.draft);
        view! {
            <tr>
                <td>{link("", about.path(&format!("endpoints/{name}")), name)}<small class="below clamped">{summary}</small></td>
                <td class="wide">{route}</td>
                <td>{badges}</td>
            </tr>
        }
    };
    let list = match about.hub.endpoints(&about.asked.actor, &about.consumer.name).await?.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No endpoints yet">"An endpoint is a method, a path and the steps that answer it. Start one below."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Endpoint", "Route", "State"]>{rows}</Table> }.into_any(),
    };
    let starts = [(String::new(), "Nothing".to_owned())]
        .into_iter()
        .chain(templates()?.into_iter().map(|one| (one.name, one.summary)));
    let new = view! {
        <h2>"Add an endpoint"</h2>
        {choice("Start from", "template", starts.collect(), "", "")}
        {input("Name", "name", "", "Such as lineState. It is also the SOAP operation. A template has one of its own.")}
        <div class="actions"><button type="submit" class="primary">"Add endpoint"</button></div>
    };
    Ok(view! { <div id="endpoints" class="card flush">{list}</div> {about.form("new-endpoint", "create-endpoint", "card stack narrow", new)} }.into_any())
}
