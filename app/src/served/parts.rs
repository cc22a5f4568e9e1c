//! What served pages are made of.

use leptos::prelude::*;

use super::Asked;
use crate::{components::options, format};

/// Its `id` keeps it, with what has been typed, while the page around it changes.
pub fn form(
    id: impl Into<String>,
    endpoint: &str,
    class: &'static str,
    content: impl IntoView + 'static,
) -> AnyView {
    let action = format!("/ui/served/{endpoint}");
    view! { <form id=id.into() method="post" action=action class=class>{content}<output></output></form> }.into_any()
}

pub fn button(
    class: &'static str,
    name: &'static str,
    value: impl ToString,
    label: &'static str,
) -> AnyView {
    view! { <button type="submit" class=class name=name value=value.to_string()>{label}</button> }
        .into_any()
}

pub fn code_area(name: &str, label: &'static str, value: &str, least_rows: usize) -> AnyView {
    let rows = (value.lines().count() + 1).clamp(least_rows, 24);
    // As HTML, since a text node would be written with a marker that the field would show.
    let escaped = value.replace('&', "&amp;").replace('<', "&lt;");
    view! { <textarea name=name.to_owned() aria-label=label rows=rows class="code" autocapitalize="none" spellcheck="false" inner_html=escaped></textarea> }.into_any()
}

/// A change sends its form.
pub fn select(name: &str, label: &str, choices: Vec<(String, String)>, chosen: &str) -> AnyView {
    view! { <select name=name.to_owned() aria-label=label.to_owned() data-submits>{options(choices, chosen)}</select> }.into_any()
}

pub fn pager(asked: &Asked, next: Option<String>) -> AnyView {
    let link = |cursor: String, label: &'static str| {
        let kept = asked.fields.0.iter().filter(|(name, _)| *name != "cursor");
        let pairs = Vec::from_iter(
            kept.map(|(name, value)| (name.as_str(), value.clone())).chain([("cursor", cursor)]),
        );
        view! { <a class="button" href=format!("{}?{}", asked.path, format::query(&pairs))>{label}</a> }
    };
    let first = asked.fields.has("cursor").then(|| link(String::new(), "First page"));
    let next = next.map(|next| link(next, "Next page"));
    (first.is_some() || next.is_some())
        .then(|| view! { <nav class="pager" aria-label="Pages">{first}{next}</nav> })
        .into_any()
}
