//! One change to many devices, in the background. Each device goes through the use case that
//! would change it alone, so it gets the same checks and the same entry in the audit log.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;
use indexmap::IndexSet;
use muster_model::{
    DeviceAddress, Page, PageQuery, Problem, ProblemKind, TenantId,
    bulk::{BulkAction, BulkJob, BulkRequest, BulkResult, JobState, ResultQuery},
    command::ShadowPatch,
    fleet::DevicePatch,
    limits,
    people::Role,
};
use muster_store::{
    bulk::{self, JobRow},
    devices::DeviceRow,
};
use parking_lot::Mutex;
use serde_json::json;

use super::checked_name;
use crate::{Actor, Platform, Result};

/// Few, because each takes its turn at the database ahead of ingest's next commit.
const DEVICES_AT_ONCE: usize = 8;
const LISTED_AT_ONCE: usize = 1_024;

#[derive(Default)]
pub struct Jobs {
    running: Mutex<HashMap<i64, TenantId>>,
}

impl Jobs {
    fn admit(&self, job: i64, tenant: TenantId) -> Result<()> {
        let mut running = self.running.lock();
        if running.values().filter(|of| **of == tenant).count() >= limits::BULK_JOBS_AT_ONCE {
            return Err(ProblemKind::TooMany.because(
                "as many bulk actions are running as may: try again when one has finished",
            ));
        }
        running.insert(job, tenant);
        Ok(())
    }
}

impl Platform {
    /// The devices that a request is about. Nothing is changed.
    pub async fn bulk_targets(
        &self,
        actor: &Actor,
        request: &BulkRequest,
    ) -> Result<Vec<DeviceAddress>> {
        self.check_action(actor, &request.action).await?;
        let filter = match (&request.devices, &request.filter) {
            (Some(named), None)
                if actor.reach.as_ref().is_some_and(|reach| named.len() > reach.devices.len()) =>
            {
                return Err(Problem::invalid("that names more devices than you have"));
            }
            (Some(named), None) => {
                return Ok(Vec::from_iter(IndexSet::<_>::from_iter(named.clone())));
            }
            (None, Some(filter)) => filter,
            _ => return Err(Problem::invalid("give either devices or a filter")),
        };
        let (ids, mut targets) = (self.device_ids(actor, filter).await?, Vec::new());
        if ids.len() > limits::BULK_DEVICES {
            let most = limits::BULK_DEVICES;
            return Err(Problem::invalid(format!("a bulk action takes at most {most} devices")));
        }
        for step in ids.chunks(LISTED_AT_ONCE) {
            for row in self.rows_of(step).await? {
                targets.push(DeviceAddress::new(&row.product_key, &row.name)?);
            }
        }
        Ok(targets)
    }

    pub async fn start_bulk(
        self: &Arc<Self>,
        actor: &Actor,
        request: BulkRequest,
    ) -> Result<BulkJob> {
        let targets = self.bulk_targets(actor, &request).await?;
        let total = targets.len() as u64;
        if let Some(expected) = request.expect.filter(|expected| *expected != total) {
            return Err(Problem::conflict(format!(
                "nothing was done: {expected} devices were confirmed, and now {total} match"
            )));
        }

        let mut job = BulkJob {
            id: 0,
            action: request.action,
            state: JobState::Running,
            created_by: actor.name.clone(),
            created_at: self.clock.now_ms(),
            total,
            succeeded: 0,
            failed: 0,
        };
        let mut tx = self.db.begin().await?;
        job.id = bulk::insert(&mut tx, actor.tenant, actor.owner, &job).await?;
        self.jobs.admit(job.id, actor.tenant)?;
        let (subject, details) = (format!("{total} devices"), json!(job.action));
        let committed = self.commit_change(tx, actor, "bulk.start", subject, details).await;
        committed.inspect_err(|_| _ = self.jobs.running.lock().remove(&job.id))?;
        let (platform, actor, started) = (self.clone(), actor.clone(), job.clone());
        self.tasks.spawn(async move {
            if let Err(problem) = platform.run_bulk(&actor, &job, &targets).await {
                tracing::error!(job = job.id, reason = %problem, "a bulk action was interrupted");
            }
            platform.jobs.running.lock().remove(&job.id);
            platform.live.touch_tenant(actor.tenant);
        });
        Ok(started)
    }

    /// Newest first. Someone who is limited to groups has only their own.
    pub async fn bulk_jobs(&self, actor: &Actor, page: &PageQuery) -> Result<Page<BulkJob>> {
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let jobs = self.jobs_before(actor, before, limit + 1).await?;
        Ok(Page::cut(jobs, limit, |job| job.id.to_string()))
    }

