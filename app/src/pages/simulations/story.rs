//! What one twin did, tick by tick.

use leptos::prelude::*;
use muster_model::{
    Problem, ProblemKind,
    simulation::{PlotPoint, Simulation, SinkKind, TwinEvent},
};

use super::{path_of, plots, time_ms, use_twins_time};
use crate::{
    components::{Empty, Field, Table, link, options},
    format,
    served::{Asked, pager},
};

const ROWS: usize = 48;

pub fn chooser(run: &Simulation, chosen: &str) -> AnyView {
    let chosen =
        if chosen.is_empty() { run.follow.first().map_or("", String::as_str) } else { chosen }
            .to_owned();
    let followed = options(run.follow.iter().map(|twin| (twin.clone(), twin.clone())), &chosen);
    let field = match run.sink {
        SinkKind::File => view! {
            <Field label="Twin"><input name="twin" list="followed" required autocomplete="off" value=chosen /></Field>
            <datalist id="followed">{followed}</datalist>
        }
        .into_any(),
        _ => view! { <Field label="Twin"><select name="twin">{followed}</select></Field> }.into_any(),
    };
    let action = format!("{}/story", path_of(&run.process_id));
    view! { <form id="twin" method="get" action=action class="row">{field}<button type="submit">"Show story"</button></form> }.into_any()
}

fn as_point(event: &TwinEvent) -> PlotPoint {
    let numbers = event.metrics.iter().filter_map(|(name, value)| {
        Some((name.clone(), value.as_f64().or(value.as_bool().map(f64::from))?))
    });
    PlotPoint {
        timestamp: time_ms(&event.virtual_time),
        metrics: numbers.collect(),
        ..PlotPoint::default()
    }
}

pub async fn page(asked: Asked, id: &str) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, fields, .. } = &asked;
    let run = platform.simulation(actor, id).await?;
    let twin = fields.text("twin").or(run.follow.first().cloned()).unwrap_or_default();
    let (events, missing) = match platform.twin_story(actor, id, &twin).await {
        Err(problem) if problem.kind == ProblemKind::NotFound => {
            (Vec::new(), format::sentence(&problem.message))
        }
        events => (events?, "It has not finished a tick, or its run was cut off.".into()),
    };
    let (clock, first) = (
        use_twins_time(&asked, &run),
        fields.parsed::<usize>("cursor")?.unwrap_or(0).min(events.len()),
    );
    let pattern = if run.tick_seconds < 60 { "%a %-d %b %H:%M:%S" } else { "%a %-d %b %H:%M" };
    let row = |event: &TwinEvent| {
        let metric = |(name, value): (&String, _)| view! { <span class="reading"><small>{name.clone()}</small> " " {format::value(value)}</span> };
        view! {
            <tr>
                <td class="short number">{clock.format(time_ms(&event.virtual_time), pattern)}</td>
                <td class="short" class:muted=event.action == "IDLE">{event.action.clone()}</td>
                <td class="wide">{event.metrics.iter().map(metric).collect_view()}</td>
            </tr>
        }
    };
    let rows = match events.iter().skip(first).take(ROWS).map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No story">{missing}</Empty> }.into_any(),
        rows => view! { <Table columns=&["Virtual time", "Action", "Metrics"]>{rows}</Table> }
            .into_any(),
    };
    let page = view! {
        <div class="page-head"><h1>{twin.clone()}</h1>{link("button", path_of(id), format!("Back to {id}"))}</div>
        <div class="narrow">{chooser(&run, &twin)}</div>
        {plots::charts(&Vec::from_iter(events.iter().map(as_point)), "")?}
        <div class="card flush">{rows}</div>
        {pager(&asked, (first + ROWS < events.len()).then(|| (first + ROWS).to_string()))}
    };
    Ok((twin, page.into_any()))
}
