//! Consumers, and the pages of each.

mod access;
mod builder;
pub mod docs;
mod endpoints;
mod exports;
mod list;
mod requests;
mod settings;
mod upstreams;

use std::sync::Arc;

use leptos::prelude::*;
use muster_integrations::{Integrations, definition::Consumer};
use muster_model::{Problem, people::Role};
use muster_platform::Actor;

use crate::{
    components::{Field, badge, hidden},
    served::{Asked, Fields, code_area, form},
    server::Visit,
};

const TABS: [(&str, &str); 7] = [
    ("", "Endpoints"),
    ("upstreams", "Upstreams"),
    ("access", "Access"),
    ("exports", "Exports"),
    ("requests", "Requests"),
    ("docs", "Docs"),
    ("settings", "Settings"),
];

const CHANGED_ELSEWHERE: &str = "this had been changed elsewhere: it is shown now with what you typed, so look at it and try again";

/// A page of one consumer.
pub struct About {
    asked: Asked,
    hub: Arc<Integrations>,
    consumer: Consumer,
}

fn admin() -> Result<(Arc<Integrations>, Actor), Problem> {
    let visit = Visit::current()?;
    let actor = visit.signed_in()?.clone();
    actor.require(Role::Admin)?;
    Ok((visit.site.integrations.clone(), actor))
}

fn path_of(consumer: &str, rest: &str) -> String {
    format!("/integrations/{consumer}/{rest}").trim_end_matches('/').into()
}

pub async fn page(asked: Asked, path: &[&str]) -> Result<(String, AnyView), Problem> {
    let (hub, actor) = admin()?;
    let [name, rest @ ..] = path else { return list::page(&asked, &hub).await };
    let about = About { consumer: hub.consumer(&actor, name).await?, asked, hub };
    let content = match rest {
        [] => endpoints::tab(&about).await?,
        ["upstreams"] => upstreams::tab(&about),
        ["access"] => access::tab(&about).await?,
        ["exports"] => exports::tab(&about).await?,
        ["requests"] => requests::tab(&about).await?,
        ["docs"] => docs::tab(&about).await?,
        ["settings"] => settings::tab(&about).await?,
        ["endpoints", endpoint] => return builder::page(&about, endpoint).await,
        _ => return Err(Problem::not_found("page", &about.asked.path)),
    };
    let (current, Consumer { name, description, disabled, .. }) =
        (rest.first().unwrap_or(&""), about.consumer);
    let tab = |(tab, label): (&str, &'static str)| view! { <a href=path_of(&name, tab) aria-current=(tab == *current).then_some("page")>{label}</a> };
    let page = view! {
        <div class="page-head"><h1>{name.clone()}</h1>{disabled.then(|| badge("bad", "Disabled"))}</div>
        <p class="facts"><a href="/integrations">"Integrations"</a><code>{format!("/x/{name}")}</code><span>{description}</span></p>
        <nav class="tabs" aria-label="Consumer">{TABS.map(tab)}</nav>
        {content}
    };
    Ok((name, page.into_any()))
}

impl About {
    fn path(&self, rest: &str) -> String {
        path_of(&self.consumer.name, rest)
    }

    /// One that names its consumer.
    fn form(
        &self,
        id: impl Into<String>,
        endpoint: &str,
        class: &'static str,
        content: impl IntoView + 'static,
    ) -> AnyView {
        form(id, endpoint, class, (hidden("consumer", &self.consumer.name), content))
    }
}

fn input(label: &'static str, name: &str, value: impl ToString, hint: &'static str) -> AnyView {
    let input = view! { <input name=name.to_owned() value=value.to_string() autocomplete="off" autocapitalize="none" spellcheck="false" /> };
    labelled(label, hint, input.into_any())
}

fn area(
    label: &'static str,
    name: &str,
    value: String,
    hint: &'static str,
    least_rows: usize,
) -> AnyView {
    labelled(label, hint, code_area(name, label, &value, least_rows))
}

fn choice(
    label: &'static str,
    name: &str,
    choices: Vec<(String, String)>,
    chosen: &str,
    hint: &'static str,
) -> AnyView {
    let select = view! { <select name=name.to_owned() aria-label=label>{crate::components::options(choices, chosen)}</select> };
    labelled(label, hint, select.into_any())
}

fn labelled(label: &'static str, hint: &'static str, control: AnyView) -> AnyView {
    match hint {
        "" => view! { <Field label>{control}</Field> }.into_any(),
        hint => view! { <Field label hint>{control}</Field> }.into_any(),
    }
}

fn number<T: std::str::FromStr>(
    fields: &Fields,
    name: &str,
    what: &str,
) -> Result<Option<T>, Problem> {
    let refuse = |_| {
        Problem::invalid(format!(
            "{what} is {}: use a plain number",
            muster_model::excerpt(fields.get(name))
        ))
    };
    fields.parsed(name).map_err(refuse)
}

/// The settings as a form was drawn from them.
fn seen(consumer: &Consumer) -> String {
    serde_json::json!(Consumer { upstreams: Vec::new(), ..consumer.clone() }).to_string()
}

/// A form that was left open must not give back a permission that has been withdrawn since.
fn check_unchanged(fields: &Fields, consumer: &Consumer) -> Result<(), Problem> {
    if fields.text("seen").is_some_and(|was| was != seen(consumer)) {
        return Err(Problem::conflict(CHANGED_ELSEWHERE));
    }
    Ok(())
}
