//! Dates and times as people and spreadsheets write them.

use jiff::{
    civil::{Date, Time},
    fmt::strtime::BrokenDownTime,
    tz::{Offset, TimeZone},
};
use muster_model::{
    limits,
    time::{self, DAY_MS, MINUTE_MS, SECOND_MS},
};

use crate::notation::{self, readings_of};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const UNREADABLE: &str =
    "is not a date and time: write it as 2026-01-31T14:05:00Z, or as Unix time";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub ms: i64,
    /// A spreadsheet often saves only the minute.
    pub precision_ms: i64,
}

/// Reads one file's times, all with the same order of day and month.
pub struct Calendar {
    zone: Option<TimeZone>,
    has_day_first: bool,
    has_month_first: bool,
}

/// The date and the rest, in capitals.
fn split(text: &str) -> (String, String) {
    let text = text.to_uppercase().replace(['\u{A0}', '\u{202F}'], " ");
    let Some((before, _)) = text.split_once(':') else { return (text, String::new()) };
    let date = before.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let clock = text[date.len()..].replace(',', ".");
    let date = date.strip_suffix('T').unwrap_or(date);
    (date.trim_end_matches([' ', ',']).trim_end_matches(" AT").into(), clock)
}

/// The last three, since a weekday may come first.
fn parts_of(date: &str) -> Option<[&str; 3]> {
    let parts: Vec<_> = date
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|part| !part.is_empty())
        .collect();
    parts.last_chunk().copied().filter(|_| parts.len() <= 4)
}

/// As in `26-01-31`, which up to that year is as likely as 26 January 2031.
pub fn may_start_with_year(text: &str, latest: i16) -> bool {
    let (date, _) = split(text);
    let is_short =
        |parts: &[&str; 3]| parts.iter().all(|part| part.len() == 2) && parts[0] != parts[2];
    let year = parts_of(&date).filter(is_short).and_then(|[first, ..]| first.parse::<i16>().ok());
    date.contains('-') && year.is_some_and(|year| 2000 + year <= latest)
}

fn month_named(part: &str) -> Option<i8> {
    let part = part.to_lowercase();
    (1..).zip(MONTHS).find_map(|(number, name)| part.starts_with(name).then_some(number))
}

impl Calendar {
    pub fn new(zone: Option<TimeZone>) -> Self {
        Self { zone, has_day_first: false, has_month_first: false }
    }

    /// One `31/01/2026` settles what `01/02/2026` means.
    pub fn learn(&mut self, text: &str) {
        if let Some([first, second, _]) = parts_of(&split(text).0)
            && let (Ok(first @ ..=31), Ok(second)) = (first.parse::<u8>(), second.parse::<u8>())
        {
            self.has_day_first |= first > 12;
            self.has_month_first |= second > 12;
        }
    }

    pub fn read(&self, text: &str) -> Result<Moment, &'static str> {
        if let Some(number) = readings_of(text).next().filter(|_| text.matches('.').count() != 2) {
            return unix_time(text, &number);
        }
        let (date, clock) = split(text);
        let (date, (time, precision_ms, offset)) =
            (self.date(&date)?, time_of_day(&clock).ok_or(UNREADABLE)?);
        let zone = offset.map(TimeZone::fixed).or_else(|| self.zone.clone());
        let zone = zone.ok_or("has no offset: give the file's time zone, such as Europe/Berlin")?;
        let instant = zone.to_ambiguous_timestamp(date.to_datetime(time)).unambiguous();
        let instant =
            instant.map_err(|_| "falls where the clocks changed: write it with its offset")?;
        Ok(Moment { ms: instant.as_millisecond(), precision_ms })
    }

    fn date(&self, text: &str) -> Result<Date, &'static str> {
        let [a, b, c] = parts_of(text).ok_or(UNREADABLE)?;
        let [year, month, day] = match (self.has_day_first, self.has_month_first) {
            _ if month_named(a).is_some() => [c, a, b],
            _ if a.len() == 4 && a.parse::<u16>().is_ok() => [a, b, c],
            _ if month_named(b).is_some() || a == b => [c, b, a],
            (false, false) if text.contains('.') => [c, b, a],
            (true, false) => [c, b, a],
            (false, true) => [c, a, b],
            _ => return Err("could have the day or the month first: write it as 2026-01-31"),
        };
        let date = || {
            let year =
                year.parse().ok().map(|year: i16| if year < 100 { year + 2000 } else { year })?;
            let day = day.trim_end_matches(char::is_alphabetic).parse().ok()?;
            Date::new(year, month_named(month).or(month.parse().ok())?, day).ok()
        };
        date().ok_or(UNREADABLE)
    }
}

