//! Choosing the period: by its length, by steps, or by dates.

use leptos::{ev::SubmitEvent, html::Input, prelude::*};
use leptos_router::hooks::use_navigate;

use super::{RANGES, View};
use crate::{clock::PageClock, components::links};

/// How far each moves the start and the end, in quarters of the period.
const STEPS: [(&str, i64, i64); 4] =
    [("Earlier", -3, -3), ("Zoom out", -2, 2), ("Zoom in", 1, -1), ("Later", 3, 3)];

pub fn section(view: Memo<View>, times: Memo<(i64, i64)>) -> AnyView {
    view! {
        <div class="actions">
            {move || presets(view.get())}
            {move || steps(view.get(), times.get())}
            {dates(view, times)}
            <small>"Drag across a chart to zoom."</small>
        </div>
    }
    .into_any()
}

fn presets(view: View) -> AnyView {
    let preset = |(name, _): (&str, i64)| {
        let is_current = view.from.is_empty()
            && (view.range == name || view.range.is_empty() && name == RANGES[1].0);
        let [series, from, to] = [view.series.clone(), String::new(), String::new()];
        (View { series, range: name.into(), from, to }.href(), name.into(), is_current)
    };
    links("segments", "Range", RANGES.map(preset).into())
}

fn steps(view: View, (from_ms, to_ms): (i64, i64)) -> AnyView {
    let quarter_ms = (to_ms - from_ms) / 4;
    let step = |(label, start, end): (&str, i64, i64)| {
        let href = view.clone().between(from_ms + start * quarter_ms, to_ms + end * quarter_ms);
        (href, label.into(), false)
    };
    links("segments", "Move", STEPS.map(step).into())
}

/// The browser reads them, because only it knows the zone.
fn dates(view: Memo<View>, times: Memo<(i64, i64)>) -> AnyView {
    let (clock, navigate) = (expect_context::<PageClock>(), use_navigate());
    let [from, to] = [NodeRef::<Input>::new(), NodeRef::new()];
    let show = move |event: SubmitEvent| {
        event.prevent_default();
        let typed = |input: NodeRef<Input>| Some(js_sys::Date::parse(&input.get()?.value()) as i64);
        if let Some((a_ms, b_ms)) = typed(from).zip(typed(to)) {
            navigate(&view.get().between(a_ms.min(b_ms), a_ms.max(b_ms)), Default::default());
        }
        // A field that was typed in stops following the period until it is reset.
        event_target::<web_sys::HtmlFormElement>(&event).reset();
    };
    let field = move |label: &'static str, input: NodeRef<Input>, pick: fn((i64, i64)) -> i64| {
        let shown = move || clock.format(pick(times.get()), "%Y-%m-%dT%H:%M");
        view! { <input type="datetime-local" aria-label=label required max="9999-12-31T23:59" value=shown node_ref=input /> }
    };
    view! {
        <form class="actions dates needs-wasm" on:submit=show>
            {[field("From", from, |times| times.0), field("To", to, |times| times.1)]}
            <button type="submit">"Show"</button>
        </form>
    }
    .into_any()
}
