//! Charts of all twins together, and of one.

use std::collections::BTreeSet;

use leptos::prelude::*;
use muster_model::{
    Problem,
    history::{Series, Spread},
    simulation::PlotPoint,
};

use crate::components::{Chart, ChartView};

/// A chart has no more colours.
const ACTIONS: usize = 8;
const METRICS: usize = 12;

fn line(points: &[PlotPoint], value: impl Fn(&PlotPoint) -> Option<f64>) -> Series {
    let spread = |point: &PlotPoint| {
        value(point).map(|mean| Spread {
            time_ms: point.timestamp,
            min: mean,
            mean,
            max: mean,
            last: mean,
        })
    };
    Series {
        window_ms: 0,
        silence_ms: i64::MAX,
        points: points.iter().filter_map(spread).collect(),
        losses: Vec::new(),
        alerts: Vec::new(),
    }
}

/// One of the actions, if there are any, and one of each metric under its name and `suffix`.
pub fn charts(points: &[PlotPoint], suffix: &str) -> Result<AnyView, Problem> {
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return Ok(().into_any());
    };
    let (times, mut charts) =
        (first.timestamp..last.timestamp.max(first.timestamp + 1), Vec::new());
    let mut actions = BTreeSet::from_iter(points.iter().flat_map(|point| point.actions.keys()));
    // It would dwarf the others, and is what is left of them.
    if actions.len() > 2 {
        actions.retain(|action| *action != "IDLE");
    }
    let counts = |action: &String| {
        line(points, |point| Some(point.actions.get(action).copied().unwrap_or(0.0)))
    };
    let counts =
        Vec::from_iter(actions.into_iter().take(ACTIONS).map(|action| (action, counts(action))));
    if !counts.is_empty() {
        let lines = Vec::from_iter(
            counts
                .iter()
                .enumerate()
                .map(|(colour, (action, series))| (colour, action.as_str(), series)),
        );
        charts.push(Chart::of_numbers("Actions in a tick".into(), &lines, times.clone())?);
    }
    let mut metrics = Vec::new();
    for name in points.iter().flat_map(|point| point.metrics.keys()) {
        if metrics.len() < METRICS && !metrics.contains(&name) {
            metrics.push(name);
        }
    }
    for name in metrics {
        let series = line(points, |point| point.metrics.get(name).copied());
        charts.push(
            Chart::of_numbers(format!("{name}{suffix}"), &[(0, "", &series)], times.clone())?
                .without_legend(),
        );
    }
    Ok(view! { <div class="charts">{charts.into_iter().map(|chart| view! { <ChartView chart /> }).collect_view()}</div> }.into_any())
}
