//! Gives readings their identity, and applies each source's policy when there is no room.

use std::collections::HashSet;

use muster_model::{DeviceAddress, Json, time};
use rusqlite::{OptionalExtension, Result, params};
use serde::Serialize;

use super::{
    Submission,
    disk::{Disk, Stream},
    summary,
};
use crate::{reading::Reading, settings::Overflow};

/// These keep a transaction within the log's share of the quota.
const GROUP_BYTES: usize = 256 * 1024;
const GROUP_STREAMS: usize = 32;
/// What a record takes on disk besides its content.
const ROW_BYTES: usize = 64;
const MOST_STREAMS: usize = 20_000;
const SUMMARISED_AT_ONCE: usize = 60;

pub(super) const URGENT: &str = "-urgent";
pub(super) const SUMMARIES: &str = "-summary";

/// A reading's identity.
#[derive(Debug, Serialize)]
pub struct Stamp {
    pub generation: String,
    pub seq: u64,
    /// It found no room, and is declared lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

pub struct Appended {
    /// For the readings that were taken, in order.
    pub stamps: Vec<Stamp>,
    /// Why the next was not. With `None`, any that remain can follow at once.
    pub stop: Option<Stop>,
}

pub enum Stop {
    Full,
    Fault(String),
}

/// What one transaction has written so far.
#[derive(Default)]
pub(super) struct Group {
    bytes: usize,
    streams: HashSet<i64>,
}

pub(super) struct Row {
    pub seq: u64,
    pub tick_ms: i64,
    pub received_ms: i64,
    pub quality: String,
    pub content: String,
}

impl Row {
    /// The time that the server would give it.
    fn time_ms(&self) -> i64 {
        let own = || {
            time::parse(&serde_json::from_str::<Json>(&self.content).ok()?["timestamp"], None).ok()
        };
        own()
            .filter(|time_ms| time::is_plausible(*time_ms, self.received_ms))
            .unwrap_or(self.received_ms)
    }
}

impl Disk {
    pub(super) fn append(
        &mut self,
        submission: &Submission,
        group: &mut Group,
    ) -> Result<Appended> {
        let mut appended = Appended { stamps: Vec::new(), stop: None };
        let mut touched = HashSet::new();
        for reading in &submission.readings {
            if group.bytes >= GROUP_BYTES || group.streams.len() >= GROUP_STREAMS {
                break;
            }
            let Some((id, stamp)) = self.append_one(submission, reading, group)? else {
                appended.stop = Some(Stop::Full);
                break;
            };
            group.bytes += ROW_BYTES + reading.content.len();
            group.streams.insert(id);
            touched.insert(id);
            appended.stamps.push(stamp);
        }
        touched.into_iter().try_for_each(|id| self.save_accepted(id))?;
        Ok(appended)
    }

    fn append_one(
        &mut self,
        Submission { source, overflow, .. }: &Submission,
        reading: &Reading,
        group: &mut Group,
    ) -> Result<Option<(i64, Stamp)>> {
        let is_urgent = reading
            .event_types
            .iter()
            .any(|kind| self.settings.replay.urgent_events.contains(kind));
        let mut has_room = self.has_room(reading, is_urgent)?;
        while !has_room && self.make_room(source, *overflow, group)? {
            has_room = self.has_room(reading, is_urgent)?;
        }
        if !has_room && matches!(overflow, Overflow::Refuse | Overflow::Slow) {
            return Ok(None);
        }
        let Some(id) =
            self.open_stream(&reading.device, source, if is_urgent { URGENT } else { "" })?
        else {
            return Ok(None);
        };
        let (received, content) = (reading.received, reading.content.clone());
        let row = Row {
            seq: self.next_seq(id),
            tick_ms: received.tick_ms,
            received_ms: received.wall_ms,
            quality: reading.time_quality().into(),
            content,
        };
        if has_room {
            self.insert(id, &row)?;
        } else {
            self.record_loss(id, &row, "overflow: the newest was dropped")?;
        }
        let generation =
            self.streams.get(&id).map(|stream| stream.generation.clone()).unwrap_or_default();
        Ok(Some((id, Stamp { generation, seq: row.seq, dropped: !has_room })))
    }

