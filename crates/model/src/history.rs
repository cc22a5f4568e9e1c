//! History queries and their answers.

use serde::{Deserialize, Serialize};

use crate::{Json, Problem, excerpt, limits, page, time};

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase")]
pub struct HistoryQuery {
    pub property: String,
    /// Inclusive: Unix milliseconds or RFC 3339. All that is kept unless given.
    pub from: Option<String>,
    /// Exclusive. No end unless given.
    pub to: Option<String>,
    /// From 1 to 100,000; 10,000 unless given.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Aggregate in windows of this length, such as `30s`, `1m`, `1h` or `1d`.
    pub every: Option<String>,
    /// `mean` unless given.
    pub agg: Option<Aggregate>,
    /// The IANA zone whose clock the windows follow. UTC unless given.
    pub tz: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Aggregate {
    #[default]
    Mean,
    /// The time-weighted mean, which holds each value until the next reading.
    Twa,
    Min,
    Max,
    Sum,
    Count,
    Last,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct HistoryPage {
    /// `[time, value]`, oldest first. An aggregate's time is the start of its window.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<serde_json::Value>>))]
    pub points: Vec<(i64, Json)>,
    pub next: Option<String>,
}

/// One window of a chart.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Spread {
    /// The time of the window's last reading.
    #[serde(rename = "timestamp")]
    pub time_ms: i64,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    pub last: f64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct TimeQuery {
    /// Inclusive: Unix milliseconds or RFC 3339. A day before `to` unless given.
    pub from: Option<String>,
    /// Exclusive. Now unless given.
    pub to: Option<String>,
}

impl TimeQuery {
    pub fn times(&self, now_ms: i64) -> Result<std::ops::Range<i64>, Problem> {
        // So that sums of times cannot overflow.
        let bound = |name, text| Ok(parse_bound(name, text)?.clamp(0, 10 * now_ms));
        let to_ms = self.to.as_deref().map_or(Ok(now_ms), |text| bound("to", text))?;
        let from_ms = self.from.as_deref().map(|text| bound("from", text)).transpose()?;
        times_between(from_ms.or(Some(to_ms - time::DAY_MS)), Some(to_ms))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ChartQuery {
    pub property: String,
    /// About how many windows to give, up to 2,000; 360 unless given.
    pub points: Option<u32>,
}

/// One property over a period, at a resolution that suits its length.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Series {
    pub window_ms: i64,
    /// A longer pause between two points is a gap.
    pub silence_ms: i64,
    /// An enum's value counts as its place in the model, and `true` as 1. Either is repeated in each window in
    /// which the device was online.
    pub points: Vec<Spread>,
    /// What the device or its gateway has declared lost in the period.
    pub losses: Vec<LostRecords>,
    /// When the device's alerts began and ended that are about this property, or about none.
    #[serde(default)]
    pub alerts: Vec<[i64; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct LostRecords {
    pub records: u64,
    pub reason: String,
    /// The times of the first and the last. Null if the sender gave none, and it was declared in the period.
    pub times: Option<[i64; 2]>,
}

impl HistoryQuery {
    pub fn start_ms(&self) -> Result<Option<i64>, Problem> {
        self.from.as_deref().map(|text| parse_bound("from", text)).transpose()
    }

    pub fn end_ms(&self) -> Result<Option<i64>, Problem> {
        self.to.as_deref().map(|text| parse_bound("to", text)).transpose()
    }

    pub fn times(&self) -> Result<std::ops::Range<i64>, Problem> {
        times_between(self.start_ms()?, self.end_ms()?)
    }

    pub fn limit(&self) -> Result<usize, Problem> {
        page::checked_limit(self.limit.unwrap_or(10_000), limits::HISTORY_PAGE)
    }

    pub fn position<const N: usize>(&self) -> Result<Option<[i64; N]>, Problem> {
        self.cursor.as_deref().map(page::parse_cursor).transpose()
    }

    /// Whole days, or a length that divides a day, so that windows line up with the clock.
    pub fn every_ms(&self) -> Result<Option<i64>, Problem> {
        let Some(every) = &self.every else { return Ok(None) };
        let units = [
            ("s", time::SECOND_MS),
            ("m", time::MINUTE_MS),
            ("h", time::HOUR_MS),
            ("d", time::DAY_MS),
        ];
        let length_ms = units.into_iter().find_map(|(unit, unit_ms)| {
            Some(i64::from(every.strip_suffix(unit)?.parse::<u16>().ok()?) * unit_ms)
        });
        match length_ms {
            Some(ms) if ms > 0 && (time::DAY_MS % ms == 0 || ms % time::DAY_MS == 0) => {
                Ok(Some(ms))
            }
            _ => Err(Problem::invalid(format!(
                "every is {}: use whole days or a length that divides a day, such as 30s, 5m, 1h or 1d",
                excerpt(every)
            ))),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ExportQuery {
    /// Inclusive. Unix time or RFC 3339.
    pub from: Option<String>,
    /// Exclusive.
    pub to: Option<String>,
    /// The IANA zone whose offsets the times are written with. UTC unless given.
    pub tz: Option<String>,
}

impl ExportQuery {
    pub fn times(&self) -> Result<std::ops::Range<i64>, Problem> {
        let bound = |name, text: &Option<String>| {
            text.as_deref().map(|text| parse_bound(name, text)).transpose()
        };
        times_between(bound("from", &self.from)?, bound("to", &self.to)?)
    }
}

fn times_between(
    from_ms: Option<i64>,
    to_ms: Option<i64>,
) -> Result<std::ops::Range<i64>, Problem> {
    let (start_ms, end_ms) = (from_ms.unwrap_or(i64::MIN), to_ms.unwrap_or(i64::MAX));
    if start_ms > end_ms {
        return Err(Problem::invalid("from is after to"));
    }
    Ok(start_ms..end_ms)
}

pub(crate) fn parse_bound(name: &str, text: &str) -> Result<i64, Problem> {
    // A "+" that was not escaped in the URL arrives as a space.
    let instant = || text.replace(' ', "+").parse().map(jiff::Timestamp::as_millisecond).ok();
    // Only seconds are told apart, because a huge number is how people write "no end".
    let number = text.parse().ok().map(|number: i64| time::integer_to_ms(number).max(number));
    number.or_else(instant).ok_or_else(|| {
        Problem::invalid(format!(
            "{name} is {}: use Unix milliseconds or RFC 3339 with an offset",
            excerpt(text)
        ))
    })
}
