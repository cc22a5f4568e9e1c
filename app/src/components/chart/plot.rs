use std::ops::Range;

use muster_model::{
    Problem,
    history::{Series, Spread},
    thing::{Property, PropertyType},
};
use plotters::prelude::*;

use super::{Chart, bands::shading};
use crate::format;

const SIZE: (u32, u32) = (2_400, 600);
const LEVELS: usize = 5;
/// The stylesheet gives each shape its colour, and knows the dots by this width.
const DOT: u32 = 6;

/// The vertical axis.
struct Scale {
    values: Range<f64>,
    labels: Vec<String>,
}

/// The names of a bool's or an enum's values, by the numbers that stand for them.
pub fn states_of(property: &Property) -> Vec<String> {
    match property.kind {
        PropertyType::Bool => {
            [false, true].map(|state| format::reading(&state.into(), property)).into()
        }
        _ => property.values.clone(),
    }
}

fn runs_of(series: &Series) -> Vec<&[Spread]> {
    series.points.chunk_by(|a, b| b.time_ms - a.time_ms <= series.silence_ms).collect()
}

fn extremes<'a>(points: impl Iterator<Item = &'a Spread>) -> Option<(f64, f64)> {
    points.map(|point| (point.min, point.max)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

const NO_READINGS: &str = "No readings in this range";

impl Chart {
    pub fn of_property(
        title: String,
        property: &Property,
        series: &Series,
        times: Range<i64>,
    ) -> Result<Self, Problem> {
        let (states, extremes) = (states_of(property), extremes(series.points.iter()));
        let unit = property.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
        let is_stepped = !states.is_empty();
        let summary = match extremes {
            None => NO_READINGS.into(),
            _ if is_stepped => String::new(),
            Some((least, most)) if least == most => format!("{}{unit}", format::number(least)),
            Some((least, most)) => {
                format!("{} to {}{unit}", format::number(least), format::number(most))
            }
        };
        let scale = match (extremes, &states[..]) {
            (None, _) | (_, []) => Scale::enclosing(extremes),
            // A switch is drawn with "on" at the top, in whichever order the model lists it.
            (_, [on, _]) if ["on", "open"].contains(&on.to_lowercase().as_str()) => {
                Scale::of_states(states).flipped()
            }
            _ => Scale::of_states(states),
        };
        let shading = shading(&[series], &times);
        let chart = Self::drawn(title, summary, scale, &[(0, runs_of(series))], times, is_stepped)?;
        let legend =
            Vec::from_iter((!series.alerts.is_empty()).then(|| ("alert".into(), "Alert".into())));
        Ok(Self { svg: shading + &chart.svg, legend, ..chart })
    }

    /// Several on one scale, each with the number of its colour and its name.
    pub fn of_numbers(
        title: String,
        lines: &[(usize, &str, &Series)],
        times: Range<i64>,
    ) -> Result<Self, Problem> {
        let extremes = extremes(lines.iter().flat_map(|(.., series)| &series.points));
        let summary = if extremes.is_none() { NO_READINGS } else { "" }.into();
        let layers =
            Vec::from_iter(lines.iter().map(|(colour, _, series)| (*colour, runs_of(series))));
        let shading = shading(&Vec::from_iter(lines.iter().map(|(.., series)| *series)), &times);
        let chart = Self::drawn(title, summary, Scale::enclosing(extremes), &layers, times, false)?;
        let legend = lines
            .iter()
            .map(|(colour, name, _)| (format!("s{colour}"), name.to_string()))
            .collect();
        Ok(Self { svg: shading + &chart.svg, legend, ..chart })
    }

    pub fn without_legend(self) -> Self {
        Self { legend: Vec::new(), ..self }
    }

    /// One count for each of the equal parts of `times`.
    pub fn of_counts(
        title: String,
        summary: String,
        counts: &[u64],
        times: Range<i64>,
    ) -> Result<Self, Problem> {
        let step_ms = (times.end - times.start) / (counts.len() as i64 - 1).max(1);
        let time_of = |place: i64| times.start + place * step_ms;
        Self::counted(
            title,
            summary,
            &Vec::from_iter((0..).map(time_of).zip(counts.iter().copied())),
            times,
        )
    }

    /// Counts at times of their own, in order.
    pub fn of_points(
        title: String,
        summary: String,
        points: &[(i64, u64)],
    ) -> Result<Self, Problem> {
        let [first_ms, last_ms] =
            [points.first(), points.last()].map(|point| point.map_or(0, |point| point.0));
        Self::counted(title, summary, points, first_ms..last_ms.max(first_ms + 1))
    }

    fn counted(
        title: String,
        summary: String,
        points: &[(i64, u64)],
        times: Range<i64>,
    ) -> Result<Self, Problem> {
        let spread = |(time_ms, count): &(i64, u64)| {
            let count = *count as f64;
            Spread { time_ms: *time_ms, min: 0.0, mean: count, max: count, last: count }
        };
        let spreads: Vec<Spread> = points.iter().map(spread).collect();
        let most = points.iter().map(|(_, count)| *count).max().unwrap_or(0).max(4);
        Self::drawn(
            title,
            summary,
            Scale::around(0.0, most as f64),
            &[(0, vec![&spreads])],
            times,
            false,
        )
    }

    fn drawn(
        title: String,
        summary: String,
        scale: Scale,
        layers: &[(usize, Vec<&[Spread]>)],
        times: Range<i64>,
        is_stepped: bool,
    ) -> Result<Self, Problem> {
        let mut svg = String::new();
        for (place, (colour, runs)) in layers.iter().enumerate() {
            let mut layer = String::new();
            draw(&mut layer, &scale, runs, &times, is_stepped, place == 0).map_err(|cause| {
                Problem::unavailable(format!("the chart could not be drawn: {cause}"))
            })?;
            svg += &layer.replacen(
                "<svg ",
                &format!("<svg class=\"s{colour}\" preserveAspectRatio=\"none\" "),
                1,
            );
        }
        Ok(Self {
            legend: Vec::new(),
            title,
            summary,
            svg,
            levels: scale.labels,
            from_ms: times.start,
            to_ms: times.end,
        })
    }
}

impl Scale {
    fn enclosing(extremes: Option<(f64, f64)>) -> Self {
        let blank = || Self { values: 0.0..1.0, labels: vec![String::new(); 2] };
        extremes.map_or_else(blank, |(least, most)| Self::around(least, most))
    }

    /// Round levels that enclose both numbers.
    fn around(least: f64, most: f64) -> Self {
        // Past this the levels themselves would overflow.
        let (least, most) = (least.clamp(-1e300, 1e300), most.clamp(-1e300, 1e300));
        let margin = if most - least > most.abs().max(1e-290) * 1e-9 {
            0.0
        } else {
            (most.abs() * 0.05).max(1.0)
        };
        let (least, most) = (least - margin, most + margin);
        let rough = (most - least) / (LEVELS - 1) as f64;
        let magnitude = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|factor| factor * magnitude)
            .find(|step| *step >= rough)
            .unwrap_or(10.0 * magnitude);
        let (bottom, top) = ((least / step).floor() as i64, (most / step).ceil() as i64);
        let labels =
            (bottom..=top).rev().map(|level| format::number(level as f64 * step)).collect();
        Self { values: bottom as f64 * step..top as f64 * step, labels }
    }

    fn flipped(mut self) -> Self {
        self.labels.reverse();
        Self { values: self.values.end..self.values.start, ..self }
    }

    fn of_states(mut states: Vec<String>) -> Self {
        states.resize(states.len().max(2), String::new());
        let values = 0.0..(states.len() - 1) as f64;
        // More labels than this would not fit, so only the ends are named.
        if states.len() > 8 {
            states.drain(1..states.len() - 1);
        }
        Self { values, labels: states.into_iter().rev().collect() }
    }
}

fn draw(
    svg: &mut String,
    scale: &Scale,
    runs: &[&[Spread]],
    times: &Range<i64>,
    is_stepped: bool,
    has_grid: bool,
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area).build_cartesian_2d(times.clone(), 0.0..1.0)?;
    let height = |value: f64| {
        ((value - scale.values.start) / (scale.values.end - scale.values.start)).clamp(0.0, 1.0)
    };
    let levels =
        (0..scale.labels.len()).map(|level| level as f64 / (scale.labels.len() - 1) as f64);
    chart.draw_series(levels.filter(|_| has_grid).map(|level| {
        PathElement::new([(times.start, level), (times.end, level)], BLACK.stroke_width(1))
    }))?;
    for (place, run) in runs.iter().enumerate() {
        let edge = |pick: fn(&Spread) -> f64| {
            run.iter().map(move |spread| (spread.time_ms, height(pick(spread))))
        };
        let mut line: Vec<(i64, f64)> =
            edge(if is_stepped { |spread| spread.last } else { |spread| spread.mean }).collect();
        if is_stepped {
            let steps = line.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]);
            line = steps.chain(line.last().copied()).collect();
        } else {
            // The band keeps a spike visible that the mean would hide.
            let band: Vec<_> =
                edge(|spread| spread.max).chain(edge(|spread| spread.min).rev()).collect();
            chart.draw_series([Polygon::new(band, BLUE.filled())])?;
        }
        let dot = line
            .last()
            .filter(|_| run.len() == 1 || place + 1 == runs.len())
            .map(|end| PathElement::new([*end, *end], BLUE.stroke_width(DOT)));
        chart.draw_series(LineSeries::new(line, BLUE.stroke_width(2)))?;
        chart.draw_series(dot)?;
    }
    area.present()
}
