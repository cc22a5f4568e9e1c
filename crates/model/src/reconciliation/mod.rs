//! What became of every record that a gateway accepted.

mod fleet;
mod verification;

pub use fleet::GatewaySummary;
use serde::{Deserialize, Serialize};
pub use verification::{Finding, FindingKind, RegisterCheck, Verification};

use crate::{DeviceAddress, Problem, RangeSet, ack::Conflict, history::parse_bound, time::DAY_MS};

/// A period begins and ends on a multiple of this.
pub const SLOT_MS: i64 = 15 * crate::time::MINUTE_MS;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Period {
    /// Unix time or RFC 3339. A day before `to` unless given.
    pub from: Option<String>,
    /// Exclusive. Now unless given.
    pub to: Option<String>,
}

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Complete,
    CompleteWithDeclaredLoss,
    Draining,
    UnexplainedGaps,
}

/// Snapshots store this as JSON, so a field that is added needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Only a snapshot has one.
    pub id: Option<i64>,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub gateway: DeviceAddress,
    pub label: String,
    pub from: i64,
    pub to: i64,
    pub made_at: i64,
    pub made_by: String,
    pub verdict: Verdict,
    /// Set if the gateway went offline before the period's end. What it has accepted since is unknown.
    pub silent_since: Option<i64>,
    /// Spans whose records may have been lost when the server was restored from a backup.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<i64>>))]
    pub restores: Vec<(i64, i64)>,
    pub totals: Totals,
    pub backlog: Backlog,
    /// The worst first.
    pub streams: Vec<StreamReport>,
    pub verification: Option<Verification>,
}

/// `accepted` is the sum of the five that follow it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub accepted: u64,
    pub committed: u64,
    pub rejected: u64,
    pub lost: u64,
    pub queued: u64,
    pub unexplained: u64,
    /// Sent again and not stored again.
    pub repeats: u64,
    pub conflicts: u64,
    /// Committed after a later record of their stream.
    pub out_of_order: u64,
    pub bad_clocks: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct StreamReport {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub device: DeviceAddress,
    pub generation: String,
    pub totals: Totals,
    pub accepted: RangeSet,
    pub committed: RangeSet,
    pub rejected: RangeSet,
    pub lost: RangeSet,
    pub queued: RangeSet,
    pub unexplained: RangeSet,
    pub losses: Vec<DeclaredLoss>,
    pub conflicts: Vec<Conflict>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct DeclaredLoss {
    pub from: u64,
    pub to: u64,
    pub reason: String,
    pub first_at: Option<i64>,
    pub last_at: Option<i64>,
}

/// The queue through the period, as the gateway told of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// Still in the queue, or lost and not yet declared, also for devices that Muster does not know.
    pub waiting: u64,
    pub fault: Option<String>,
    /// Spans in which the queue was lost, with whatever it had accepted and not yet told of.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<i64>>))]
    pub resets: Vec<(i64, i64)>,
    pub peak_records: u64,
    /// From 0 to 1.
    pub peak_fill: f64,
    pub oldest_age_ms: u64,
    /// Records delivered a second while there was a backlog and a link.
    pub replay_rate: Option<f64>,
    /// Times, and the records that were queued then.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<i64>>))]
    pub points: Vec<(i64, u64)>,
}

/// A snapshot in a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub id: i64,
    pub gateway: String,
    pub from: i64,
    pub to: i64,
    pub made_at: i64,
    pub made_by: String,
    pub verdict: Verdict,
    pub verified: bool,
}

