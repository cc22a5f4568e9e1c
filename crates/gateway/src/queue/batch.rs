//! Chooses what the next message holds, and acts on the reply to it.
//!
//! One message is in flight at a time, and each is read from the front of what remains. So order
//! holds through any retry, and nothing needs remembering between messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    time::Instant,
};

use muster_model::{
    Json, RangeSet,
    ack::{Acknowledgement, StreamAck},
    queue::QueueState,
    time::MINUTE_MS,
};
use rusqlite::Result;
use serde_json::json;

use super::{
    append::{SUMMARIES, URGENT},
    disk::{Disk, Hold, Stream},
};

const CONTENT_BYTES: usize = 256 * 1024;
/// Deleting from more streams at once could outgrow the log's share of the quota.
const STREAMS_WITH_RECORDS: usize = 64;
/// So that many live streams cannot keep the backlog out.
const KEPT_FOR_BACKLOG: usize = 16;
/// Well before the server's ledger for the stream is full.
const GAPS_PER_GENERATION: usize = muster_model::limits::RANGES_PER_STREAM / 10;
const SNAPSHOTS: usize = 500;
const LOSSES: usize = 200;
/// An older record says that it is replayed, which the server cannot tell from a clock that is wrong.
const REPLAYED_AFTER_MS: u64 = MINUTE_MS.unsigned_abs();

/// How many records of each kind the message may hold. Urgent ones come first, and count as neither.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub total: usize,
    pub live: usize,
    pub backlog: usize,
    /// Live records then count as backlog, and wait behind it.
    pub keeps_order: bool,
}

#[derive(Default)]
pub struct Batch {
    /// JSON objects, with commas between.
    pub records: String,
    pub losses: Vec<Json>,
    pub snapshots: Vec<Json>,
    pub state: QueueState,
    pub urgent: usize,
    pub live: usize,
    pub backlog: usize,
    content_bytes: usize,
    parts: BTreeMap<i64, Part>,
}

/// What a message says of one stream.
#[derive(Default)]
struct Part {
    seqs: RangeSet,
    /// The first and last seq, and the time of the last.
    lost: Vec<([u64; 2], i64)>,
    accepted: u64,
}

impl Batch {
    /// Only the state of the queue.
    pub fn bare(state: QueueState) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.urgent + self.live + self.backlog
    }
}

fn names(stream: &Stream) -> Json {
    json!({"productKey": stream.device.product_key(), "deviceId": stream.device.name(), "generation": stream.generation})
}

fn is_due(stream: &Stream) -> bool {
    stream.hold.as_ref().is_none_or(|hold| hold.until <= Instant::now())
}

impl Disk {
    pub(super) fn mark_backlog(&mut self) {
        self.streams
            .values_mut()
            .for_each(|stream| (stream.backlog_through, stream.reported) = (stream.accepted, None));
        self.forget_survey();
    }

    pub(super) fn next_batch(&mut self, wanted: Wanted) -> Result<Batch> {
        let mut batch = Batch { state: self.state()?, ..Batch::default() };
        let due = Vec::from_iter(
            self.streams
                .iter()
                .map(|(id, stream)| (*id, stream))
                .filter(|(_, stream)| is_due(stream)),
        );
        let (urgent, plain): (Vec<_>, Vec<_>) = due
            .iter()
            .copied()
            .filter(|(_, stream)| stream.records > 0)
            .partition(|(_, stream)| stream.generation.ends_with(URGENT));
        // A device's older generations drain first.
        let mut lanes = BTreeSet::new();
        let mut behind = plain.clone();
        behind.retain(|(_, stream)| {
            (stream.backlog_through > 0 || wanted.keeps_order)
                && lanes.insert((
                    &stream.device,
                    &stream.source,
                    stream.generation.ends_with(SUMMARIES),
                ))
        });
        let [mut last_live, mut last_behind] = self.last_served;
        let everything = |_: &Stream| (0, u64::MAX);
        batch.urgent = self.fill(
            &mut batch,
            urgent,
            &mut 0,
            [wanted.total, STREAMS_WITH_RECORDS],
            everything,
        )?;
        if !wanted.keeps_order {
            let most = [
                wanted.live.min(wanted.total - batch.count()),
                STREAMS_WITH_RECORDS - behind.len().min(KEPT_FOR_BACKLOG),
            ];
            batch.live = self.fill(&mut batch, plain, &mut last_live, most, |stream| {
                (stream.backlog_through, u64::MAX)
            })?;
        }
        let backlog = |stream: &Stream| {
            (0, if wanted.keeps_order { u64::MAX } else { stream.backlog_through })
        };
        let most = [wanted.backlog.min(wanted.total - batch.count()), STREAMS_WITH_RECORDS];
        batch.backlog = self.fill(&mut batch, behind, &mut last_behind, most, backlog)?;

        for (id, stream) in due {
            let is_news = stream.lost > 0
                || stream.reported != Some(stream.accepted)
                || !self.is_current(stream) && stream.records == 0;
            if batch.parts.contains_key(&id) || is_news && batch.parts.len() < SNAPSHOTS {
                self.describe_stream(&mut batch, id, stream)?;
            }
        }
        self.last_served = [last_live, last_behind];
        Ok(batch)
    }

