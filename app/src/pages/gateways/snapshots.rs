//! Fixed copies of reports.

use leptos::prelude::*;
use leptos_router::hooks::{use_navigate, use_params_map};
use muster_model::{Page, reconciliation::Snapshot};

use super::report::{Shown, body, downloads, period, verdict_badge};
use crate::{
    components::{
        Ago, Confirm, Empty, PageHead, Pager, Post, PostForm, Table, failure, on_success, submit,
    },
    error::AppError,
    format,
    live::{self, loaded, part},
};

const LIST: &str = "/gateways/snapshots";

#[server(prefix = "/ui", endpoint = "snapshots")]
async fn list_snapshots(#[server(default)] cursor: String) -> Result<Page<Snapshot>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.snapshots(&actor, &crate::server::page_of(cursor, 50)).await?)
}

#[server(prefix = "/ui", endpoint = "snapshot")]
async fn read_snapshot(id: String, #[server(default)] cursor: String) -> Result<Shown, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let id = id.parse().map_err(|_| muster_model::Problem::not_found("snapshot", id))?;
    Ok(Shown::of(platform.snapshot(&actor, id).await?, &cursor)?)
}

#[server(prefix = "/ui", endpoint = "delete-snapshot")]
async fn delete_snapshot(id: i64) -> Result<String, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    platform.delete_snapshot(&actor, id).await?;
    Ok(crate::server::continue_at(LIST.into()))
}

pub fn path(id: i64) -> String {
    format!("{LIST}/{id}")
}

#[component]
pub fn SnapshotsPage() -> impl IntoView {
    let cursor = live::query("cursor");
    let list = |page: Memo<Page<Snapshot>>| {
        let rows = move || {
            match page.get().items {
            rows if rows.is_empty() => view! {
                <Empty title="No snapshots yet">"Open a " <a href="/gateways">"gateway's report"</a> ", and save or verify it."</Empty>
            }
            .into_any(),
            rows => view! { <Table columns=&["Gateway", "Verdict", "Period", "Made"]>{rows.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            <div class="card flush">{rows}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    view! {
        {super::head(LIST)}
        {loaded(move || cursor.get(), list_snapshots, list)}
    }
    .into_any()
}

fn row(snapshot: Snapshot) -> AnyView {
    view! {
        <tr>
            <td><a href=path(snapshot.id)>{snapshot.gateway}</a> <small class="below">"Snapshot " {snapshot.id} {snapshot.verified.then_some(", verified")}</small></td>
            <td class="short">{verdict_badge(snapshot.verdict)}</td>
            <td class="wide">{period(snapshot.from, snapshot.to.min(snapshot.made_at))}</td>
            <td class="short muted"><Ago time_ms=snapshot.made_at /> " by " {snapshot.made_by}</td>
        </tr>
    }
    .into_any()
}

#[component]
pub fn SnapshotPage() -> impl IntoView {
    let (id, cursor) = (
        part(use_params_map(), |params| params.get("id").unwrap_or_default()),
        live::query("cursor"),
    );
    let (delete, navigate) = (Post::<DeleteSnapshot>::new(), use_navigate());
    on_success(delete, move |path| navigate(&path, Default::default()));
    let page = move |shown: Memo<Shown>| {
        let gateway = part(shown, |shown| shown.report.gateway.clone());
        let query =
            Signal::derive(move || format!("gateway={}&snapshot={}", gateway.get(), id.get()));
        view! {
            <PageHead title=part(shown, |shown| format!("{}: snapshot {}", shown.title(), shown.report.id.unwrap_or_default()))>
                <div class="actions on-screen">
                    <a class="button" href=move || gateway.with(|gateway| format::report_path(gateway.product_key(), gateway.name()))>"Live report"</a>
                    {downloads(query)}
                    <Confirm id="delete" label="Delete" question="Delete this snapshot?" consequence="It cannot be brought back.">
                        <PostForm action=delete>
                            <input type="hidden" name="id" value=id />
                            {submit(delete, "danger", "Delete snapshot")}
                        </PostForm>
                    </Confirm>
                </div>
            </PageHead>
            {failure(delete)}
            {body(shown)}
        }
    };
    live::fixed(move || {
        loaded(move || (id.get(), cursor.get()), |(id, cursor)| read_snapshot(id, cursor), page)
    })
}
