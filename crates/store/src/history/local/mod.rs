//! Local history: each device's records, in chunks that may overlap in time.
//!
//! The journal is already a write-ahead log, so records wait in memory and are flushed as one loose
//! chunk per device, together with the journal cursor. When a device has enough loose records they
//! are packed into compressed columns.

mod buffer;
mod loose;
mod packed;
mod read;
mod rollups;
#[cfg(test)]
mod tests;

use std::{ops::RangeInclusive, sync::Arc};

use muster_model::{DeviceId, record::Record, time::DAY_MS};
use parking_lot::Mutex;

use self::buffer::Buffer;
use crate::{
    DataFolder, Db, Error, Result, Tx,
    journal::Block,
    sql::{Argument, On, delete_in_steps, write_rows},
};

const LOOSE: i64 = 0;
const PACKED: i64 = 1;

/// Enough for columns to compress well, and little enough to decode for one point.
const PACK_AT_RECORDS: usize = 1024;
/// So that a device that rarely reports does not collect rows without end.
const PACK_AT_CHUNKS: usize = 64;
const PACK_MOST_BYTES: usize = 1 << 20;

pub struct LocalHistory {
    db: Db,
    buffers: Mutex<Buffers>,
}

#[derive(Default)]
struct Buffers {
    filling: Buffer,
    /// Stays readable while it is written, and until the write has succeeded.
    flushing: Option<Arc<Buffer>>,
}

#[derive(Clone, sqlx::FromRow)]
struct Chunk {
    first_ms: i64,
    last_ms: i64,
    #[sqlx(try_from = "i64")]
    records: u32,
    format: i64,
    data: Vec<u8>,
}

impl Chunk {
    /// `None` for no records.
    fn packed(records: &[Record]) -> Result<Option<Self>> {
        let (Some(first), Some(last)) = (records.first(), records.last()) else { return Ok(None) };
        let (first_ms, last_ms, data) = (first.time_ms, last.time_ms, packed::encode(records)?);
        Ok(Some(Self { first_ms, last_ms, records: records.len() as u32, format: PACKED, data }))
    }

    /// With a property, gives only the records that have it, and only that value of each.
    fn decode(&self, property: Option<&str>) -> Result<Vec<Record>> {
        match self.format {
            LOOSE => loose::decode(&self.data, property),
            PACKED => packed::decode(&self.data, property),
            other => Err(Error::Damaged(format!("a history chunk has unknown format {other}"))),
        }
    }

    fn row(&self, device: DeviceId) -> Vec<Argument> {
        arguments![
            device,
            self.first_ms,
            self.last_ms,
            i64::from(self.records),
            self.format,
            self.data.as_slice()
        ]
    }
}

impl LocalHistory {
    /// Also returns the journal position to continue from.
    pub async fn open(folder: &DataFolder) -> Result<(Self, u64)> {
        Self::open_file(folder, crate::folder::HISTORY).await
    }

    pub(super) async fn open_file(folder: &DataFolder, name: &str) -> Result<(Self, u64)> {
        let history = Self::on(folder.history_database(name).await?);
        let position = history.position().await?;
        Ok((history, position))
    }

    pub(crate) fn on(db: Db) -> Self {
        Self { db, buffers: Mutex::default() }
    }

    /// Since the end of the oldest chunk, which is as far back as retention has reached.
    pub(crate) async fn days_held(&self, now_ms: i64) -> Result<u32> {
        let oldest_ms =
            sql!("SELECT coalesce(min(last_ms), $1) FROM chunks", now_ms).number(&self.db).await?;
        Ok(u32::try_from((now_ms - oldest_ms) / DAY_MS).unwrap_or(0))
    }

    /// Records that are in order, and do not come from the journal.
    pub(super) async fn add_packed(&self, device: DeviceId, records: &[Record]) -> Result<()> {
        let mut tx = self.db.begin().await?;
        insert(&mut tx, Vec::from_iter(Chunk::packed(records)?.map(|chunk| chunk.row(device))))
            .await?;
        tx.commit().await
    }

    /// The journal position up to which the file is complete.
    pub(super) async fn position(&self) -> Result<u64> {
        Ok(sql!("SELECT position FROM journal_cursor").number(&self.db).await?.unsigned_abs())
    }

    pub(crate) async fn skip_to(&self, position: u64) -> Result<()> {
        sql!("UPDATE journal_cursor SET position = $1", position).run(&self.db).await.map(drop)
    }

    /// Makes the block's records readable at once.
    pub fn append(&self, block: &Block) -> Result<()> {
        self.buffers.lock().filling.append(block)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffers.lock().filling.bytes
    }