impl Period {
    /// Widened to whole slots, and cut to what history still holds.
    pub fn times(&self, kept_from_ms: i64, now_ms: i64) -> Result<std::ops::Range<i64>, Problem> {
        let bound = |name, text: &Option<String>| {
            let given = text.as_deref().map(str::trim).filter(|text| !text.is_empty());
            given.map(|text| parse_bound(name, text)).transpose()
        };
        // A clock that runs a little ahead still gives plausible times.
        let latest_ms = now_ms + crate::limits::CLOCK_LEAD_MS;
        let to_ms = bound("to", &self.to)?.map_or(latest_ms, |to_ms| to_ms.clamp(0, latest_ms));
        let from_ms = bound("from", &self.from)?.unwrap_or(to_ms.min(now_ms) - DAY_MS).max(0);
        if from_ms >= to_ms {
            return Err(Problem::invalid("the period must begin before it ends, and before now"));
        }
        let times = slot_of(from_ms.max(kept_from_ms + SLOT_MS))..slot_of(to_ms + SLOT_MS - 1);
        if times.is_empty() {
            let start = crate::time::rfc3339(times.start);
            return Err(Problem::invalid(format!(
                "the period ends before retention starts, at {start}"
            )));
        }
        Ok(times)
    }
}

pub fn slot_of(time_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(SLOT_MS)
}

impl Verdict {
    pub fn label(self) -> &'static str {
        match self {
            Self::Complete => "Complete",
            Self::CompleteWithDeclaredLoss => "Complete with declared loss",
            Self::Draining => "Draining",
            Self::UnexplainedGaps => "Unexplained gaps",
        }
    }
}

impl Totals {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self { unexplained: 1.., .. } => Verdict::UnexplainedGaps,
            Self { queued: 1.., .. } => Verdict::Draining,
            Self { lost: 0, rejected: 0, .. } => Verdict::Complete,
            _ => Verdict::CompleteWithDeclaredLoss,
        }
    }

    /// A sender can claim 2^53 seqs in each of many streams.
    pub fn plus(self, other: Self) -> Self {
        let sum = |pick: fn(&Self) -> u64| pick(&self).saturating_add(pick(&other));
        Self {
            accepted: sum(|totals| totals.accepted),
            committed: sum(|totals| totals.committed),
            rejected: sum(|totals| totals.rejected),
            lost: sum(|totals| totals.lost),
            queued: sum(|totals| totals.queued),
            unexplained: sum(|totals| totals.unexplained),
            repeats: sum(|totals| totals.repeats),
            conflicts: sum(|totals| totals.conflicts),
            out_of_order: sum(|totals| totals.out_of_order),
            bad_clocks: sum(|totals| totals.bad_clocks),
        }
    }

    /// The parts of `accepted`, in the order of [`STATES`].
    pub fn states(&self) -> [u64; 5] {
        [self.committed, self.rejected, self.lost, self.queued, self.unexplained]
    }
}

pub const STATES: [&str; 5] = ["committed", "rejected", "lost", "queued", "unexplained"];

impl StreamReport {
    /// In the order of [`STATES`].
    pub fn states(&self) -> [&RangeSet; 5] {
        [&self.committed, &self.rejected, &self.lost, &self.queued, &self.unexplained]
    }
}

impl Report {
    /// Only a register that reaches into that time can show whether a queue that was lost had anything in it.
    pub fn has_open_reset(&self) -> bool {
        !self.is_checked_in(&self.backlog.resets)
    }

    /// Likewise, whether a restore has lost anything of this gateway's.
    pub fn has_open_restore(&self) -> bool {
        !self.is_checked_in(&self.restores)
    }

    fn is_checked_in(&self, doubts: &[(i64, i64)]) -> bool {
        let span = self
            .verification
            .as_ref()
            .and_then(|verification| verification.register.as_ref()?.span);
        let is_covered = |(from_ms, to_ms): &(i64, i64)| {
            span.is_some_and(|(first_ms, last_ms)| first_ms <= *to_ms && last_ms >= *from_ms)
        };
        doubts.iter().all(is_covered)
    }

    /// The verdict that its figures call for.
    pub fn judged(self) -> Self {
        let has_failed = self.verification.as_ref().is_some_and(Verification::has_failed);
        let verdict = match self.totals.verdict() {
            _ if has_failed || self.has_open_reset() || self.has_open_restore() => {
                Verdict::UnexplainedGaps
            }
            verdict if self.backlog.waiting > 0 => verdict.max(Verdict::Draining),
            verdict => verdict,
        };
        Self { verdict, ..self }
    }
}
