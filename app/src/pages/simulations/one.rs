//! One run: how far it has come, and what its twins do.

use leptos::prelude::*;
use muster_model::{
    Json, Problem,
    people::Role,
    simulation::{EventTopic, Figures, RunState, Simulation, SinkKind},
};

use super::{length_of, plots, sink_name, state_badge, story, time_ms, use_twins_time};
use crate::{
    clock::PageClock,
    components::{Ago, Confirm, hidden, link, tile},
    error::AppError,
    format,
    served::{Asked, form},
    server::{continue_at, signed_in},
};

#[server(prefix = "/ui", endpoint = "served/stop-simulation")]
async fn stop_simulation(id: String) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.stop_simulation(&actor, &id).await?;
    Ok(String::new())
}

#[server(prefix = "/ui", endpoint = "served/remove-simulation")]
async fn remove_simulation(id: String) -> Result<String, AppError> {
    let (platform, actor) = signed_in()?;
    platform.remove_simulation(&actor, &id).await?;
    Ok(continue_at("/simulations".into()))
}

fn buttons(run: &Simulation) -> impl IntoView + use<> {
    let id = &run.process_id;
    let stop = view! { {hidden("id", id)} <button type="submit">"Stop"</button> };
    let consequence = match run.sink {
        SinkKind::File => "Its plots and its downloads are deleted.",
        SinkKind::Kafka => "Its plots are deleted. What it has sent to Kafka stays there.",
        SinkKind::Mqtt | SinkKind::History => {
            "Its devices are deleted, with their history and their alerts. No other device is touched."
        }
    };
    let question = format!("Remove {id}?");
    let remove = view! {
        {hidden("id", id)}
        <Confirm id="removing" label="Remove" question consequence><button type="submit" class="danger">"Remove simulation"</button></Confirm>
    };
    (
        (run.state == RunState::Running).then(|| form("stop", "stop-simulation", "actions", stop)),
        form("remove", "remove-simulation", "actions", remove),
    )
}

fn tiles(run: &Simulation, clock: PageClock) -> AnyView {
    let (Figures { intents, records, states, .. }, count) = (&run.figures, format::count);
    let now_ms = time_ms(&run.figures.virtual_time);
    let time_of_day =
        clock.format(now_ms, if run.tick_seconds < 60 { "%H:%M:%S" } else { "%-d %b %H:%M" });
    let failed = if intents.failed > 0 {
        format!(", {} failed", count(intents.failed))
    } else {
        String::new()
    };
    let mut tiles = vec![
        tile("Virtual time", time_of_day, clock.format(now_ms, "%a %F, UTC%:z")),
        tile("Twins", count(run.twins as u64), format!("with the seed {}", run.seed)),
        tile(
            "Events",
            count(run.figures.events),
            format!("in {} of {} ticks", count(run.figures.ticks_done), count(run.ticks)),
        ),
        match run.sink.makes_devices() {
            true => tile(
                "Records",
                count(records.stored),
                format!("stored, and {} refused", count(records.refused)),
            ),
            false => tile(
                "Intents",
                count(intents.made),
                format!("{} executed{failed}", count(intents.executed)),
            ),
        },
    ];
    if states.warmer + states.warmer_failures > 0 || states.default > run.twins as u64 {
        tiles.push(tile(
            "Warmed states",
            count(states.warmer),
            format!("and {} from the default", count(states.default)),
        ));
    }
    view! { <div class="tiles">{tiles}</div> }.into_any()
}

fn outputs(run: &Simulation) -> Vec<AnyView> {
    let download = |((topic, name), bytes): ((EventTopic, &str), u64)| {
        let query = format::query(&[
            ("simulation", run.process_id.clone()),
            ("topic", topic.name().into()),
        ]);
        view! { <a href=format!("/ui/events.jsonl?{query}") download="">{format!("Download {name} ({})", format::bytes(bytes))}</a> }.into_any()
    };
    match run.sink {
        SinkKind::File => EventTopic::ALL
            .into_iter()
            .zip(["events", "intents"])
            .zip(run.figures.file_bytes)
            .map(download)
            .collect(),
        SinkKind::Kafka => vec![view! { <span>"To Kafka"</span> }.into_any()],
        sink => vec![
            view! { <span>{sink_name(sink)}</span> }.into_any(),
            link("", format::with_query("/devices", "tag", &run.process_id), "Its devices".into()),
        ],
    }
}

pub async fn page(asked: Asked, id: &str) -> Result<(String, AnyView), Problem> {
    let Asked { platform, actor, .. } = &asked;
    let (run, points) =
        (platform.simulation(actor, id).await?, platform.simulation_plots(actor, id).await?);
    let clock = use_twins_time(&asked, &run);
    let notice = |class: &'static str, lead: &'static str, text: &Option<String>| {
        text.as_ref()
            .map(|text| view! { <p class=class>{format::sentence(&format!("{lead}{text}"))}</p> })
    };
    let page = view! {
        <div class="page-head"><h1>{run.process_id.clone()}</h1>{actor.require(Role::Operator).is_ok().then(|| buttons(&run))}</div>
        <p class="facts">
            <span role="status">{state_badge(run.state)}</span>
            <span>{format!("{}{} for {}", run.process_type, run.product.iter().map(|key| format!(" of {key}")).collect::<String>(), length_of(&run))}</span>
            <span>"Started " <Ago time_ms=run.created_at /> " by " {run.created_by.clone()}</span>
            {outputs(&run)}
            <a href="/simulations">"All simulations"</a>
        </p>
        <progress aria-label="Progress" max=run.ticks value=run.figures.ticks_done></progress>
        {notice("notice bad", "", &run.error)}
        {notice("notice", "Waiting: ", &run.figures.waiting)}
        {notice("notice warn", "The last fault: ", &run.figures.last_fault)}
        {tiles(&run, clock)}
        {plots::charts(&points, ", mean")?}
        <section id="stories" class="card stack narrow"><h2>"One twin's story"</h2>{story::chooser(&run, "")}</section>
        {(!run.settings.is_empty()).then(|| view! { <section id="settings" class="card stack narrow"><h2>"Its settings"</h2><pre>{format!("{:#}", Json::from(run.settings.clone()))}</pre></section> })}
    };
    Ok((run.process_id, page.into_any()))
}
