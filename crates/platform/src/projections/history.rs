use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use muster_store::{history::History, journal::Block};

use super::POLL_EVERY;
use crate::{Platform, Result};

const FLUSH_AT_BYTES: usize = 8 << 20;
/// While flushes fail, records wait in the journal and not in memory.
const STOP_AT_BYTES: usize = 2 * FLUSH_AT_BYTES;
const FLUSH_EVERY: Duration = Duration::from_secs(5 * 60);
const DEVICES_PER_PACK: usize = 64;

impl Platform {
    pub(crate) async fn project_history(self: Arc<Self>) {
        let mut announced = self.feed.blocks.subscribe();
        while !self.stopping.is_cancelled() {
            if self.history.buffered_bytes() >= STOP_AT_BYTES {
                self.pause(POLL_EVERY / 20).await;
                continue;
            }
            let step = async {
                for block in self.next_blocks(&mut announced, self.feed.history_taken()).await? {
                    self.apply_to_history(&block).await?;
                }
                Ok(())
            };
            // InfluxDB is asked about each new property, and may be slow to fail.
            if self.stopping.run_until_cancelled(step).await.is_some_and(|outcome| {
                self.note_outcome("updating history", outcome, |found| {
                    &mut found.history_intake_fault
                })
            }) {
                self.pause(POLL_EVERY).await;
            }
            if self.history_needs_flush() || !self.has_local_history() {
                self.feed.history_has_work.notify_one();
            }
        }
    }

    pub(crate) fn has_local_history(&self) -> bool {
        matches!(self.history, History::Local(_))
    }

    pub(super) async fn apply_to_history(&self, block: &Block) -> Result<()> {
        self.mark_unrolled(block).await?;
        self.history.append(block).await?;
        self.feed.history_taken.store(block.last_position(), Ordering::Release);
        if self.has_local_history() {
            self.feed.history.applied.send_replace(block.last_position());
        }
        Ok(())
    }

    pub(super) fn history_needs_flush(&self) -> bool {
        self.history.buffered_bytes() >= FLUSH_AT_BYTES
    }

    /// The one task that flushes and packs history, and trims the journal behind it.
    pub(crate) async fn keep_local_history(self: Arc<Self>) {
        let History::Local(history) = &self.history else { return };
        let mut last_flush = Instant::now();
        // What a stop has flushed is still loose. If this fails, the next flush asks again.
        let mut to_pack = history.due_for_packing().await.unwrap_or_default();
        loop {
            if to_pack.is_empty() {
                let woken = tokio::time::timeout(POLL_EVERY, self.feed.history_has_work.notified());
                self.stopping.run_until_cancelled(woken).await;
            }
            if self.stopping.is_cancelled() {
                return;
            }
            let step = async {
                if self.history_needs_flush()
                    || self.journal_is_filling() && last_flush.elapsed() >= POLL_EVERY
                    || last_flush.elapsed() >= FLUSH_EVERY
                {
                    self.flush_history().await?;
                    last_flush = Instant::now();
                    self.trim_journal().await?;

                    // A few busy devices that stay due must not keep the others off the list.
                    if to_pack.len() <= DEVICES_PER_PACK {
                        to_pack = history.due_for_packing().await?;
                    }
                }
                // A few at a time, so that a flush that falls due does not wait for all.
                let some = to_pack.split_off(to_pack.len().saturating_sub(DEVICES_PER_PACK));
                if !some.is_empty() {
                    to_pack.splice(..0, history.pack(&some).await?);
                }
                Ok(())
            };
            if self.note_outcome("saving history", step.await, |found| &mut found.history_fault) {
                self.pause(POLL_EVERY).await;
            }
        }
    }

    pub(crate) async fn flush_history(&self) -> Result<()> {
        if let Some(position) = self.history.flush(self.clock.now_ms()).await? {
            self.feed.history.on_disk.store(position, Ordering::Release);
        }
        Ok(())
    }
}
