use std::collections::{BTreeMap, BTreeSet};

use muster_model::{DeviceId, record::Change};

use super::{Chunk, LOOSE, PACK_AT_RECORDS, loose};
use crate::{Result, journal::Block};

const CHUNK_BYTES: usize = 256 * 1024;

/// Records that are in the journal and not yet in a stored chunk, already in their stored form.
#[derive(Default)]
pub(super) struct Buffer {
    /// Ordered, so that a flush walks each index once.
    pub chunks: BTreeMap<DeviceId, Vec<Chunk>>,
    pub removed: BTreeSet<DeviceId>,
    pub bytes: usize,
    /// The end of the last block taken in.
    pub position: Option<u64>,
}

impl Buffer {
    pub fn append(&mut self, block: &Block) -> Result<()> {
        for entry in &block.entries {
            let record = match &entry.change {
                Change::Reported { record, .. } => record,
                Change::DeviceRemoved => {
                    self.removed.insert(entry.device);
                    continue;
                }
                _ => continue,
            };
            let chunks = self.chunks.entry(entry.device).or_insert_with(|| Vec::with_capacity(1));
            let has_room = |chunk: &mut Chunk| {
                (chunk.records as usize) < PACK_AT_RECORDS && chunk.data.len() < CHUNK_BYTES
            };
            let mut chunk = chunks.pop_if(has_room).unwrap_or(Chunk {
                first_ms: record.time_ms,
                last_ms: record.time_ms,
                records: 0,
                format: LOOSE,
                data: Vec::new(),
            });
            let before = chunk.data.capacity();
            let pushed = loose::push(&mut chunk.data, record);
            self.bytes += chunk.data.capacity() - before;
            chunk.records += 1;
            chunk.first_ms = chunk.first_ms.min(record.time_ms);
            chunk.last_ms = chunk.last_ms.max(record.time_ms);
            chunks.push(chunk);
            pushed?;
        }
        self.position = Some(block.last_position());
        Ok(())
    }
}