    /// Shares `most` among the streams, beginning after `last_served`, and returns how many it added.
    fn fill(
        &self,
        batch: &mut Batch,
        mut streams: Vec<(i64, &Stream)>,
        last_served: &mut i64,
        [most, most_streams]: [usize; 2],
        seqs: impl Fn(&Stream) -> (u64, u64),
    ) -> Result<usize> {
        let (mut added, served) = (0, streams.partition_point(|(id, _)| id <= last_served));
        streams.rotate_left(served);
        for (place, (id, stream)) in streams.iter().enumerate() {
            if added >= most
                || batch.content_bytes >= CONTENT_BYTES
                || batch.parts.len() >= most_streams && !batch.parts.contains_key(id)
            {
                break;
            }
            *last_served = *id;
            let others: u64 = streams[place + 1..]
                .iter()
                .take(STREAMS_WITH_RECORDS)
                .map(|(_, other)| other.records)
                .sum();
            let share = (most - added)
                .div_ceil((streams.len() - place).min(STREAMS_WITH_RECORDS))
                .max((most - added).saturating_sub(others as usize));
            let ((after, through), names) = (seqs(stream), names(stream).to_string());
            for row in
                self.rows_after(*id, after, through, share, CONTENT_BYTES - batch.content_bytes)?
            {
                let is_replayed = !self.is_of_this_run(stream)
                    || self.age_ms(stream, row.tick_ms) > REPLAYED_AFTER_MS;
                let (comma, replayed) = (
                    if batch.records.is_empty() { "" } else { "," },
                    if is_replayed { r#""replayed":true,"# } else { "" },
                );
                let (opening, content) =
                    (names.trim_end_matches('}'), row.content.get(1..).unwrap_or("}"));
                // Writing to a string cannot fail.
                let _ = write!(
                    batch.records,
                    r#"{comma}{opening},"seq":{},"receivedAt":{},"timeQuality":"{}",{replayed}{content}"#,
                    row.seq, row.received_ms, row.quality
                );
                batch.content_bytes += row.content.len();
                batch.parts.entry(*id).or_default().seqs.insert(row.seq..=row.seq);
                added += 1;
                // Names and times count towards the server's limit too.
                batch.content_bytes = batch.content_bytes.max(batch.records.len() / 2);
                if batch.content_bytes >= CONTENT_BYTES {
                    break;
                }
            }
        }
        Ok(added)
    }

    fn describe_stream(&self, batch: &mut Batch, id: i64, stream: &Stream) -> Result<()> {
        let part = batch.parts.entry(id).or_default();
        part.accepted = stream.accepted;
        let mut query =
            self.db.prepare_cached("SELECT * FROM losses WHERE stream = ?1 ORDER BY last_seq")?;
        let mut losses = query.query([id])?;
        while batch.losses.len() < LOSSES
            && let Some(row) = losses.next()?
        {
            let [last, first, first_ms, last_ms] =
                [row.get::<_, i64>(1)?, row.get(2)?, row.get(3)?, row.get(4)?];
            let mut loss = names(stream);
            (loss["from"], loss["to"], loss["firstAt"], loss["lastAt"]) =
                (first.into(), last.into(), first_ms.into(), last_ms.into());
            loss["reason"] = row.get::<_, String>(5)?.into();
            batch.losses.push(loss);
            part.lost.push(([first, last].map(i64::unsigned_abs), last_ms));
        }
        // From the first to the last that is still to be told of. What lies between is settled or queued.
        let mut hull = self.db.prepare_cached(
            "SELECT min(seq), max(seq) FROM (
                 SELECT min(seq) AS seq FROM records WHERE stream = ?1 UNION ALL SELECT max(seq) FROM records WHERE stream = ?1
                 UNION ALL SELECT min(first_seq) FROM losses WHERE stream = ?1 UNION ALL SELECT max(last_seq) FROM losses WHERE stream = ?1)",
        )?;
        let queued = hull.query_row([id], |row| {
            Ok(row.get::<_, Option<i64>>(0)?.zip(row.get::<_, Option<i64>>(1)?))
        })?;
        let mut snapshot = names(stream);
        (snapshot["accepted"], snapshot["queued"]) =
            (stream.accepted.into(), json!(queued.as_slice()));
        batch.snapshots.push(snapshot);
        Ok(())
    }

