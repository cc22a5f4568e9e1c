//! Gives records that share a millisecond their order. InfluxDB keeps one point for each time and
//! tiebreak of a device, so records that differ must not share both.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicI64, Ordering},
};

use foldhash::HashMap;
use muster_model::{ContentHash, DeviceId, limits, record::TIEBREAKS};
use parking_lot::Mutex;

use super::Group;
use crate::secrets;

const SPAN: u64 = TIEBREAKS as u64;
/// How many records of one device and millisecond are remembered from message to message.
const REMEMBERED: usize = 10_000;

type Content = (Option<u64>, ContentHash);

#[derive(Default)]
pub struct Arrivals {
    /// Each server counts from a place of its own.
    first: u64,
    /// Counts from zero in each millisecond.
    count: AtomicI64,
    /// A device whose clock has only seconds sends many messages with one time.
    latest: Mutex<HashMap<DeviceId, Latest>>,
}

/// The tiebreaks taken in the millisecond that a device last named.
struct Latest {
    time_ms: i64,
    first: (u64, Content),
    others: BTreeMap<u64, Content>,
}

impl Arrivals {
    pub fn in_slot(slot: i64) -> Self {
        Self {
            first: SPAN / limits::SERVERS.unsigned_abs() * slot.unsigned_abs(),
            ..Self::default()
        }
    }

    fn next(&self, now_ms: i64) -> u64 {
        self.count.fetch_max(now_ms.saturating_mul(TIEBREAKS.into()), Ordering::Relaxed);
        self.first + self.count.fetch_add(1, Ordering::Relaxed).unsigned_abs()
    }

    /// False if an earlier message has taken the place with other content.
    fn take(&self, device: DeviceId, time_ms: i64, order: u64, content: Content) -> bool {
        let mut latest = self.latest.lock();
        let Some(latest) = latest.get_mut(&device).filter(|latest| latest.time_ms == time_ms)
        else {
            latest.insert(
                device,
                Latest { time_ms, first: (order, content), others: BTreeMap::new() },
            );
            return true;
        };
        match latest.others.get(&order).or((latest.first.0 == order).then_some(&latest.first.1)) {
            Some(held) => *held == content,
            None => {
                latest.others.len() >= REMEMBERED || latest.others.insert(order, content).is_none()
            }
        }
    }

    pub fn forget(&self, device: DeviceId) {
        self.latest.lock().remove(&device);
    }
}

/// Every generation counts from 1, so each starts at a place of its own in the lower half.
fn offset_of(generation: &str) -> u64 {
    secrets::digest(generation)
        .iter()
        .take(4)
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
        % (SPAN / 2)
}

pub fn assign(groups: &mut [Group], arrivals: &Arrivals) {
    let is_alone = matches!(groups, [only] if only.records.len() == 1);
    let mut taken = HashMap::default();
    for group in groups {
        let Ok(device) = &group.device else { continue };
        let offset = group.generation.as_deref().map_or(0, offset_of);
        let lowest_lap =
            (group.records.iter().filter_map(|checked| checked.seq).min().unwrap_or(0) + offset)
                / SPAN;
        for checked in &mut group.records {
            let Ok(accepted) = &mut checked.verdict else { continue };
            let record = &mut accepted.record;
            let mut order = match checked.seq.map(|seq| seq + offset) {
                Some(place) => {
                    // Where the tiebreak wraps, a time of Muster's own choosing moves on to keep the order.
                    record.time_ms +=
                        i64::from(!accepted.has_own_time && place / SPAN > lowest_lap);
                    place
                }
                // So that a repeat lands on itself.
                None if accepted.has_own_time => checked.hash.0,
                None => arrivals.next(record.time_ms),
            } % SPAN;
            let content = (checked.seq, checked.hash);
            while !is_alone
                && *taken.entry((device.id(), record.time_ms, order)).or_insert(content) != content
                || accepted.has_own_time
                    && !arrivals.take(device.id(), record.time_ms, order, content)
            {
                order = (order + 1) % SPAN;
            }
            record.tiebreak = order as u32;
        }
    }
}
