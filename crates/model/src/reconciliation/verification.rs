use serde::{Deserialize, Serialize};

use crate::{DeviceAddress, RangeSet};

/// The ledger checked against history, and against a source's own register if one was given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// Committed records that history holds.
    pub found_in_history: u64,
    pub missing_from_history: u64,
    /// Identities that history holds more than once.
    pub duplicate_rows: u64,
    pub register: Option<RegisterCheck>,
    /// The first thousand of each kind. The counts cover all.
    pub findings: Vec<Finding>,
}

/// `rows` is the sum of the counts from `matched` to `unitDiffers`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RegisterCheck {
    pub rows: u64,
    pub matched: u64,
    /// Declared lost, or rejected.
    pub declared: u64,
    pub queued: u64,
    pub outside_period: u64,
    /// Unexplained in the ledger, or missing from history.
    pub missing: u64,
    pub lost_before_queue: u64,
    pub content_differs: u64,
    pub unit_differs: u64,
    /// Rows that history holds before the row above them.
    pub out_of_order: u64,
    /// Rows whose hash is older than Muster keeps one.
    pub hashes_unchecked: u64,
    /// The earliest and latest time of its rows, or of their records.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<i64>>))]
    pub span: Option<(i64, i64)>,
    /// Columns that name nothing that Muster could check.
    pub ignored_columns: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    MissingFromHistory,
    LostBeforeQueue,
    ContentDiffers,
    UnitDiffers,
    DuplicateRow,
    OutOfOrder,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: FindingKind,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub device: DeviceAddress,
    pub generation: Option<String>,
    /// Empty for a row of the register that has no identity.
    pub seqs: RangeSet,
    /// In the register.
    pub line: Option<u64>,
    pub detail: String,
}

impl Verification {
    pub fn has_failed(&self) -> bool {
        self.missing_from_history > 0
            || self.register.as_ref().is_some_and(|register| {
                register.missing
                    + register.lost_before_queue
                    + register.content_differs
                    + register.unit_differs
                    > 0
            })
    }

    /// Every count, with its name for people.
    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        let mut counts = vec![
            ("Found in history", self.found_in_history),
            ("Missing from history", self.missing_from_history),
            ("Duplicate rows", self.duplicate_rows),
        ];
        if let Some(register) = &self.register {
            counts.extend([
                ("Rows in the register", register.rows),
                ("Matched", register.matched),
                ("Lost before the queue", register.lost_before_queue),
            ]);
            let rarer = [
                ("Declared lost or rejected", register.declared),
                ("Still queued", register.queued),
                ("Outside the period", register.outside_period),
                ("Accepted and missing", register.missing),
                ("With other content", register.content_differs),
                ("With another unit", register.unit_differs),
                ("In another order", register.out_of_order),
                ("Hashes too old to check", register.hashes_unchecked),
            ];
            counts.extend(rarer.into_iter().filter(|(_, count)| *count > 0));
        }
        counts
    }
}

impl FindingKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::MissingFromHistory => "Missing from history",
            Self::LostBeforeQueue => "Lost before the queue",
            Self::ContentDiffers => "Other content",
            Self::UnitDiffers => "Another unit",
            Self::DuplicateRow => "Duplicate row",
            Self::OutOfOrder => "Another order",
        }
    }
}

impl Finding {
    /// Which record it is about, such as `meter.m1 g7 seq 4–9, line 12`.
    pub fn subject(&self) -> String {
        let generation = self.generation.as_ref().map(|name| format!(" {name}"));
        let seqs = (!self.seqs.is_empty()).then(|| format!(" seq {}", self.seqs.spelt(8)));
        let line = self.line.map(|line| format!(", line {line}"));
        [Some(self.device.to_string()), generation, seqs, line].into_iter().flatten().collect()
    }
}
