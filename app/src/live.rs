//! Keeps pages current: one event stream per tab says when, and each page fetches what it shows.

use std::{pin::Pin, sync::Arc, time::Duration};

use leptos::{context::Provider, ev, prelude::*, task::spawn_local};
use muster_model::{Problem, ProblemKind};
use serde::{Serialize, de::DeserializeOwned};
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{EventSource, MessageEvent};

use crate::{clock::PageClock, components::ProblemNotice, error::AppError, viewer};

/// The server sends at least every 5 s, so this much silence is a dead link.
const SILENCE_MS: f64 = 12_000.0;
const CHECK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Live {
    tick: RwSignal<u64>,
    pub is_stale: RwSignal<bool>,
}

impl Live {
    fn new() -> Self {
        Self { tick: RwSignal::new(0), is_stale: RwSignal::new(false) }
    }
    pub fn refresh(self) {
        self.tick.update(|tick| *tick += 1);
    }
}

pub fn provide() {
    provide_context(Live::new());
}

/// For what never changes: nothing in it is fetched again when the server signals.
pub fn fixed(content: impl FnOnce() -> AnyView + Send + 'static) -> AnyView {
    view! { <Provider value=Live::new()>{content()}</Provider> }.into_any()
}

struct Stream {
    source: EventSource,
    _on_message: Closure<dyn Fn(MessageEvent)>,
    _on_error: Closure<dyn Fn()>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.source.close();
    }
}

/// Follows the stream at `url`. A hidden tab lets go of its connection.
pub fn follow(url: Memo<String>) {
    let stamp = StoredValue::new(viewer::current().stamp);
    let (live, clock) = (expect_context::<Live>(), expect_context::<PageClock>());
    let (reopen, heard_at) = (Trigger::new(), StoredValue::new(0.0));
    let is_closed = StoredValue::new(false);
    Effect::new(move |_: Option<Option<Stream>>| {
        reopen.track();
        let url = url.get();
        heard_at.set_value(js_sys::Date::now());
        is_closed.set_value(false);
        let source = (!document().hidden()).then(|| EventSource::new(&url).ok())??;
        let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
            heard_at.set_value(js_sys::Date::now());
            if event.last_event_id() != stamp.get_value() {
                return drop(window().location().reload());
            }
            if let Some(now_ms) = event.data().as_string().and_then(|text| text.parse().ok()) {
                clock.now_ms.set(now_ms);
            }
            live.is_stale.set(false);
            live.refresh();
        });
        let on_error = Closure::<dyn Fn()>::new(move || {
            is_closed.set_value(true);
            live.is_stale.set(true);
            // If the session has ended, this is what finds out.
            live.refresh();
        });
        source.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        source.set_onerror(Some(on_error.as_ref().unchecked_ref()));
        Some(Stream { source, _on_message: on_message, _on_error: on_error })
    });
    Effect::new(move || {
        let check = move || {
            if !document().hidden()
                && (is_closed.get_value()
                    || js_sys::Date::now() - heard_at.get_value() > SILENCE_MS)
            {
                live.is_stale.set(true);
                reopen.notify();
            }
        };
        let timer = set_interval_with_handle(check, CHECK_EVERY);
        let listener = window_event_listener(ev::visibilitychange, move |_| reopen.notify());
        on_cleanup(move || {
            listener.remove();
            if let Ok(timer) = timer {
                timer.clear();
            }
        });
    });
}

/// Renders what `fetch` gives, and fetches again when `key` changes or the server signals.
/// `render` runs once, so that forms inside it keep what has been typed.
pub fn loaded<K, T, F, V>(
    key: impl Fn() -> K + Send + Sync + 'static,
    fetch: impl Fn(K) -> F + Copy + Send + Sync + 'static,
    render: impl Fn(Memo<T>) -> V + Clone + Send + Sync + 'static,
) -> AnyView
where
    K: Clone + PartialEq + Send + Sync + 'static,
    T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = Result<T, AppError>> + Send + 'static,
    V: IntoView + 'static,
{
    let key = Memo::new(move |_| key());
    let changes =
        Memo::new(move |last: Option<&u64>| key.with(|_| last.map_or(0, |last| last + 1)));
    let fetch = move || -> Fetching {
        let fetching = fetch(key.get_untracked());
        Box::pin(async { Ok(serde_json::to_string(&fetching.await?).unwrap_or_default()) })
    };
    let render = move |text: Memo<String>| {
        let read = move || text.with(|text| serde_json::from_str::<T>(text).ok());
        let first = read()?;
        let data = Memo::new(move |last: Option<&T>| {
            read().unwrap_or_else(|| last.unwrap_or(&first).clone())
        });
        Some(render(data).into_any())
    };
    loaded_as_text(changes, Arc::new(fetch), Arc::new(render))
}

