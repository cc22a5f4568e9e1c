//! Times of day and days of the week, on the clock of a rule's zone.

use std::{fmt, str::FromStr};

use jiff::{
    Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};
use serde::{Deserialize, Serialize};

use crate::{Problem, excerpt};

/// Written as `22:00`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeOfDay(Time);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    #[cfg_attr(feature = "openapi", schema(value_type = String, example = "22:00"))]
    pub at: TimeOfDay,
    /// Every day unless given.
    #[serde(default)]
    pub days: Vec<Day>,
}

/// Outside them a rule does not fire. It still clears.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ActiveHours {
    #[cfg_attr(feature = "openapi", schema(value_type = String, example = "08:00"))]
    pub from: TimeOfDay,
    /// Exclusive. Unless it is after `from`, it is on the next day.
    #[cfg_attr(feature = "openapi", schema(value_type = String, example = "18:00"))]
    pub to: TimeOfDay,
    /// The days on which they start. Every day unless given.
    #[serde(default)]
    pub days: Vec<Day>,
}

impl Day {
    pub const ALL: [Self; 7] =
        [Self::Mon, Self::Tue, Self::Wed, Self::Thu, Self::Fri, Self::Sat, Self::Sun];
}

fn includes(days: &[Day], date: Date) -> bool {
    days.is_empty() || days.iter().any(|day| *day as i8 == date.weekday().to_monday_zero_offset())
}

impl Schedule {
    /// A time that the clocks skip comes that much later, and one that they repeat comes once.
    pub fn next_after(&self, time_ms: i64, zone: &TimeZone) -> Option<i64> {
        let today = zone.to_datetime(Timestamp::from_millisecond(time_ms).ok()?).date();
        let dates = std::iter::successors(today.yesterday().ok(), |date| date.tomorrow().ok());
        (dates.take(10).filter(|date| includes(&self.days, *date)))
            .filter_map(|date| zone.to_timestamp(date.to_datetime(self.at.0)).ok())
            .map(Timestamp::as_millisecond)
            .find(|due_ms| *due_ms > time_ms)
    }
}

impl ActiveHours {
    pub fn contain(&self, time_ms: i64, zone: &TimeZone) -> bool {
        let Ok(time) = Timestamp::from_millisecond(time_ms) else { return false };
        let (local, from, to) = (zone.to_datetime(time), self.from.0, self.to.0);
        if local.time() >= from {
            (to <= from || local.time() < to) && includes(&self.days, local.date())
        } else {
            let began = local.date().yesterday();
            to <= from && local.time() < to && began.is_ok_and(|date| includes(&self.days, date))
        }
    }
}

impl FromStr for TimeOfDay {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        Time::strptime("%H:%M", text.trim()).map(Self).map_err(|_| {
            Problem::invalid(format!("{} is not a time of day from 00:00 to 23:59", excerpt(text)))
        })
    }
}

impl TryFrom<String> for TimeOfDay {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:02}:{:02}", self.0.hour(), self.0.minute())
    }
}

impl From<TimeOfDay> for String {
    fn from(time: TimeOfDay) -> Self {
        time.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    fn ms(text: &str) -> i64 {
        text.parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn a_schedule_comes_once_on_each_of_its_days_when_the_clocks_change() {
        let next = |at: &str, days: &[Day], after| {
            let schedule = Schedule { at: at.parse().unwrap(), days: days.into() };
            schedule.next_after(ms(after), &berlin()).unwrap()
        };
        assert_eq!(next("2:30", &[], "2026-03-29T00:00+01"), ms("2026-03-29T03:30+02"));
        assert_eq!(next("02:30", &[], "2026-10-25T00:00+02"), ms("2026-10-25T02:30+02"));
        assert_eq!(next("02:30", &[], "2026-10-25T02:30+02"), ms("2026-10-26T02:30+01"));
        assert_eq!(next("22:00", &[Day::Fri], "2026-10-23T22:00+02"), ms("2026-10-30T22:00+01"));
    }

    #[test]
    fn hours_that_pass_midnight_belong_to_the_day_they_start_on() {
        let [from, to] = ["22:00", "06:00"].map(|time| time.parse().unwrap());
        let night = ActiveHours { from, to, days: vec![Day::Fri] };
        let times = ["23T05:00", "23T21:59", "23T22:00", "24T05:59", "24T06:00", "24T23:00"];
        let active = times.map(|time| night.contain(ms(&format!("2026-10-{time}+02")), &berlin()));
        assert_eq!(active, [false, false, true, true, false, false]);
    }
}
