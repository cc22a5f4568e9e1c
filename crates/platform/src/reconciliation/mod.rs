//! Backlog reconciliation: for admins, what became of every record that a gateway accepted.

mod backlog;
mod export;
mod fleet;
mod register;
mod report;
mod verify;

pub use export::report_as_csv;
use muster_model::{
    Page, PageQuery, Problem,
    people::Role,
    reconciliation::{Report, Snapshot},
};
use muster_store::gateways::snapshots;
pub use verify::Verifying;

use crate::{Actor, Platform, Result};

impl Platform {
    /// Keeps a fixed copy, and returns the report with its id.
    pub async fn save_snapshot(&self, actor: &Actor, report: Report) -> Result<Report> {
        actor.require(Role::Admin)?;
        let id = snapshots::insert(&self.db, actor.tenant, &report).await?;
        self.people.record_apart(actor, "snapshot.save", id, Default::default()).await?;
        self.live.touch_tenant(actor.tenant);
        Ok(Report { id: Some(id), ..report })
    }

    pub async fn snapshot(&self, actor: &Actor, id: i64) -> Result<Report> {
        actor.require(Role::Admin)?;
        snapshots::read(&self.db, actor.tenant, id)
            .await?
            .ok_or_else(|| Problem::not_found("snapshot", id))
    }

    /// Newest first.
    pub async fn snapshots(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Snapshot>> {
        actor.require(Role::Admin)?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let found = snapshots::list(&self.db, actor.tenant, before, limit + 1).await?;
        Ok(Page::cut(found, limit, |snapshot| snapshot.id.to_string()))
    }

    pub async fn delete_snapshot(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Admin)?;
        if !snapshots::delete(&self.db, actor.tenant, id).await? {
            return Err(Problem::not_found("snapshot", id));
        }
        self.people.record_apart(actor, "snapshot.delete", id, Default::default()).await?;
        self.live.touch_tenant(actor.tenant);
        Ok(())
    }
}
