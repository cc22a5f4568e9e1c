//! Importing history from a file. An import is kept in memory only: one that is cut off is simply run again.

mod columns;
mod file;
mod storing;

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use muster_model::{
    DeviceAddress, Problem, ProblemKind, TenantId, allowed_device_name,
    history_import::{HistoryImport, HistoryImportQuery, HistoryImportState::*},
    limits,
    people::Role,
    rollup::Level,
    time::HOUR_MS,
};
use muster_store::devices;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use self::file::{Contents, Setting};
use super::named_zone;
use crate::{Actor, Platform, Result};

/// After this, one that is not running is forgotten.
const KEPT_MS: i64 = HOUR_MS;
static READ_AT_ONCE: Semaphore = Semaphore::const_new(1);

#[derive(Default)]
pub struct Imports(Mutex<Jobs>);

#[derive(Default)]
struct Jobs {
    by_id: BTreeMap<i64, Job>,
    last_id: i64,
}

struct Job {
    tenant: TenantId,
    summary: HistoryImport,
    changed_ms: i64,
    /// Until it starts.
    contents: Option<Contents>,
}

impl Imports {
    pub fn forget_old(&self, now_ms: i64) {
        self.0
            .lock()
            .by_id
            .retain(|_, job| job.summary.state == Running || now_ms - job.changed_ms < KEPT_MS);
    }

    /// It takes the place of the tenant's last preview, whose values would stay in memory.
    fn add(&self, mut job: Job) -> Result<HistoryImport> {
        let Jobs { by_id, last_id } = &mut *self.0.lock();
        by_id.retain(|_, other| other.tenant != job.tenant || other.summary.state != Previewed);
        if by_id.values().filter(|other| matches!(other.summary.state, Previewed | Running)).count()
            >= limits::HISTORY_IMPORTS_AT_ONCE
        {
            return Err(ProblemKind::TooMany
                .because("as many imports of history are open as may be: try again later"));
        }
        *last_id += 1;
        job.summary.id = *last_id;
        Ok(by_id.entry(*last_id).or_insert(job).summary.clone())
    }

    fn with<T>(
        &self,
        tenant: TenantId,
        id: i64,
        work: impl FnOnce(&mut Job) -> Result<T>,
    ) -> Result<T> {
        let mut jobs = self.0.lock();
        let job = jobs.by_id.get_mut(&id).filter(|job| job.tenant == tenant);
        work(job.ok_or_else(|| Problem::not_found("import", id))?)
    }

    fn begin(
        &self,
        tenant: TenantId,
        id: i64,
        skips_errors: bool,
    ) -> Result<(HistoryImport, Contents)> {
        let Jobs { by_id, .. } = &mut *self.0.lock();
        let is_busy =
            by_id.values().any(|job| job.tenant == tenant && job.summary.state == Running);
        let job = by_id.get_mut(&id).filter(|job| job.tenant == tenant);
        let Job { summary, contents, .. } = job.ok_or_else(|| Problem::not_found("import", id))?;
        if summary.state == Previewed && is_busy {
            return Err(Problem::conflict(
                "another import of history is running: wait for its end",
            ));
        } else if summary.error_count > 0 && !skips_errors {
            let listed = summary.errors.iter().take(limits::REASONS_PER_MESSAGE);
            let listed = Vec::from_iter(
                listed.map(|error| format!("line {}: {}", error.line, error.message)),
            );
            return Err(Problem::invalid(format!(
                "nothing was imported, for errors ({} in all): {}",
                summary.error_count,
                listed.join("; ")
            )));
        }
        let contents = contents
            .take()
            .ok_or_else(|| Problem::conflict("the import has already been started"))?;
        summary.state = Running;
        Ok((summary.clone(), contents))
    }
}

impl Platform {
    /// All that can be checked before the file is sent.
    pub async fn check_history_import(
        &self,
        actor: &Actor,
        product_key: &str,
        query: &HistoryImportQuery,
    ) -> Result<()> {
        actor.require(Role::Operator)?;
        self.find_product(actor, product_key).await?;
        query.tz.as_deref().map(named_zone).transpose()?;
        if let Some(name) = &query.device {
            self.find_device(actor, &DeviceAddress::new(product_key, &allowed_device_name(name))?)
                .await?;
        }
        Ok(())
    }

    pub async fn import_history(
        self: &Arc<Self>,
        actor: &Actor,
        product_key: &str,
        query: HistoryImportQuery,
        file: Bytes,
    ) -> Result<HistoryImport> {
        self.check_history_import(actor, product_key, &query).await?;
        let turn = READ_AT_ONCE.acquire().await;
        let product = self.find_product(actor, product_key).await?;
        let HistoryImportQuery { device, tz, preview, skip_errors } = query;
        let zone = tz.as_deref().map(named_zone).transpose()?.or(product.zone.clone());
        let devices = devices::ids_by_name(&self.db, product.id).await?.into_iter().collect();
        let [raw_from_ms, rollups_from_ms] =
            [None, Some(Level::Day)].map(|level| self.kept_from_ms(&product.model, level));
        let now_ms = self.clock.now_ms();
        let read = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            file::read(
                &file,
                Setting {
                    product: &product,
                    devices,
                    only_device: device,
                    zone,
                    now_ms,
                    raw_from_ms,
                    rollups_from_ms,
                },
            )
        });
        let (summary, contents) =
            read.await.map_err(|_| Problem::unavailable("the file could not be read"))??;
        let summary = self.imports.add(Job {
            tenant: actor.tenant,
            summary,
            changed_ms: now_ms,
            contents: Some(contents),
        })?;
        if preview {
            Ok(summary)
        } else {
            self.start_history_import(actor, summary.id, skip_errors).await
        }
    }

    pub fn history_import(&self, actor: &Actor, id: i64) -> Result<HistoryImport> {
        actor.require(Role::Operator)?;
        self.imports.with(actor.tenant, id, |job| Ok(job.summary.clone()))
    }

    pub async fn start_history_import(
        self: &Arc<Self>,
        actor: &Actor,
        id: i64,
        skips_errors: bool,
    ) -> Result<HistoryImport> {
        actor.require(Role::Operator)?;
        let (summary, contents) = self.imports.begin(actor.tenant, id, skips_errors)?;
        let (platform, actor, key) = (self.clone(), actor.clone(), summary.product_key.clone());
        let details = json!({"devices": summary.devices, "values": summary.raw + summary.rolled_up, "errors": summary.error_count});
        self.tasks.spawn(async move {
            let change = |change: &dyn Fn(&mut HistoryImport)| {
                let _ = platform.imports.with(actor.tenant, id, |job| {
                    change(&mut job.summary);
                    job.changed_ms = platform.clock.now_ms();
                    Ok(())
                });
                platform.live.touch_tenant(actor.tenant);
            };
            let advance = |done: usize, known: usize| {
                change(&|summary| {
                    summary.done += done as u64;
                    summary.already_stored += known as u64;
                });
            };
            let run = async {
                platform.people.record_apart(&actor, "history.import", key, details).await?;
                platform.store_history(&contents, advance).await
            };
            let Some(outcome) = platform.stopping.run_until_cancelled(run).await else { return };
            let reason = outcome.err().map(|problem| problem.message);
            change(&|summary| {
                (summary.state, summary.reason) =
                    (if reason.is_some() { Failed } else { Finished }, reason.clone())
            });
        });
        Ok(summary)
    }
}