    fn has_room(&self, reading: &Reading, is_urgent: bool) -> Result<bool> {
        let (room, reserve) = self.room_and_reserve();
        let is_within_count = is_urgent
            || self.settings.queue.max_records.is_none_or(|most| self.records < most.get());
        Ok(is_within_count
            && self.used_bytes()? + (ROW_BYTES + reading.content.len()) as u64
                <= room + if is_urgent { reserve / 2 } else { 0 })
    }

    /// A source gives up only its own records, and never urgent ones. False if it has none to give.
    fn make_room(&mut self, source: &str, overflow: Overflow, group: &mut Group) -> Result<bool> {
        if !matches!(overflow, Overflow::DropOldest | Overflow::Aggregate) {
            return Ok(false);
        }
        let is_plain = |stream: &Stream| {
            !stream.generation.ends_with(URGENT) && !stream.generation.ends_with(SUMMARIES)
        };
        if overflow == Overflow::Aggregate
            && let Some(id) =
                self.oldest_stream(source, |stream| is_plain(stream) && stream.records > 1)
            && let Some(device) = self.streams.get(&id).map(|stream| stream.device.clone())
            && let Some(lane) = self.open_stream(&device, source, SUMMARIES)?
        {
            let rows = self.rows_after(id, 0, u64::MAX, SUMMARISED_AT_ONCE, GROUP_BYTES / 2)?;
            rows.iter().try_for_each(|row| self.drop_record(id, row, "overflow: summarised"))?;
            if let Some(summary) = summary::of(&rows) {
                let summary = Row { seq: self.next_seq(lane), ..summary };
                self.insert(lane, &summary)?;
                self.save_accepted(lane)?;
            }
            group.streams.extend([id, lane]);
            return Ok(true);
        }
        let Some(id) = self.oldest_stream(source, |stream| !stream.generation.ends_with(URGENT))
        else {
            return Ok(false);
        };
        self.rows_after(id, 0, u64::MAX, 1, 0)?
            .iter()
            .try_for_each(|row| self.drop_record(id, row, "overflow: the oldest was dropped"))?;
        group.streams.insert(id);
        Ok(true)
    }

    /// Earlier runs come first, whatever their clock said.
    fn oldest_stream(&self, source: &str, is_eligible: impl Fn(&Stream) -> bool) -> Option<i64> {
        let since = |(id, stream): (&i64, &Stream)| {
            Some((self.is_current(stream), stream.origin_ms + stream.first_tick_ms?, *id))
        };
        let own = self
            .streams
            .iter()
            .filter(|(_, stream)| stream.source == source && is_eligible(stream));
        own.filter_map(since).min().map(|(.., id)| id)
    }

    /// Each source has its own generations, so that two that carry one device never share a counter.
    fn open_stream(
        &mut self,
        device: &DeviceAddress,
        source: &str,
        lane: &str,
    ) -> Result<Option<i64>> {
        let place =
            self.settings.sources.iter().position(|known| known.name == source).unwrap_or(0);
        let key = (device.clone(), source.to_owned(), format!("{}-{place}{lane}", self.generation));
        if let Some(id) = self.open.get(&key) {
            return Ok(Some(*id));
        }
        if self.streams.len() >= MOST_STREAMS {
            return Ok(None);
        }
        let (origin_ms, generation) = (self.clock.origin_ms, key.2.clone());
        self.db.execute(
            "INSERT INTO streams VALUES (NULL, ?1, ?2, ?3, 0, ?4)",
            params![device.to_string(), generation, source, origin_ms],
        )?;
        let id = self.db.last_insert_rowid();
        let stream = Stream {
            device: device.clone(),
            generation,
            source: source.into(),
            origin_ms,
            accepted: 0,
            records: 0,
            first_tick_ms: None,
            lost: 0,
            gaps: 0,
            backlog_through: 0,
            reported: None,
            hold: None,
        };
        self.streams.insert(id, stream);
        self.open.insert(key, id);
        self.forget_survey();
        Ok(Some(id))
    }

