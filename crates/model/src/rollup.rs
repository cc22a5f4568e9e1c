//! What is kept of a minute, an hour or a day of one property after its readings have expired.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    Problem, Value, limits,
    time::{DAY_MS, HOUR_MS, MINUTE_MS},
};

/// Windows follow UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Minute,
    Hour,
    Day,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Minute, Self::Hour, Self::Day];

    pub fn length_ms(self) -> i64 {
        [MINUTE_MS, HOUR_MS, DAY_MS][self as usize]
    }

    /// `None` stands for raw readings.
    pub fn finer(self) -> Option<Self> {
        [None, Some(Self::Minute), Some(Self::Hour)][self as usize]
    }

    pub fn around(self, time_ms: i64) -> Range<i64> {
        let start_ms = time_ms - time_ms.rem_euclid(self.length_ms());
        start_ms..start_ms + self.length_ms()
    }
}

/// One or more readings in a row. It says nothing of the time before the first or after the last,
/// so a late reading changes only the windows that it falls in.
///
/// It is stored by position: a release may change nothing here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub first_ms: i64,
    pub last_ms: i64,
    pub count: u64,
    pub min: Value,
    pub max: Value,
    pub last: Value,
    pub sum: f64,
    /// Of integers, because a float would round a counter's last digits.
    pub whole_sum: i128,
    /// Each value times the milliseconds for which it held.
    pub area: f64,
}

impl Summary {
    pub fn of(time_ms: i64, value: Value) -> Self {
        // Only numbers have extremes, and a text may be long.
        let extreme = || value.as_number().map_or(Value::Bool(false), |_| value.clone());
        Self {
            first_ms: time_ms,
            last_ms: time_ms,
            count: 1,
            min: extreme(),
            max: extreme(),
            sum: value.as_number().unwrap_or(0.0),
            whole_sum: if let Value::Int(number) = value { number.into() } else { 0 },
            area: 0.0,
            last: value,
        }
    }

    pub fn extend(&mut self, later: Self) {
        let held = self.last.as_number().unwrap_or(0.0) * (later.first_ms - self.last_ms) as f64;
        self.area += held + later.area;
        self.count += later.count;
        self.sum += later.sum;
        self.whole_sum += later.whole_sum;
        if is_below(&later.min, &self.min) {
            self.min = later.min;
        }
        if is_below(&self.max, &later.max) {
            self.max = later.max;
        }
        (self.last_ms, self.last) = (later.last_ms, later.last);
    }

    pub fn mean(&self) -> f64 {
        self.within_extremes(self.sum / self.count as f64)
    }

    /// The time-weighted mean from the first reading to the last.
    pub fn held_mean(&self) -> f64 {
        self.within_extremes(self.area / (self.last_ms - self.first_ms).max(1) as f64)
    }

    /// A sum of huge readings can overflow.
    fn within_extremes(&self, mean: f64) -> f64 {
        let [least, most] = [&self.min, &self.max].map(|value| value.as_number().unwrap_or(0.0));
        mean.max(least).min(most)
    }
}

fn is_below(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => a < b,
        _ => a.as_number() < b.as_number(),
    }
}

/// For how many days a product's history is kept. What is not given is kept at least as long as the level before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Retention {
    /// The server's `--retention-days` unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_days: Option<u32>,
    /// 90 unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minute_days: Option<u32>,
    /// 730 unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hour_days: Option<u32>,
    /// 3,650 unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub day_days: Option<u32>,
}

impl Retention {
    fn given(&self) -> [Option<u32>; 4] {
        [self.raw_days, self.minute_days, self.hour_days, self.day_days]
    }

    /// Of raw readings for `None`.
    pub fn days(&self, level: Option<Level>, server_days: u32) -> u32 {
        let levels = self.given().into_iter().zip([server_days, 90, 730, 3_650]);
        let reaching = levels.take(level.map_or(1, |level| level as usize + 2));
        reaching.fold(0, |finer, (given, usual)| given.unwrap_or(usual).max(finer))
    }

    pub fn validate(&self) -> Result<(), Problem> {
        let given = || self.given().into_iter().flatten();
        if given().any(|days| !(1..=limits::RETENTION_DAYS).contains(&days)) {
            let most = limits::RETENTION_DAYS;
            return Err(Problem::invalid(format!("a retention must be from 1 to {most} days")));
        }
        if !given().is_sorted() {
            return Err(Problem::invalid(
                "each retention must be at least as long as the finer one: raw, minutes, hours, days",
            ));
        }
        Ok(())
    }
}
