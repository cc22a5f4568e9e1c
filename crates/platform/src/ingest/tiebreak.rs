//! Gives records that share a millisecond their order.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering},
};

use muster_model::record::TIEBREAKS;

use super::Group;

const SPAN: u64 = TIEBREAKS as u64;

/// Counts arrivals from zero in each millisecond.
#[derive(Default)]
pub struct Arrivals(AtomicI64);

impl Arrivals {
    fn next(&self, now_ms: i64) -> u64 {
        self.0.fetch_max(now_ms.saturating_mul(TIEBREAKS.into()), Ordering::Relaxed);
        self.0.fetch_add(1, Ordering::Relaxed).unsigned_abs()
    }
}

pub fn assign(groups: &mut [Group], arrivals: &Arrivals) {
    let is_alone = matches!(groups, [only] if only.records.len() == 1);
    let mut taken = HashMap::new();
    for group in groups {
        let Ok(device) = &group.device else { continue };
        let lowest_lap =
            group.records.iter().filter_map(|checked| checked.seq).min().unwrap_or(0) / SPAN;
        for checked in &mut group.records {
            let Ok(accepted) = &mut checked.verdict else { continue };
            let record = &mut accepted.record;
            let mut order = match checked.seq {
                Some(seq) => {
                    // Where the tiebreak wraps, a time of Muster's own choosing moves on to keep the order.
                    record.time_ms += i64::from(!accepted.has_own_time && seq / SPAN > lowest_lap);
                    seq
                }
                // So that a repeat lands on itself.
                None if accepted.has_own_time => checked.hash.0,
                None => arrivals.next(record.time_ms),
            } % SPAN;
            let content = (checked.seq, checked.hash);
            while !is_alone
                && *taken.entry((device.id(), record.time_ms, order)).or_insert(content) != content
            {
                order = (order + 1) % SPAN;
            }
            record.tiebreak = order as u32;
        }
    }
}
