use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

/// A set of sequence numbers, written as inclusive ranges: `[[1, 4], [7, 7]]`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<[u64; 2]>", into = "Vec<[u64; 2]>")]
pub struct RangeSet(RangeInclusiveSet<u64>);

impl RangeSet {
    /// A range that runs backwards is empty and adds nothing.
    pub fn insert(&mut self, range: RangeInclusive<u64>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    pub fn remove(&mut self, range: RangeInclusive<u64>) {
        if !range.is_empty() {
            self.0.remove(range);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.ranges().for_each(|range| self.insert(range));
    }

    pub fn subtract(&mut self, other: &Self) {
        let shared = other.intersection(self);
        shared.ranges().for_each(|range| self.remove(range));
    }

    /// Costs in proportion to `other` and the result, however large `self` is.
    pub fn intersection(&self, other: &Self) -> Self {
        let mut shared = Self::default();
        for theirs in other.ranges() {
            for ours in self.0.overlapping(&theirs) {
                shared.insert(*ours.start().max(theirs.start())..=*ours.end().min(theirs.end()));
            }
        }
        shared
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.0.contains(&seq)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn highest(&self) -> Option<u64> {
        self.0.last().map(|range| *range.end())
    }

    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        self.0.iter().cloned()
    }

    pub fn range_count(&self) -> usize {
        self.0.len()
    }

    pub fn lowest(&self) -> Option<u64> {
        self.0.first().map(|range| *range.start())
    }

    /// The range that holds `seq`.
    pub fn range_at(&self, seq: u64) -> Option<RangeInclusive<u64>> {
        self.0.get(&seq).cloned()
    }

    /// How many seqs it holds.
    pub fn count(&self) -> u64 {
        self.ranges().fold(0, |count: u64, range| {
            count.saturating_add(range.end() - range.start()).saturating_add(1)
        })
    }

    /// For people: `1–4, 7, and 2 more ranges`.
    pub fn spelt(&self, most_ranges: usize) -> String {
        let ranges = self.ranges().take(most_ranges).map(|range| match range.into_inner() {
            (from, to) if from == to => from.to_string(),
            (from, to) => format!("{from}–{to}"),
        });
        let more = self.range_count().checked_sub(most_ranges).filter(|more| *more > 0);
        ranges
            .chain(more.map(|more| format!("and {more} more ranges")))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl From<RangeInclusive<u64>> for RangeSet {
    fn from(range: RangeInclusive<u64>) -> Self {
        vec![[*range.start(), *range.end()]].into()
    }
}

impl From<Vec<[u64; 2]>> for RangeSet {
    fn from(pairs: Vec<[u64; 2]>) -> Self {
        let mut set = Self::default();
        pairs.into_iter().for_each(|[from, to]| set.insert(from..=to));
        set
    }
}

impl From<RangeSet> for Vec<[u64; 2]> {
    fn from(set: RangeSet) -> Self {
        set.ranges().map(|range| [*range.start(), *range.end()]).collect()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for RangeSet {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        <Vec<Vec<u64>>>::schema()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for RangeSet {}
