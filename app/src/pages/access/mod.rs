//! Who and what may use Muster, and what they did.

mod audit;
mod invitations;
mod keys;
mod tenants;
mod users;

use leptos::prelude::*;
use muster_model::{filter::Group, people::Role};

use super::groups::list_groups;
use crate::{
    components::{PageHead, checkbox, group_boxes, links, options},
    live::{self, loaded},
    viewer,
};

const TABS: [(&str, &str); 5] = [
    ("", "Users"),
    ("invitations", "Invitations"),
    ("keys", "API keys"),
    ("audit", "Audit log"),
    ("tenants", "Tenants"),
];

#[component]
pub fn AccessPage() -> impl IntoView {
    let (tab, is_server_admin) = (live::query("tab"), viewer::current().is_server_admin);
    let tabs = move || {
        let shown = TABS.into_iter().filter(|(name, _)| is_server_admin || *name != "tenants");
        links(
            "tabs",
            "Access",
            shown
                .map(|(name, label)| {
                    (format!("/access?tab={name}"), label.into(), name == tab.get())
                })
                .collect(),
        )
    };
    let content = move || {
        untrack(match tab.get().as_str() {
            "invitations" => invitations::tab,
            "keys" => keys::tab,
            "audit" => audit::tab,
            "tenants" => tenants::tab,
            _ => users::tab,
        })
    };
    view! {
        <PageHead title="Access" />
        <p class="muted">"A viewer reads. An operator also switches and manages devices. An admin also manages access."</p>
        {tabs}
        {content}
    }
    .into_any()
}

fn role_options(chosen: Role) -> AnyView {
    options(Role::ALL.map(|role| (role.name().into(), role.name().into())), chosen.name())
}

/// Sends `limited` and `groups`.
fn limit_fields(chosen: Option<Vec<i64>>) -> AnyView {
    let is_limited = chosen.is_some();
    let boxes = move |groups: Memo<Vec<Group>>| {
        let chosen = chosen.clone().unwrap_or_default();
        group_boxes(groups, Memo::new(move |_| chosen.clone()))
    };
    view! {
        <div class="limit">
            {checkbox("limited", "Limit to groups: only their devices can be seen and switched", is_limited)}
            <div class="if-limited">{loaded(|| (), |()| list_groups(), boxes)}</div>
        </div>
    }
    .into_any()
}

fn reach(role: Role, groups: &Option<Vec<i64>>) -> String {
    match groups.as_ref().map(Vec::len) {
        None => role.name().into(),
        Some(1) => format!("{} of 1 group", role.name()),
        Some(count) => format!("{} of {count} groups", role.name()),
    }
}
