use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use muster_store::shadows::mirror::Mirror;

use super::POLL_EVERY;
use crate::{Platform, Result};

/// Under load a shadow changes many times while it waits, and is written once.
const REST_FACTOR: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(1);

impl Platform {
    /// Follows the shadows and not the journal, so an outage of Redis holds back no trim.
    pub(crate) async fn keep_mirror(self: Arc<Self>, mut mirror: Mirror) {
        let mut applied = self.feed.shadow.applied.subscribe();
        loop {
            let (started, position) = (Instant::now(), *applied.borrow_and_update());
            let outcome = self.update_mirror(&mut mirror, position).await;
            if self.stopping.is_cancelled() {
                return;
            }
            let has_failed = self.note_outcome("Redis", outcome, |found| &mut found.redis_fault);
            self.pause(if has_failed {
                POLL_EVERY
            } else {
                (started.elapsed() * REST_FACTOR).min(LONGEST_REST)
            })
            .await;
            // Also with no change, to notice a flush.
            self.stopping
                .run_until_cancelled(tokio::time::timeout(POLL_EVERY, applied.changed()))
                .await;
        }
    }

    async fn update_mirror(&self, mirror: &mut Mirror, position: u64) -> Result<()> {
        mirror.update(&self.shadows).await?;
        self.feed.mirrored.store(position, Ordering::Relaxed);
        self.health.note(|found| found.redis_version = mirror.version().map(String::from));
        Ok(())
    }
}
