//! The list of rollouts.

use leptos::prelude::*;
use muster_model::{
    Problem,
    firmware::{Rollout, RolloutState},
};

use super::{counts_bar, framed, path_of, state_badge};
use crate::{
    components::{Ago, Empty, Table, link},
    format,
    served::{Asked, pager},
    server::page_of,
};

/// A notice for each rollout that waits for a person.
pub async fn stopped(Asked { platform, actor, .. }: &Asked) -> Result<AnyView, Problem> {
    let stopped =
        if actor.is_limited() { Vec::new() } else { platform.stopped_rollouts(actor).await? };
    let notice = |rollout: Rollout| {
        let (class, what) = match rollout.state {
            RolloutState::Halted => (
                "notice bad",
                format!(" has halted: {}.", rollout.reason.as_deref().unwrap_or_default()),
            ),
            _ => ("notice warn", format!(" waits for approval of wave {}.", rollout.wave + 1)),
        };
        view! { <p class=class>{link("", path_of(rollout.id), format!("Rollout {} ({})", rollout.id, rollout.title()))}{what}</p> }
    };
    Ok(stopped.into_iter().map(notice).collect_view().into_any())
}

pub async fn list(asked: Asked) -> Result<(String, AnyView), Problem> {
    let rollouts = asked
        .platform
        .rollouts(&asked.actor, &page_of(asked.fields.get("cursor").into(), 20))
        .await?;
    let row = |rollout: Rollout| {
        let counts = rollout.counts();
        let progress = format!(
            "{} of {} updated, wave {} of {}",
            format::count(counts.succeeded),
            format::count(counts.total()),
            rollout.wave,
            rollout.waves.len()
        );
        view! {
            <tr id=format!("rollout-{}", rollout.id)>
                <td>{link("", path_of(rollout.id), rollout.title())}<small class="below">{format!("Rollout {}", rollout.id)}</small></td>
                <td class="short">{state_badge(&rollout)}</td>
                <td class="wide">{counts_bar(counts)}<small class="below">{progress}</small></td>
                <td class="short muted"><Ago time_ms=rollout.created_at /></td>
            </tr>
        }
    };
    let rows = match rollouts.items.into_iter().map(row).collect_view() {
        none if none.is_empty() => view! { <Empty title="No rollouts yet">"A rollout brings an image to a few devices first, then to more, and halts as soon as things look wrong."</Empty> }.into_any(),
        rows => view! { <Table columns=&["Rollout", "State", "Progress", "Started"]>{rows}</Table> }.into_any(),
    };
    Ok(framed(
        &asked,
        (view! { <div class="card flush">{rows}</div> }, pager(&asked, rollouts.next)),
    ))
}