type Fetching = Pin<Box<dyn Future<Output = Result<String, AppError>> + Send>>;
type Fetch = Arc<dyn Fn() -> Fetching + Send + Sync>;

/// Works on JSON, so that the wasm holds one copy of this for all kinds of data.
fn loaded_as_text(
    key: Memo<u64>,
    fetch: Fetch,
    render: Arc<dyn Fn(Memo<String>) -> Option<AnyView> + Send + Sync>,
) -> AnyView {
    let asked =
        StoredValue::new((key.get_untracked(), expect_context::<Live>().tick.get_untracked()));
    let first = OnceResource::new(fetch());
    let body = Suspend::new(async move {
        let answer = RwSignal::new(first.await);
        keep_fresh(key, asked, fetch, answer);
        let error = Memo::new(move |_| answer.with(|answer| answer.as_ref().err().cloned()));
        move || {
            let text = Memo::new(move |last: Option<&String>| {
                answer.get().unwrap_or_else(|_| last.cloned().unwrap_or_default())
            });
            let unreadable =
                || Problem::unavailable("the server's answer could not be read").into();
            let shown =
                error.get().map_or_else(|| untrack(|| render(text)).ok_or_else(unreadable), Err);
            shown.unwrap_or_else(|error| view! { <ProblemNotice error /> }.into_any())
        }
    });
    view! { <Suspense fallback=|| view! { <p class="muted loading">"Loading…"</p> }>{body}</Suspense> }.into_any()
}

fn keep_fresh(
    key: Memo<u64>,
    asked: StoredValue<(u64, u64)>,
    fetch: Fetch,
    answer: RwSignal<Result<String, AppError>>,
) {
    let (live, is_resting) = (expect_context::<Live>(), RwSignal::new(false));
    Effect::new(move || {
        let (wanted, before) = ((key.get(), live.tick.get()), asked.get_value());
        if is_resting.get() && wanted.0 == before.0 || wanted == before {
            return;
        }
        asked.set_value(wanted);
        is_resting.set(true);
        let (fetching, started) = (fetch(), js_sys::Date::now());
        spawn_local(async move {
            let fetched = fetching.await;
            if asked.try_get_value() != Some(wanted) {
                return;
            }
            match fetched.as_ref().map_err(|error| error.0.kind) {
                Err(ProblemKind::Unauthenticated) => drop(window().location().reload()),
                // What is on the page is the best there is, and is marked as old.
                Err(ProblemKind::Unavailable) if answer.with_untracked(Result::is_ok) => {
                    live.is_stale.set(true)
                }
                _ => answer.set(fetched),
            }
            // What is slow to fetch is fetched less often.
            let rest_ms = (2.0 * (js_sys::Date::now() - started)).clamp(0.0, 10_000.0);
            set_timeout(
                move || _ = is_resting.try_set(false),
                Duration::from_millis(rest_ms as u64),
            );
        });
    });
}

/// A part of `data` that signals only when that part changes.
pub fn part<T, P>(data: Memo<T>, pick: impl Fn(&T) -> P + Send + Sync + 'static) -> Memo<P>
where
    T: Send + Sync + 'static,
    P: PartialEq + Send + Sync + 'static,
{
    Memo::new(move |_| data.with(&pick))
}

/// A query parameter, or "" if it is absent.
pub fn query(name: &'static str) -> Memo<String> {
    part(leptos_router::hooks::use_query_map(), move |query| query.get(name).unwrap_or_default())
}

/// The number that the route calls `id`, or 0, which nothing has.
pub fn id_in_path() -> Memo<i64> {
    part(leptos_router::hooks::use_params_map(), |params| {
        params.get("id").and_then(|id| id.parse().ok()).unwrap_or(0)
    })
}
