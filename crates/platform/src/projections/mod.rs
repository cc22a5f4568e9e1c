//! Shadows, history, rules and the output each follow the journal with a cursor of their own.
//!
//! One that is exactly caught up is handed each block in memory. Otherwise it reads SQL, so a lost
//! or reordered announcement costs time and nothing else. The journal is trimmed only behind what
//! all have on disk.

mod history;
mod influx;
mod mirror;
mod output;
mod rules;
mod shadow;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use muster_model::{Problem, record::Entry};
use muster_store::{
    Tx,
    journal::{self, Block, Head},
};
use tokio::sync::{broadcast, watch};

use crate::{Platform, Result};

const BLOCKS_IN_MEMORY: usize = 16;
const POLL_EVERY: Duration = Duration::from_secs(1);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(30);
/// How long a read waits for a projection before it answers with what there is.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(2);

pub struct Feed {
    blocks: broadcast::Sender<Arc<Block>>,
    committed: AtomicU64,
    journal_bytes: AtomicU64,
    pub shadow: Cursor,
    pub history: Cursor,
    pub rules: Cursor,
    pub output: Option<Cursor>,
    /// What history has taken into memory, which InfluxDB shows only later.
    history_taken: AtomicU64,
    history_has_work: tokio::sync::Notify,
    mirrored: AtomicU64,
    trimmed: AtomicU64,
    unwritten_endings: parking_lot::Mutex<Vec<muster_model::shadow::Ending>>,
}

pub struct Cursor {
    applied: watch::Sender<u64>,
    on_disk: AtomicU64,
}

impl Cursor {
    fn at(position: u64) -> Self {
        Self { applied: watch::Sender::new(position), on_disk: position.into() }
    }

    pub fn applied(&self) -> u64 {
        *self.applied.borrow()
    }

    /// False if it has not by then.
    pub async fn reaches(&self, position: u64, patience: Duration) -> bool {
        let mut applied = self.applied.subscribe();
        tokio::time::timeout(patience, applied.wait_for(|applied| *applied >= position))
            .await
            .is_ok()
    }
}

impl Feed {
    pub fn new(
        head: Head,
        [shadow_position, history_position, rules_position]: [u64; 3],
        output_position: Option<u64>,
    ) -> Self {
        Self {
            blocks: broadcast::Sender::new(BLOCKS_IN_MEMORY),
            committed: head.position.into(),
            journal_bytes: head.bytes.into(),
            shadow: Cursor::at(shadow_position),
            history: Cursor::at(history_position),
            rules: Cursor::at(rules_position),
            output: output_position.map(Cursor::at),
            history_taken: history_position.into(),
            history_has_work: Default::default(),
            mirrored: 0.into(),
            trimmed: 0.into(),
            unwritten_endings: Default::default(),
        }
    }

    pub fn committed(&self) -> u64 {
        self.committed.load(Ordering::Acquire)
    }

    pub fn mirrored(&self) -> u64 {
        self.mirrored.load(Ordering::Relaxed)
    }

    fn history_taken(&self) -> u64 {
        self.history_taken.load(Ordering::Acquire)
    }

    pub fn journal_bytes(&self) -> u64 {
        self.journal_bytes.load(Ordering::Relaxed)
    }

    /// For what another server has committed.
    pub fn learn_of(&self, head: Head) {
        self.journal_bytes.store(head.bytes, Ordering::Relaxed);
        if self.committed.fetch_max(head.position, Ordering::AcqRel) < head.position {
            // It follows no position, so each projection turns to SQL.
            let _ = self.blocks.send(Arc::new(Block { after: u64::MAX, entries: Vec::new() }));
        }
    }

    /// Lets a reader see what has been acknowledged.
    pub async fn catch_up(&self, cursor: &Cursor) {
        let committed = self.committed();
        if cursor.applied() < committed {
            cursor.reaches(committed, LONGEST_CATCH_UP).await;
        }
    }
}

