//! Stores a file's values: recent ones through the journal, and older ones straight into the rollups.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use muster_model::{
    Problem,
    record::{Change, Entry, Freshness, Record, TIEBREAKS},
    rollup::{Level, Summary},
    thing::Property,
};
use muster_store::{
    history::{Rollup, Span},
    journal,
};

use super::file::{Contents, Point, likeness};
use crate::{
    Platform, Result,
    history::rolling::{Windows, add, coarser, lay_over},
    registry::Known,
};

/// Values between two writes. Ingest waits for each, and progress moves with each.
const STEP: usize = 5_000;

type Properties = IndexMap<String, Property>;

impl Platform {
    /// `advance` is told how many more values are done, and how many of them history had.
    pub(super) async fn store_history(
        &self,
        contents: &Contents,
        advance: impl Fn(usize, usize),
    ) -> Result<()> {
        self.await_history(self.feed.committed(), "compared with the file").await?;
        let (mut entries, mut done, mut known) = (Vec::new(), 0, 0);
        for points in contents.points.chunk_by(|a, b| a.device == b.device) {
            let device = self.registry.by_id(points[0].device).await?;
            let device =
                device.ok_or_else(|| Problem::conflict("one of its devices has been deleted"))?;
            self.adopt_properties(device.clone(), &contents.properties).await?;
            // A minute is not split, since its rollup is made from one side alone.
            let raw_from_ms =
                Level::Minute.around(self.kept_from_ms(&device.product.model, None)).end;
            let (old, mut recent) =
                points.split_at(points.partition_point(|point| point.time_ms < raw_from_ms));
            for day in
                old.chunk_by(|a, b| Level::Day.around(a.time_ms) == Level::Day.around(b.time_ms))
            {
                self.store_day(&device, &contents.properties, day).await?;
                advance(day.len(), 0);
            }
            while let Some(last) = recent.get(STEP).or(recent.last()) {
                let step;
                (step, recent) =
                    recent.split_at(recent.partition_point(|point| point.time_ms <= last.time_ms));
                let records = self.missing_records(&device, &contents.properties, step).await?;
                done += step.len();
                known +=
                    step.len() - records.iter().map(|record| record.values.len()).sum::<usize>();
                entries.extend(records.into_iter().map(|record| Entry {
                    device: device.id(),
                    received_ms: self.clock.now_ms(),
                    change: Change::Reported { record, freshness: Freshness::Imported },
                }));
                if done >= STEP {
                    self.journal_imported(std::mem::take(&mut entries)).await?;
                    advance(std::mem::take(&mut done), std::mem::take(&mut known));
                }
            }
        }
        self.journal_imported(entries).await?;
        advance(done, known);
        Ok(())
    }

    async fn adopt_properties(&self, mut device: Known, wanted: &Properties) -> Result<()> {
        let new = wanted.iter().filter(|(name, _)| device.product.would_learn(name));
        let new = Vec::from_iter(new.map(|(name, property)| (name.clone(), property.clone())));
        if !new.is_empty() {
            self.learn(&mut device, new).await?;
        }
        let now = &device.product.model.properties;
        match wanted
            .iter()
            .find(|(name, read_as)| now.get(*name).is_none_or(|now| now.kind != read_as.kind))
        {
            Some((name, _)) => Err(Problem::conflict(format!(
                "the property {name} has changed since the file was read"
            ))),
            None => Ok(()),
        }
    }

