//! Unknown devices that have published on an external broker or through a mapping.

use leptos::prelude::*;
use muster_model::{Page, inbox::Sighting, people::Role};

use crate::{
    components::{Ago, Empty, PageHead, Pager, Post, PostForm, Table, outcome, submit},
    error::AppError,
    format,
    live::{self, loaded, part},
    viewer::has_role,
};

#[server(prefix = "/ui", endpoint = "inbox")]
async fn list_inbox(#[server(default)] cursor: String) -> Result<Page<Sighting>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.inbox(&actor, &crate::server::page_of(cursor, 50)).await?)
}

/// Returns the path of the device's page.
#[server(prefix = "/ui", endpoint = "adopt")]
async fn adopt(device: String) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let device = platform.adopt(&actor, &device.parse()?).await?.device;
    Ok(format::device_path(&device.product_key, &device.name))
}

#[server(prefix = "/ui", endpoint = "dismiss")]
async fn dismiss(device: String) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.dismiss(&actor, &device.parse()?).await?)
}

#[component]
pub fn InboxPage() -> impl IntoView {
    let cursor = live::query("cursor");
    let body = |page: Memo<Page<Sighting>>| {
        let (adopt, dismiss) = (Post::<Adopt>::new(), Post::<Dismiss>::new());
        let adopted = move || {
            let href = adopt.output()?;
            Some(
                view! { <p class="notice good" role="status">"Adopted: its reports are stored from now on. " <a href=href>"Open the device"</a></p> },
            )
        };
        // Rows stay while their counts change, so that a click is never lost to a redraw.
        let logins = part(page, |page| page.items.iter().map(login).collect::<Vec<_>>());
        let rows = move || {
            match logins.get() {
            logins if logins.is_empty() => view! { <Empty title="Nobody is waiting">"A device that is not registered shows here when it publishes through a " <a href="/mappings">"mapping"</a> " or on an external broker."</Empty> }.into_any(),
            logins => view! { <Table columns=&["Device", "Last report", "Seen", "Actions"]>{logins.into_iter().map(|login| row(login, page, adopt, dismiss)).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            {adopted}
            {outcome(adopt, "")}
            {outcome(dismiss, "")}
            <div class="card flush">{rows}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    view! {
        <PageHead title="Inbox" />
        <p class="muted">"Nothing that these devices send is stored until you adopt them. A product that does not exist yet is made, and learns its properties."</p>
        {loaded(move || cursor.get(), list_inbox, body)}
    }
    .into_any()
}

/// Leads to the inbox while it has anyone in it.
pub fn notice() -> Option<AnyView> {
    let body = |page: Memo<Page<Sighting>>| {
        let has_any = part(page, |page| !page.items.is_empty());
        move || {
            has_any.get().then(|| view! { <p class="notice warn">"Unknown devices are publishing on the broker. " <a href="/devices/inbox">"Open the inbox"</a></p> })
        }
    };
    has_role(Role::Operator).then(|| loaded(String::new, list_inbox, body))
}

fn login(sighting: &Sighting) -> String {
    format!("{}.{}", sighting.product_key, sighting.name)
}

fn row(
    device: String,
    page: Memo<Page<Sighting>>,
    adopt: Post<Adopt>,
    dismiss: Post<Dismiss>,
) -> AnyView {
    let [wanted, to_adopt, to_dismiss] = [device.clone(), device.clone(), device.clone()];
    let seen = part(page, move |page| {
        page.items.iter().find(|sighting| login(sighting) == wanted).cloned()
    });
    let times = move || {
        let Sighting { last_seen, messages, .. } = seen.get()?;
        Some(view! { <Ago time_ms=last_seen /> {format!(", {} in all", format::count(messages))} })
    };
    view! {
        <tr>
            <td><strong>{device}</strong><small class="below">{move || seen.get().and_then(|seen| seen.label)}</small></td>
            <td class="wide"><code class="clamped">{move || seen.get().map(|seen| seen.sample)}</code></td>
            <td class="short muted">{times}</td>
            <td class="short">
                <div class="actions">
                    <PostForm action=adopt>
                        <input type="hidden" name="device" value=to_adopt />
                        {submit(adopt, "primary", "Adopt")}
                    </PostForm>
                    <PostForm action=dismiss>
                        <input type="hidden" name="device" value=to_dismiss />
                        {submit(dismiss, "", "Dismiss")}
                    </PostForm>
                </div>
            </td>
        </tr>
    }
    .into_any()
}
