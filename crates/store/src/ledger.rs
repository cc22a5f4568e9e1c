//! Per stream: its range sets, the content hashes of what it committed, its losses and conflicts.

use std::collections::HashMap;

use muster_model::{ContentHash, DeviceId, ack::Conflict, message::Loss, stream::Stream};
use sqlx::types::Json;

use crate::{
    Db, On, Result, Tx,
    sql::{Sql, delete_in_steps, json, write_rows},
};

/// A device and one of its generations.
pub type StreamKey = (DeviceId, String);

/// The hashes of consecutive seqs.
pub struct HashRun {
    pub first_seq: u64,
    pub hashes: Vec<ContentHash>,
}

impl HashRun {
    fn from_row((first_seq, bytes): (i64, Vec<u8>)) -> Self {
        let hashes = bytes.as_chunks().0.iter().map(|hash| ContentHash(u64::from_be_bytes(*hash)));
        Self { first_seq: first_seq.unsigned_abs(), hashes: hashes.collect() }
    }

    pub fn get(&self, seq: u64) -> Option<ContentHash> {
        self.hashes.get(usize::try_from(seq.checked_sub(self.first_seq)?).ok()?).copied()
    }
}

/// Of the generations that are spelt so in any letter case, the one that is spelt exactly so or else the newest.
pub async fn find(db: &Db, device: DeviceId, generation: &str) -> Result<Option<(String, Stream)>> {
    let statement = sql!(
        "SELECT generation, state FROM streams WHERE device_id = $1 AND lower(generation) = $3
         ORDER BY generation = $2 DESC, id DESC LIMIT 1",
        device,
        generation,
        generation.to_ascii_lowercase()
    );
    Ok(statement.optional(db).await?.map(|(generation, Json(stream))| (generation, stream)))
}

/// The streams among `keys` that exist.
pub async fn load(
    tx: &mut Tx,
    keys: impl Iterator<Item = &StreamKey>,
) -> Result<HashMap<StreamKey, Stream>> {
    let text = "WITH wanted (device_id, generation) AS (VALUES {rows})
                SELECT device_id, generation, state FROM wanted JOIN streams USING (device_id, generation)";
    let mut streams = HashMap::new();
    for statement in Sql::for_rows(
        tx,
        text,
        keys.map(|(device, generation)| arguments![*device, generation]).collect(),
    ) {
        for (device, generation, Json(stream)) in statement.all(&mut *tx).await? {
            streams.insert((device, generation), stream);
        }
    }
    Ok(streams)
}

pub async fn save(tx: &mut Tx, streams: &HashMap<StreamKey, Stream>) -> Result<()> {
    let rows = streams
        .iter()
        .map(|((device, generation), stream)| Ok(arguments![*device, generation, json(stream)?]));
    let text = "INSERT INTO streams (device_id, generation, state) VALUES {rows}
                ON CONFLICT (device_id, generation) DO UPDATE SET state = excluded.state";
    write_rows(tx, text, rows.collect::<Result<_>>()?).await
}

/// Newest first, with the ids to page by.
pub async fn list(
    db: &Db,
    device: DeviceId,
    before: i64,
    limit: usize,
) -> Result<Vec<(i64, String, Stream)>> {
    let statement = sql!(
        "SELECT id, generation, state FROM streams WHERE device_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        device,
        before,
        limit
    );
    Ok(statement
        .all(db)
        .await?
        .into_iter()
        .map(|(id, generation, Json(stream))| (id, generation, stream))
        .collect())
}

pub async fn add_hashes(tx: &mut Tx, runs: &[(&StreamKey, HashRun)], now_ms: i64) -> Result<()> {
    let rows = runs.iter().map(|((device, generation), run)| {
        let hashes: Vec<u8> = run.hashes.iter().flat_map(|hash| hash.0.to_be_bytes()).collect();
        arguments![*device, generation, run.first_seq, now_ms, hashes]
    });
    write_rows(tx, "INSERT INTO stream_hashes VALUES {rows}", rows.collect()).await
}

/// The run that would hold `seq`. Past the dedupe horizon there is none, or it ends too early.
pub async fn hashes_near(
    on: impl Into<On<'_>>,
    (device, generation): &StreamKey,
    seq: u64,
) -> Result<Option<HashRun>> {
    let statement = sql!(
        "SELECT first_seq, hashes FROM stream_hashes
         WHERE device_id = $1 AND generation = $2 AND first_seq <= $3 ORDER BY first_seq DESC LIMIT 1",
        *device,
        generation,
        seq
    );
    Ok(statement.optional(on).await?.map(HashRun::from_row))
}

