//! The parts of a form. Each action shows pending, done or why it failed.

use leptos::{ev, html, prelude::*};
use muster_model::filter::Group;
use wasm_bindgen::JsCast;

use super::Posting;
use crate::{error::AppError, live::Live};

#[component]
pub fn Field(
    label: &'static str,
    #[prop(optional)] hint: Option<&'static str>,
    children: Children,
) -> impl IntoView {
    view! {
        <div class="field">
            <label>
                <span class="label">{label}</span>
                {children()}
            </label>
            {hint.map(|hint| view! { <small>{hint}</small> })}
        </div>
    }
}

pub fn hidden(name: &'static str, value: impl ToString) -> AnyView {
    fn input(name: &'static str, value: String) -> AnyView {
        view! { <input type="hidden" name=name value=value /> }.into_any()
    }
    input(name, value.to_string())
}

/// Unticked, it is absent from the form, so its argument needs a default.
pub fn checkbox(name: impl Into<String>, label: &'static str, checked: bool) -> AnyView {
    tick(name.into(), "true".into(), label.into(), checked)
}

/// Sends the ids of those that are ticked, as `groups`.
pub fn group_boxes(groups: Memo<Vec<Group>>, chosen: Memo<Vec<i64>>) -> AnyView {
    let each = move || {
        let chosen = chosen.get();
        Vec::from_iter(
            groups
                .get()
                .into_iter()
                .map(|group| (group.id, group.name, chosen.contains(&group.id))),
        )
    };
    // Keyed, because a box that is reused for another group keeps its tick.
    let one = |(id, name, checked): (i64, String, bool)| {
        tick(format!("groups[{id}]"), id.to_string(), name, checked)
    };
    view! {
        <p class="muted" hidden=move || !groups.with(Vec::is_empty)>"There are no " <a href="/groups">"groups"</a> " yet."</p>
        <div class="choices"><For each key=Clone::clone children=one /></div>
    }
    .into_any()
}

fn tick(name: String, value: String, label: String, checked: bool) -> AnyView {
    view! {
        <label class="check">
            <input type="checkbox" name=name value=value checked=checked />
            {label}
        </label>
    }
    .into_any()
}

/// A select's options, from values and their labels.
pub fn options(choices: impl IntoIterator<Item = (String, String)>, chosen: &str) -> AnyView {
    let option = |(value, label): (String, String)| view! { <option selected=value == chosen value=value>{label}</option> };
    choices.into_iter().map(option).collect_view().into_any()
}

/// The same, after one that stands for no choice.
pub fn options_or(none: &str, choices: Vec<(String, String)>, chosen: &str) -> AnyView {
    options([(String::new(), none.into())].into_iter().chain(choices), chosen)
}

/// For a field whose change is all there is to say.
pub fn submit_on_change(event: ev::Event) {
    let form = event_target::<web_sys::Element>(&event).closest("form").ok().flatten();
    drop(form.map(|form| form.unchecked_into::<web_sys::HtmlFormElement>().request_submit()));
}

/// A section that is folded away until it is wanted.
#[component]
pub fn Toggle(summary: &'static str, children: Children) -> impl IntoView {
    view! {
        <details>
            <summary>{summary}</summary>
            {children()}
        </details>
    }
}

pub fn submit(action: impl Into<Posting>, class: &'static str, label: &'static str) -> AnyView {
    fn button(pending: RwSignal<bool>, class: &'static str, label: &'static str) -> AnyView {
        view! { <button type="submit" class=class disabled=pending aria-busy=move || pending.get().to_string()>{label}</button> }.into_any()
    }
    button(action.into().pending, class, label)
}

/// Says how the action went, and refreshes the page's data after a success.
pub fn outcome(action: impl Into<Posting>, done: &'static str) -> AnyView {
    let (action, live) = (action.into(), expect_context::<Live>());
    action.after_success(Box::new(move || live.refresh()));
    said(action, done)
}

/// Only why the action failed, for one that ends the page if it succeeds.
pub fn failure(action: impl Into<Posting>) -> AnyView {
    said(action.into(), "")
}

fn said(action: Posting, done: &'static str) -> AnyView {
    let alert = |error: AppError| {
        view! { <p class="notice bad" role="alert">{error.sentence()}</p> }.into_any()
    };
    let said = move || match action.answer.get().filter(|_| !action.pending.get())? {
        Ok(_) => (!done.is_empty())
            .then(|| view! { <p class="notice good" role="status">{done}</p> }.into_any()),
        Err(error) => Some(alert(error)),
    };
    said.into_any()
}

/// A button that asks first. Its children are the form that does it, or the button of a form around it.
/// A popover needs no script.
#[component]
pub fn Confirm(
    #[prop(into)] id: String,
    label: &'static str,
    #[prop(into)] question: Signal<String>,
    consequence: &'static str,
    children: Children,
) -> impl IntoView {
    let dialog = NodeRef::<html::Div>::new();
    let close = move || drop(dialog.get_untracked().map(|dialog| dialog.hide_popover()));
    let close_for_outer_form = move |event: ev::MouseEvent| {
        if event_target::<web_sys::Element>(&event)
            .matches(".actions > [type=submit]:not(.dialog form *)")
            == Ok(true)
        {
            close();
        }
    };
    view! {
        <button type="button" popovertarget=id.clone()>{label}</button>
        <div class="dialog" popover="auto" id=id.clone() role="dialog" aria-label=question node_ref=dialog on:submit=move |_| close() on:click=close_for_outer_form>
            <h2>{question}</h2>
            <p>{consequence}</p>
            <div class="actions">
                <button type="button" popovertarget=id.clone() popovertargetaction="hide">"Cancel"</button>
                {children()}
            </div>
        </div>
    }
}
