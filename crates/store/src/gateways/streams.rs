//! The streams that gateways carry, and which of their seqs belong to which time.

use std::{
    collections::HashMap,
    ops::{Range, RangeInclusive},
};

use muster_model::{DeviceId, ack::Conflict, limits, reconciliation::DeclaredLoss, stream::Stream};

use crate::{Db, Result, Tx, ledger::StreamKey, sql::write_rows};

/// What one transaction adds to a stream's quarter of an hour.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub seqs: Option<(u64, u64)>,
    pub repeats: u64,
    pub conflicts: u64,
    pub out_of_order: u64,
    pub bad_clocks: u64,
}

pub struct Carried<'a> {
    pub key: &'a StreamKey,
    pub gateway: DeviceId,
    pub queued: u64,
    pub unexplained: u64,
}

/// A stream, with what its slots say of one period.
#[derive(sqlx::FromRow)]
pub struct InPeriod {
    pub device_id: DeviceId,
    pub generation: String,
    #[sqlx(json)]
    pub state: Stream,
    /// When the gateway first and last told of it.
    pub first_ms: i64,
    pub heard_ms: i64,
    pub first_seq: Option<i64>,
    pub last_seq: Option<i64>,
    /// The last seq of the last slot before the period.
    pub seq_before: Option<i64>,
    /// The first seq of the first slot after it.
    pub seq_after: Option<i64>,
    pub repeats: i64,
    pub conflicts: i64,
    pub out_of_order: i64,
    pub bad_clocks: i64,
}

impl Slot {
    pub fn cover(&mut self, seq: u64) {
        self.seqs =
            Some(self.seqs.map_or((seq, seq), |(first, last)| (first.min(seq), last.max(seq))));
    }
}

