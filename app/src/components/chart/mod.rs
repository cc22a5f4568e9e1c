//! The server draws the plot, which stretches to any width. Its labels are HTML, so they do not.

#[cfg(feature = "ssr")]
mod plot;

use leptos::prelude::*;
use muster_model::time::{DAY_MS, MINUTE_MS};
use serde::{Deserialize, Serialize};

use crate::clock::PageClock;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub title: String,
    pub summary: String,
    /// Holds only shapes: no text of a user or device is in it.
    svg: String,
    /// Evenly spaced, from the top.
    levels: Vec<String>,
    from_ms: i64,
    to_ms: i64,
}

#[component]
pub fn ChartView(chart: Chart) -> impl IntoView {
    let Chart { title, summary, svg, levels, from_ms, to_ms } = chart;
    let clock = expect_context::<PageClock>();
    let pattern = match to_ms - from_ms {
        span_ms if span_ms > 2 * DAY_MS => "%-d %b",
        span_ms if span_ms > 4 * MINUTE_MS => "%H:%M",
        _ => "%H:%M:%S",
    };
    let time = move |quarter: i64| view! { <span>{move || clock.format(from_ms + (to_ms - from_ms) * quarter / 4, pattern)}</span> };
    view! {
        <figure class="card chart" aria-label=title.clone()>
            <figcaption>
                <strong>{title.clone()}</strong>
                <span class="muted">{summary}</span>
            </figcaption>
            <div class="levels" aria-hidden="true">{levels.into_iter().map(|level| view! { <span>{level}</span> }).collect_view()}</div>
            <div class="plot" aria-hidden="true" inner_html=svg></div>
            <div class="times" aria-hidden="true">{(0..=4).map(time).collect_view()}</div>
        </figure>
    }
}
