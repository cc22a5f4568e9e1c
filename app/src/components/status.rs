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

#[component]
pub fn PresenceBadge(device: Device) -> impl IntoView {
    let (class, text) = match device {
        Device { disabled: true, .. } => ("badge bad", "Disabled"),
        Device { online: true, .. } => ("badge good", "Online"),
        _ => ("badge idle", "Offline"),
    };
    view! { <span class=class>{text}</span> }
}

#[component]
pub fn CommandBadge(status: CommandStatus) -> impl IntoView {
    let (class, text) = match status {
        CommandStatus::Queued => ("badge warn", "Queued"),
        CommandStatus::Sent => ("badge warn", "Sent"),
        CommandStatus::Confirmed => ("badge good", "Confirmed"),
        CommandStatus::Failed => ("badge bad", "Failed"),
        CommandStatus::Expired => ("badge bad", "Expired"),
        CommandStatus::Superseded => ("badge idle", "Superseded"),
    };
    view! { <span class=class>{text}</span> }
}
