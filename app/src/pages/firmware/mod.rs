//! The firmware pages, and what they share.

mod images;
mod new;
mod one;
mod plan;
mod rollouts;
pub mod updates;
mod versions;

use leptos::prelude::*;
use muster_model::{
    Problem,
    firmware::{Counts, Rollout, RolloutId, RolloutState},
    people::Role,
};
pub use rollouts::stopped;

use crate::{
    components::{badge, link, links, shares},
    served::Asked,
};

pub async fn page(asked: Asked, rest: &[&str]) -> Result<(String, AnyView), Problem> {
    let missing = Problem::not_found("page", &asked.path);
    match rest {
        [] => versions::page(asked).await,
        ["devices"] => versions::devices(asked).await,
        ["images"] => images::list(asked).await,
        ["images", "new"] => images::new(asked).await,
        ["rollouts"] => rollouts::list(asked).await,
        ["rollouts", "new"] => new::page(asked).await,
        ["rollouts", id] => one::page(asked, id.parse().map_err(|_| missing)?).await,
        _ => Err(missing),
    }
}

fn path_of(rollout: RolloutId) -> String {
    format!("/firmware/rollouts/{rollout}")
}

fn may_manage(asked: &Asked) -> bool {
    asked.actor.require(Role::Operator).is_ok()
}

fn framed(asked: &Asked, content: impl IntoView + 'static) -> (String, AnyView) {
    let tabs = [
        ("/firmware", "Versions"),
        ("/firmware/rollouts", "Rollouts"),
        ("/firmware/images", "Images"),
    ];
    let tabs = tabs.map(|(path, label)| (path.into(), label.into(), path == asked.path));
    let buttons = may_manage(asked).then(|| {
        view! {
            <div class="actions">
                {link("button", "/firmware/images/new".into(), "Upload an image".into())}
                {link("button primary", "/firmware/rollouts/new".into(), "New rollout".into())}
            </div>
        }
    });
    let page = view! { <div class="page-head"><h1>"Firmware"</h1>{buttons}</div> {links("tabs", "Firmware", tabs.into())} {content} };
    ("Firmware".into(), page.into_any())
}

fn state_badge(rollout: &Rollout) -> AnyView {
    match rollout.state {
        RolloutState::Running => badge("warn", "Running"),
        RolloutState::AwaitingApproval => badge("warn", "Awaiting approval"),
        RolloutState::Paused => badge("idle", "Paused"),
        RolloutState::Halted => badge("bad", "Halted"),
        RolloutState::Finished => badge("good", "Finished"),
        RolloutState::Cancelled => badge("idle", "Cancelled"),
        RolloutState::RolledBack => badge("idle", "Rolled back"),
    }
}

/// Each name is a state to filter by, and a class.
fn parts(counts: Counts) -> [(&'static str, u64); 6] {
    let Counts { succeeded, updating, failed, missing, waiting, skipped } = counts;
    [
        ("succeeded", succeeded),
        ("updating", updating),
        ("failed", failed),
        ("missing", missing),
        ("waiting", waiting),
        ("skipped", skipped),
    ]
}

fn counts_bar(counts: Counts) -> AnyView {
    view! { <div class="updates">{shares(parts(counts).into_iter())}</div> }.into_any()
}
