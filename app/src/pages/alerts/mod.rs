//! The inbox, and the pages beside it that say who is told.

pub mod channels;
pub mod deliveries;
pub mod inbox;
pub mod one;
pub mod silences;

use leptos::prelude::*;
use muster_model::{
    Problem,
    alert::{Alert, AlertState, Severity},
    people::Role,
};

use crate::{
    components::{badge, link},
    format,
    served::Asked,
};

/// Each with the role that it needs for the whole fleet, if any.
const TABS: [(&str, &str, Option<Role>); 5] = [
    ("/alerts", "Inbox", None),
    ("/alerts/rules", "Rules", Some(Role::Viewer)),
    ("/alerts/silences", "Silences", Some(Role::Viewer)),
    ("/alerts/channels", "Channels", Some(Role::Admin)),
    ("/alerts/deliveries", "Log", Some(Role::Admin)),
];

/// The page under its heading and the tabs.
pub fn framed(asked: &Asked, content: impl IntoView + 'static) -> (String, AnyView) {
    let (actor, path) = (&asked.actor, asked.path.trim_end_matches('/'));
    let shown = TABS
        .into_iter()
        .filter(|(.., role)| role.is_none_or(|role| actor.role >= role && !actor.is_limited()));
    let tab = |(href, label, _): (&'static str, &'static str, _)| view! { <a href=href aria-current=(href == path).then_some("page")>{label}</a> };
    let title =
        TABS[1..].iter().find(|(href, ..)| *href == path).map_or("Alerts", |(_, label, _)| label);
    let new_rule = actor
        .require(Role::Operator)
        .is_ok()
        .then(|| link("button primary", "/alerts/rules/new".into(), "New rule".into()));
    let page = view! {
        <div class="page-head"><h1>"Alerts"</h1>{new_rule}</div>
        <nav class="tabs" aria-label="Alerts">{shown.map(tab).collect_view()}</nav>
        {content}
    };
    (title.into(), page.into_any())
}

pub fn severity_badge(severity: Severity) -> AnyView {
    match severity {
        Severity::Critical => badge("bad", "Critical"),
        Severity::Warning => badge("warn", "Warning"),
        Severity::Info => badge("idle", "Info"),
    }
}

fn state_words(alert: &Alert) -> String {
    let state = match alert.state {
        _ if alert.historical => "Historical",
        AlertState::Open => "Open",
        AlertState::Acknowledged => "Acknowledged",
        AlertState::Cleared => "Cleared",
    };
    let marks = [
        (alert.is_loop, ", loop"),
        (alert.silenced, ", silenced"),
        (alert.escalated, ", escalated"),
    ];
    marks
        .into_iter()
        .filter(|(is_so, _)| *is_so)
        .fold(state.into(), |words, (_, mark)| words + mark)
}

fn device_link(alert: &Alert) -> AnyView {
    match alert.address().zip(alert.device_title.clone()) {
        Some((address, title)) => {
            link("", format::device_path(address.product_key(), address.name()), title)
        }
        None => "Muster".into_any(),
    }
}

/// Choices for a select, after one for no choice.
pub async fn product_choices(asked: &Asked, none: &str) -> Result<Vec<(String, String)>, Problem> {
    let products = crate::server::all_products(&asked.platform, &asked.actor).await?.into_iter();
    let named = products.map(|model| {
        (model.key.clone(), if model.name.is_empty() { model.key } else { model.name })
    });
    Ok([(String::new(), none.into())].into_iter().chain(named).collect())
}

pub async fn group_choices(asked: &Asked, none: &str) -> Result<Vec<(String, String)>, Problem> {
    let groups = asked.platform.groups(&asked.actor, None).await?.into_iter();
    Ok([(String::new(), none.into())]
        .into_iter()
        .chain(groups.map(|group| (group.id.to_string(), group.name)))
        .collect())
}

async fn rule_choices(asked: &Asked, none: &str) -> Result<Vec<(String, String)>, Problem> {
    let rules = asked.platform.rules(&asked.actor).await?.into_iter();
    Ok([(String::new(), none.into())]
        .into_iter()
        .chain(rules.map(|rule| (rule.id.to_string(), rule.name)))
        .collect())
}

/// Suggestions for inputs with `list="devices"`.
pub async fn device_list(asked: &Asked) -> Result<AnyView, Problem> {
    let (all, page) = (Default::default(), muster_model::PageQuery::first(300));
    let devices = asked.platform.devices(&asked.actor, &all, &page).await?.items.into_iter();
    let options = devices
        .map(|device| view! { <option value=device.login()>{device.title().to_owned()}</option> });
    Ok(view! { <datalist id="devices">{options.collect_view()}</datalist> }.into_any())
}

pub fn pairs(choices: &[(&str, &str)]) -> Vec<(String, String)> {
    choices.iter().map(|(value, label)| ((*value).into(), (*label).into())).collect()
}
