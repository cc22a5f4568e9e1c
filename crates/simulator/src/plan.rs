//! A run's time, and what else holds for all of its twins.

use std::time::Duration;

use jiff::{Timestamp, fmt::temporal::Pieces, tz::Offset};
use muster_model::{
    Problem, excerpt, limits,
    simulation::{SimulationRequest, SinkKind, check_process_id, check_twins},
    time::{DAY_MS, HOUR_MS, SECOND_MS},
};
use tokio::time::Instant;

use crate::Result;

const LIVE_TICK_SECONDS: u32 = 10;

#[derive(Debug, Clone)]
pub struct Plan {
    pub process_id: String,
    /// As many as the loader has, unless given.
    pub twins: Option<usize>,
    pub seed: u64,
    pub start_ms: i64,
    pub offset: Offset,
    pub tick_ms: i64,
    pub ticks: u64,
    /// Flat out, if there is none.
    pub pace: Option<Pace>,
    /// Messages of a later virtual time would reach a server before that time has come.
    pub real_until_ms: i64,
    pub concurrency: usize,
    pub follow: Vec<String>,
    /// The real time, as both clocks read it.
    made: (Instant, i64),
}

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// Virtual seconds in a real one.
    pub speed: f64,
    /// The virtual time that is due when the plan is made. Up to it the run goes flat out.
    pub from_ms: i64,
}

fn require(holds: bool, message: String) -> Result<()> {
    if holds { Ok(()) } else { Err(Problem::invalid(message)) }
}

impl Plan {
    pub fn new(request: &SimulationRequest, sink: SinkKind, now_ms: i64) -> Result<Self> {
        check_process_id(&request.process_id)?;
        request.twins.map(check_twins).transpose()?;
        let is_live = sink == SinkKind::Mqtt;
        let tick_seconds =
            request.tick_seconds.unwrap_or(if is_live { LIVE_TICK_SECONDS } else { 3_600 });
        let speed = request.speed.unwrap_or(is_live.into());
        let concurrency = request.concurrency.unwrap_or(limits::DEFAULT_OUTSIDE_CALLS);
        let (hours, calls, followed) =
            (limits::SIMULATED_HOURS, limits::OUTSIDE_CALLS, limits::FOLLOWED_TWINS);
        require(
            request.hours > 0.0 && request.hours <= hours.into(),
            format!("hours must be above 0, and at most {hours}"),
        )?;
        require((1..=86_400).contains(&tick_seconds), "tick_seconds is from 1 to 86400".into())?;
        require(
            speed == 0.0 || (0.1..=1e9).contains(&speed),
            "speed is from 0.1 to a billion, or 0 for flat out".into(),
        )?;
        require((1..=calls).contains(&concurrency), format!("concurrency is from 1 to {calls}"))?;
        require(
            request.follow.len() <= followed,
            format!("follow names at most {followed} twins"),
        )?;

        let tick_ms = i64::from(tick_seconds) * SECOND_MS;
        let length_ms = (request.hours * HOUR_MS as f64).round().max(1.0) as u64;
        let ticks = length_ms.div_ceil(tick_ms.unsigned_abs());
        let (length_ms, second_ms) = (ticks as i64 * tick_ms, now_ms - now_ms % SECOND_MS);
        let (start_ms, offset) = match (&request.start, sink) {
            (Some(text), _) => read_start(text)?,
            (None, SinkKind::Mqtt) => (second_ms, Offset::UTC),
            (None, SinkKind::History) => (second_ms - length_ms, Offset::UTC),
            // Not the moment itself, so that a run which is repeated gives the same times.
            (None, _) => (now_ms - now_ms % DAY_MS, Offset::UTC),
        };
        require(
            sink != SinkKind::History || start_ms + length_ms - tick_ms <= now_ms,
            "history cannot lie in the future: start earlier, or leave start out".into(),
        )?;
        let follows_clock = is_live && speed == 1.0 && start_ms <= now_ms;
        Ok(Self {
            process_id: request.process_id.clone(),
            twins: request.twins,
            seed: request.seed.unwrap_or(1),
            start_ms,
            offset,
            tick_ms,
            ticks,
            pace: (speed > 0.0)
                .then_some(Pace { speed, from_ms: if follows_clock { now_ms } else { start_ms } }),
            real_until_ms: if is_live && !follows_clock { now_ms } else { i64::MAX },
            concurrency,
            follow: request.follow.clone(),
            made: (Instant::now(), now_ms),
        })
    }

    pub fn time_of(&self, tick: u64) -> i64 {
        self.start_ms + tick as i64 * self.tick_ms
    }

    /// From 0 up to 24, in the twins' local time.
    pub fn hour_of_day(&self, time_ms: i64) -> f64 {
        let local_ms = time_ms + i64::from(self.offset.seconds()) * SECOND_MS;
        local_ms.rem_euclid(DAY_MS) as f64 / HOUR_MS as f64
    }

    /// As RFC 3339.
    pub fn spell(&self, time_ms: i64) -> String {
        let time = Timestamp::from_millisecond(time_ms).unwrap_or(Timestamp::MAX);
        time.display_with_offset(self.offset).to_string()
    }

    pub fn real_now_ms(&self) -> i64 {
        self.made.1 + self.made.0.elapsed().as_millis() as i64
    }

    /// When the clock reaches a virtual time. `None` flat out.
    pub(crate) fn due(&self, time_ms: i64) -> Option<Instant> {
        let Pace { speed, from_ms } = self.pace?;
        Some(self.made.0 + Duration::from_secs_f64((time_ms - from_ms).max(0) as f64 / 1e3 / speed))
    }

    /// Where the clock stands. `None` flat out.
    pub(crate) fn paced_now_ms(&self) -> Option<i64> {
        let Pace { speed, from_ms } = self.pace?;
        Some(from_ms.saturating_add((self.made.0.elapsed().as_secs_f64() * 1e3 * speed) as i64))
    }
}

/// With no offset it is UTC, and with no time of day midnight.
fn read_start(text: &str) -> Result<(i64, Offset)> {
    let read = || {
        let pieces = Pieces::parse(text.trim()).ok()?;
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        let time =
            offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
        let is_usable = (2000..2200).contains(&pieces.date().year()) && offset.seconds() % 60 == 0;
        is_usable.then_some((time.ok()?.as_second() * SECOND_MS, offset))
    };
    read().ok_or_else(|| {
        Problem::invalid(format!(
            "start is {}: use a time from the year 2000 to 2199, such as 2030-01-31T08:00:00+01:00",
            excerpt(text)
        ))
    })
}
