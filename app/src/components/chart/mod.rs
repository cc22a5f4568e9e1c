//! The server draws the plot, which stretches to any width. Its labels are HTML, so they do not.

#[cfg(feature = "ssr")]
mod bands;
#[cfg(feature = "ssr")]
mod plot;

use leptos::prelude::*;
use muster_model::time::{DAY_MS, HOUR_MS, MINUTE_MS};
#[cfg(feature = "ssr")]
pub use plot::states_of;
use serde::{Deserialize, Serialize};

use crate::clock::PageClock;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub title: String,
    pub summary: String,
    /// Holds only shapes: no text of a user or device is in it.
    svg: String,
    /// Evenly spaced, from the top. A timeline has none.
    levels: Vec<String>,
    /// Each with the class of its colour.
    legend: Vec<(String, String)>,
    from_ms: i64,
    to_ms: i64,
}

/// Its children lie over the plot.
#[component]
pub fn ChartView(chart: Chart, #[prop(optional)] children: Option<Children>) -> impl IntoView {
    let Chart { title, summary, svg, levels, legend, from_ms, to_ms } = chart;
    let clock = expect_context::<PageClock>();
    let pattern = match to_ms - from_ms {
        span_ms if span_ms > 200 * DAY_MS => "%b %Y",
        span_ms if span_ms > 4 * DAY_MS => "%-d %b",
        span_ms if span_ms > 25 * HOUR_MS => "%a %H:%M",
        span_ms if span_ms > 4 * MINUTE_MS => "%H:%M",
        _ => "%H:%M:%S",
    };
    let time = move |quarter: i64| view! { <span>{move || clock.format(from_ms + (to_ms - from_ms) * quarter / 4, pattern)}</span> };
    let key = |(class, name): (String, String)| view! { <span class=format!("key {class}")>{name}</span> };
    view! {
        <figure class="card chart" class:timeline=levels.is_empty() aria-label=title.clone()>
            <figcaption>
                <strong>{title.clone()}</strong>
                <span class="muted">{legend.into_iter().map(key).collect_view()} {summary}</span>
            </figcaption>
            <div class="levels" aria-hidden="true">{levels.iter().map(|level| view! { <span>{level.clone()}</span> }).collect_view()}</div>
            <div class="plot" aria-hidden="true" inner_html=svg></div>
            {children.map(|children| children())}
            <div class="times" aria-hidden="true">{(0..=4).map(time).collect_view()}</div>
        </figure>
    }
}