    pub(super) fn settle(&mut self, batch: &Batch, reply: &Acknowledgement) -> Result<()> {
        let acks: BTreeMap<_, _> = reply
            .acks
            .iter()
            .flatten()
            .map(|ack| {
                ((ack.product_key.as_str(), ack.device_id.as_str(), ack.generation.as_deref()), ack)
            })
            .collect();
        self.in_transaction(|disk| {
            for (id, part) in &batch.parts {
                let Some(stream) = disk.streams.get(id) else { continue };
                match (
                    acks.get(&(
                        stream.device.product_key(),
                        stream.device.name(),
                        Some(&*stream.generation),
                    )),
                    &reply.error,
                ) {
                    (Some(StreamAck { error: Some(failure), .. }), _) => {
                        disk.hold(*id, &failure.message)
                    }
                    (Some(ack), _) => disk.settle_stream(*id, part, ack)?,
                    // It fails every message that it is in, and would block its stream for ever.
                    (None, Some(failure)) if !failure.retryable && batch.count() == 1 => {
                        let reason = format!(
                            "refused by the server: {}",
                            failure.code.chars().take(40).collect::<String>()
                        );
                        let rows = part
                            .seqs
                            .highest()
                            .map(|seq| disk.rows_after(*id, seq - 1, seq, 1, 0))
                            .transpose()?;
                        rows.iter()
                            .flatten()
                            .try_for_each(|row| disk.drop_record(*id, row, &reason))?;
                    }
                    (None, Some(_)) => {}
                    (None, None) => disk.hold(*id, "the server's reply does not name it"),
                }
            }
            Ok(())
        })
    }

    fn settle_stream(&mut self, id: i64, part: &Part, ack: &StreamAck) -> Result<()> {
        let mut named = ack.committed.clone();
        named.add(&ack.lost);
        for seq in ack
            .rejected
            .iter()
            .filter_map(|rejected| rejected.seq)
            .chain(ack.conflicts.iter().map(|conflict| conflict.seq))
        {
            named.insert(seq..=seq);
        }
        if let Some(rejected) = ack.rejected.first() {
            tracing::warn!(
                device = ack.device_id,
                records = ack.rejected.len(),
                reason = rejected.reason,
                "the server has rejected records, and keeps them with the reason"
            );
        }
        named.intersection(&part.seqs).ranges().try_for_each(|seqs| self.delete(id, seqs))?;
        let mut told = 0;
        for ([first, last], last_ms) in part
            .lost
            .iter()
            .copied()
            .filter(|([first, last], _)| named.contains(*first) && named.contains(*last))
        {
            // It may have grown since it was sent.
            let bounds = [id, first.cast_signed(), last.cast_signed()];
            self.db
                .prepare_cached(
                    "DELETE FROM losses WHERE stream = ?1 AND first_seq = ?2 AND last_seq = ?3",
                )?
                .execute(bounds)?;
            self.db
                .prepare_cached(
                    "UPDATE losses SET first_seq = ?3 + 1, first_ms = ?4 WHERE stream = ?1 AND first_seq = ?2",
                )?
                .execute([id, first.cast_signed(), last.cast_signed(), last_ms])?;
            told += last - first + 1;
        }
        let is_current = self.streams.get(&id).is_some_and(|stream| self.is_current(stream));
        let Some(stream) = self.streams.get_mut(&id) else { return Ok(()) };
        (stream.reported, stream.lost) = (Some(part.accepted), stream.lost.saturating_sub(told));
        let was_held = stream.hold.take().is_some();
        let is_closed = !is_current && stream.records == 0 && stream.lost == 0;
        let lost_ranges =
            part.lost.iter().filter(|([first, _], _)| ack.lost.contains(*first)).count();
        stream.gaps += ack.rejected.len() + lost_ranges;
        if is_current && stream.gaps >= GAPS_PER_GENERATION {
            self.begin_generation();
        }
        if is_closed {
            self.streams.remove(&id);
            self.db.execute("DELETE FROM streams WHERE id = ?1", [id])?;
        }
        if is_closed || was_held {
            self.forget_survey();
        }
        Ok(())
    }

    fn hold(&mut self, id: i64, reason: &str) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let mut backoff = stream.hold.take().map(|hold| hold.backoff).unwrap_or_else(|| {
            tracing::warn!(device = %stream.device, reason, "the server does not take this device's records now, so they wait");
            Default::default()
        });
        stream.hold = Some(Hold {
            until: Instant::now() + backoff.next(self.settings.replay.longest_backoff()),
            reason: reason.into(),
            backoff,
        });
        // They have waited, so they are backlog.
        stream.backlog_through = stream.accepted;
        self.forget_survey();
    }
}
