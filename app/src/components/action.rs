//! Sends a form to a server function. The browser encodes the form and only the answer is typed,
//! so that each further form adds little to the wasm.

use std::marker::PhantomData;

use leptos::{
    ev::SubmitEvent,
    prelude::*,
    server::ServerActionError,
    server_fn::{ServerFn, error::ServerFnUrlError},
    task::spawn_local,
};
use muster_model::{Json, Problem};
use serde::de::DeserializeOwned;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{AbortSignal, FormData, HtmlFormElement, RequestInit, Response, UrlSearchParams};

use crate::error::AppError;

/// Calls the server function `S`.
pub struct Post<S>(Posting, PhantomData<fn() -> S>);

#[derive(Clone, Copy)]
pub struct Posting {
    path: &'static str,
    pub pending: RwSignal<bool>,
    /// As JSON.
    pub answer: RwSignal<Option<Result<String, AppError>>>,
    successes: RwSignal<usize>,
    patience_ms: Option<u32>,
}

impl<S> Clone for Post<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Post<S> {}

impl<S> From<Post<S>> for Posting {
    fn from(post: Post<S>) -> Self {
        post.0
    }
}

impl<S> std::ops::Deref for Post<S> {
    type Target = Posting;

    fn deref(&self) -> &Posting {
        &self.0
    }
}

impl<S: ServerFn<Output: DeserializeOwned>> Post<S> {
    pub fn new() -> Self {
        Self(Posting::to(S::PATH), PhantomData)
    }

    /// For what must not be left to arrive whenever a dead link comes back.
    pub fn giving_up_after(patience_ms: u32) -> Self {
        Self(Posting { patience_ms: Some(patience_ms), ..Posting::to(S::PATH) }, PhantomData)
    }

    /// Of the last call, if it succeeded.
    pub fn output(self) -> Option<S::Output> {
        serde_json::from_str(&self.answer.get()?.ok()?).ok()
    }
}

pub fn on_success<S>(action: Post<S>, then: impl Fn(S::Output) + 'static)
where
    S: ServerFn<Output: DeserializeOwned> + 'static,
{
    action.after_success(Box::new(move || action.output().into_iter().for_each(&then)));
}

/// For a server function that answers with the page to go on to.
pub fn follow_answer(action: impl Into<Posting>) {
    let (action, navigate) = (action.into(), leptos_router::hooks::use_navigate());
    action.after_success(Box::new(move || {
        let path = action.answer.get().and_then(|answer| serde_json::from_str(&answer.ok()?).ok());
        path.into_iter().for_each(|path: String| navigate(&path, Default::default()));
    }));
}

impl Posting {
    pub fn to(path: &'static str) -> Self {
        // A form with no wasm comes back with its error in the URL.
        let failed = use_context::<ServerActionError>().filter(|error| error.path() == path);
        let answer = failed.map(|error| Err(ServerFnUrlError::<AppError>::decode_err(error.err())));
        Self {
            path,
            pending: RwSignal::new(false),
            answer: RwSignal::new(answer),
            successes: RwSignal::new(0),
            patience_ms: None,
        }
    }

    pub fn after_success(self, then: Box<dyn Fn()>) {
        Effect::new(move |seen: Option<usize>| {
            let successes = self.successes.get();
            if seen.is_some_and(|seen| seen != successes) {
                untrack(&then);
            }
            successes
        });
    }

    pub fn send_fields(self, fields: &[(&str, String)]) {
        if let Ok(body) = UrlSearchParams::new() {
            fields.iter().for_each(|(name, value)| body.append(name, value));
            self.send(String::new(), body.into());
        }
    }

    pub fn send(self, query: String, body: JsValue) {
        self.pending.set(true);
        spawn_local(async move {
            let answer = post(&format!("{}{query}", self.path), &body, self.patience_ms).await;
            let has_succeeded = answer.is_ok();
            self.answer.try_set(Some(answer.map_err(AppError)));
            self.pending.try_set(false);
            if has_succeeded {
                self.successes.try_update(|successes| *successes += 1);
            }
        });
    }
}

/// Returns the answer's text.
pub async fn post(url: &str, body: &JsValue, patience_ms: Option<u32>) -> Result<String, Problem> {
    let deadline = patience_ms.map(AbortSignal::timeout_with_u32);
    let fetch = async {
        let settings = RequestInit::new();
        settings.set_method("POST");
        settings.set_body(body);
        settings.set_signal(deadline.as_ref());
        let response: Response =
            window().fetch_with_str_and_init(url, &settings).await?.dyn_into()?;
        Ok::<_, JsValue>((response.ok(), response.text()?.await?.as_string().unwrap_or_default()))
    };
    let unreachable = || {
        Problem::unavailable(match deadline.as_ref().is_some_and(AbortSignal::aborted) {
            true => {
                "the server did not answer, so this may not have arrived, and it is not sent again"
            }
            false => "the server cannot be reached, and nothing is kept to send later",
        })
    };
    match fetch.await.map_err(|_| unreachable())? {
        (true, text) => Ok(text),
        (false, text) => Err(refusal_in(&text).unwrap_or_else(unreachable)),
    }
}

/// In the answer of a server function, or in a problem document.
pub fn refusal_in(text: &str) -> Option<Problem> {
    let in_document = || text.parse::<Json>().ok()?["detail"].as_str().map(Problem::invalid);
    serde_json::from_str(text).ok().or_else(in_document)
}

/// The fields of the form that is being sent, with its pressed button.
pub fn form_body(event: &SubmitEvent) -> Option<UrlSearchParams> {
    let fields = FormData::new_with_form(&event_target::<HtmlFormElement>(event)).ok()?;
    let body = UrlSearchParams::new_with_str_sequence_sequence(&fields).ok()?;
    let pressed = |name| event.submitter()?.get_attribute(name);
    if let Some((name, value)) = pressed("name").zip(pressed("value")) {
        body.append(&name, &value);
    }
    Some(body)
}

/// Works as a plain form too.
#[component]
pub fn PostForm(
    #[prop(into)] action: Posting,
    #[prop(optional)] class: Option<&'static str>,
    /// Empties its fields after a success.
    #[prop(optional)]
    resets: bool,
    children: Children,
) -> impl IntoView {
    let form = NodeRef::<leptos::html::Form>::new();
    if resets {
        action.after_success(Box::new(move || form.get().iter().for_each(|form| form.reset())));
    }
    let send = move |event: SubmitEvent| {
        event.prevent_default();
        form_body(&event).into_iter().for_each(|body| action.send(String::new(), body.into()));
    };
    view! { <form method="post" action=action.path class=class node_ref=form on:submit=send>{children()}</form> }
}
