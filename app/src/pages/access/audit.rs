use leptos::prelude::*;
use leptos_router::components::Form;
use muster_model::{Json, Page, tenant::AuditEntry};

use crate::{
    components::{Ago, hidden},
    error::AppError,
    live,
    pages::device::records::listing,
};

#[server(prefix = "/ui", endpoint = "audit")]
async fn list_audit(
    #[server(default)] search: String,
    #[server(default)] cursor: String,
) -> Result<Page<AuditEntry>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let query = muster_model::tenant::AuditQuery { search: Some(search) };
    Ok(platform.people.audit_log(&actor, &query, &crate::server::page_of(cursor, 50)).await?)
}

pub fn tab() -> AnyView {
    let search = live::query("search");
    let row = |AuditEntry { timestamp, actor, action, subject, details, .. }| {
        let details = (!details.is_empty())
            .then(|| view! { <code class="below muted">{Json::from(details).to_string()}</code> });
        view! {
            <tr>
                <td class="short"><strong>{actor}</strong></td>
                <td class="short">{action}</td>
                <td class="wide">{subject} {details}</td>
                <td class="short muted"><Ago time_ms=timestamp /></td>
            </tr>
        }
        .into_any()
    };
    let entries = move || {
        let (search, empty) = (
            search.get(),
            ("No entry matches", "Each change and command by a person or a key shows here."),
        );
        untrack(|| listing(search, list_audit, &["Who", "Did", "To", "When"], row, empty))
    };
    view! {
        <Form action="/access" attr:class="filters" attr:role="search">
            {hidden("tab", "audit")}
            <input type="search" name="search" aria-label="Search" placeholder="Person, action or device" value=search />
            <button type="submit">"Search"</button>
        </Form>
        {entries}
    }
    .into_any()
}
