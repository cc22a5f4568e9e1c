//! The explorer's charts, and the values behind its readout.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{components::Chart, error::AppError};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    pub from_ms: i64,
    pub to_ms: i64,
    /// One for each unit, then a timeline for each switch or enum.
    pub charts: Vec<Chart>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// As the URL names it.
    pub key: String,
    pub title: String,
    pub class: String,
    /// Its declared losses, or why it cannot be shown.
    pub note: String,
    readings: Vec<(i64, String)>,
    silence_ms: i64,
    /// A state holds until the next, so the nearest reading may not be the true one.
    holds: bool,
}

impl Line {
    /// With no time, the last.
    pub fn reading_at(&self, time_ms: Option<i64>) -> String {
        let found = match time_ms {
            None => self.readings.last(),
            Some(time_ms) => {
                let reach_ms = if self.holds { self.silence_ms } else { self.silence_ms / 2 };
                let near = |(at_ms, _): &&(i64, String)| {
                    (at_ms - time_ms).abs() <= reach_ms && (!self.holds || *at_ms <= time_ms)
                };
                self.readings.iter().filter(near).min_by_key(|(at_ms, _)| at_ms.abs_diff(time_ms))
            }
        };
        found.map_or("No reading".into(), |(_, text)| text.clone())
    }
}

#[server(prefix = "/ui", endpoint = "explore")]
pub async fn explore(
    #[server(default)] series: String,
    length_ms: i64,
    #[server(default)] from: String,
    #[server(default)] to: String,
) -> Result<Exploration, AppError> {
    use muster_model::{Problem, history::TimeQuery, limits};

    use crate::server::{comma_list, given, signed_in};

    let ((platform, actor), keys) = (signed_in()?, comma_list(&series));
    let now_ms = platform.clock.now_ms();
    let from = given(from).or(Some(now_ms.saturating_sub(length_ms).to_string()));
    let times = TimeQuery { from, to: given(to) }.times(now_ms + 1)?;
    let times = times.start..times.end.max(times.start + 1);
    if keys.len() > limits::EXPLORER_SERIES {
        let most = limits::EXPLORER_SERIES;
        return Err(Problem::invalid(format!(
            "the explorer shows at most {most} series: remove one"
        ))
        .into());
    }
    let (mut lines, mut read) = (Vec::new(), Vec::new());
    for (place, key) in keys.into_iter().enumerate() {
        lines.push(match drawing::read(&platform, &actor, &key, times.clone()).await {
            Ok((title, property, series)) => {
                let line = drawing::line(key, title.clone(), place, &property, &series);
                read.push((place, title, property, series));
                line
            }
            Err(problem) => Line {
                title: key.clone(),
                key,
                note: AppError(problem).sentence(),
                ..Line::default()
            },
        });
    }
    let (mut numbers, states): (Vec<_>, Vec<_>) =
        read.iter().partition(|(_, _, property, _)| property.kind.is_number());
    numbers.sort_by_key(|(_, _, property, _)| {
        read.iter().position(|first| first.2.unit == property.unit)
    });
    let mut charts = Vec::new();
    for same_unit in numbers.chunk_by(|a, b| a.2.unit == b.2.unit) {
        let title =
            same_unit.first().and_then(|first| first.2.unit.clone()).unwrap_or("No unit".into());
        let named = Vec::from_iter(
            same_unit.iter().map(|(place, title, _, series)| (*place, title.as_str(), series)),
        );
        charts.push(Chart::of_numbers(title, &named, times.clone())?);
    }
    charts.extend(states.into_iter().map(|(_, title, property, series)| {
        Chart::timeline(title.clone(), property, series, times.clone(), now_ms)
    }));
    Ok(Exploration { from_ms: times.start, to_ms: times.end, charts, lines })
}

#[cfg(feature = "ssr")]
mod drawing {
    use std::ops::Range;

    use muster_model::{
        DeviceAddress, Problem,
        history::{ChartQuery, Series, Spread},
        thing::Property,
    };
    use muster_platform::{Actor, Platform};

    use super::Line;
    use crate::{components::chart::states_of, format};

    pub async fn read(
        platform: &Platform,
        actor: &Actor,
        key: &str,
        times: Range<i64>,
    ) -> Result<(String, Property, Series), Problem> {
        let (login, name) = key.split_once('/').unwrap_or((key, ""));
        let address: DeviceAddress = login.parse()?;
        let device = platform.device(actor, &address).await?;
        let property =
            platform.product(actor, address.product_key()).await?.properties.swap_remove(name);
        let property = property.ok_or_else(|| Problem::not_found("property", name))?;
        let series = platform
            .series(actor, &address, &ChartQuery { property: name.into(), points: None }, times)
            .await?;
        Ok((
            format!("{} · {}", device.title(), format::property_label(name, &property)),
            property,
            series,
        ))
    }

    pub fn line(
        key: String,
        title: String,
        place: usize,
        property: &Property,
        series: &Series,
    ) -> Line {
        let (states, holds) = (states_of(property), !property.kind.is_number());
        let text = |&Spread { min, mean, max, last, .. }: &Spread| match states.get(last as usize) {
            Some(state) => state.clone(),
            None if min == max => format::reading_with_unit(&mean.into(), property),
            None => {
                let mean = format::rounded_like(mean, max - min);
                format!(
                    "{} ({} to {})",
                    format::reading_with_unit(&mean.into(), property),
                    format::number(min),
                    format::number(max)
                )
            }
        };
        let lost = |timed: bool| {
            series
                .losses
                .iter()
                .filter(|loss| loss.times.is_some() == timed)
                .map(|loss| loss.records)
                .fold(0, u64::saturating_add)
        };
        let notes = [
            (lost(true), "records declared lost, shaded"),
            (lost(false), "records declared lost, with no times"),
        ];
        let notes = notes
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", format::count(count)));
        Line {
            key,
            title,
            class: if holds { String::new() } else { format!("s{place}") },
            note: Vec::from_iter(notes).join("; "),
            readings: series.points.iter().map(|point| (point.time_ms, text(point))).collect(),
            silence_ms: series.silence_ms,
            holds,
        }
    }
}
