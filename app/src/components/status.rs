use leptos::prelude::*;
use muster_model::{command::CommandStatus, fleet::Device};

use crate::{clock::PageClock, format};

/// A relative time, with the exact one on hover.
#[component]
pub fn Ago(time_ms: i64) -> impl IntoView {
    let clock = expect_context::<PageClock>();
    view! {
        <time datetime=muster_model::time::rfc3339(time_ms) title=move || clock.format(time_ms, "%Y-%m-%d %H:%M:%S UTC%:z")>
            {move || format::age(clock.now_ms.get() - time_ms)}
        </time>
    }
}

/// `kind` is `good`, `warn`, `bad` or `idle`.
pub fn badge(kind: &str, text: &'static str) -> AnyView {
    view! { <span class=format!("badge {kind}")>{text}</span> }.into_any()
}

#[component]
pub fn PresenceBadge(device: Device) -> impl IntoView {
    let simulated = device.simulated.then(|| view! { " " <span class="tag">"Simulated"</span> });
    let presence = match device {
        Device { disabled: true, .. } => badge("bad", "Disabled"),
        Device { online: true, .. } => badge("good", "Online"),
        _ => badge("idle", "Offline"),
    };
    (presence, simulated)
}

#[component]
pub fn CommandBadge(status: CommandStatus) -> impl IntoView {
    match status {
        CommandStatus::Queued => badge("warn", "Queued"),
        CommandStatus::Sent => badge("warn", "Sent"),
        CommandStatus::Confirmed => badge("good", "Confirmed"),
        CommandStatus::Failed => badge("bad", "Failed"),
        CommandStatus::Expired => badge("bad", "Expired"),
        CommandStatus::Superseded => badge("idle", "Superseded"),
    }
}
