//! The use cases that define consumers. Each is for a tenant's admins.

mod consumers;
mod endpoints;
mod file;
mod keys;
mod trial;

use std::sync::Arc;

use muster_model::{Json, Problem, people::Role};
use muster_platform::Actor;
use muster_store::Tx;

use crate::{Integrations, Result, definition::Endpoint, live::Live};

/// Endpoints to start from.
pub fn templates() -> Result<Vec<Endpoint>> {
    let all: serde_json::Result<Vec<Endpoint>> =
        serde_json::from_str(include_str!("templates.json"));
    let all = all.map_err(|cause| Problem::unavailable(cause.to_string()))?;
    Ok(all.into_iter().map(Endpoint::tidied).collect())
}

impl Integrations {
    /// Another tenant's looks like nobody's.
    pub(crate) async fn find(&self, actor: &Actor, name: &str) -> Result<Arc<Live>> {
        actor.require(Role::Admin)?;
        let found = self.live(name).await?.filter(|consumer| consumer.tenant == actor.tenant());
        found.ok_or_else(|| Problem::not_found("consumer", name))
    }

    /// With the consumer as it is under the write lock, so that two changes cannot undo each other.
    pub(crate) async fn begin(
        &self,
        actor: &Actor,
        name: &str,
    ) -> Result<(Tx, muster_store::consumers::ConsumerRow<crate::definition::Consumer>)> {
        actor.require(Role::Admin)?;
        let mut tx = self.db().begin().await?;
        let found = muster_store::consumers::by_name(&mut tx, name)
            .await?
            .filter(|row| row.tenant == actor.tenant());
        Ok((tx, found.ok_or_else(|| Problem::not_found("consumer", name))?))
    }

    /// A commit that fails may have gone through, so the cache is outdated either way.
    pub(crate) async fn commit(
        &self,
        tx: Tx,
        actor: &Actor,
        action: &str,
        consumer: &str,
        details: Json,
    ) -> Result<()> {
        let committed = self.platform.commit_change(tx, actor, action, consumer, details).await;
        self.cache.outdate(consumer);
        committed
    }
}
