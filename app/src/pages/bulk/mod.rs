//! Bulk actions: how far each has come, and what became of each device.

mod new;

use leptos::prelude::*;
use muster_model::{
    Page,
    bulk::{BulkAction, BulkJob, BulkResult, JobState},
};
pub use new::NewBulkPage;

use crate::{
    components::{Ago, Empty, PageHead, Pager, Table, badge, link, links},
    error::AppError,
    format,
    live::{self, loaded, part},
};

#[server(prefix = "/ui", endpoint = "bulk-jobs")]
async fn list_jobs(#[server(default)] cursor: String) -> Result<Page<BulkJob>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.bulk_jobs(&actor, &crate::server::page_of(cursor, 50)).await?)
}

#[server(prefix = "/ui", endpoint = "bulk-job")]
async fn read_job(
    id: i64,
    #[server(default)] unsuccessful: bool,
    #[server(default)] cursor: String,
) -> Result<(BulkJob, Page<BulkResult>), AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    let (query, page) =
        (muster_model::bulk::ResultQuery { unsuccessful }, crate::server::page_of(cursor, 50));
    Ok((
        platform.bulk_job(&actor, id).await?,
        platform.bulk_results(&actor, id, &query, &page).await?,
    ))
}

fn title(job: &BulkJob) -> String {
    let devices = format::devices(job.total);
    match &job.action {
        BulkAction::SetDesired { desired } => {
            let values =
                desired.iter().map(|(name, value)| format!("{name} to {}", format::value(value)));
            format!("Set {} on {devices}", Vec::from_iter(values).join(", "))
        }
        BulkAction::Tag { tag } => format!("Tag {devices} as {tag}"),
        BulkAction::Untag { tag } => format!("Take the tag {tag} from {devices}"),
        BulkAction::AddToGroup { .. } => format!("Add {devices} to a group"),
        BulkAction::RemoveFromGroup { .. } => format!("Take {devices} out of a group"),
        BulkAction::Disable => format!("Disable {devices}"),
        BulkAction::Enable => format!("Enable {devices}"),
        BulkAction::Delete => format!("Delete {devices}"),
    }
}

fn state(job: &BulkJob) -> AnyView {
    let (kind, name) = match job.state {
        JobState::Running => ("warn", "Running"),
        JobState::Interrupted => ("bad", "Interrupted"),
        JobState::Finished => (if job.failed > 0 { "warn" } else { "good" }, "Finished"),
    };
    let counts =
        format!(" {} done, {} failed", format::count(job.succeeded), format::count(job.failed));
    view! { {badge(kind, name)} {counts} }.into_any()
}

#[component]
pub fn BulkJobsPage() -> impl IntoView {
    let cursor = live::query("cursor");
    let row = |job: BulkJob| {
        view! {
            <tr>
                <td class="wide">{link("", format!("/bulk/{}", job.id), title(&job))}</td>
                <td class="short">{state(&job)}</td>
                <td class="short muted">{job.created_by}</td>
                <td class="short muted"><Ago time_ms=job.created_at /></td>
            </tr>
        }
    };
    let body = move |page: Memo<Page<BulkJob>>| {
        let rows = move || {
            match page.get().items {
            jobs if jobs.is_empty() => view! { <Empty title="No bulk actions yet">"Start one from the " <a href="/devices">"device list"</a> "."</Empty> }.into_any(),
            jobs => view! { <Table columns=&["Action", "State", "By", "Started"]>{jobs.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        view! { <div class="card flush">{rows}</div> <Pager next=part(page, |page| page.next.clone()) /> }
    };
    view! { <PageHead title="Bulk actions" /> {loaded(move || cursor.get(), list_jobs, body)} }
        .into_any()
}

#[component]
pub fn BulkJobPage() -> impl IntoView {
    let (id, cursor) = (live::id_in_path(), live::query("cursor"));
    let only_failed = part(live::query("only"), |only| only == "failed");
    let row = |BulkResult { device, ok, error }: BulkResult| {
        let outcome = match ok {
            Some(true) => badge("good", "Done"),
            Some(false) => badge("bad", "Failed"),
            None => badge("idle", "No result"),
        };
        let href = format!("/devices/{}", device.replacen('.', "/", 1));
        view! { <tr><td>{link("", href, device)}</td><td class="short">{outcome}</td><td class="wide">{error}</td></tr> }
    };
    let body = move |data: Memo<(BulkJob, Page<BulkResult>)>| {
        let progress = move || {
            let job = data.get().0;
            let advice = (job.state == JobState::Interrupted).then_some("It was cut short. A device with no result may or may not have been changed: run the action again.");
            view! {
                <p role="status">{state(&job)}</p>
                <progress aria-label="Progress" max=job.total.max(1) value=job.succeeded + job.failed></progress>
                {advice}
            }
        };
        let tabs = move || {
            let (path, only_failed) = (format!("/bulk/{}", id.get()), only_failed.get());
            links(
                "tabs",
                "Results",
                vec![
                    (path.clone(), "All".into(), !only_failed),
                    (path + "?only=failed", "Not done".into(), only_failed),
                ],
            )
        };
        let rows = move || {
            match data.get().1.items {
            results if results.is_empty() => view! { <Empty title="None">"No device is in this list."</Empty> }.into_any(),
            results => view! { <Table columns=&["Device", "Result", "Reason"]>{results.into_iter().map(row).collect_view()}</Table> }.into_any(),
        }
        };
        view! {
            <PageHead title=part(data, |data| title(&data.0))><a class="button" href="/bulk">"All bulk actions"</a></PageHead>
            <div class="card stack">{progress}</div>
            {tabs}
            <div class="card flush">{rows}</div>
            <Pager next=part(data, |data| data.1.next.clone()) />
        }
    };
    loaded(
        move || (id.get(), only_failed.get(), cursor.get()),
        |(id, only_failed, cursor)| read_job(id, only_failed, cursor),
        body,
    )
}
