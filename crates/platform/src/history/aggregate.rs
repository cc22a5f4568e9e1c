//! Folds readings and rollups, given in order, into one point per window.

use std::ops::Range;

use muster_model::{
    Json, Value,
    history::{Aggregate, HistoryPage},
    rollup::Summary,
};

use super::windows::Windows;

pub struct Aggregator<'a> {
    aggregate: Aggregate,
    windows: &'a Windows,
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
    readings: Option<Summary>,
}

impl<'a> Aggregator<'a> {
    pub fn new(aggregate: Aggregate, windows: &'a Windows, limit: usize) -> Self {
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

    /// It counts towards the window in which it starts. False once the page is full.
    pub fn add(&mut self, summary: Summary) -> bool {
        if self.aggregate == Aggregate::Twa {
            self.hold_until(summary.first_ms);
            if summary.last_ms > summary.first_ms
                && let Some(window) = self.window_at(summary.first_ms)
            {
                let length_ms = summary.last_ms.abs_diff(summary.first_ms);
                window.weigh(summary.held_mean(), length_ms, summary.area);
            }
            self.hold_from(summary.last_ms, &summary.last);
        } else if let Some(window) = self.window_at(summary.first_ms) {
            window.weigh(summary.mean(), summary.count, summary.sum);
            match &mut window.readings {
                Some(readings) => readings.extend(summary),
                None => window.readings = Some(summary),
            }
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
            let length_ms = until_ms.abs_diff(from_ms);
            window.weigh(number, length_ms, number * length_ms as f64);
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
    fn weigh(&mut self, mean: f64, weight: u64, total: f64) {
        self.weight += weight;
        self.sum += total;
        let share = weight as f64 / self.weight as f64;
        self.mean = self.mean * (1.0 - share) + mean * share;
    }

    fn result(&self, aggregate: Aggregate) -> Json {
        match (aggregate, &self.readings) {
            (Aggregate::Count, _) => self.weight.into(),
            // The running mean rounds more, and serves only where the sum has overflowed.
            (Aggregate::Mean | Aggregate::Twa, _) => {
                if self.sum.abs() < f64::MAX { self.sum / self.weight as f64 } else { self.mean }
                    .into()
            }
            (Aggregate::Sum, Some(Summary { last: Value::Int(_), whole_sum, .. })) => {
                i64::try_from(*whole_sum).map_or_else(|_| self.sum.into(), Json::from)
            }
            (Aggregate::Sum, _) => self.sum.into(),
            (Aggregate::Min, Some(readings)) => readings.min.to_json(),
            (Aggregate::Max, Some(readings)) => readings.max.to_json(),
            (Aggregate::Last, Some(readings)) => readings.last.to_json(),
            (_, None) => Json::Null,
        }
    }
}
