use std::ops::Range;

use leptos::prelude::*;

/// No piece is drawn thinner than this part of the bar, so that one record in a million shows.
const THINNEST: f64 = 0.008;

/// Each piece is a state with its place, from 0 to 1. Later ones are drawn on top.
pub fn bar(
    class: &'static str,
    pieces: impl Iterator<Item = (&'static str, Range<f64>)>,
) -> AnyView {
    // The page's policy allows no style attribute, and SVG can place things without one.
    let piece = |(state, place): (&'static str, Range<f64>)| {
        let width = (place.end - place.start).max(THINNEST);
        let [x, width] =
            [place.start.min(1.0 - width), width].map(|part| format!("{:.2}%", 100.0 * part));
        view! { <foreignObject x=x width=width height="100%"><div class=state></div></foreignObject> }
    };
    view! { <svg class=class aria-hidden="true">{pieces.map(piece).collect_view()}</svg> }
        .into_any()
}

/// The states side by side, each as wide as its share and none hidden.
pub fn shares(counts: impl Iterator<Item = (&'static str, u64)> + Clone) -> AnyView {
    let total: f64 = counts.clone().map(|(_, count)| count as f64).sum();
    let widths = counts
        .filter(|(_, count)| *count > 0)
        .map(|(state, count)| (state, (count as f64 / total).max(THINNEST)));
    let (whole, mut end): (f64, f64) = (widths.clone().map(|(_, width)| width).sum(), 0.0);
    let place = |(state, width): (&'static str, f64)| {
        let start = end;
        end += width / whole;
        (state, start..end)
    };
    bar("bar", widths.map(place))
}