    fn next_seq(&mut self, id: i64) -> u64 {
        self.streams.get_mut(&id).map_or(0, |stream| {
            stream.accepted += 1;
            stream.accepted
        })
    }

    fn save_accepted(&self, id: i64) -> Result<()> {
        let accepted = self.streams.get(&id).map_or(0, |stream| stream.accepted);
        self.db
            .prepare_cached("UPDATE streams SET accepted = ?2 WHERE id = ?1")?
            .execute([id, accepted.cast_signed()])
            .map(drop)
    }

    fn insert(
        &mut self,
        id: i64,
        Row { seq, tick_ms, received_ms, quality, content }: &Row,
    ) -> Result<()> {
        self.db
            .prepare_cached("INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
            .execute(params![id, seq.cast_signed(), tick_ms, received_ms, quality, content])?;
        self.records += 1;
        self.streams.entry(id).and_modify(|stream| {
            (stream.records, stream.first_tick_ms) =
                (stream.records + 1, stream.first_tick_ms.or(Some(*tick_ms)))
        });
        Ok(())
    }

    /// In order, with at least one if there is any.
    pub(super) fn rows_after(
        &self,
        id: i64,
        after: u64,
        through: u64,
        most: usize,
        most_bytes: usize,
    ) -> Result<Vec<Row>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM records WHERE stream = ?1 AND seq > ?2 AND seq <= ?3 ORDER BY seq",
        )?;
        let (mut found, mut rows, mut bytes) = (
            query.query([id, after.cast_signed(), i64::try_from(through).unwrap_or(i64::MAX)])?,
            Vec::new(),
            0,
        );
        while rows.len() < most
            && bytes <= most_bytes
            && let Some(row) = found.next()?
        {
            let content: String = row.get(5)?;
            bytes += content.len();
            rows.push(Row {
                seq: row.get::<_, i64>(1)?.unsigned_abs(),
                tick_ms: row.get(2)?,
                received_ms: row.get(3)?,
                quality: row.get(4)?,
                content,
            });
        }
        Ok(rows)
    }

    pub(super) fn delete(&mut self, id: i64, seqs: std::ops::RangeInclusive<u64>) -> Result<()> {
        let bounds = [id, seqs.start().cast_signed(), seqs.end().cast_signed()];
        let deleted = self
            .db
            .prepare_cached("DELETE FROM records WHERE stream = ?1 AND seq BETWEEN ?2 AND ?3")?
            .execute(bounds)? as u64;
        self.records -= deleted;
        let mut first = self.db.prepare_cached(
            "SELECT seq, tick_ms FROM records WHERE stream = ?1 ORDER BY seq LIMIT 1",
        )?;
        let first: Option<(i64, i64)> = first.query_row([id], |row| row.try_into()).optional()?;
        self.streams.entry(id).and_modify(|stream| {
            (stream.records, stream.first_tick_ms) =
                (stream.records - deleted, first.map(|(_, tick_ms)| tick_ms));
            if first.is_none_or(|(seq, _)| seq.unsigned_abs() > stream.backlog_through) {
                stream.backlog_through = 0;
            }
        });
        Ok(())
    }

    pub(super) fn drop_record(&mut self, id: i64, row: &Row, reason: &str) -> Result<()> {
        self.delete(id, row.seq..=row.seq)?;
        self.record_loss(id, row, reason)
    }

    /// Joins the range that ends just before, so that an outage of any length takes one row.
    fn record_loss(&mut self, id: i64, row: &Row, reason: &str) -> Result<()> {
        let values = params![id, row.seq.cast_signed(), row.time_ms(), reason];
        if self.db.prepare_cached("UPDATE losses SET last_seq = ?2, last_ms = ?3 WHERE stream = ?1 AND last_seq = ?2 - 1 AND reason = ?4")?.execute(values)? == 0 {
            self.db.prepare_cached("INSERT INTO losses VALUES (?1, ?2, ?2, ?3, ?3, ?4)")?.execute(values)?;
        }
        self.streams.entry(id).and_modify(|stream| stream.lost += 1);
        Ok(())
    }
}
