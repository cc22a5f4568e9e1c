//! Read-only links to a dashboard.

use leptos::prelude::*;
use muster_model::dashboard::SharedLink;

use super::board::Board;
use crate::{
    components::{Ago, Confirm, Copyable, Empty, Post, PostForm, Table, hidden, outcome, submit},
    error::AppError,
    live::{loaded, part},
};

#[server(prefix = "/ui", endpoint = "links")]
async fn list_links(id: i64) -> Result<Vec<SharedLink>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.shared_links(&actor, id).await?)
}

/// Returns the link.
#[server(prefix = "/ui", endpoint = "share-dashboard")]
async fn share_dashboard(id: i64, #[server(default)] device: String) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let token = platform.share_dashboard(&actor, id, crate::server::given(device)).await?.token;
    let link = format!("{}/shared/{}", crate::server::origin()?, token.unwrap_or_default());
    crate::server::show_once("Shared link", format!("/dashboards/{id}?mode=share"), || {
        new_link(link.clone())
    });
    Ok(link)
}

#[server(prefix = "/ui", endpoint = "revoke-link")]
async fn revoke_link(id: i64, link: i64) -> Result<(), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.revoke_link(&actor, id, link).await?)
}

fn new_link(link: String) -> impl IntoView {
    view! { <p>"Save it now: it is not shown again."</p> <Copyable label="Read-only link" text=link /> }
}

pub fn section(id: i64, board: Memo<Board>) -> AnyView {
    let (share, revoke) = (Post::<ShareDashboard>::new(), Post::<RevokeLink>::new());
    let device = part(board, |board| board.device.clone());
    // A new link must not stay on show under another device's name.
    Effect::new(move || device.with(|_| share.answer.set(None)));
    let row = move |SharedLink { id: link, device, created_by, created_at, .. }| {
        view! {
            <tr>
                <td class="wide">{format!("Link {link}")} {device.map(|name| format!(", for {name}"))}</td>
                <td class="short muted">{created_by}</td>
                <td class="short muted"><Ago time_ms=created_at /></td>
                <td class="short">
                    <Confirm id=format!("revoke-{link}") label="Revoke" question="Revoke this link?" consequence="Pages that are open with it go blank within seconds.">
                        <PostForm action=revoke>{[hidden("id", id), hidden("link", link)]}{submit(revoke, "danger", "Revoke link")}</PostForm>
                    </Confirm>
                </td>
            </tr>
        }
    };
    let list = move |links: Memo<Vec<SharedLink>>| {
        move || {
            match links.get() {
            links if links.is_empty() => view! { <Empty title="Not shared">"Only people who sign in can see this dashboard."</Empty> }.into_any(),
            links => view! { <Table columns=&["Link", "By", "Made", "Actions"]>{links.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        }
    };
    view! {
        <PostForm action=share class="card stack narrow">
            <h2>"Share"</h2>
            <p class="muted">"Anyone with the link sees this dashboard's widgets, live, and nothing else. They cannot switch anything. It never expires, so it suits a wall display."</p>
            {hidden("id", id)}
            {move || hidden("device", device.get())}
            {outcome(share, "")}
            <div class="actions">{submit(share, "primary", "Make link")}</div>
            {move || share.output().map(new_link)}
        </PostForm>
        <div class="card flush">{loaded(move || id, list_links, list)}</div>
        {outcome(revoke, "")}
    }
    .into_any()
}
