//! The request log. Entries gather in memory and are saved each second, so no request waits for it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use muster_model::{Page, PageQuery, limits, time::MINUTE_MS};
use muster_platform::Actor;
use muster_store::consumers::requests;

use crate::{Integrations, Result, definition::LoggedRequest, live::Gate};

const SAVE_EVERY: Duration = Duration::from_secs(1);

/// All requests, and those that failed. Each holds no more than the log keeps.
#[derive(Default)]
pub(crate) struct Unsaved([VecDeque<LoggedRequest>; 2]);

/// Requests from callers who were not let in. Few are logged, or anyone could push the real callers out.
#[derive(Default)]
pub(crate) struct Strangers {
    minute: i64,
    logged: u32,
    passed_over: u64,
}

impl Strangers {
    /// The entry, if it is to be logged. It counts those before it that were not.
    pub fn admit(&mut self, mut entry: LoggedRequest) -> Option<LoggedRequest> {
        let minute = entry.timestamp / MINUTE_MS;
        self.logged = if minute > self.minute { 1 } else { self.logged.saturating_add(1) };
        self.minute = self.minute.max(minute);
        if self.logged > limits::LOGGED_STRANGERS_PER_MINUTE {
            self.passed_over += 1;
            return None;
        }
        if let count @ 1.. = std::mem::take(&mut self.passed_over) {
            entry
                .error
                .get_or_insert_default()
                .push_str(&format!(" ({count} more like it before this were not logged)"));
        }
        Some(entry)
    }
}

impl Unsaved {
    pub fn add(&mut self, entry: LoggedRequest) {
        let failed = (entry.status >= 400).then(|| entry.clone());
        for (log, entry) in self.0.iter_mut().zip([Some(entry), failed]) {
            log.extend(entry);
            log.drain(..log.len().saturating_sub(limits::LOGGED_REQUESTS));
        }
    }

    fn put_back(&mut self, mut older: Self) {
        for (log, newer) in older.0.iter_mut().zip(&mut self.0) {
            log.append(newer);
            log.drain(..log.len().saturating_sub(limits::LOGGED_REQUESTS));
        }
        *self = older;
    }
}

impl Integrations {
    /// Newest first.
    pub async fn requests(
        &self,
        actor: &Actor,
        consumer: &str,
        failures: bool,
        page: &PageQuery,
    ) -> Result<Page<LoggedRequest>> {
        let consumer = self.find(actor, consumer).await?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        self.save_log(consumer.id, &consumer.gate).await?;
        let found = requests::list(self.db(), consumer.id, failures, before, limit + 1).await?;
        Ok(Page::cut(found, limit, |(id, _)| id.to_string())
            .map(|(id, entry)| LoggedRequest { id, ..entry }))
    }

    pub(crate) async fn keep_logs(self: Arc<Self>) {
        while self.pause(SAVE_EVERY).await {
            self.save_logs().await;
        }
    }

    pub(crate) async fn save_logs(&self) {
        for (id, gate) in self.cache.gates() {
            gate.programs.end_idle();
            if let Err(cause) = self.save_log(id, &gate).await {
                tracing::warn!(%cause, "a consumer's request log could not be saved");
            }
        }
    }

    async fn save_log(&self, consumer: i64, gate: &Gate) -> Result<()> {
        let _in_turn = self.cache.saving_logs.lock().await;
        let mut taken = Taken(std::mem::take(&mut *gate.log.lock()), gate);
        if taken.0.0.iter().all(VecDeque::is_empty) {
            return Ok(());
        }
        let mut tx = self.db().begin().await?;
        for (failures, log) in [false, true].into_iter().zip(&mut taken.0.0) {
            requests::append(&mut tx, consumer, failures, log.make_contiguous()).await?;
        }
        tx.commit().await?;
        taken.0 = Unsaved::default();
        Ok(())
    }
}

/// Entries that are being saved. They go back if that fails or is cut short.
struct Taken<'a>(Unsaved, &'a Gate);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.1.log.lock().put_back(std::mem::take(&mut self.0));
    }
}
