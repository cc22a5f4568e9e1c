//! The parts of a form. Each action shows pending, done or why it failed.

use leptos::{html, prelude::*, server_fn::ServerFn};

use crate::{error::AppError, live::Live};

/// A server function that a form can call.
pub trait FormAction:
    ServerFn<Error = AppError, Output: Clone + Send + Sync + 'static> + Clone + Send + Sync + 'static
{
}

impl<S> FormAction for S where
    S: ServerFn<Error = AppError, Output: Clone + Send + Sync + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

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

/// Unticked, it is absent from the form, so its argument needs a default.
pub fn checkbox(name: impl Into<String>, label: &'static str, checked: bool) -> impl IntoView {
    view! {
        <label class="check">
            <input type="checkbox" name=name.into() value="true" checked=checked />
            {label}
        </label>
    }
}

/// A select's options, from values and their labels.
pub fn options(choices: impl IntoIterator<Item = (String, String)>, chosen: &str) -> AnyView {
    let option = |(value, label): (String, String)| view! { <option selected=value == chosen value=value>{label}</option> };
    choices.into_iter().map(option).collect_view().into_any()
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

pub fn submit<S: FormAction>(
    action: ServerAction<S>,
    class: &'static str,
    label: &'static str,
) -> AnyView {
    let pending = action.pending();
    view! { <button type="submit" class=class disabled=pending aria-busy=move || pending.get().to_string()>{label}</button> }.into_any()
}

/// Says how the action went, and refreshes the page's data after a success.
pub fn outcome<S: FormAction>(action: ServerAction<S>, done: &'static str) -> AnyView {
    let live = expect_context::<Live>();
    on_success(action, move |_| live.refresh());
    let said = move || match action.value().get().filter(|_| !action.pending().get())? {
        Ok(_) => (!done.is_empty())
            .then(|| view! { <p class="notice good" role="status">{done}</p> }.into_any()),
        Err(error) => Some(alert(error)),
    };
    said.into_any()
}

/// Only why the action failed, for one that ends the page if it succeeds.
pub fn failure<S: FormAction>(action: ServerAction<S>) -> impl IntoView {
    move || action.value().get().and_then(Result::err).map(alert)
}

fn alert(error: AppError) -> AnyView {
    view! { <p class="notice bad" role="alert">{error.sentence()}</p> }.into_any()
}

pub fn on_success<S: FormAction>(action: ServerAction<S>, then: impl Fn(S::Output) + 'static) {
    Effect::new(move |seen: Option<usize>| {
        let version = action.version().get();
        if seen.is_some_and(|seen| seen != version)
            && let Some(Ok(output)) = action.value().get_untracked()
        {
            untrack(|| then(output));
        }
        version
    });
}

/// A button that asks first. Its children are the form that does it. A popover needs no script.
#[component]
pub fn Confirm(
    #[prop(into)] id: String,
    label: &'static str,
    #[prop(into)] question: String,
    consequence: &'static str,
    children: Children,
) -> impl IntoView {
    let dialog = NodeRef::<html::Div>::new();
    let close = move |_| drop(dialog.get_untracked().map(|dialog| dialog.hide_popover()));
    view! {
        <button type="button" popovertarget=id.clone()>{label}</button>
        <div class="dialog" popover="auto" id=id.clone() role="dialog" aria-label=question.clone() node_ref=dialog on:submit=close>
            <h2>{question.clone()}</h2>
            <p>{consequence}</p>
            <div class="actions">
                <button type="button" popovertarget=id.clone() popovertargetaction="hide">"Cancel"</button>
                {children()}
            </div>
        </div>
    }
}
