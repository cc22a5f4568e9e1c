use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use muster_store::history::{History, influx::InfluxHistory};

use super::POLL_EVERY;
use crate::{Platform, Result};

/// InfluxDB's cost is mostly per request and series, so points gather for this many times as long
/// as the last request took.
const REST_FACTOR: u32 = 2;
const LONGEST_REST: Duration = Duration::from_millis(250);

impl Platform {
    /// The one task that writes to InfluxDB, and trims the journal behind it.
    pub(crate) async fn keep_influx(self: Arc<Self>) {
        let History::Influx(influx) = &self.history else { return };
        let mut last_save = Instant::now();
        loop {
            let started = Instant::now();
            // Cutting a write short is harmless, because it is sent again.
            let Some(outcome) = self
                .stopping
                .run_until_cancelled(self.write_to_influx(influx, &mut last_save))
                .await
            else {
                return;
            };
            if self.note_outcome("saving history", outcome, |found| &mut found.history_fault) {
                self.pause(POLL_EVERY).await;
                continue;
            }
            if !self.history_needs_flush() {
                self.pause((started.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
            }
            self.stopping
                .run_until_cancelled(tokio::time::timeout(
                    POLL_EVERY,
                    self.feed.history_has_work.notified(),
                ))
                .await;
        }
    }

    async fn write_to_influx(&self, influx: &InfluxHistory, last_save: &mut Instant) -> Result<()> {
        if let Some(position) = influx.write(self.clock.now_ms()).await? {
            self.feed.history.applied.send_replace(position);
        }
        if last_save.elapsed() >= POLL_EVERY {
            *last_save = Instant::now();
            if let Some(position) = influx.save_cursor().await? {
                self.feed.history.on_disk.store(position, Ordering::Release);
            }
            self.trim_journal().await?;
        }
        Ok(())
    }
}
