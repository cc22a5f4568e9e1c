use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use super::{CHECKPOINT_EVERY, POLL_EVERY};
use crate::{Platform, Result, rules::Engine};

const FIGURES_EVERY: Duration = Duration::from_secs(3);

impl Platform {
    pub(crate) async fn project_rules(self: Arc<Self>) {
        while self.log_failure("running rules", self.run_rules().await)
            && self.pause(POLL_EVERY).await
        {}
    }

    async fn run_rules(&self) -> Result<()> {
        let mut announced = self.feed.blocks.subscribe();
        let mut engine = Engine::load(self).await?;
        let [mut last_tick, mut last_figures, mut last_checkpoint] = [Instant::now(); 3];
        let is_due = |last: &mut Instant, every: Duration| {
            (last.elapsed() >= every).then(|| *last = Instant::now()).is_some()
        };
        while !self.stopping.is_cancelled() {
            let blocks = self.next_blocks(&mut announced, engine.position).await?;
            engine.refresh().await?;
            for block in blocks {
                engine.apply(&block).await?;
                self.feed.rules.applied.send_replace(engine.position);
            }
            if is_due(&mut last_figures, FIGURES_EVERY) {
                engine.look_at_figures().await?;
                self.log_failure("running rules", Ok(()));
            }
            if is_due(&mut last_tick, POLL_EVERY) {
                engine.tick().await?;
                self.follow_up_alerts().await?;
            }
            if is_due(
                &mut last_checkpoint,
                if self.journal_is_filling() { POLL_EVERY } else { CHECKPOINT_EVERY },
            ) {
                self.checkpoint_rules(&mut engine).await?;
            }
        }
        self.checkpoint_rules(&mut engine).await
    }

    /// Brings the rules up to the head, and saves them. Their own task must not be running.
    pub(crate) async fn finish_rules(&self) -> Result<()> {
        if self.feed.rules.on_disk.load(Ordering::Acquire) >= self.feed.committed() {
            return Ok(());
        }
        let mut engine = Engine::load(self).await?;
        while let Some(blocks) = self.unread("the rules", engine.position).await? {
            for block in blocks {
                engine.apply(&block).await?;
            }
        }
        self.checkpoint_rules(&mut engine).await
    }

    async fn checkpoint_rules(&self, engine: &mut Engine<'_>) -> Result<()> {
        engine.checkpoint(self.feed.rules.on_disk.load(Ordering::Acquire)).await?;
        self.feed.rules.on_disk.store(engine.position, Ordering::Release);
        Ok(())
    }
}
