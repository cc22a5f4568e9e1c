//! Work that time brings about: silence, expiry and retention.

use std::{sync::Arc, time::Duration};

use muster_model::limits;
use muster_store::{
    alerts, audit, bulk, commands, events, gateways, ledger, outbox::deliveries, presence, sign_in,
};

use crate::{Platform, Result};

const DEADLINE_CHECK: Duration = Duration::from_millis(500);
const TIDY_EVERY: Duration = Duration::from_secs(15);
const TIDIES_PER_PRUNE: u64 = 40;

impl Platform {
    /// False when the platform is stopping.
    pub(crate) async fn pause(&self, length: Duration) -> bool {
        self.stopping.run_until_cancelled(tokio::time::sleep(length)).await.is_some()
    }

    pub(crate) async fn watch_deadlines(self: Arc<Self>) {
        while self.pause(DEADLINE_CHECK).await {
            match self.fault() {
                Some(_) => self.presence.restart_timers(self.clock.now_ms()),
                None => self.mark_silent_offline(),
            }
            self.log_failure("expiring commands", self.expire_commands().await);
            self.log_failure("sending to mapped devices", self.look_at_mapped().await);
        }
    }

    pub(crate) async fn tidy(self: Arc<Self>) {
        let mut round = 0_u64;
        while self.pause(TIDY_EVERY).await {
            self.log_failure("saving presence", self.save_presence().await);
            self.imports.forget_old(self.clock.now_ms());
            if round.is_multiple_of(TIDIES_PER_PRUNE) {
                self.log_failure("pruning", self.prune().await);
            }
            round += 1;
        }
    }

    async fn prune(&self) -> Result<()> {
        let now_ms = self.clock.now_ms();
        events::prune(&self.db, self.retention_start_ms()).await?;
        commands::prune(&self.db, self.retention_start_ms()).await?;
        presence::prune_changes(&self.db, self.retention_start_ms()).await?;
        bulk::prune(&self.db, self.retention_start_ms()).await?;
        alerts::prune(&self.db, now_ms - limits::AUDIT_MS).await?;
        alerts::silences::prune(&self.db, now_ms).await?;
        deliveries::prune(&self.db, self.retention_start_ms()).await?;
        audit::prune(&self.db, now_ms - limits::AUDIT_MS).await?;
        ledger::prune_details(&self.db, self.retention_start_ms()).await?;
        gateways::prune(&self.db, self.retention_start_ms(), now_ms).await?;
        ledger::prune_hashes(&self.db, now_ms - limits::DEDUPE_HORIZON_MS).await?;
        self.prune_image_copies().await?;
        Ok(sign_in::prune(&self.db, now_ms).await?)
    }
}