impl Platform {
    /// Appends to the journal, commits `tx`, and tells the projections. `head` must come from `tx`.
    pub(crate) async fn commit_entries(
        &self,
        mut tx: Tx,
        head: Head,
        entries: Vec<Entry>,
    ) -> Result<()> {
        let block = Block { after: head.position, entries };
        let added_bytes = journal::append(&mut tx, &block).await?;
        tx.commit().await?;
        self.feed.journal_bytes.store(head.bytes + added_bytes, Ordering::Relaxed);
        if !block.entries.is_empty() {
            self.feed.committed.fetch_max(block.last_position(), Ordering::AcqRel);
            self.touch(block.entries.iter().map(|entry| entry.device));
            // With no listener yet, or any more, the block is read from SQL.
            let _ = self.feed.blocks.send(Arc::new(block));
        }
        Ok(())
    }

    /// The blocks that follow `position`. After a quiet second it returns with none.
    async fn next_blocks(
        &self,
        announced: &mut broadcast::Receiver<Arc<Block>>,
        position: u64,
    ) -> Result<Vec<Arc<Block>>> {
        while position >= self.feed.committed() || !announced.is_empty() {
            match self
                .stopping
                .run_until_cancelled(tokio::time::timeout(POLL_EVERY, announced.recv()))
                .await
            {
                Some(Ok(Ok(block))) if block.after == position => return Ok(vec![block]),
                Some(Ok(Ok(block))) if block.after < position => {}
                _ => break,
            }
        }
        let blocks = journal::read_after(&self.db, position).await?;
        // A commit whose answer was lost has been announced to nobody.
        self.feed
            .committed
            .fetch_max(blocks.last().map_or(0, Block::last_position), Ordering::AcqRel);
        Ok(blocks.into_iter().map(Arc::new).collect())
    }

    /// Brings the shadows up to the head. Their own task must not be running.
    pub(crate) async fn replay_shadows(&self) -> Result<()> {
        while let Some(blocks) = self.unread("the shadows", self.feed.shadow.applied()).await? {
            for block in blocks {
                self.apply_to_shadows(&block).await?;
            }
        }
        Ok(())
    }

    /// Likewise.
    pub(crate) async fn replay_history(&self) -> Result<()> {
        while let Some(blocks) = self.unread("history", self.feed.history_taken()).await? {
            for block in blocks {
                self.apply_to_history(&block).await?;
            }
            if self.history_needs_flush() {
                self.flush_history().await?;
            }
        }
        Ok(())
    }

    /// Fails unless the journal has all that history lacks.
    pub(crate) async fn check_history_fits(&self) -> Result<()> {
        self.unread("history", self.feed.history_taken()).await.map(drop)
    }

    /// `None` at the head.
    async fn unread(&self, projection: &str, position: u64) -> Result<Option<Vec<Block>>> {
        let committed = journal::head(&self.db).await?.position;
        match journal::read_after(&self.db, position).await {
            _ if position == committed => Ok(None),
            Ok(blocks) if blocks.is_empty() => Err(mismatch(projection, position, committed)),
            Err(muster_store::Error::Gap(_)) => Err(mismatch(projection, position, committed)),
            blocks => Ok(Some(blocks?)),
        }
    }

    /// Saving projections early is what lets the journal be trimmed before it meets its quota.
    fn journal_is_filling(&self) -> bool {
        self.feed.journal_bytes() > self.settings.journal_quota_bytes / 4
    }

    pub(crate) async fn trim_journal(&self) -> Result<()> {
        let on_disk = |cursor: &Cursor| cursor.on_disk.load(Ordering::Acquire);
        let position = on_disk(&self.feed.shadow)
            .min(on_disk(&self.feed.history))
            .min(on_disk(&self.feed.rules))
            .min(self.feed.output.as_ref().map_or(u64::MAX, on_disk));
        if position == self.feed.trimmed.load(Ordering::Relaxed) {
            return Ok(());
        }
        journal::trim(&self.db, position).await?;
        self.feed.trimmed.store(position, Ordering::Relaxed);
        self.feed.journal_bytes.store(journal::head(&self.db).await?.bytes, Ordering::Relaxed);
        Ok(())
    }
}

fn mismatch(projection: &str, position: u64, committed: u64) -> Problem {
    Problem::unavailable(format!(
        "the position of {projection} is {position}, and the journal, which ends at {committed}, does not go on from there: restore the database and the whole data folder from one backup"
    ))
}
