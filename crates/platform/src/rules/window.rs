//! A property's recent readings, in a few slices so that memory does not grow with their rate.

use std::collections::VecDeque;

use muster_model::{
    rule::Measure,
    time::{MINUTE_MS, SECOND_MS},
};
use serde::{Deserialize, Serialize};

const SLICES: i64 = 20;

/// A time and a value.
type Point = (i64, f64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Window {
    pub property: String,
    pub seconds: u32,
    began_ms: i64,
    slices: VecDeque<Slice>,
    newest: Point,
    before_newest: Option<Point>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Slice {
    first: Point,
    last_ms: i64,
    count: u32,
    sum: f64,
    min: f64,
    max: f64,
}

impl Slice {
    fn of((time_ms, value): Point) -> Self {
        Self {
            first: (time_ms, value),
            last_ms: time_ms,
            count: 1,
            sum: value,
            min: value,
            max: value,
        }
    }
}

impl Window {
    pub fn new(property: &str, seconds: u32, first: Point) -> Self {
        Self {
            property: property.into(),
            seconds,
            began_ms: first.0,
            slices: [Slice::of(first)].into(),
            newest: first,
            before_newest: None,
        }
    }

    fn length_ms(&self) -> i64 {
        i64::from(self.seconds) * SECOND_MS
    }

    pub fn add(&mut self, (time_ms, value): Point) {
        let length_ms = self.length_ms();
        self.slices.retain(|slice| slice.last_ms > time_ms - length_ms);
        match self.slices.back_mut() {
            Some(slice) if time_ms - slice.first.0 < length_ms / SLICES => {
                (slice.last_ms, slice.count) = (time_ms, slice.count.saturating_add(1));
                // JSON cannot hold an infinity.
                slice.sum = (slice.sum + value).clamp(f64::MIN, f64::MAX);
                (slice.min, slice.max) = (slice.min.min(value), slice.max.max(value));
            }
            _ => self.slices.push_back(Slice::of((time_ms, value))),
        }
        if time_ms > self.newest.0 {
            self.before_newest = Some(self.newest);
        }
        self.newest = (time_ms, value);
    }

    /// Until then a count or a sum is low only because the window is young.
    pub fn is_full(&self, now_ms: i64) -> bool {
        now_ms - self.began_ms >= self.length_ms()
    }

    pub fn measure(&self, measure: Measure, now_ms: i64) -> Option<f64> {
        let slices =
            || self.slices.iter().filter(|slice| slice.last_ms > now_ms - self.length_ms());
        let count = || slices().map(|slice| f64::from(slice.count)).sum::<f64>();
        let sum = || slices().fold(0.0, |sum, slice| sum + slice.sum);
        let measured = match measure {
            Measure::Count => count().abs(),
            Measure::Sum => sum(),
            Measure::Mean => slices().next().map(|_| sum() / count())?,
            Measure::Min => slices().map(|slice| slice.min).reduce(f64::min)?,
            Measure::Max => slices().map(|slice| slice.max).reduce(f64::max)?,
            Measure::Rate => {
                let Some(oldest) = slices().next().map(|slice| slice.first) else {
                    return Some(0.0);
                };
                // A device may report less often than the window is long.
                let (from_ms, from) =
                    if oldest.0 < self.newest.0 { oldest } else { self.before_newest? };
                // Over a moment, any noise would be a steep slope.
                let over_ms = (self.newest.0 - from_ms).max(self.length_ms() / 2);
                (self.newest.1 - from) * MINUTE_MS as f64 / over_ms as f64
            }
        };
        Some(measured.clamp(f64::MIN, f64::MAX))
    }
}
