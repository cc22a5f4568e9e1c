//! One rollout: its waves, its devices, and what can be done to it.

use leptos::prelude::*;
use muster_model::{
    Problem,
    firmware::{Rollout, RolloutEvent, RolloutId, RolloutState, Wave},
};
use muster_platform::Control;

use super::{counts_bar, may_manage, parts, path_of, plan, state_badge, updates};
use crate::{
    clock::PageClock,
    components::{Ago, Confirm, hidden, link},
    error::AppError,
    format,
    served::{Asked, Fields, Typed, button, form},
    server::{continue_at, signed_in},
};

#[server(prefix = "/ui", endpoint = "served/control-rollout")]
async fn control_rollout(#[server(flatten)] typed: Typed) -> Result<String, AppError> {
    let ((platform, actor), fields) = (signed_in()?, Fields(typed));
    let id = fields.parsed("id")?.unwrap_or_default();
    if fields.get("do") == "rollBack" {
        return Ok(continue_at(path_of(platform.roll_back(&actor, id).await?.id)));
    }
    let control = fields.choice("do")?.ok_or_else(|| Problem::invalid("say what to do"))?;
    platform.control_rollout(&actor, id, control).await?;
    Ok(String::new())
}

fn confirmed(
    name: &'static str,
    label: &'static str,
    question: &str,
    consequence: &'static str,
    yes: &'static str,
) -> AnyView {
    // The id keeps an open dialog while other buttons come and go.
    view! { <div id=format!("ask-{name}") class="asking"><Confirm id=name label question=question.to_owned() consequence>{button("danger", "do", name, yes)}</Confirm></div> }.into_any()
}

fn buttons(rollout: &Rollout) -> AnyView {
    let (counts, is_halted) = (rollout.counts(), rollout.state == RolloutState::Halted);
    let offered = |control: Control| control.applies_to(rollout);
    let may_be_changed = counts.succeeded + counts.updating + counts.missing > 0;
    let buttons = [
        offered(Control::Approve).then(|| button("primary", "do", "approve", "Approve the next wave")),
        offered(Control::Pause).then(|| button("", "do", "pause", "Pause")),
        (offered(Control::Resume) && !is_halted).then(|| button("primary", "do", "resume", "Resume")),
        is_halted.then(|| {
            let consequence = "What has gone wrong so far no longer counts, and more devices are offered this image.";
            confirmed("resume", "Resume", "Go on in spite of the halt?", consequence, "Resume anyway")
        }),
        (offered(Control::Retry) && counts.failed > 0).then(|| {
            let consequence = "They are offered the image again. A rollout that has halted or finished runs again.";
            confirmed("retry", "Retry the failed", &format!("Retry {}?", format::devices(counts.failed)), consequence, "Retry them")
        }),
        offered(Control::Cancel).then(|| {
            let consequence = "Devices that have the new version keep it, and those that are installing it finish. No other gets it.";
            confirmed("cancel", "Cancel rollout", "End this rollout for good?", consequence, "End it")
        }),
        (rollout.rolls_back.is_none() && may_be_changed).then(|| {
            let consequence = "This rollout ends. Each device that runs its image is offered the version that it had before, without waiting for a window.";
            confirmed("rollBack", "Roll back", &format!("Roll back {}?", rollout.version), consequence, "Roll back now")
        }),
    ];
    form(
        "controls",
        "control-rollout",
        "actions",
        (hidden("id", rollout.id), Vec::from_iter(buttons.into_iter().flatten())),
    )
}

