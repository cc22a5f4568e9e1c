//! Makes rollups, an hour of one device at a time, once that hour has ended.
//!
//! Invariants:
//! - Before history takes a record, the record's hour is marked in SQL. Reads go to raw data for a marked hour.
//! - A window is always made anew from stored points, so a replay cannot count twice.
//! - A window is replaced only by one with at least as many readings, so never from what expiry has left.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use muster_model::{
    DeviceId, Value,
    record::Change,
    rollup::{Level, Summary},
    thing::PropertyType,
    time::{HOUR_MS, MINUTE_MS},
};
use muster_store::{
    history::{Rollup, Span},
    journal::Block,
    unrolled::{self, ALL_HOURS, Mark},
};

use crate::{Platform, Result, registry::Known};

/// For records that are on their way when the hour ends.
const GRACE_MS: i64 = 5 * MINUTE_MS;
const LOOK_EVERY: Duration = Duration::from_secs(2);
const HOURS_AT_ONCE: usize = 256;
const ROLLUPS_AT_ONCE: usize = 20_000;
const RECORDS_AT_ONCE: usize = 5_000;
const REMEMBERED_MARKS: usize = 500_000;

#[derive(Default)]
pub struct Marks {
    marked: tokio::sync::Mutex<Marked>,
    /// Held from reading windows until their successors are saved, since imports make some too.
    pub(super) rolling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Marked {
    /// Known to be in SQL, and not being rolled up, so another record for one needs no write.
    waiting: HashSet<(DeviceId, i64)>,
    position: u64,
}

/// By property and start.
pub(super) type Windows = BTreeMap<(String, i64), Summary>;

pub(super) fn add(windows: &mut Windows, level: Level, property: String, summary: Summary) {
    let key = (property, level.around(summary.first_ms).start);
    match windows.get_mut(&key) {
        Some(window) => window.extend(summary),
        None => drop(windows.insert(key, summary)),
    }
}

pub(super) fn coarser(level: Level, finer: Windows) -> Windows {
    let mut windows = Windows::new();
    finer
        .into_iter()
        .for_each(|((property, _), summary)| add(&mut windows, level, property, summary));
    windows
}

impl Platform {
    pub(crate) async fn mark_unrolled(&self, block: &Block) -> Result<()> {
        let mut marked = self.marks.marked.lock().await;
        let hours = block.entries.iter().filter_map(|entry| match &entry.change {
            Change::Reported { record, .. } => {
                Some((entry.device, Level::Hour.around(record.time_ms).start))
            }
            _ => None,
        });
        let new: HashSet<_> = hours.filter(|hour| !marked.waiting.contains(hour)).collect();
        if !new.is_empty() {
            let stamp = block.last_position();
            let marks = new.iter().map(|&(device_id, hour_ms)| Mark { device_id, hour_ms, stamp });
            unrolled::mark(&self.db, &Vec::from_iter(marks)).await?;
            if marked.waiting.len() > REMEMBERED_MARKS {
                marked.waiting.clear();
            }
            marked.waiting.extend(new);
        }
        marked.position = block.last_position();
        Ok(())
    }

    /// Hours that start before this have ended.
    pub(crate) fn ended_hours_ms(&self) -> i64 {
        self.clock.now_ms() - HOUR_MS - GRACE_MS
    }

    /// The one task that rolls readings up and prunes history.
    pub(crate) async fn keep_rollups(self: Arc<Self>) {
        let (mut rest, mut pruned_ms) = (LOOK_EVERY, 0);
        while self.pause(rest).await {
            let started = Instant::now();
            let step = async {
                if self.clock.now_ms() - pruned_ms >= HOUR_MS {
                    self.prune_history().await?;
                    pruned_ms = self.clock.now_ms();
                }
                self.roll_up_some().await
            };
            let Some(outcome) = self.stopping.run_until_cancelled(step).await else { return };
            // Resting as long as it worked leaves ingest most of the machine.
            rest = if outcome == Ok(true) { started.elapsed() } else { LOOK_EVERY };
            self.note_outcome("making rollups", outcome.map(drop), |found| &mut found.rollup_fault);
        }
    }