    /// Writes what is buffered, and returns the journal position that is now on disk if that moved.
    /// One task does all flushing and packing.
    pub async fn flush(&self) -> Result<Option<u64>> {
        let buffer = {
            let Buffers { filling, flushing } = &mut *self.buffers.lock();
            if flushing.is_none() && filling.position.is_none() {
                return Ok(None);
            }
            flushing.get_or_insert_with(|| Arc::new(std::mem::take(filling))).clone()
        };
        let mut tx = self.db.begin().await?;
        let chunks: Vec<_> = buffer
            .chunks
            .iter()
            .flat_map(|(device, chunks)| chunks.iter().map(|chunk| (*device, chunk)))
            .collect();
        for step in chunks.chunks(32) {
            insert(&mut tx, step.iter().map(|(device, chunk)| chunk.row(*device)).collect())
                .await?;
        }
        for device in &buffer.removed {
            sql!("DELETE FROM chunks WHERE device_id = $1", *device).run(&mut tx).await?;
            sql!("DELETE FROM rollups WHERE device_id = $1", *device).run(&mut tx).await?;
        }
        sql!("UPDATE journal_cursor SET position = $1", buffer.position.unwrap_or_default())
            .run(&mut tx)
            .await?;
        tx.commit().await?;
        self.buffers.lock().flushing = None;
        Ok(buffer.position)
    }

    pub async fn due_for_packing(&self) -> Result<Vec<DeviceId>> {
        due_among(&self.db, DeviceId::MIN..=DeviceId::MAX).await
    }

    /// Replaces the oldest loose chunks of each device by a packed one. Returns those still due.
    pub async fn pack(&self, devices: &[DeviceId]) -> Result<Vec<DeviceId>> {
        let (mut tx, mut still_due) = (self.db.begin().await?, Vec::new());
        for device in devices {
            if pack_oldest(&mut tx, *device).await? {
                still_due.extend(due_among(&mut tx, *device..=*device).await?);
            }
        }
        tx.commit().await?;
        Ok(still_due)
    }

    /// Deletes the chunks that end before `before_ms`.
    pub async fn prune(&self, before_ms: i64) -> Result<()> {
        let text =
            "DELETE FROM chunks WHERE id IN (SELECT id FROM chunks WHERE last_ms < $1 LIMIT 5000)";
        delete_in_steps(&self.db, || sql!(text, before_ms)).await
    }

    pub async fn close(&self) {
        self.db.close().await;
    }
}

/// Makes one packed chunk. True if it filled up, so that loose ones may be left.
async fn pack_oldest(tx: &mut Tx, device: DeviceId) -> Result<bool> {
    let (mut records, mut bytes, mut last_id, mut is_full) = (Vec::new(), 0, 0, false);
    // The subquery sorts ids alone. Without it, all the device's loose data would be sorted.
    sql!(
        "SELECT id, data FROM chunks WHERE id IN
         (SELECT id FROM chunks INDEXED BY loose_chunks WHERE device_id = $1 AND format = 0) ORDER BY id",
        device
    )
        .scan(&mut *tx, |(id, data): (i64, Vec<u8>)| {
            records.extend(loose::decode(&data, None)?);
            (bytes, last_id) = (bytes + data.len(), id);
            is_full = records.len() >= 4 * PACK_AT_RECORDS || bytes >= PACK_MOST_BYTES;
            Ok(!is_full)
        })
        .await?;
    read::sort_and_drop_repeats(&mut records);
    let Some(chunk) = Chunk::packed(&records)? else { return Ok(false) };
    sql!("DELETE FROM chunks WHERE device_id = $1 AND format = 0 AND id <= $2", device, last_id)
        .run(&mut *tx)
        .await?;
    insert(tx, vec![chunk.row(device)]).await?;
    Ok(is_full)
}

async fn due_among(
    on: impl Into<On<'_>>,
    devices: RangeInclusive<DeviceId>,
) -> Result<Vec<DeviceId>> {
    sql!(
        "SELECT device_id FROM chunks INDEXED BY loose_chunks WHERE format = 0 AND device_id BETWEEN $1 AND $2
         GROUP BY device_id HAVING sum(records) >= $3 OR count(*) >= $4",
        *devices.start(),
        *devices.end(),
        PACK_AT_RECORDS,
        PACK_AT_CHUNKS
    )
    .numbers(on)
    .await
}

async fn insert(tx: &mut Tx, rows: Vec<Vec<Argument>>) -> Result<()> {
    write_rows(
        tx,
        "INSERT INTO chunks (device_id, first_ms, last_ms, records, format, data) VALUES {rows}",
        rows,
    )
    .await
}
