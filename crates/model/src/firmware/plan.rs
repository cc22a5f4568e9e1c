//! How a rollout goes about its work.

use std::{fmt, str::FromStr};

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{
    Json, Problem,
    alert::Severity,
    excerpt, limits,
    rule::{ActiveHours, Day, TimeOfDay},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RolloutPlan {
    /// Each a count of devices, or a share of all such as `"10%"`. Those left over are the last wave.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<serde_json::Value>, example = json!([5, "10%"])))]
    pub waves: Vec<WaveSize>,
    /// The most devices that update at one time.
    pub at_once: u32,
    /// Updates begin only inside it.
    pub window: Option<Window>,
    /// How long a wave is watched once it is through.
    pub soak_seconds: u32,
    pub approval: Approval,
    /// The share of a wave that must have a result for it to be through, if the others are away.
    pub quorum_percent: u32,
    /// How long a device may go without progress, its restart included.
    pub timeout_seconds: u32,
    pub halt: HaltLimits,
    /// The channels that hear of a halt, a wait for approval and the end.
    pub notify: Vec<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Json", into = "Json")]
pub enum WaveSize {
    Devices(u32),
    Percent(f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Approval {
    Automatic,
    Manual,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Window {
    #[cfg_attr(feature = "openapi", schema(value_type = String, example = "22:00"))]
    pub from: TimeOfDay,
    /// Exclusive. Unless it is after `from`, it is on the next day.
    #[cfg_attr(feature = "openapi", schema(value_type = String, example = "05:00"))]
    pub to: TimeOfDay,
    /// The days on which it opens. Every day unless given.
    #[serde(default)]
    pub days: Vec<Day>,
    /// An IANA name.
    pub time_zone: String,
}

/// A rollout halts when more than such a share of one wave goes wrong. 100 never halts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HaltLimits {
    pub failed_percent: f64,
    /// Of devices that do not come back.
    pub missing_percent: f64,
    /// Of updated devices that raise an alert.
    pub alerting_percent: f64,
    /// Milder alerts do not count.
    pub alert_severity: Severity,
}

impl Default for RolloutPlan {
    fn default() -> Self {
        Self {
            waves: vec![WaveSize::Percent(1.0), WaveSize::Percent(10.0)],
            at_once: 50,
            window: None,
            soak_seconds: 600,
            approval: Approval::Automatic,
            quorum_percent: 80,
            timeout_seconds: 900,
            halt: HaltLimits::default(),
            notify: Vec::new(),
        }
    }
}

impl Default for HaltLimits {
    fn default() -> Self {
        Self {
            failed_percent: 10.0,
            missing_percent: 2.0,
            alerting_percent: 5.0,
            alert_severity: Severity::Warning,
        }
    }
}

impl RolloutPlan {
    pub fn check(&self) -> Result<(), Problem> {
        let (halt, longest) = (self.halt, f64::from(limits::RULE_SECONDS));
        for (what, given, least, most) in [
            ("the number of waves", self.waves.len() as f64, 0.0, limits::WAVES as f64),
            ("the number of channels", self.notify.len() as f64, 0.0, limits::CHANNELS as f64),
            (
                "the number of devices at once",
                self.at_once.into(),
                1.0,
                limits::UPDATES_AT_ONCE.into(),
            ),
            ("the soak time, in seconds,", self.soak_seconds.into(), 0.0, longest),
            ("the timeout, in seconds,", self.timeout_seconds.into(), 1.0, longest),
            ("the quorum, in percent,", self.quorum_percent.into(), 1.0, 100.0),
            ("the share of failed devices", halt.failed_percent, 0.0, 100.0),
            ("the share of missing devices", halt.missing_percent, 0.0, 100.0),
            ("the share of alerting devices", halt.alerting_percent, 0.0, 100.0),
        ] {
            if !(least..=most).contains(&given) {
                return Err(Problem::invalid(format!("{what} must be from {least} to {most}")));
            }
        }
        Ok(())
    }

    /// How many of `devices` each wave has. None is empty.
    pub fn wave_sizes(&self, devices: u64) -> Vec<u64> {
        let wanted = self.waves.iter().map(|size| match *size {
            WaveSize::Devices(count) => count.into(),
            // Less a hair, so that 0.7% of 1,000 is 7 and not 8.
            WaveSize::Percent(share) => {
                (devices as f64 * share / 100.0 - 1e-9).ceil().max(1.0) as u64
            }
        });
        let mut left = devices;
        let take = |wanted: u64| {
            let size = wanted.min(left);
            left -= size;
            (size > 0).then_some(size)
        };
        wanted.chain([devices]).map_while(take).collect()
    }
}

impl Window {
    pub fn is_open(&self, time_ms: i64, zone: &TimeZone) -> bool {
        ActiveHours { from: self.from, to: self.to, days: self.days.clone() }.contain(time_ms, zone)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} to {}", self.from, self.to)?;
        self.days.iter().try_for_each(|day| write!(out, " {day:?}"))?;
        write!(out, " in {}", self.time_zone)
    }
}

impl FromStr for WaveSize {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let size = match text.trim().strip_suffix('%') {
            Some(share) => (share.trim().parse().ok())
                .filter(|share| *share > 0.0 && *share <= 100.0)
                .map(Self::Percent),
            None => text.trim().parse().ok().filter(|count| *count > 0).map(Self::Devices),
        };
        size.ok_or_else(|| {
            Problem::invalid(format!(
                "the wave {} is neither a count of devices nor a share such as 10%",
                excerpt(text.trim())
            ))
        })
    }
}

impl TryFrom<Json> for WaveSize {
    type Error = Problem;

    fn try_from(size: Json) -> Result<Self, Problem> {
        size.as_str().map_or_else(|| size.to_string().parse(), str::parse)
    }
}

impl From<WaveSize> for Json {
    fn from(size: WaveSize) -> Self {
        match size {
            WaveSize::Devices(count) => count.into(),
            WaveSize::Percent(share) => format!("{share}%").into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waves_cover_every_device_and_none_is_empty() {
        for (waves, devices, sizes) in [
            (&["10", "10 %"][..], 1_000, &[10, 100, 890][..]),
            (&["1%", "10%", "100%"], 1_000, &[10, 100, 890]),
            (&["0.7%"], 1_000, &[7, 993]),
            (&["1%", "10%"], 2, &[1, 1]),
            (&["50"], 3, &[3]),
            (&[], 3, &[3]),
        ] {
            let waves = waves.iter().map(|size| size.parse().unwrap()).collect();
            assert_eq!(RolloutPlan { waves, ..RolloutPlan::default() }.wave_sizes(devices), sizes);
        }
        for bad in ["0", "0%", "101%", "-1", "2.5", "nan%", ""] {
            assert!(bad.parse::<WaveSize>().is_err(), "{bad}");
        }
    }
}