fn wave(rollout: &Rollout, wave: &Wave) -> AnyView {
    let Wave { number, devices, counts } = *wave;
    let soak_ends_ms = rollout
        .soak_ends_at
        .filter(|_| rollout.state == RolloutState::Running && number == rollout.wave);
    let clock = expect_context::<PageClock>();
    let note = match soak_ends_ms {
        _ if number > rollout.wave => "Not begun".into(),
        Some(time_ms) if time_ms > clock.now_ms.get_untracked() => {
            format!("Soaking until {}", clock.format(time_ms, "%a %H:%M:%S"))
        }
        _ => String::new(),
    };
    let part = |(state, count): (&'static str, u64)| {
        let href = format!("{}?wave={number}&state={state}#devices", path_of(rollout.id));
        view! { <li><span class=format!("swatch {state}")></span><a href=href>{format!("{} {state}", format::count(count))}</a></li> }
    };
    view! {
        <section id=format!("wave-{number}") class="stream updates" aria-label=format!("Wave {number}")>
            <header><h2>{format!("Wave {number}")}</h2><span class="muted">{format::devices(devices)}</span><span class="muted">{note}</span></header>
            {counts_bar(counts)}
            <ul>{parts(counts).into_iter().filter(|(_, count)| *count > 0).map(part).collect_view()}</ul>
        </section>
    }
    .into_any()
}

fn causes(causes: Vec<(String, i64)>) -> Option<AnyView> {
    let entry = |(reason, devices): (String, i64)| {
        view! { <li>{format::sentence(&reason)} <small class="below">{format::devices(devices.unsigned_abs())}</small></li> }
    };
    let entries = causes.into_iter().map(entry).collect_view();
    (!entries.is_empty()).then(|| {
        view! { <section id="causes" class="card stack"><h2>"What has gone wrong"</h2><ul class="timeline">{entries}</ul></section> }.into_any()
    })
}

fn timeline(events: &[RolloutEvent]) -> AnyView {
    let entry = |RolloutEvent { timestamp, by, text }: &RolloutEvent| {
        view! { <li>{format::sentence(text)} <small class="below">{by.clone()} ", " <Ago time_ms=*timestamp /></small></li> }
    };
    view! { <ul class="timeline">{events.iter().rev().map(entry).collect_view()}</ul> }.into_any()
}

pub async fn page(asked: Asked, id: RolloutId) -> Result<(String, AnyView), Problem> {
    let rollout = asked.platform.rollout(&asked.actor, id).await?;
    let devices = updates::of_rollout(&asked, id, rollout.waves.len()).await?;
    let reason = rollout.reason.as_ref().map(|reason| match rollout.state {
        RolloutState::Halted => view! { <p class="notice bad" role="alert">{format!("Halted: {reason}. No further device is offered the image.")}</p> }.into_any(),
        _ => view! { <p class="notice warn">{format::sentence(reason)}</p> }.into_any(),
    });
    let not_undone = match rollout.state {
        RolloutState::RolledBack => asked.platform.running_image_of(&asked.actor, id).await?,
        _ => 0,
    };
    let not_undone = (not_undone > 0).then(|| {
        view! { <p class="notice warn">{format!("Still on {}: {}.", rollout.version, format::devices(not_undone))}</p> }
    });
    let causes = causes(asked.platform.rollout_causes(&asked.actor, id).await?);
    let related = [("Undoes", rollout.rolls_back), ("Undone by", rollout.rolled_back_by)];
    let related = related.map(|(how, other)| {
        other.map(|other| link("", path_of(other), format!("{how} rollout {other}")))
    });
    let counts = rollout.counts();
    let page = view! {
        <div class="page-head"><h1>{rollout.title()}</h1>{may_manage(&asked).then(|| buttons(&rollout))}</div>
        <p class="facts">
            <span role="status">{state_badge(&rollout)}</span>
            <span>{format!("{} of {} updated", format::count(counts.succeeded), format::devices(counts.total()))}</span>
            <span>{format!("Rollout {id}, started ")} <Ago time_ms=rollout.created_at /> " by " {rollout.created_by.clone()}</span>
            {related}
            <a href="/firmware/rollouts">"All rollouts"</a>
        </p>
        {reason}
        {not_undone}
        {causes}
        <div id="waves" class="card flush">{rollout.waves.iter().map(|one| wave(&rollout, one)).collect_view()}</div>
        {devices}
        <div id="about" class="side-by-side">
            <section class="card stack"><h2>"What has happened"</h2>{timeline(&rollout.events)}</section>
            <section class="card stack"><h2>"Its plan"</h2>{plan::in_words(&rollout)}</section>
        </div>
    };
    Ok((rollout.title(), page.into_any()))
}