    /// Those of `points` that history lacks.
    async fn missing_records(
        &self,
        device: &Known,
        properties: &Properties,
        points: &[Point],
    ) -> Result<Vec<Record>> {
        let mut stored =
            BTreeMap::from_iter(points.iter().map(|point| (point.time_ms, Vec::new())));
        let (mut next, to_ms) = (
            points.first().map(|first| (first.time_ms, 0)),
            points.last().map_or(0, |last| last.time_ms + 1),
        );
        while let Some(from) = next {
            let (span, page);
            span = Span { device: device.id(), property: None, from, to_ms };
            (page, next) = self.read_history(self.history.read(span, STEP)).await?;
            for record in page {
                stored.entry(record.time_ms).and_modify(|at_once| at_once.push(record));
            }
        }
        let mut missing = Vec::new();
        for (points, (time_ms, stored)) in
            points.chunk_by(|a, b| a.time_ms == b.time_ms).zip(stored)
        {
            missing.extend(added_to(&stored, time_ms, properties, points)?);
        }
        Ok(missing)
    }

    /// Waits for history, so that an import never fills the journal.
    async fn journal_imported(&self, entries: Vec<Entry>) -> Result<()> {
        let mut tx = self.db.begin().await?;
        let head = journal::head(&mut tx).await?;
        if head.bytes >= self.settings.journal_quota_bytes {
            return Err(Problem::unavailable("the journal is at its disk quota"));
        }
        self.commit_entries(tx, head, entries).await?;
        self.await_history(self.feed.committed(), "added to").await
    }

    async fn store_day(
        &self,
        device: &Known,
        properties: &Properties,
        points: &[Point],
    ) -> Result<()> {
        let (day, mut windows) = (Level::Day.around(points[0].time_ms), Windows::new());
        for Point { time_ms, property, value, .. } in points {
            if let Some((name, _)) =
                properties.get_index(*property).filter(|(_, property)| property.kind.is_rolled_up())
            {
                add(
                    &mut windows,
                    Level::Minute,
                    name.clone(),
                    Summary::of(*time_ms, value.clone()),
                );
            }
        }
        let (_alone, mut made) = (self.marks.rolling.lock().await, Vec::<Rollup>::new());
        for level in Level::ALL {
            windows = coarser(level, windows);
            if day.start >= self.kept_from_ms(&device.product.model, Some(level)) {
                let stored = self.stored_windows(device.id(), level, day.clone()).await?;
                windows.iter_mut().for_each(|(key, new)| {
                    stored.get(key).into_iter().for_each(|held| join(new, held))
                });
                windows = lay_over(stored, device.id(), level, windows, &mut made);
            }
        }
        Ok(self.history.save_rollups(&made).await?)
    }
}

/// The records that one millisecond needs besides those that it has. Values of one property go into one record each.
fn added_to(
    stored: &[Record],
    time_ms: i64,
    properties: &Properties,
    points: &[Point],
) -> Result<Vec<Record>> {
    let taken = HashSet::<_>::from_iter(stored.iter().map(|held| held.tiebreak));
    let held = HashSet::<_>::from_iter(
        stored.iter().flat_map(|held| &held.values).map(|(name, value)| (name, likeness(value))),
    );
    let mut free = (0..TIEBREAKS).filter(|tiebreak| !taken.contains(tiebreak));
    let mut new = Vec::<Record>::new();
    for Point { property, value, .. } in points {
        let Some((name, _)) = properties.get_index(*property) else { continue };
        if held.contains(&(name, likeness(value))) {
            continue;
        }
        let place = new.partition_point(|record| record.value(name).is_some());
        if place == new.len() {
            let tiebreak =
                free.next().ok_or_else(|| Problem::invalid("too many values have one time"))?;
            new.push(Record { time_ms, tiebreak, ..Record::default() });
        }
        new[place].values.push((name.clone(), value.clone()));
    }
    new.iter_mut().for_each(|record| record.values.sort_by(|(a, _), (b, _)| a.cmp(b)));
    Ok(new)
}

/// Readings that all come before or after those of a stored window are not in it, and so add to it.
fn join(new: &mut Summary, held: &Summary) {
    if new.last_ms < held.first_ms {
        new.extend(held.clone());
    } else if held.last_ms < new.first_ms {
        let later = std::mem::replace(new, held.clone());
        new.extend(later);
    }
}
