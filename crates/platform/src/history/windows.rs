//! Windows that follow a zone's clock, so that a day can have 23 or 25 hours.

use std::ops::Range;

use jiff::{Timestamp, tz::TimeZone};
use muster_model::{
    rollup::Level,
    time::{HOUR_MS, SECOND_MS},
};

pub struct Windows {
    pub every_ms: i64,
    pub zone: TimeZone,
}

impl Windows {
    /// The coarsest level whose windows line up with these now, and the coarsest that is no longer than they are.
    pub fn levels(&self, now_ms: i64) -> [Option<Level>; 2] {
        [self.offset_ms(now_ms), 0].map(|offset_ms| {
            let divides = |level: &Level| {
                [self.every_ms, offset_ms].iter().all(|ms| ms % level.length_ms() == 0)
            };
            Level::ALL.into_iter().rev().find(divides)
        })
    }

    fn offset_ms(&self, time_ms: i64) -> i64 {
        Timestamp::from_millisecond(time_ms)
            .map_or(0, |time| i64::from(self.zone.to_offset(time).seconds()) * SECOND_MS)
    }

    pub fn around(&self, time_ms: i64) -> Range<i64> {
        let offset_ms = self.offset_ms(time_ms);
        let local_start_ms = time_ms + offset_ms - (time_ms + offset_ms).rem_euclid(self.every_ms);
        let [start_ms, end_ms] = [local_start_ms, local_start_ms + self.every_ms].map(|local_ms| {
            // Short windows go by the offset, so that the hour that autumn repeats is two windows.
            (self.every_ms > HOUR_MS)
                .then(|| self.instant_of(local_ms))
                .flatten()
                .unwrap_or(local_ms - offset_ms)
        });
        start_ms.min(time_ms)..end_ms.max(time_ms + 1)
    }

    fn instant_of(&self, local_ms: i64) -> Option<i64> {
        let local = TimeZone::UTC.to_datetime(Timestamp::from_millisecond(local_ms).ok()?);
        Some(self.zone.to_timestamp(local).ok()?.as_millisecond())
    }
}

#[cfg(test)]
mod tests {
    use muster_model::time::{DAY_MS, rfc3339};

    use super::*;

    fn around(zone: &str, every_ms: i64, time: &str) -> [String; 2] {
        let window = Windows { every_ms, zone: TimeZone::get(zone).unwrap() }
            .around(time.parse::<Timestamp>().unwrap().as_millisecond());
        [window.start, window.end].map(rfc3339)
    }

    #[test]
    fn days_follow_the_clock_when_it_changes() {
        assert_eq!(
            around("Europe/Berlin", DAY_MS, "2025-03-30T12:00Z"),
            ["2025-03-29T23:00:00Z", "2025-03-30T22:00:00Z"]
        );
        assert_eq!(
            around("Europe/Berlin", DAY_MS, "2025-10-25T22:30Z"),
            ["2025-10-25T22:00:00Z", "2025-10-26T23:00:00Z"]
        );
    }

    #[test]
    fn the_repeated_hour_is_two_windows() {
        assert_eq!(
            around("Europe/Berlin", HOUR_MS, "2025-10-26T00:30Z"),
            ["2025-10-26T00:00:00Z", "2025-10-26T01:00:00Z"]
        );
        assert_eq!(
            around("Europe/Berlin", HOUR_MS, "2025-10-26T01:30Z"),
            ["2025-10-26T01:00:00Z", "2025-10-26T02:00:00Z"]
        );
    }

    #[test]
    fn hours_start_on_the_half_hour_in_india() {
        assert_eq!(
            around("Asia/Kolkata", HOUR_MS, "2025-01-01T10:00Z"),
            ["2025-01-01T09:30:00Z", "2025-01-01T10:30:00Z"]
        );
    }
}