    pub async fn bulk_job(&self, actor: &Actor, id: i64) -> Result<BulkJob> {
        let found = self.jobs_before(actor, id.saturating_add(1), 1).await?.pop();
        found.filter(|job| job.id == id).ok_or_else(|| Problem::not_found("bulk action", id))
    }

    pub async fn bulk_results(
        &self,
        actor: &Actor,
        id: i64,
        query: &ResultQuery,
        page: &PageQuery,
    ) -> Result<Page<BulkResult>> {
        self.bulk_job(actor, id).await?;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([-1]));
        let rows = bulk::results(&self.db, id, query.unsuccessful, after, limit + 1).await?;
        Ok(Page::cut(rows, limit, |(place, _)| place.to_string()).map(|(_, result)| result))
    }

    async fn jobs_before(&self, actor: &Actor, before: i64, limit: usize) -> Result<Vec<BulkJob>> {
        actor.require_to_command()?;
        // Before and after, so that one which starts or ends meanwhile does not look interrupted.
        let mut running = self.jobs.running.lock().clone();
        let owner = actor.is_limited().then_some(actor.owner);
        let rows = bulk::list(&self.db, actor.tenant, owner, before, limit).await?;
        running.extend(self.jobs.running.lock().iter());
        let job = |JobRow { id, action, created_by, created_ms, total, succeeded, failed }| {
            let state = match running.contains_key(&id) {
                _ if succeeded + failed == total => JobState::Finished,
                true => JobState::Running,
                false => JobState::Interrupted,
            };
            BulkJob {
                id,
                action,
                state,
                created_by,
                created_at: created_ms,
                total,
                succeeded,
                failed,
            }
        };
        Ok(rows.into_iter().map(job).collect())
    }

    async fn check_action(&self, actor: &Actor, action: &BulkAction) -> Result<()> {
        if let BulkAction::SetDesired { .. } = action {
            return actor.require_to_command();
        }
        actor.require(Role::Operator)?;
        match action {
            BulkAction::Tag { tag } | BulkAction::Untag { tag } => {
                checked_name("a tag", tag).map(drop)
            }
            BulkAction::AddToGroup { group } | BulkAction::RemoveFromGroup { group } => {
                self.find_group(&self.db, actor, *group).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn run_bulk(
        &self,
        actor: &Actor,
        job: &BulkJob,
        targets: &[DeviceAddress],
    ) -> Result<()> {
        let places = Vec::from_iter(targets.iter().enumerate());
        for step in places.chunks(LISTED_AT_ONCE) {
            let waiting = step.iter().map(|(place, address)| (*place, address.to_string(), None));
            bulk::save_results(&self.db, job.id, waiting.collect()).await?;
        }
        for step in places.chunks(DEVICES_AT_ONCE) {
            if self.stopping.is_cancelled() {
                return Err(Problem::unavailable("the server is shutting down"));
            }
            let mut changes = Vec::new();
            for (place, address) in step {
                changes.push(async move {
                    let failure = self.act_on(actor, &job.action, address).await.err();
                    let error = failure.map(|problem| problem.message).unwrap_or_default();
                    (*place, address.to_string(), Some(error))
                });
            }
            bulk::save_results(&self.db, job.id, join_all(changes).await).await?;
        }
        Ok(())
    }

    async fn act_on(
        &self,
        actor: &Actor,
        action: &BulkAction,
        address: &DeviceAddress,
    ) -> Result<()> {
        let patch_for = |row: &DeviceRow| {
            let others = |tag: &str| {
                let tag = tag.trim().to_lowercase();
                Vec::from_iter(row.tags.iter().filter(|held| held.to_lowercase() != tag).cloned())
            };
            let (tags, disabled) = match action {
                BulkAction::Tag { tag } if others(tag).len() < row.tags.len() => (None, None),
                BulkAction::Tag { tag } => {
                    (Some([&row.tags[..], std::slice::from_ref(tag)].concat()), None)
                }
                BulkAction::Untag { tag } => (Some(others(tag)), None),
                _ => (None, Some(*action == BulkAction::Disable)),
            };
            DevicePatch { tags, disabled, ..DevicePatch::default() }
        };
        match action {
            BulkAction::SetDesired { desired } => {
                let patch = ShadowPatch { desired: desired.clone(), ..ShadowPatch::default() };
                self.patch_shadow(actor, address, patch).await.map(drop)
            }
            BulkAction::AddToGroup { group } => self.set_member(actor, *group, address, true).await,
            BulkAction::RemoveFromGroup { group } => {
                self.set_member(actor, *group, address, false).await
            }
            BulkAction::Delete => self.delete_device(actor, address).await,
            BulkAction::Tag { .. }
            | BulkAction::Untag { .. }
            | BulkAction::Disable
            | BulkAction::Enable => self.change_device(actor, address, patch_for).await.map(drop),
        }
    }
}
