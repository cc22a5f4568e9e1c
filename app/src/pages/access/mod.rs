//! Who and what may use Muster.

mod keys;
mod users;

use leptos::prelude::*;
use muster_model::people::Role;

use crate::{
    components::{PageHead, options},
    live,
};

#[component]
pub fn AccessPage() -> impl IntoView {
    let shows_keys = live::part(live::query("tab"), |tab| tab == "keys");
    view! {
        <PageHead title="Access" />
        <p class="muted">"A viewer reads. An operator also switches and manages devices. An admin also manages access."</p>
        <nav class="tabs" aria-label="Access">
            <a href="/access" aria-current=move || (!shows_keys.get()).then_some("page")>"Users"</a>
            <a href="/access?tab=keys" aria-current=move || shows_keys.get().then_some("page")>"API keys"</a>
        </nav>
        {move || untrack(if shows_keys.get() { keys::tab } else { users::tab })}
    }
    .into_any()
}

fn role_options(chosen: Role) -> AnyView {
    options(Role::ALL.map(|role| (role.name().into(), role.name().into())), chosen.name())
}
