//! What is on record about a device: its shadow and events.

use leptos::prelude::*;
use muster_model::{Json, Page, fleet::Event};
use serde::{Serialize, de::DeserializeOwned};

use super::Summary;
use crate::{
    components::{Ago, Empty, Pager, Table},
    error::AppError,
    format,
    live::{self, loaded, part},
};

#[cfg(feature = "ssr")]
pub const ROWS: usize = 25;

#[server(prefix = "/ui", endpoint = "events")]
async fn list_events(
    device: String,
    #[server(default)] cursor: String,
) -> Result<Page<Event>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.events(&actor, &device.parse()?, &crate::server::page_of(cursor, ROWS)).await?)
}

/// A live, paged table of what `fetch` gives for `login`. `empty` is a title and what to do next.
pub fn listing<T, F>(
    login: String,
    fetch: impl Fn(String, String) -> F + Copy + Send + Sync + 'static,
    columns: &'static [&'static str],
    row: impl Fn(T) -> AnyView + Copy + Send + Sync + 'static,
    (title, advice): (&'static str, &'static str),
) -> AnyView
where
    T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = Result<Page<T>, AppError>> + Send + 'static,
{
    let cursor = live::query("cursor");
    let body = move |page: Memo<Page<T>>| {
        let rows = move || match page.get().items {
            items if items.is_empty() => view! { <Empty title>{advice}</Empty> }.into_any(),
            items => view! { <Table columns>{items.into_iter().map(row).collect_view()}</Table> }
                .into_any(),
        };
        view! {
            <div class="card flush">{rows}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    loaded(move || (login.clone(), cursor.get()), move |(login, cursor)| fetch(login, cursor), body)
}

pub fn shadow(summary: Memo<Summary>) -> AnyView {
    let text =
        part(summary, |summary| serde_json::to_string_pretty(&summary.shadow).unwrap_or_default());
    view! {
        <p class="muted">"What the device last reported, what is desired of it, and the delta between the two."</p>
        <pre class="card" tabindex="0">{text}</pre>
    }
    .into_any()
}

pub fn events(login: String) -> AnyView {
    let row = |mut event: Event| {
        let description = event.details.remove("description").as_ref().map(format::value);
        let rest = (!event.details.is_empty())
            .then(|| view! { <code class="below">{Json::from(event.details).to_string()}</code> });
        view! {
            <tr>
                <td class="short"><strong>{event.kind}</strong></td>
                <td class="wide">{description} {rest}</td>
                <td class="short muted"><Ago time_ms=event.timestamp /></td>
            </tr>
        }
        .into_any()
    };
    listing(
        login,
        list_events,
        &["Type", "Details", "When"],
        row,
        ("No events", r#"A report can carry them, as "events": [{"type": "door_opened"}]."#),
    )
}
