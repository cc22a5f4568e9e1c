use leptos::prelude::*;
use muster_integrations::definition::LoggedRequest;
use muster_model::Problem;

use super::About;
use crate::{
    components::{Ago, Empty, Table, link, links},
    format,
    served::pager,
    server::page_of,
};

pub fn status_badge(status: u16) -> AnyView {
    let kind = match status {
        ..400 => "good",
        400..500 => "warn",
        _ => "bad",
    };
    view! { <span class=format!("badge {kind}")>{status}</span> }.into_any()
}

fn row(about: &About, request: LoggedRequest) -> AnyView {
    let LoggedRequest {
        timestamp,
        method,
        path,
        endpoint,
        caller,
        address,
        forwarded_for,
        status,
        duration_ms,
        step,
        error,
        ..
    } = request;
    let step = step.zip(endpoint.clone()).map(|(step, endpoint)| {
        let href = format::with_query(&about.path(&format!("endpoints/{endpoint}")), "step", &step);
        ("In the step ", link("", href, step), ": ")
    });
    let operation = endpoint.filter(|_| path.starts_with("/soap")).map(|name| format!(" {name}"));
    view! {
        <tr>
            <td><code class="route"><strong>{method}</strong>" "{path}{operation}</code>{error.map(|error| view! { <small class="below">{step}{error}</small> })}</td>
            <td class="short">{status_badge(status)}</td>
            <td class="wide">{caller.unwrap_or("Anonymous".into())}<small class="below">{address}{forwarded_for.map(|claimed| format!(", for {claimed}"))}</small></td>
            <td class="short muted number">{format!("{} ms", format::count(duration_ms))}</td>
            <td class="short muted"><Ago time_ms=timestamp /></td>
        </tr>
    }
    .into_any()
}

pub async fn tab(about: &About) -> Result<AnyView, Problem> {
    let (fields, now_ms) = (&about.asked.fields, about.asked.platform.clock.now_ms());
    let (failed, page) = (fields.has("failed"), page_of(fields.get("cursor").into(), 50));
    let page = about.hub.requests(&about.asked.actor, &about.consumer.name, failed, &page).await?;
    let list = match page.items.into_iter().map(|request| row(about, request)).collect_view() {
        none if none.is_empty() && failed => view! { <Empty title="No failures">"Requests that were refused or failed show here."</Empty> }.into_any(),
        none if none.is_empty() => view! { <Empty title="No requests yet">"The Docs tab has a command to try each published endpoint with."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Request", "Status", "Caller", "Took", "When"]>{rows}</Table> }.into_any(),
    };
    let choices = vec![
        (about.path("requests"), "All".into(), !failed),
        (about.path("requests?failed=1"), "Failed".into(), failed),
    ];
    // The time makes it a new address, and so a new list.
    let again = about.path(&format!("requests?failed={}&at={now_ms}", fields.get("failed")));
    Ok(view! {
        <div class="actions">{links("segments", "Requests", choices)}{link("button", again, "Refresh".into())}</div>
        <div id="requests" class="card flush">{list}</div>
        {pager(&about.asked, page.next)}
    }
    .into_any())
}
