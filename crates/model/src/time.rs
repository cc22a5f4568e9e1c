//! Reading the times that devices and people write, and fixing a record's time.

use jiff::{Timestamp, civil, tz::TimeZone};

use crate::{Json, excerpt, limits};

pub const SECOND_MS: i64 = 1_000;
pub const MINUTE_MS: i64 = 60 * SECOND_MS;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// Below this a number is seconds: as milliseconds it would be 1973, as seconds the year 5138.
const SECONDS_BELOW: i64 = 100_000_000_000;

/// Tells seconds, milliseconds, microseconds and nanoseconds apart by size.
pub fn integer_to_ms(number: i64) -> i64 {
    match number {
        ..SECONDS_BELOW => number.saturating_mul(1_000),
        SECONDS_BELOW..100_000_000_000_000 => number,
        100_000_000_000_000..100_000_000_000_000_000 => number / 1_000,
        _ => number / 1_000_000,
    }
}

fn float_to_ms(number: f64) -> i64 {
    if number < SECONDS_BELOW as f64 {
        (number * 1_000.0).round() as i64
    } else {
        integer_to_ms(number as i64)
    }
}

/// Reads a number or RFC 3339 text. Text with no offset is read in `zone`.
pub fn parse(time: &Json, zone: Option<&TimeZone>) -> Result<i64, String> {
    match time {
        Json::String(text) => parse_text(text.trim(), zone),
        other => (other.as_i64().map(integer_to_ms).or_else(|| other.as_f64().map(float_to_ms)))
            .ok_or_else(|| "is neither a number nor text".to_owned()),
    }
}

fn parse_text(text: &str, zone: Option<&TimeZone>) -> Result<i64, String> {
    if let Ok(number) = text.parse::<serde_json::Number>() {
        return parse(&number.into(), zone);
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(time.as_millisecond());
    }
    let unreadable = |_| format!("{} is neither Unix time nor RFC 3339", excerpt(text));
    let local: civil::DateTime = text.parse().map_err(unreadable)?;
    let zone = zone.ok_or_else(|| {
        format!("{} has no offset, and the product has no timeZone", excerpt(text))
    })?;
    zone.to_timestamp(local).map(Timestamp::as_millisecond).map_err(unreadable)
}

pub fn rfc3339(time_ms: i64) -> String {
    Timestamp::from_millisecond(time_ms)
        .map_or_else(|_| time_ms.to_string(), |time| time.to_string())
}

pub fn is_plausible(time_ms: i64, receipt_ms: i64) -> bool {
    (limits::EARLIEST_TIME_MS..=receipt_ms + limits::CLOCK_LEAD_MS).contains(&time_ms)
}

/// What a sender says about when a record was measured.
#[derive(Debug, Default)]
pub struct Claim<'a> {
    pub timestamp: Option<&'a Json>,
    pub received_at: Option<&'a Json>,
    pub replayed: bool,
}

/// A record's time, fixed once at ingest.
#[derive(Debug, PartialEq)]
pub struct Fixed {
    pub time_ms: i64,
    /// The time came with the record, so a repeat of it has the same one.
    pub is_own: bool,
    pub bad_clock: bool,
    pub late: bool,
    /// Why a time could not be read.
    pub notice: Option<String>,
}

impl Claim<'_> {
    pub fn fix(&self, receipt_ms: i64, zone: Option<&TimeZone>) -> Fixed {
        let mut fixed = Fixed {
            time_ms: receipt_ms,
            is_own: false,
            bad_clock: false,
            late: false,
            notice: None,
        };
        for (field, time) in [("timestamp", self.timestamp), ("receivedAt", self.received_at)] {
            match time.map(|time| parse(time, zone)) {
                None => continue,
                Some(Ok(time_ms)) if is_plausible(time_ms, receipt_ms) => {
                    (fixed.time_ms, fixed.is_own) = (time_ms, true);
                    break;
                }
                Some(Ok(_)) => {}
                Some(Err(cause)) => {
                    fixed.notice = Some(format!("{field} {cause}; stored at its time of receipt"))
                }
            }
            fixed.bad_clock = true;
        }
        fixed.late = self.replayed || fixed.time_ms < receipt_ms - limits::LATE_AFTER_MS;
        fixed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: i64 = 1_704_792_012_000;

    #[test]
    fn every_spelling_of_a_moment_gives_that_moment() {
        for time in [
            json!(NOW / 1_000),
            json!(NOW),
            json!(NOW * 1_000),
            json!(NOW * 1_000_000),
            json!(1_704_792_012.0),
            json!(NOW as f64),
            json!("1704792012000"),
            json!("2024-01-09T09:20:12Z"),
            json!("2024-01-09 18:20:12+09:00"),
        ] {
            assert_eq!(parse(&time, None), Ok(NOW), "{time}");
        }
        assert_eq!(parse(&json!(1_704_792_012.25), None), Ok(NOW + 250));
    }

    #[test]
    fn an_implausible_timestamp_falls_back_to_the_gateways_time() {
        for timestamp in [json!(120), json!(i64::MIN), json!(u64::MAX), json!(1e300), json!([])] {
            let received_at = json!(NOW - 1_000);
            let claim = Claim {
                timestamp: Some(&timestamp),
                received_at: Some(&received_at),
                replayed: false,
            };
            let fixed = claim.fix(NOW, None);
            assert_eq!((fixed.time_ms, fixed.bad_clock), (NOW - 1_000, true), "{timestamp}");
        }
    }

    #[test]
    fn a_record_is_late_after_five_minutes() {
        let is_late = |age_ms: i64| {
            Claim { timestamp: Some(&json!(NOW - age_ms)), ..Claim::default() }.fix(NOW, None).late
        };
        assert!(!is_late(300_000));
        assert!(is_late(300_001));
    }
}
