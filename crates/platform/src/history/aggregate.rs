//! Folds readings, given in order, into one point per window.

use std::ops::Range;

use muster_model::{
    Json, Value,
    history::{Aggregate, HistoryPage},
};

use super::windows::Windows;

pub struct Aggregator {
    aggregate: Aggregate,
    windows: Windows,
    limit: usize,
    page: HistoryPage,
    open: Option<Window>,
    /// For `twa`: the value that holds, and how far it has been counted.
    held: Option<(i64, f64)>,
}

#[derive(Default)]
struct Window {
    times: Range<i64>,
    /// Readings, or for `twa` milliseconds.
    weight: u64,
    mean: f64,
    sum: f64,
    /// Kept beside `sum`, because a float would round a counter's last digits.
    whole_sum: i128,
    chosen: Option<Value>,
}

impl Aggregator {
    pub fn new(aggregate: Aggregate, windows: Windows, limit: usize) -> Self {
        Self {
            aggregate,
            windows,
            limit,
            page: HistoryPage { points: Vec::new(), next: None },
            open: None,
            held: None,
        }
    }

    pub fn hold_from(&mut self, time_ms: i64, value: &Value) {
        self.held = value.as_number().map(|number| (time_ms, number));
    }

    /// False once the page is full.
    pub fn add(&mut self, time_ms: i64, value: Value) -> bool {
        let aggregate = self.aggregate;
        if aggregate == Aggregate::Twa {
            self.hold_until(time_ms);
            self.hold_from(time_ms, &value);
        } else if let Some(window) = self.window_at(time_ms) {
            window.add(aggregate, value);
        }
        self.page.next.is_none()
    }

    pub fn finish(mut self, hold_until_ms: i64) -> HistoryPage {
        self.hold_until(hold_until_ms);
        self.close_window();
        self.page
    }

    fn hold_until(&mut self, end_ms: i64) {
        while let Some((from_ms, number)) = self.held.filter(|(from_ms, _)| *from_ms < end_ms)
            && let Some(window) = self.window_at(from_ms)
        {
            let until_ms = end_ms.min(window.times.end);
            window.weigh(number, until_ms.abs_diff(from_ms));
            self.held = Some((until_ms, number));
        }
    }

    /// `None` if that window belongs to the next page.
    fn window_at(&mut self, time_ms: i64) -> Option<&mut Window> {
        if self.page.next.is_none()
            && self.open.as_ref().is_none_or(|open| time_ms >= open.times.end)
        {
            self.close_window();
            let times = self.windows.around(time_ms);
            if self.page.points.len() >= self.limit {
                self.page.next = Some(times.start.to_string());
            } else {
                self.open = Some(Window { times, ..Window::default() });
            }
        }
        self.open.as_mut()
    }

    fn close_window(&mut self) {
        self.page.points.extend(
            self.open.take().map(|window| (window.times.start, window.result(self.aggregate))),
        );
    }
}

impl Window {
    fn add(&mut self, aggregate: Aggregate, value: Value) {
        self.weigh(value.as_number().unwrap_or(0.0), 1);
        if let Value::Int(number) = value {
            self.whole_sum += i128::from(number);
        }
        let is_below = |a: &Value, b: &Value| match (a, b) {
            (Value::Int(a), Value::Int(b)) => a < b,
            _ => a.as_number() < b.as_number(),
        };
        match (aggregate, &self.chosen) {
            (Aggregate::Min, Some(least)) if !is_below(&value, least) => {}
            (Aggregate::Max, Some(most)) if !is_below(most, &value) => {}
            _ => self.chosen = Some(value),
        }
    }

    fn weigh(&mut self, number: f64, weight: u64) {
        self.weight += weight;
        self.sum += number * weight as f64;
        let share = weight as f64 / self.weight as f64;
        self.mean = self.mean * (1.0 - share) + number * share;
    }

    fn result(&self, aggregate: Aggregate) -> Json {
        match (aggregate, &self.chosen) {
            (Aggregate::Count, _) => self.weight.into(),
            // The running mean rounds more, and serves only where the sum has overflowed.
            (Aggregate::Mean | Aggregate::Twa, _) => {
                if self.sum.is_finite() { self.sum / self.weight as f64 } else { self.mean }.into()
            }
            (Aggregate::Sum, Some(Value::Int(_))) => {
                i64::try_from(self.whole_sum).map_or_else(|_| self.sum.into(), Json::from)
            }
            (Aggregate::Sum, _) => self.sum.into(),
            (Aggregate::Min | Aggregate::Max | Aggregate::Last, chosen) => {
                chosen.as_ref().map_or(Json::Null, Value::to_json)
            }
        }
    }
}