fn unix_time(text: &str, number: &str) -> Result<Moment, &'static str> {
    if number.contains(['e', 'E']) {
        return Err("has lost digits in a spreadsheet: give the column a format with no exponent");
    }
    let is_plausible = |ms: &i64| *ms >= limits::EARLIEST_TIME_MS;
    let with_fraction = || {
        readings_of(text)
            .filter_map(|number| time::parse(&number.into(), None).ok())
            .find(is_plausible)
    };
    let whole = notation::whole(text).filter(|whole| is_plausible(&time::integer_to_ms(*whole)));
    let ms = whole.map(time::integer_to_ms).or_else(with_fraction);
    let ms = ms.ok_or("is not Unix time after 2000: if it is a spreadsheet's day number, give the column a date format")?;
    Ok(Moment {
        ms,
        precision_ms: if whole.is_some_and(|whole| whole < ms) { SECOND_MS } else { 1 },
    })
}

fn time_of_day(text: &str) -> Option<(Time, i64, Option<Offset>)> {
    if text.is_empty() {
        return Some((Time::midnight(), DAY_MS, None));
    }
    let patterns = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    let (read, length) = patterns
        .into_iter()
        .find_map(|pattern| BrokenDownTime::parse_prefix(pattern, text).ok())?;
    let precision_ms = match (read.second(), read.subsec_nanosecond()) {
        (None, _) => MINUTE_MS,
        (_, None) => SECOND_MS,
        _ => 1,
    };
    let rest = text.get(length..)?.trim();
    let offset = match rest.trim_start_matches("UTC").trim_start_matches("GMT") {
        "" if rest.is_empty() => None,
        "" | "Z" => Some(Offset::UTC),
        offset => ["%:z", "%z", "%:::z"]
            .into_iter()
            .find_map(|pattern| BrokenDownTime::parse(pattern, offset).ok())?
            .offset(),
    };
    Some((read.to_time().ok()?, precision_ms, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2026-01-31T14:05:00Z
    const MOMENT: i64 = 1_769_868_300_000;

    fn read(text: &str) -> Result<Moment, &'static str> {
        let mut calendar = Calendar::new(TimeZone::get("Europe/Berlin").ok());
        calendar.learn(text);
        calendar.read(text)
    }

    #[test]
    fn every_spelling_gives_the_same_moment() {
        for (text, precision_ms) in [
            ("1769868300000", 1),
            ("1,769,868,300,000", 1),
            ("1769868300", 1_000),
            ("2026-01-31t14:05:00.000z", 1),
            ("2026-01-31 15:05:00,000", 1),
            ("2026-01-31 09:05:00 -05:00", 1_000),
            ("2026/1/31 14:05 UTC", 60_000),
            ("31.01.2026 15:05", 60_000),
            ("31/01/26 15:05:00", 1_000),
            ("1/31/2026 3:05:00 pm", 1_000),
            ("31-Jan-2026 15:05", 60_000),
            ("Saturday, January 31st, 2026, 3:05 PM", 60_000),
            ("Sat, 31 Jan 2026 14:05:00 +0000", 1_000),
        ] {
            assert_eq!(read(text), Ok(Moment { ms: MOMENT, precision_ms }), "{text}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for (text, cause) in [
            ("01/02/2026 10:00", "day or the month"),
            ("2026-10-25 02:30", "clocks changed"),
            ("1.76987E+12", "lost digits"),
            ("46053.5868", "day number"),
            ("14:05", "not a date"),
            ("2026-01-31 14:05 CET", "not a date"),
        ] {
            assert!(read(text).is_err_and(|said| said.contains(cause)), "{text}: {:?}", read(text));
        }
    }
}
