//! Drafts, and the versions that are published from them.

use muster_model::{Problem, limits};
use muster_platform::Actor;
use muster_store::{
    On, Tx,
    consumers::{
        endpoints::{self, EndpointRow},
        exports,
    },
};
use serde_json::json;

use crate::{
    Integrations, Result,
    definition::{Endpoint, EndpointState, EndpointVersion, ScheduledExport, check_room},
};

pub(super) type Row = EndpointRow<Endpoint>;

fn state(row: Row) -> EndpointState {
    let has_changes = row.published.as_ref().is_none_or(|(_, served)| *served != row.draft);
    EndpointState {
        has_changes,
        published: row.published.map(|(version, _)| version),
        revision: row.revision,
        draft: row.draft,
    }
}

pub(super) async fn row(on: impl Into<On<'_>>, consumer: i64, name: &str) -> Result<Row> {
    endpoints::list(on, consumer, Some(name))
        .await?
        .pop()
        .ok_or_else(|| Problem::not_found("endpoint", name))
}

pub(super) async fn store_draft(tx: &mut Tx, consumer: i64, draft: Endpoint) -> Result<()> {
    let draft = draft.tidied();
    draft.check_size()?;
    let before = endpoints::list::<Endpoint>(&mut *tx, consumer, Some(&draft.name)).await?.pop();
    if before.is_none_or(|before| before.draft != draft) {
        endpoints::save_draft(tx, consumer, &draft.name, &draft).await?;
    }
    check_room(
        "endpoints",
        endpoints::count(tx, consumer).await? as usize,
        limits::PARTS_PER_CONSUMER,
    )
}

/// `next` is what would be served in its place.
async fn check_exports(
    tx: &mut Tx,
    consumer: i64,
    name: &str,
    next: Option<&Endpoint>,
) -> Result<()> {
    let is_exported = exports::list::<ScheduledExport>(tx, consumer)
        .await?
        .iter()
        .any(|row| row.definition.endpoint == name && !row.definition.disabled);
    if is_exported && next.is_none_or(Endpoint::changes_anything) {
        return Err(Problem::conflict(format!(
            "a scheduled export reads {name}: disable or delete it first"
        )));
    }
    Ok(())
}

async fn check_apart(tx: &mut Tx, consumer: i64, endpoint: &Endpoint) -> Result<()> {
    let rows = endpoints::list::<Endpoint>(tx, consumer, None).await?;
    for other in rows
        .iter()
        .filter_map(|row| Some(&row.published.as_ref()?.1))
        .filter(|other| other.name != endpoint.name)
    {
        if other.method == endpoint.method && other.pattern() == endpoint.pattern() {
            return Err(Problem::conflict(format!(
                "the endpoint {} is published at the same method and path",
                other.name
            )));
        }
        if [(endpoint, other), (other, endpoint)]
            .iter()
            .any(|(first, second)| first.name.strip_suffix("Response") == Some(&second.name))
        {
            return Err(Problem::conflict(format!(
                "in the WSDL its name would clash with that of {}",
                other.name
            )));
        }
    }
    Ok(())
}

impl Integrations {
    pub async fn endpoints(&self, actor: &Actor, consumer: &str) -> Result<Vec<EndpointState>> {
        let consumer = self.find(actor, consumer).await?;
        Ok(endpoints::list(self.db(), consumer.id, None).await?.into_iter().map(state).collect())
    }

    pub async fn endpoint(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
    ) -> Result<EndpointState> {
        Ok(state(row(self.db(), self.find(actor, consumer).await?.id, name).await?))
    }

    /// Makes the endpoint if need be. `revision` is the draft's as it was read, or 0 for one that must be new.
    pub async fn save_draft(
        &self,
        actor: &Actor,
        consumer: &str,
        draft: Endpoint,
        revision: Option<i64>,
    ) -> Result<EndpointState> {
        let ((mut tx, owner), name) = (self.begin(actor, consumer).await?, draft.name.clone());
        let current = endpoints::list::<Endpoint>(&mut tx, owner.id, Some(&name))
            .await?
            .pop()
            .map_or(0, |row| row.revision);
        match revision.filter(|revision| *revision != current) {
            Some(0) => return Err(Problem::conflict(format!("there is an endpoint named {name}"))),
            Some(_) => {
                return Err(Problem::conflict(
                    "the draft has been changed elsewhere: load it again",
                ));
            }
            None => store_draft(&mut tx, owner.id, draft).await?,
        }
        let saved = row(&mut tx, owner.id, &name).await?;
        tx.commit().await?;
        Ok(state(saved))
    }

    /// Serves the draft as a new version, or else an earlier `version` again, which leaves the draft as it is.
    pub async fn publish(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
        version: Option<i64>,
    ) -> Result<EndpointState> {
        let live = self.find(actor, consumer).await?;
        let found = row(self.db(), live.id, name).await?;
        let endpoint = match version {
            None => found.draft,
            Some(version) => {
                let kept = endpoints::versions(self.db(), found.id)
                    .await?
                    .into_iter()
                    .find(|row| row.version == version);
                kept.ok_or_else(|| Problem::not_found("version", version))?.definition
            }
        };
        self.check(&live, &endpoint).await?;
        let (mut tx, owner) = self.begin(actor, consumer).await?;
        let found = row(&mut tx, owner.id, name).await?;
        check_apart(&mut tx, owner.id, &endpoint).await?;
        check_exports(&mut tx, owner.id, name, Some(&endpoint)).await?;
        let (action, version) = match (version, found.published) {
            (Some(version), _) => ("consumer.rollBack", version),
            (None, Some((version, served))) if served == endpoint => ("consumer.publish", version),
            (None, _) => (
                "consumer.publish",
                endpoints::add_version(&mut tx, found.id, &endpoint, self.now_ms(), &actor.name)
                    .await?,
            ),
        };
        endpoints::serve(&mut tx, found.id, Some(version)).await?;
        self.commit(tx, actor, action, consumer, json!({"endpoint": name, "version": version}))
            .await?;
        self.endpoint(actor, consumer, name).await
    }

    /// Stops serving it, and keeps its draft and versions.
    pub async fn unpublish(&self, actor: &Actor, consumer: &str, name: &str) -> Result<()> {
        let (mut tx, id) = self.begin_withdrawal(actor, consumer, name).await?;
        endpoints::serve(&mut tx, id, None).await?;
        self.commit(tx, actor, "consumer.unpublish", consumer, json!({"endpoint": name})).await
    }

    pub async fn delete_endpoint(&self, actor: &Actor, consumer: &str, name: &str) -> Result<()> {
        let (mut tx, id) = self.begin_withdrawal(actor, consumer, name).await?;
        endpoints::delete(&mut tx, id).await?;
        self.commit(tx, actor, "consumer.deleteEndpoint", consumer, json!({"endpoint": name})).await
    }

    async fn begin_withdrawal(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
    ) -> Result<(Tx, i64)> {
        let (mut tx, owner) = self.begin(actor, consumer).await?;
        let id = row(&mut tx, owner.id, name).await?.id;
        check_exports(&mut tx, owner.id, name, None).await?;
        Ok((tx, id))
    }

    /// Newest first.
    pub async fn versions(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
    ) -> Result<Vec<EndpointVersion>> {
        let found = row(self.db(), self.find(actor, consumer).await?.id, name).await?;
        let versions = endpoints::versions(self.db(), found.id).await?.into_iter().map(|row| {
            EndpointVersion {
                version: row.version,
                published_at: row.published_ms,
                published_by: row.published_by,
                endpoint: row.definition,
            }
        });
        Ok(versions.collect())
    }
}
