//! Backlog reconciliation, for admins. This page lists the gateways, the worst first.

mod plan;
mod report;
pub mod settings_file;
mod snapshots;

use leptos::prelude::*;
use muster_model::{Page, reconciliation::GatewaySummary};
pub use plan::PlanPage;
pub use report::ReportPage;
#[cfg(feature = "ssr")]
pub use report::after_verifying;
pub use snapshots::{SnapshotPage, SnapshotsPage};

use crate::{
    components::{Ago, Empty, PageHead, Pager, Table},
    error::AppError,
    format,
    live::{self, loaded, part},
};

#[server(prefix = "/ui", endpoint = "gateways")]
async fn list_gateways(
    #[server(default)] cursor: String,
) -> Result<Page<GatewaySummary>, AppError> {
    let (platform, actor) = crate::server::signed_in()?;
    Ok(platform.gateways(&actor, &crate::server::page_of(cursor, 50)).await?)
}

/// The head that the three pages about all gateways share.
fn head(current: &'static str) -> impl IntoView {
    let tabs = [
        ("/gateways", "Backlogs"),
        ("/gateways/snapshots", "Snapshots"),
        ("/gateways/plan", "Size and set up"),
    ];
    let link = move |(href, label): (&'static str, &'static str)| {
        view! { <a href=href aria-current=(href == current).then_some("page")>{label}</a> }
    };
    view! {
        <PageHead title="Gateways" />
        <nav class="tabs" aria-label="Gateways">{tabs.map(link).collect_view()}</nav>
    }
}

#[component]
pub fn GatewaysPage() -> impl IntoView {
    let cursor = live::query("cursor");
    let list = |page: Memo<Page<GatewaySummary>>| {
        let rows = move || {
            match page.get().items {
            rows if rows.is_empty() => view! {
                <Empty title="No gateways yet">
                    "Make a " <a href="/devices/new">"device"</a> " that is a gateway. Its settings file comes with its credentials."
                </Empty>
            }
            .into_any(),
            rows => view! {
                <Table columns=&["Gateway", "State", "Backlog", "Oldest record", "Fill", "Drain rate", "Empty in"]>
                    {rows.into_iter().map(row).collect_view()}
                </Table>
            }
            .into_any(),
        }
        };
        view! {
            <div class="card flush">{rows}</div>
            <Pager next=part(page, |page| page.next.clone()) />
        }
    };
    view! {
        {head("/gateways")}
        {loaded(move || cursor.get(), list_gateways, list)}
    }
    .into_any()
}

fn state(gateway: &GatewaySummary) -> (&'static str, String) {
    match gateway {
        GatewaySummary { fault: Some(_), .. } => ("badge bad", "Fault".into()),
        GatewaySummary { unexplained: count @ 1.., .. } => {
            ("badge bad", format!("{} unexplained", format::count(*count)))
        }
        GatewaySummary { was_reset: true, .. } => ("badge bad", "Queue was lost".into()),
        _ if gateway.device.disabled => ("badge idle", "Disabled".into()),
        _ if !gateway.device.online => ("badge idle", "Offline".into()),
        GatewaySummary { reported_at: None, .. } => ("badge good", "Online".into()),
        GatewaySummary { backlog: 0, .. } => ("badge good", "Up to date".into()),
        GatewaySummary { drain_rate: Some(..=0.0), .. } => ("badge warn", "Not draining".into()),
        _ => ("badge warn", "Draining".into()),
    }
}

fn row(gateway: GatewaySummary) -> AnyView {
    let ((class, state), device) = (state(&gateway), &gateway.device);
    let figures = [
        ("Backlog", gateway.reported_at.map(|_| format::count(gateway.backlog))),
        ("Oldest", (gateway.backlog > 0).then(|| format::duration(gateway.oldest_age_ms))),
        ("Fill", gateway.reported_at.map(|_| format::percent(gateway.fill))),
        ("Drains", gateway.drain_rate.map(format::rate)),
        (
            "Empty in",
            gateway.seconds_to_empty.map(|seconds| format::duration(seconds.saturating_mul(1_000))),
        ),
    ];
    let figure = |(label, text): (&'static str, Option<String>)| {
        view! { <td class="short number" class:absent=text.is_none() data-label=label>{text.clone().unwrap_or_else(|| "–".into())}</td> }
    };
    let as_of = gateway
        .reported_at
        .filter(|_| !device.online)
        .map(|time_ms| view! { " · as of " <Ago time_ms /> });
    view! {
        <tr>
            <td>
                <a href=format::report_path(&device.product_key, &device.name)>{device.title().to_owned()}</a>
                <small class="below">{device.login()} {as_of}</small>
                {gateway.fault.clone().map(|fault| view! { <p class="notice bad">{fault}</p> })}
            </td>
            <td class="short"><span class=class>{state}</span></td>
            {figures.map(figure).collect_view()}
        </tr>
    }
    .into_any()
}
