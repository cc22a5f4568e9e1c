//! Starts the exports that are due. One that was missed while the server was down runs once.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use muster_model::{
    limits,
    time::{MINUTE_MS, SECOND_MS},
};
use muster_store::consumers::exports::{self, Due};

use crate::{Integrations, Result, live::Live};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A run first moves its time this far on, so that it runs again if the server dies in it.
pub(super) const LEASE_MS: i64 = limits::EXPORT_SECONDS as i64 * SECOND_MS + MINUTE_MS;
const TRIES: i64 = 4;
const BETWEEN_TRIES_MS: i64 = 5 * MINUTE_MS;

/// A consumer runs one export at a time.
pub(super) struct Turn(pub Arc<Live>);

impl Turn {
    pub fn take(consumer: &Arc<Live>) -> Option<Self> {
        (!consumer.gate.is_exporting.swap(true, Ordering::SeqCst)).then(|| Self(consumer.clone()))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.gate.is_exporting.store(false, Ordering::SeqCst);
    }
}

fn warn(result: Result<()>) {
    if let Err(cause) = result {
        tracing::warn!(%cause, "scheduled exports could not be looked after");
    }
}

impl Integrations {
    pub(crate) async fn keep_schedules(self: Arc<Self>) {
        while self.pause(LOOK_EVERY).await {
            // While the database is down, that is told elsewhere.
            if self.platform.fault().is_none() {
                warn(self.closing.run_until_cancelled(self.start_due()).await.unwrap_or(Ok(())));
            }
        }
    }

    async fn start_due(self: &Arc<Self>) -> Result<()> {
        for due in exports::due(self.db(), self.now_ms()).await? {
            let consumer =
                self.live(&due.consumer).await?.filter(|consumer| !consumer.definition.disabled);
            if let Some(turn) = consumer.as_ref().and_then(Turn::take) {
                let hub = self.clone();
                self.tasks.spawn(async move { warn(hub.run_due(turn, due).await) });
            }
        }
        Ok(())
    }

    async fn run_due(&self, turn: Turn, due: Due) -> Result<()> {
        let consumer = &*turn.0;
        let (lease_ms, tries) = (self.now_ms() + LEASE_MS, due.tries + 1);
        if !exports::postpone(self.db(), due.id, due.next_ms, lease_ms, tries).await? {
            return Ok(());
        }
        let export = self.find_export(consumer, due.id).await?;
        let has_failed = self.export(consumer, &export).await?.error.is_some();
        let (now_ms, planned_ms) =
            (self.now_ms(), export.next_after(self.now_ms(), consumer).unwrap_or(i64::MAX));
        let (next_ms, tries) = match now_ms + BETWEEN_TRIES_MS {
            again_ms if has_failed && tries < TRIES && again_ms < planned_ms => (again_ms, tries),
            _ => (planned_ms, 0),
        };
        Ok(exports::postpone(self.db(), due.id, lease_ms, next_ms, tries).await.map(drop)?)
    }
}
