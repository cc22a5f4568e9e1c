//! Charts of all twins together, and of one.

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

/// In that order, so that a name keeps its colour and its place while the run goes on.
fn first_seen<'a>(names: impl Iterator<Item = &'a String>, most: usize) -> Vec<&'a String> {
    let mut seen = Vec::new();
    for name in names {
        if seen.len() < most && !seen.contains(&name) {
            seen.push(name);
        }
    }
    seen
}

/// One of the actions, if there are any, and one of each metric under its name and `suffix`.
pub fn charts(points: &[PlotPoint], suffix: &str) -> Result<AnyView, Problem> {
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return Ok(().into_any());
    };
    let (times, mut charts) =
        (first.timestamp..last.timestamp.max(first.timestamp + 1), Vec::new());
    let mut actions = first_seen(points.iter().flat_map(|point| point.actions.keys()), ACTIONS);
    // Where most twins are idle, that line would dwarf the others.
    let sum = |is_idle: bool| -> f64 {
        points
            .iter()
            .flat_map(|point| &point.actions)
            .filter(|(action, _)| (*action == "IDLE") == is_idle)
            .map(|(_, count)| count)
            .sum()
    };
    if actions.len() > 1 && sum(true) > sum(false) {
        actions.retain(|action| *action != "IDLE");
    }
    let counts = |action: &String| {
        line(points, |point| Some(point.actions.get(action).copied().unwrap_or(0.0)))
    };
    let counts = Vec::from_iter(actions.into_iter().map(|action| (action, counts(action))));
    if !counts.is_empty() {
        let lines = Vec::from_iter(
            counts
                .iter()
                .enumerate()
                .map(|(colour, (action, series))| (colour, action.as_str(), series)),
        );
        charts.push(Chart::of_numbers("Actions in a tick".into(), &lines, times.clone())?);
    }
    for name in first_seen(points.iter().flat_map(|point| point.metrics.keys()), METRICS) {
        let series = line(points, |point| point.metrics.get(name).copied());
        charts.push(
            Chart::of_numbers(format!("{name}{suffix}"), &[(0, "", &series)], times.clone())?
                .without_legend(),
        );
    }
    Ok(view! { <div class="charts">{charts.into_iter().map(|chart| view! { <ChartView chart /> }).collect_view()}</div> }.into_any())
}