    /// False if there was nothing to do.
    async fn roll_up_some(&self) -> Result<bool> {
        let mut due = unrolled::before(&self.db, self.ended_hours_ms(), HOURS_AT_ONCE).await?;
        if due.is_empty() {
            return Ok(false);
        }
        // From here on, a record that history has yet to take marks its hour with a new stamp.
        self.await_history(self.feed.committed(), "rolled up").await?;
        let position = {
            let mut marked = self.marks.marked.lock().await;
            due.iter().for_each(|mark| _ = marked.waiting.remove(&(mark.device_id, mark.hour_ms)));
            marked.position
        };
        self.await_history(position, "rolled up").await?;
        due.sort_by_key(|mark| (mark.device_id, mark.hour_ms));
        let day_of = |mark: &Mark| (mark.device_id, Level::Day.around(mark.hour_ms));
        let (_alone, mut made) = (self.marks.rolling.lock().await, Vec::new());
        for marks in due.chunk_by(|a, b| day_of(a) == day_of(b)) {
            let Some(first) = marks.first() else { continue };
            match self.registry.by_id(first.device_id).await? {
                Some(device) if first.hour_ms == ALL_HOURS => {
                    self.mark_stored_hours(device.id()).await?
                }
                Some(device) => {
                    self.roll_up_day(&device, day_of(first).1, marks, &mut made).await?
                }
                None => {}
            }
        }
        self.history.save_rollups(&made).await?;
        unrolled::clear(&self.db, &due).await?;
        Ok(true)
    }

    async fn mark_stored_hours(&self, device: DeviceId) -> Result<()> {
        let (mut marks, mut from_ms) = (Vec::new(), 0);
        loop {
            let span = Span { device, property: None, from: (from_ms, 0), to_ms: i64::MAX };
            let (records, _) = self.history.read(span, 1).await?;
            let Some(first) = records.first() else { break };
            let hour = Level::Hour.around(first.time_ms);
            marks.push(Mark { device_id: device, hour_ms: hour.start, stamp: 0 });
            from_ms = hour.end;
        }
        Ok(unrolled::mark(&self.db, &marks).await?)
    }

    async fn roll_up_day(
        &self,
        device: &Known,
        day: Range<i64>,
        marks: &[Mark],
        made: &mut Vec<Rollup>,
    ) -> Result<()> {
        let mut hours = Windows::new();
        for hour in marks.iter().map(|mark| Level::Hour.around(mark.hour_ms)) {
            let minutes = self.minutes_of(device, hour.clone()).await?;
            let minutes = self.merge(device.id(), Level::Minute, hour, minutes, made).await?;
            hours.append(&mut coarser(Level::Hour, minutes));
            if made.len() >= ROLLUPS_AT_ONCE {
                self.history.save_rollups(&std::mem::take(made)).await?;
            }
        }
        let hours = self.merge(device.id(), Level::Hour, day.clone(), hours, made).await?;
        self.merge(device.id(), Level::Day, day, coarser(Level::Day, hours), made).await.map(drop)
    }

    async fn minutes_of(&self, device: &Known, hour: Range<i64>) -> Result<Windows> {
        let is_enum = |name: &str| {
            device
                .product
                .property(name)
                .is_some_and(|(_, property)| property.kind == PropertyType::Enum)
        };
        let (mut minutes, mut next) = (Windows::new(), Some((hour.start, 0)));
        while let Some(from) = next {
            let (span, records);
            span = Span { device: device.id(), property: None, from, to_ms: hour.end };
            (records, next) = self.history.read(span, RECORDS_AT_ONCE).await?;
            for record in records {
                for (name, value) in record.values {
                    if value.as_number().is_some()
                        || matches!(value, Value::Text(_)) && is_enum(&name)
                    {
                        add(&mut minutes, Level::Minute, name, Summary::of(record.time_ms, value));
                    }
                }
            }
        }
        Ok(minutes)
    }

    async fn merge(
        &self,
        device: DeviceId,
        level: Level,
        times: Range<i64>,
        new: Windows,
        made: &mut Vec<Rollup>,
    ) -> Result<Windows> {
        Ok(lay_over(self.stored_windows(device, level, times).await?, device, level, new, made))
    }

    pub(super) async fn stored_windows(
        &self,
        device: DeviceId,
        level: Level,
        times: Range<i64>,
    ) -> Result<Windows> {
        let stored = self.history.rollups(device, None, level, times).await?.into_iter();
        Ok(stored
            .map(|rollup| ((rollup.property.clone(), rollup.start_ms()), rollup.summary))
            .collect())
    }
}

/// Lays `new` over the stored `windows` and returns them all. What changes is added to `made`.
pub(super) fn lay_over(
    mut windows: Windows,
    device: DeviceId,
    level: Level,
    new: Windows,
    made: &mut Vec<Rollup>,
) -> Windows {
    for (key, summary) in new {
        if windows.get(&key).is_none_or(|held| held.count <= summary.count && *held != summary) {
            made.push(Rollup { device, property: key.0.clone(), level, summary: summary.clone() });
            windows.insert(key, summary);
        }
    }
    windows
}
