//! The ledger's account of one generation of one device.

use serde::{Deserialize, Serialize};

use crate::{RangeSet, limits};

/// The sets may overlap here; [`Stream::account`] gives each seq its one state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stream {
    pub committed: RangeSet,
    pub rejected: RangeSet,
    pub lost: RangeSet,
    queued: RangeSet,
    accepted: u64,
    snapshot_sent_ms: i64,
    pub duplicates: u64,
    pub conflicts: u64,
    pub partial: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct StreamAccount {
    pub generation: String,
    /// The highest seq that the sender is known to have assigned.
    pub accepted: u64,
    pub committed: RangeSet,
    pub rejected: RangeSet,
    pub lost: RangeSet,
    pub queued: RangeSet,
    pub unexplained: RangeSet,
    pub duplicates: u64,
    pub conflicts: u64,
    /// Records stored with a property left out.
    pub partial: u64,
}

impl Stream {
    /// Takes the sender's own view. Snapshots can arrive out of order: the later sent wins.
    pub fn observe(&mut self, accepted: u64, queued: RangeSet, sent_ms: i64) {
        self.accepted = self.accepted.max(accepted);
        if sent_ms >= self.snapshot_sent_ms {
            (self.queued, self.snapshot_sent_ms) = (queued, sent_ms);
        }
    }

    /// For a generation that its sender no longer has: what was queued will never come.
    pub fn abandon(&mut self) {
        self.accepted = self.accepted.max(self.queued.highest().unwrap_or(0));
        self.queued = RangeSet::default();
    }

    /// Whether the stream has as many gaps as it may.
    pub fn is_fragmented(&self) -> bool {
        self.range_count() >= limits::RANGES_PER_STREAM
    }

    pub fn range_count(&self) -> usize {
        [&self.committed, &self.rejected, &self.lost].map(RangeSet::range_count).iter().sum()
    }

    pub fn account(&self, generation: String) -> StreamAccount {
        let by_precedence = [&self.committed, &self.rejected, &self.lost, &self.queued];
        let accepted =
            by_precedence.iter().filter_map(|set| set.highest()).fold(self.accepted, u64::max);
        let mut unexplained = RangeSet::from(1..=accepted);
        let [committed, rejected, lost, queued] = by_precedence.map(|set| {
            let claimed = unexplained.intersection(set);
            unexplained.subtract(&claimed);
            claimed
        });
        let Self { duplicates, conflicts, partial, .. } = *self;
        StreamAccount {
            generation,
            accepted,
            committed,
            rejected,
            lost,
            queued,
            unexplained,
            duplicates,
            conflicts,
            partial,
        }
    }
}
