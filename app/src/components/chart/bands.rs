//! Stretches of time: the states of a switch or enum, declared losses, and alerts.

use std::ops::Range;

use muster_model::{history::Series, thing::Property};

use super::{Chart, states_of};

const WIDTH: f64 = 2_400.0;
/// So that a moment is still to be seen.
const NARROWEST: f64 = 5.0;
const COLOURS: usize = 8;

impl Chart {
    /// Each state holds until the next reading, or until the device has been silent for too long.
    pub fn timeline(
        title: String,
        property: &Property,
        series: &Series,
        times: Range<i64>,
        now_ms: i64,
    ) -> Self {
        let states = states_of(property);
        let is_off = |place: usize| {
            ["off", "closed", "false"].contains(&states[place].to_lowercase().as_str())
        };
        let class_of = |place: usize| {
            if is_off(place) { "off".into() } else { format!("s{}", place % COLOURS) }
        };
        let mut stretches = Vec::<(usize, Range<i64>)>::new();
        for (at, point) in series.points.iter().enumerate() {
            let next_ms = series.points.get(at + 1).map_or(now_ms, |next| next.time_ms);
            let (state, end_ms) =
                (point.last as usize, next_ms.min(point.time_ms + series.silence_ms));
            match stretches.last_mut() {
                Some((held, stretch)) if *held == state && stretch.end == point.time_ms => {
                    stretch.end = end_ms
                }
                _ => stretches.push((state, point.time_ms..end_ms)),
            }
        }
        let bands = stretches.into_iter().filter(|(state, _)| *state < states.len());
        let svg = draw(bands.map(|(state, stretch)| (class_of(state), stretch)), &times)
            + &shading(&[series], &times);
        let legend = states.iter().enumerate().map(|(place, name)| (class_of(place), name.clone()));
        let summary =
            if series.points.is_empty() { "No readings in this range" } else { "" }.into();
        Self {
            title,
            summary,
            svg,
            levels: Vec::new(),
            legend: legend.collect(),
            from_ms: times.start,
            to_ms: times.end,
        }
    }

    pub fn of_alerts(title: String, spans: &[[i64; 2]], times: Range<i64>) -> Self {
        let svg = draw(spans.iter().map(alert_band), &times);
        Self { title, svg, from_ms: times.start, to_ms: times.end, ..Self::default() }
    }
}

fn alert_band([opened_ms, cleared_ms]: &[i64; 2]) -> (String, Range<i64>) {
    ("alert".into(), *opened_ms..*cleared_ms)
}

pub(super) fn shading(series: &[&Series], times: &Range<i64>) -> String {
    let lost = series.iter().flat_map(|series| &series.losses).filter_map(|loss| loss.times);
    let alerts = series.iter().flat_map(|series| &series.alerts).map(alert_band);
    draw(lost.map(|[first_ms, last_ms]| ("loss".into(), first_ms..last_ms)).chain(alerts), times)
}

fn draw(bands: impl Iterator<Item = (String, Range<i64>)>, times: &Range<i64>) -> String {
    let place = |time_ms: i64| {
        ((time_ms - times.start) as f64 / (times.end - times.start) as f64).clamp(0.0, 1.0) * WIDTH
    };
    let rectangles = String::from_iter(bands.map(|(class, band)| {
        let (left, width) =
            (place(band.start), (place(band.end) - place(band.start)).max(NARROWEST));
        format!(r#"<rect class="{class}" x="{left:.1}" width="{width:.1}" height="1"/>"#)
    }));
    format!(r#"<svg viewBox="0 0 {WIDTH} 1" preserveAspectRatio="none">{rectangles}</svg>"#)
}
