use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use muster_store::{commands, journal::Block};

use super::{CHECKPOINT_EVERY, POLL_EVERY};
use crate::{Platform, Result};

impl Platform {
    pub(crate) async fn project_shadows(self: Arc<Self>) {
        let mut announced = self.feed.blocks.subscribe();
        let mut last_checkpoint = Instant::now();
        while !self.stopping.is_cancelled() {
            let step = async {
                self.write_endings().await?;
                for block in self.next_blocks(&mut announced, self.feed.shadow.applied()).await? {
                    self.apply_to_shadows(&block).await?;
                }
                if last_checkpoint.elapsed()
                    >= if self.journal_is_filling() { POLL_EVERY } else { CHECKPOINT_EVERY }
                {
                    last_checkpoint = Instant::now();
                    self.checkpoint_shadows().await?;
                }
                Ok(())
            };
            if self.log_failure("updating shadows", step.await) {
                self.pause(POLL_EVERY).await;
            }
        }
    }

    pub(super) async fn apply_to_shadows(&self, block: &Block) -> Result<()> {
        let effects = self.shadows.apply(block);
        self.feed.unwritten_endings.lock().extend(effects.ended);
        for device in effects.to_send {
            if let Err(problem) = self.send_desired(device).await {
                tracing::warn!(reason = %problem, "desired state was not sent, and waits for the device to reconnect or ask");
            }
        }
        let written = self.write_endings().await;
        self.feed.shadow.applied.send_replace(block.last_position());
        written
    }

    /// Gives commands the status that the shadows arrived at.
    async fn write_endings(&self) -> Result<()> {
        let endings = self.feed.unwritten_endings.lock().clone();
        if endings.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        for (command, status) in &endings {
            commands::finish(&mut tx, command, *status, self.clock.now_ms()).await?;
        }
        tx.commit().await?;
        self.feed.unwritten_endings.lock().clear();
        Ok(())
    }

    pub(crate) async fn checkpoint_shadows(&self) -> Result<()> {
        let position = self.feed.shadow.applied();
        if position > self.feed.shadow.on_disk.load(Ordering::Acquire) {
            // A replay from the checkpoint would not arrive at these again.
            self.write_endings().await?;
            self.shadows.checkpoint(position).await?;
            self.feed.shadow.on_disk.store(position, Ordering::Release);
        }
        Ok(())
    }
}
