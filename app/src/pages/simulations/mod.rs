//! The list of simulations, and what their pages share.

pub mod new;
pub mod one;
mod plots;
pub mod story;

use jiff::{Timestamp, fmt::temporal::Pieces, tz::TimeZone};
use leptos::prelude::*;
use muster_model::{
    Problem,
    people::Role,
    simulation::{RunState, Simulation, SinkKind},
};

use crate::{
    clock::{self, PageClock},
    components::{Ago, Empty, Table, badge, link},
    format,
    served::{Asked, pager},
    server::page_of,
};

fn path_of(process_id: &str) -> String {
    format!("/simulations/{process_id}")
}

fn state_badge(state: RunState) -> AnyView {
    match state {
        RunState::Running => badge("warn", "Running"),
        RunState::Finished => badge("good", "Finished"),
        RunState::Stopped => badge("idle", "Stopped"),
        RunState::Failed => badge("bad", "Failed"),
    }
}

fn sink_name(sink: SinkKind) -> &'static str {
    match sink {
        SinkKind::File => "A download",
        SinkKind::Kafka => "Kafka",
        SinkKind::Mqtt => "Live devices, over MQTT",
        SinkKind::History => "Devices with a past, in history",
    }
}

fn length_of(run: &Simulation) -> String {
    format::duration(run.ticks * u64::from(run.tick_seconds) * 1_000)
}

fn time_ms(text: &str) -> i64 {
    text.parse().map_or(0, Timestamp::as_millisecond)
}

/// Times on a run's pages are the twins' own, except for devices, whose other pages have the browser's.
fn use_twins_time(asked: &Asked, run: &Simulation) -> PageClock {
    let offset = Pieces::parse(&run.start).ok().and_then(|start| start.to_numeric_offset());
    if let Some(offset) = offset.filter(|_| !run.sink.makes_devices()) {
        clock::provide_in(TimeZone::fixed(offset), asked.platform.clock.now_ms());
    }
    expect_context()
}

pub async fn list(asked: Asked) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    let runs = platform.simulations(actor, &page_of(fields.get("cursor").into(), 50)).await?;
    let row = |run: Simulation| {
        let size = format!(
            "{} of {} for {}",
            run.process_type,
            format::count(run.twins as u64),
            length_of(&run)
        );
        view! {
            <tr id=format!("run-{}", run.process_id)>
                <td>{link("", path_of(&run.process_id), run.process_id.clone())}<small class="below">{size}</small></td>
                <td class="short">{state_badge(run.state)}</td>
                <td class="short number">{format::percent(run.figures.progress)}</td>
                <td class="short muted">{sink_name(run.sink)}</td>
                <td class="short muted"><Ago time_ms=run.created_at /></td>
            </tr>
        }
    };
    let rows = match runs.items.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No simulations yet">"Try rules, dashboards and capacity on a fleet that does not exist yet, or run a process a month ahead."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Simulation", "State", "Done", "Goes to", "Started"]>{rows}</Table> }.into_any(),
    };
    let new = actor
        .require(Role::Operator)
        .is_ok()
        .then(|| link("button primary", path_of("new"), "New simulation".into()));
    let page = view! {
        <div class="page-head"><h1>"Simulations"</h1>{new}</div>
        <div class="card flush">{rows}</div>
        {pager(&asked, runs.next)}
    };
    Ok(("Simulations".into(), page.into_any()))
}