pub async fn save(tx: &mut Tx, streams: &[Carried<'_>], now_ms: i64) -> Result<()> {
    let rows = streams.iter().map(
        |Carried { key: (device, generation), gateway, queued, unexplained }| {
            arguments![*device, generation, *gateway, now_ms, now_ms, *queued, *unexplained]
        },
    );
    let text = "INSERT INTO gateway_streams VALUES {rows} ON CONFLICT (device_id, generation) DO UPDATE
                SET gateway_id = excluded.gateway_id, heard_ms = excluded.heard_ms, queued = excluded.queued,
                    unexplained = excluded.unexplained";
    write_rows(tx, text, rows.collect()).await
}

pub async fn add_slots(tx: &mut Tx, slots: &HashMap<(StreamKey, i64), Slot>) -> Result<()> {
    let rows = slots.iter().map(|(((device, generation), slot_ms), slot)| {
        let (first, last) = slot.seqs.unwrap_or((u64::MAX, 0));
        arguments![
            *device,
            generation,
            *slot_ms,
            first,
            last,
            slot.repeats,
            slot.conflicts,
            slot.out_of_order,
            slot.bad_clocks
        ]
    });
    let text = "INSERT INTO stream_slots AS s VALUES {rows} ON CONFLICT (device_id, generation, slot_ms) DO UPDATE
                SET first_seq = CASE WHEN excluded.first_seq < s.first_seq THEN excluded.first_seq ELSE s.first_seq END,
                    last_seq = CASE WHEN excluded.last_seq > s.last_seq THEN excluded.last_seq ELSE s.last_seq END,
                    repeats = s.repeats + excluded.repeats, conflicts = s.conflicts + excluded.conflicts,
                    out_of_order = s.out_of_order + excluded.out_of_order, bad_clocks = s.bad_clocks + excluded.bad_clocks";
    write_rows(tx, text, rows.collect()).await
}

/// Those of which the gateway is believed to hold records.
pub async fn with_queued(tx: &mut Tx, gateway: DeviceId) -> Result<Vec<StreamKey>> {
    sql!(
        "SELECT device_id, generation FROM gateway_streams WHERE gateway_id = $1 AND queued > 0",
        gateway
    )
    .all(tx)
    .await
}

/// The gateway's streams that can have anything in `times`, which must be whole slots.
pub async fn in_period(
    db: &Db,
    gateway: DeviceId,
    times: &Range<i64>,
    limit: usize,
) -> Result<Vec<InPeriod>> {
    sql!(
        "SELECT p.*, l.state,
                (SELECT last_seq FROM stream_slots WHERE device_id = p.device_id AND generation = p.generation
                 AND slot_ms < $2 AND last_seq > 0 ORDER BY slot_ms DESC LIMIT 1) AS seq_before,
                (SELECT first_seq FROM stream_slots WHERE device_id = p.device_id AND generation = p.generation
                 AND slot_ms >= $3 AND last_seq > 0 ORDER BY slot_ms LIMIT 1) AS seq_after
         FROM (SELECT g.device_id, g.generation, g.first_ms, g.heard_ms, min(s.first_seq) AS first_seq, max(s.last_seq) AS last_seq,
                      CAST(coalesce(sum(s.repeats), 0) AS BIGINT) AS repeats,
                      CAST(coalesce(sum(s.conflicts), 0) AS BIGINT) AS conflicts,
                      CAST(coalesce(sum(s.out_of_order), 0) AS BIGINT) AS out_of_order,
                      CAST(coalesce(sum(s.bad_clocks), 0) AS BIGINT) AS bad_clocks
               FROM gateway_streams g LEFT JOIN stream_slots s
                 ON s.device_id = g.device_id AND s.generation = g.generation AND s.slot_ms >= $2 AND s.slot_ms < $3
               WHERE g.gateway_id = $1 AND (g.heard_ms >= $4 OR g.queued > 0)
               GROUP BY g.device_id, g.generation, g.first_ms, g.heard_ms LIMIT $5) p
         JOIN streams l ON l.device_id = p.device_id AND l.generation = p.generation",
        gateway,
        times.start,
        times.end,
        times.start - limits::CLOCK_LEAD_MS,
        limit
    )
    .all(db)
    .await
}

/// Each slot that may hold one of `seqs`, with its own first and last.
pub async fn slots_of(
    db: &Db,
    (device, generation): &StreamKey,
    seqs: RangeInclusive<u64>,
) -> Result<Vec<(i64, RangeInclusive<u64>)>> {
    let statement = sql!(
        "SELECT slot_ms, first_seq, last_seq FROM stream_slots
         WHERE device_id = $1 AND generation = $2 AND last_seq >= $3 AND first_seq <= $4",
        *device,
        generation,
        *seqs.start(),
        *seqs.end()
    );
    let rows = statement.all::<(i64, i64, i64)>(db).await?.into_iter();
    Ok(rows
        .map(|(slot_ms, first, last)| (slot_ms, first.unsigned_abs()..=last.unsigned_abs()))
        .collect())
}

/// The latest that the gateway has declared since then.
pub async fn losses(
    db: &Db,
    gateway: DeviceId,
    since_ms: i64,
) -> Result<Vec<(StreamKey, DeclaredLoss)>> {
    let statement = sql!(
        "SELECT device_id, generation, first_seq, last_seq, reason, stream_losses.first_ms, last_ms
         FROM gateway_streams JOIN stream_losses USING (device_id, generation)
         WHERE gateway_id = $1 AND heard_ms >= $2 ORDER BY received_ms DESC LIMIT $3",
        gateway,
        since_ms,
        limits::REPORT_DETAILS
    );
    let rows = statement.all::<(_, _, i64, i64, _, _, _)>(db).await?.into_iter();
    let loss = |(device, generation, from, to, reason, first_at, last_at)| {
        let [from, to] = [from, to].map(i64::unsigned_abs);
        ((device, generation), DeclaredLoss { from, to, reason, first_at, last_at })
    };
    Ok(rows.map(loss).collect())
}

/// Likewise.
pub async fn conflicts(
    db: &Db,
    gateway: DeviceId,
    since_ms: i64,
) -> Result<Vec<(StreamKey, Conflict)>> {
    let statement = sql!(
        "SELECT device_id, generation, seq, stored_hash, received_hash
         FROM gateway_streams JOIN stream_conflicts USING (device_id, generation)
         WHERE gateway_id = $1 AND heard_ms >= $2 ORDER BY received_ms DESC LIMIT $3",
        gateway,
        since_ms,
        limits::REPORT_DETAILS
    );
    let rows = statement.all::<(_, _, i64, _, _)>(db).await?.into_iter();
    let conflict = |(device, generation, seq, stored_hash, received_hash)| {
        ((device, generation), Conflict { seq: i64::unsigned_abs(seq), stored_hash, received_hash })
    };
    Ok(rows.map(conflict).collect())
}
