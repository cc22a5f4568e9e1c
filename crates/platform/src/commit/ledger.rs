//! The streams that one transaction touches: read at its start, written at its end.

use std::collections::{BTreeMap, HashMap, HashSet};

use muster_model::{
    ContentHash, DeviceId, ack::Conflict, message::Loss, record::Record, stream::Stream,
};
use muster_store::{
    Tx,
    ledger::{self, HashRun, StreamKey},
};

use super::gateways::Slots;
use crate::{Result, ingest::Prepared};

#[derive(Default)]
pub struct Ledger {
    streams: HashMap<StreamKey, Stream>,
    new_hashes: HashMap<StreamKey, BTreeMap<u64, ContentHash>>,
    pub losses: Vec<(DeviceId, Loss)>,
    pub conflicts: Vec<(StreamKey, Conflict)>,
}

/// One stream, taken out of the ledger while a message's records for it are settled.
pub struct OpenStream {
    pub key: StreamKey,
    pub state: Stream,
    /// Only if a gateway carries it.
    pub slots: Option<Slots>,
    new_hashes: BTreeMap<u64, ContentHash>,
    /// Duplicates come in runs, so the last one read usually answers the next question too.
    last_read: Option<HashRun>,
}

impl Ledger {
    pub async fn load(tx: &mut Tx, reports: impl Iterator<Item = &Prepared>) -> Result<Self> {
        let mut keys = HashSet::new();
        for report in reports {
            let groups = report.groups.iter().flatten();
            keys.extend(groups.filter_map(|group| {
                Some((group.device.as_ref().ok()?.id(), group.generation.clone()?))
            }));
        }
        Ok(Self { streams: ledger::load(tx, keys.iter()).await?, ..Self::default() })
    }

    pub fn open(&mut self, key: StreamKey) -> OpenStream {
        let state = self.streams.remove(&key).unwrap_or_default();
        OpenStream {
            state,
            slots: None,
            new_hashes: self.new_hashes.remove(&key).unwrap_or_default(),
            last_read: None,
            key,
        }
    }

    pub fn stream(&self, key: &StreamKey) -> Option<&Stream> {
        self.streams.get(key)
    }

    pub async fn abandon(&mut self, tx: &mut Tx, keys: &[StreamKey]) -> Result<()> {
        let unread: Vec<_> = keys.iter().filter(|key| !self.streams.contains_key(*key)).collect();
        self.streams.extend(ledger::load(tx, unread.into_iter()).await?);
        for key in keys {
            self.streams.get_mut(key).into_iter().for_each(Stream::abandon);
        }
        Ok(())
    }

    pub fn close(&mut self, stream: OpenStream) {
        self.new_hashes.insert(stream.key.clone(), stream.new_hashes);
        self.streams.insert(stream.key, stream.state);
    }

    pub async fn save(self, tx: &mut Tx, now_ms: i64) -> Result<()> {
        let mut runs: Vec<(&StreamKey, HashRun)> = Vec::new();
        for (key, hashes) in &self.new_hashes {
            for (seq, hash) in hashes {
                match runs.last_mut() {
                    Some((of, run))
                        if *of == key && run.first_seq + run.hashes.len() as u64 == *seq =>
                    {
                        run.hashes.push(*hash)
                    }
                    _ => runs.push((key, HashRun { first_seq: *seq, hashes: vec![*hash] })),
                }
            }
        }
        ledger::save(tx, &self.streams).await?;
        ledger::add_hashes(tx, &runs, now_ms).await?;
        ledger::add_losses(tx, &self.losses, now_ms).await?;
        Ok(ledger::add_conflicts(tx, &self.conflicts, now_ms).await?)
    }
}

impl OpenStream {
    /// A copy to go back to.
    pub fn fork(&self) -> Self {
        Self {
            key: self.key.clone(),
            state: self.state.clone(),
            slots: None,
            new_hashes: self.new_hashes.clone(),
            last_read: None,
        }
    }

    pub fn commit(&mut self, seq: u64, hash: ContentHash, record: &Record) {
        if let Some(slots) = &mut self.slots {
            let slot = slots.at(record.time_ms);
            slot.cover(seq);
            slot.out_of_order += u64::from(self.state.committed.highest() > Some(seq));
            slot.bad_clocks += u64::from(record.bad_clock);
        }
        self.state.committed.insert(seq..=seq);
        self.new_hashes.insert(seq, hash);
    }

    /// The hash of a committed seq, unless it is past the dedupe horizon.
    pub async fn stored_hash(&mut self, tx: &mut Tx, seq: u64) -> Result<Option<ContentHash>> {
        let in_run = |run: &Option<HashRun>| run.as_ref()?.get(seq);
        if let Some(hash) = self.new_hashes.get(&seq).copied().or_else(|| in_run(&self.last_read)) {
            return Ok(Some(hash));
        }
        self.last_read = ledger::hashes_near(tx, &self.key, seq).await?;
        Ok(in_run(&self.last_read))
    }
}
