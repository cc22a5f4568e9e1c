//! Devices' updates: those of a rollout, and those of one device.

use leptos::prelude::*;
use muster_model::{
    Problem,
    firmware::{RolloutId, Update, UpdateQuery, UpdateState},
};

use super::{parts, path_of};
use crate::{
    components::{Ago, Empty, Table, badge, link},
    format,
    served::{Asked, pager, select},
    server::page_of,
};

fn row(update: Update, title: AnyView) -> AnyView {
    let state = match update.state {
        UpdateState::Waiting => badge("idle", "Waiting"),
        UpdateState::Withdrawn => badge("warn", "Withdrawn"),
        UpdateState::Offered => badge("warn", "Offered"),
        UpdateState::Downloading => badge("warn", "Downloading"),
        UpdateState::Verifying => badge("warn", "Verifying"),
        UpdateState::Installing => badge("warn", "Installing"),
        UpdateState::Restarting => badge("warn", "Restarting"),
        UpdateState::Succeeded => badge("good", "Succeeded"),
        UpdateState::Failed => badge("bad", "Failed"),
        UpdateState::Missing => badge("bad", "Missing"),
        UpdateState::Skipped => badge("idle", "Skipped"),
    };
    let Update { from_version, to_version, attempts, wave, .. } = &update;
    let way = from_version
        .as_ref()
        .map_or(format!("To {to_version}"), |from| format!("{from} to {to_version}"));
    let again = if *attempts > 1 { format!(", attempt {attempts}") } else { String::new() };
    let percent =
        (update.state == UpdateState::Downloading).then(|| format!("{}%", update.percent));
    view! {
        <tr id=format!("update-{}-{}", update.rollout_id, update.device)>
            <td>{title}<small class="below">{format!("{way}, in wave {wave}{again}")}</small></td>
            <td class="short">{state}</td>
            <td class="wide">{percent.or(update.reason.as_deref().map(format::sentence))}</td>
            <td class="short muted"><Ago time_ms=update.changed_at /></td>
        </tr>
    }
    .into_any()
}

pub async fn of_rollout(asked: &Asked, id: RolloutId, waves: usize) -> Result<AnyView, Problem> {
    let Asked { platform, actor, fields, .. } = asked;
    let query = UpdateQuery { wave: fields.parsed("wave")?, state: fields.text("state") };
    let updates = platform
        .rollout_devices(actor, id, query, &page_of(fields.get("cursor").into(), 25))
        .await?;
    let device = |update: Update| {
        let path = format::device_path(update.device.product_key(), update.device.name());
        let title = link("", format!("{path}?tab=firmware"), update.device.name().into());
        row(update, title)
    };
    let rows = match updates.items.into_iter().map(device).collect_view() {
        none if none.is_empty() => {
            view! { <Empty title="No devices">"None is in that wave and state."</Empty> }.into_any()
        }
        rows => view! { <Table columns=&["Device", "State", "Detail", "Since"]>{rows}</Table> }
            .into_any(),
    };
    let any = |label: &str| std::iter::once((String::new(), label.to_owned()));
    let waves =
        any("Any wave").chain((1..=waves).map(|wave| (wave.to_string(), format!("Wave {wave}"))));
    let states = any("Any state").chain(
        parts(Default::default())
            .map(|(state, _)| (state.into(), format::sentence(state).replace('.', ""))),
    );
    let section = view! {
        <div class="section-head" id="devices">
            <h2>"Devices"</h2>
            <form id="which" class="filters" action=path_of(id)>
                {select("wave", "Wave", waves.collect(), fields.get("wave"))}
                {select("state", "State", states.collect(), fields.get("state"))}
                <noscript><button type="submit">"Show"</button></noscript>
            </form>
        </div>
        <div class="card flush">{rows}</div>
        {pager(asked, updates.next)}
    };
    Ok(section.into_any())
}

/// A tab of the device's page.
pub async fn of_device(Asked { platform, actor, fields, .. }: Asked) -> Result<AnyView, Problem> {
    let device = fields.get("device").parse()?;
    let running = platform.running_version(&actor, &device).await?;
    let updates =
        platform.device_updates(&actor, &device, &page_of(String::new(), 200)).await?.items;
    let rollout = |update: Update| {
        let name = format!("Rollout {}", update.rollout_id);
        let title = if actor.is_limited() {
            name.into_any()
        } else {
            link("", path_of(update.rollout_id), name)
        };
        row(update, title)
    };
    let running = match running.version.zip(running.since) {
        Some((version, time_ms)) => view! { "It runs " <strong>{version}</strong> ", which it first reported " <Ago time_ms /> "." }.into_any(),
        None => view! { "It has not reported a version on " <code>"ota/status"</code> ", and is offered no update until it does." }.into_any(),
    };
    let rows = match updates.into_iter().map(rollout).collect_view() {
        none if none.is_empty() => {
            view! { <Empty title="No updates yet">"It has not been in a rollout."</Empty> }
                .into_any()
        }
        rows => view! { <Table columns=&["Update", "State", "Detail", "Since"]>{rows}</Table> }
            .into_any(),
    };
    Ok(view! { <p>{running}</p> <div class="card flush">{rows}</div> }.into_any())
}
