//! A chart's worth of one property.

use std::{collections::BTreeSet, ops::Range};

use muster_model::{
    DeviceAddress, Problem, Value,
    history::{ChartQuery, Series, Spread},
    limits,
    rollup::{Level, Summary},
};
use muster_store::{alerts, ledger};

use super::walk::Walk;
use crate::{Actor, Platform, Result, registry::Known};

const USUAL_POINTS: u32 = 360;
const MOST_SHADINGS: usize = 200;

impl Platform {
    pub async fn series(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        query: &ChartQuery,
        times: Range<i64>,
    ) -> Result<Series> {
        let device = self.find_device(actor, address).await?;
        let (name, property) = device.product.declared(&query.property)?;
        if !property.kind.is_rolled_up() {
            return Err(Problem::invalid(format!("\"{name}\" is text, which cannot be drawn")));
        }
        let points = query.points.unwrap_or(USUAL_POINTS);
        if !(1..=limits::CHART_POINTS).contains(&points) {
            return Err(Problem::invalid(format!(
                "points must be from 1 to {}",
                limits::CHART_POINTS
            )));
        }
        let (level, window_ms) = resolution((times.end - times.start) / i64::from(points));
        self.feed.catch_up(&self.feed.history).await;
        let mut windows = self.windows_of(&device, name, times.clone(), level, window_ms).await?;
        // A retention that was lengthened has a start where only coarser levels have anything.
        for coarser in Level::ALL.into_iter().filter(|coarser| Some(*coarser) > level) {
            let until_ms =
                windows.first().map_or(times.end, |first| coarser.around(first.first_ms).start);
            if until_ms - times.start >= coarser.length_ms() {
                let earlier =
                    self.windows_of(&device, name, times.start..until_ms, Some(coarser), window_ms);
                windows.splice(..0, earlier.await?);
            }
        }
        if !property.kind.is_number() {
            windows =
                self.with_held_states(&device, name, times.clone(), window_ms, windows).await?;
        }
        let points =
            Vec::from_iter(windows.iter().filter_map(|window| spread(window, &property.values)));
        let mut pauses =
            Vec::from_iter(points.windows(2).map(|pair| pair[1].time_ms - pair[0].time_ms));
        pauses.sort_unstable();
        // A device that reports rarely is not away between its reports.
        let usual_ms = pauses.get(pauses.len() / 2).map_or(0, |pause_ms| 4 * pause_ms);
        Ok(Series {
            window_ms,
            silence_ms: device.product.silence_limit_ms().max(usual_ms).max(2 * window_ms),
            points,
            alerts: alerts::query::spans(&self.db, device.id(), name, &times, MOST_SHADINGS)
                .await?,
            losses: ledger::losses_in(&self.db, device.id(), times, MOST_SHADINGS).await?,
        })
    }

    /// A state that is only reported when it changes still holds while its device is online.
    async fn with_held_states(
        &self,
        device: &Known,
        property: &str,
        times: Range<i64>,
        window_ms: i64,
        reported: Vec<Summary>,
    ) -> Result<Vec<Summary>> {
        let mut starts = BTreeSet::new();
        let add = |online: Range<i64>| {
            let next_ms = |start_ms: &i64| Some((start_ms / window_ms + 1) * window_ms);
            let each = std::iter::successors(Some(online.start), next_ms);
            starts.extend(each.take_while(|start_ms| *start_ms < online.end));
        };
        self.visit_online(device, self.watched_part(device, times.clone()), add).await?;
        if starts.is_empty() {
            return Ok(reported);
        }
        let mut state = self.value_before(device, property, times.start).await?;
        let (mut reported, mut windows) = (reported.into_iter().peekable(), Vec::<Summary>::new());
        for start_ms in starts {
            let window = start_ms / window_ms;
            while let Some(summary) = reported.next_if(|next| next.first_ms / window_ms <= window) {
                state = Some(summary.last.clone());
                windows.push(summary);
            }
            if windows.last().is_none_or(|last| last.last_ms / window_ms < window) {
                windows.extend(state.clone().map(|state| Summary::of(start_ms, state)));
            }
        }
        windows.extend(reported);
        Ok(windows)
    }

    async fn windows_of(
        &self,
        device: &Known,
        property: &str,
        times: Range<i64>,
        level: Option<Level>,
        window_ms: i64,
    ) -> Result<Vec<Summary>> {
        let mut windows = Vec::<Summary>::new();
        let visit = &mut |summary: Summary| {
            match windows.last_mut() {
                Some(last) if last.first_ms / window_ms == summary.first_ms / window_ms => {
                    last.extend(summary)
                }
                _ => windows.push(summary),
            }
            true
        };
        let walk = Walk { platform: self, device, property, fits: &|_| true, visit };
        walk.run(times, level, Some(Level::Day)).await?;
        Ok(windows)
    }
}

/// Somewhat fewer points than were asked for are better than reading a level with many times more.
fn resolution(wanted_ms: i64) -> (Option<Level>, i64) {
    let level = Level::ALL.into_iter().rev().find(|level| level.length_ms() * 2 / 5 <= wanted_ms);
    let unit_ms = level.map_or(1, Level::length_ms);
    (level, ((wanted_ms + unit_ms / 2) / unit_ms).max(1) * unit_ms)
}

fn spread(window: &Summary, choices: &[String]) -> Option<Spread> {
    let time_ms = window.last_ms;
    if let Value::Text(text) = &window.last {
        let last = choices.iter().position(|choice| choice == text)? as f64;
        return Some(Spread { time_ms, min: last, mean: last, max: last, last });
    }
    let [min, max, last] = [&window.min, &window.max, &window.last].map(Value::as_number);
    Some(Spread { time_ms, min: min?, mean: window.mean(), max: max?, last: last? })
}