/// The run that would hold `seq`, and some that follow it.
pub async fn hashes_from(
    db: &Db,
    (device, generation): &StreamKey,
    seq: u64,
) -> Result<Vec<HashRun>> {
    let statement = sql!(
        "SELECT first_seq, hashes FROM stream_hashes WHERE device_id = $1 AND generation = $2 AND first_seq >=
             (SELECT coalesce(max(first_seq), 0) FROM stream_hashes WHERE device_id = $1 AND generation = $2 AND first_seq <= $3)
         ORDER BY first_seq LIMIT 200",
        *device,
        generation,
        seq
    );
    Ok(statement.all(db).await?.into_iter().map(HashRun::from_row).collect())
}

pub async fn prune_hashes(db: &Db, before_ms: i64) -> Result<()> {
    let text = "DELETE FROM stream_hashes WHERE (device_id, generation, first_seq) IN
                    (SELECT device_id, generation, first_seq FROM stream_hashes WHERE stored_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}

/// Drops the details of old losses and conflicts. Their ranges and counts stay in the stream.
pub async fn prune_details(db: &Db, before_ms: i64) -> Result<()> {
    let text = "DELETE FROM stream_losses WHERE (device_id, generation, first_seq, last_seq) IN
                    (SELECT device_id, generation, first_seq, last_seq FROM stream_losses WHERE received_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await?;
    let text = "DELETE FROM stream_conflicts WHERE (device_id, generation, seq, received_hash) IN
                    (SELECT device_id, generation, seq, received_hash FROM stream_conflicts WHERE received_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}

pub async fn add_losses(tx: &mut Tx, losses: &[(DeviceId, Loss)], now_ms: i64) -> Result<()> {
    let rows = losses.iter().map(|(device, loss)| {
        let [first_ms, last_ms] = loss.times(now_ms);
        arguments![
            *device,
            &loss.generation,
            loss.from,
            loss.to,
            &loss.reason,
            now_ms,
            first_ms,
            last_ms
        ]
    });
    write_rows(tx, "INSERT INTO stream_losses VALUES {rows} ON CONFLICT DO NOTHING", rows.collect())
        .await
}

pub async fn add_conflicts(
    tx: &mut Tx,
    conflicts: &[(StreamKey, Conflict)],
    now_ms: i64,
) -> Result<()> {
    let rows = conflicts.iter().map(|((device, generation), conflict)| {
        arguments![
            *device,
            generation,
            conflict.seq,
            &conflict.stored_hash,
            &conflict.received_hash,
            now_ms
        ]
    });
    write_rows(
        tx,
        "INSERT INTO stream_conflicts VALUES {rows} ON CONFLICT DO NOTHING",
        rows.collect(),
    )
    .await
}

/// Those whose records have their times in the period, or that have none and were declared in it.
pub async fn losses_in(
    db: &Db,
    device: DeviceId,
    times: std::ops::Range<i64>,
    limit: usize,
) -> Result<Vec<muster_model::history::LostRecords>> {
    let text = "SELECT last_seq - first_seq + 1, reason, first_ms, last_ms FROM stream_losses
                WHERE device_id = $1 AND coalesce(last_ms, received_ms) >= $2 AND coalesce(first_ms, received_ms) < $3
                ORDER BY last_seq - first_seq DESC LIMIT $4";
    let rows = sql!(text, device, times.start, times.end, limit).all(db).await?.into_iter();
    let loss = |(records, reason, first_ms, last_ms): (i64, _, Option<i64>, _)| {
        let times = first_ms.zip(last_ms).map(<[i64; 2]>::from);
        muster_model::history::LostRecords { records: records.unsigned_abs(), reason, times }
    };
    Ok(rows.map(loss).collect())
}

pub async fn committed(
    db: &Db,
    device: DeviceId,
    generation: &str,
) -> Result<muster_model::RangeSet> {
    let state = sql!(
        "SELECT state FROM streams WHERE device_id = $1 AND generation = $2",
        device,
        generation
    );
    let state: Option<(sqlx::types::Json<Stream>,)> = state.optional(db).await?;
    Ok(state.map(|(state,)| state.0.committed).unwrap_or_default())
}
