//! A consumer as a file, to keep or to take to another server.

use muster_model::{Problem, excerpt, limits, people::Role};
use muster_platform::Actor;
use muster_store::consumers::{self, exports};
use serde_json::json;

use super::endpoints::store_draft;
use crate::{
    Integrations, Result,
    definition::{Consumer, ConsumerFile, Format, ScheduledExport, check_room},
    formats::Media,
};

const FORMAT_VERSION: u32 = 1;

fn read(bytes: &[u8]) -> Result<ConsumerFile> {
    let text = Media::plain(Format::Json)
        .decode(bytes, "the file")
        .map_err(|_| Problem::invalid("the file is not UTF-8 text"))?;
    let refuse = |cause| {
        Problem::invalid(format!("the file is not one that a consumer was exported to: {cause}"))
    };
    let outline: muster_model::Json = serde_json::from_str(&text).map_err(refuse)?;
    if outline["musterConsumer"].as_u64().is_some_and(|version| version > FORMAT_VERSION.into()) {
        return Err(Problem::invalid("the file is from a newer Muster"));
    }
    serde_json::from_str(&text).map_err(refuse)
}

impl Integrations {
    /// With its endpoints' drafts.
    pub async fn export_consumer(&self, actor: &Actor, name: &str) -> Result<ConsumerFile> {
        let (mut consumer, all) =
            (self.consumer(actor, name).await?, self.platform.groups(actor, None).await?);
        let name_of = |id| all.iter().find(|group| group.id == id).map(|group| group.name.clone());
        let groups =
            consumer.scope.groups.take().map(|ids| ids.into_iter().filter_map(name_of).collect());
        let endpoints =
            self.endpoints(actor, name).await?.into_iter().map(|state| state.draft).collect();
        let exports = self.exports(actor, name).await?.into_iter().map(|export| ScheduledExport {
            id: 0,
            next_at: None,
            ..export
        });
        Ok(ConsumerFile {
            muster_consumer: FORMAT_VERSION,
            consumer,
            groups,
            endpoints,
            exports: exports.collect(),
        })
    }

    /// Its endpoints become drafts, so nothing that is served changes. A new consumer also takes the file's
    /// settings, and its exports as disabled ones. One that exists keeps its own.
    pub async fn import_consumer(
        &self,
        actor: &Actor,
        bytes: &[u8],
        name: Option<&str>,
    ) -> Result<Consumer> {
        actor.require(Role::Admin)?;
        let ConsumerFile { mut consumer, groups, endpoints, exports, .. } = read(bytes)?;
        let is_named = name.is_some();
        let (name, all) =
            (name.unwrap_or(&consumer.name).to_owned(), self.platform.groups(actor, None).await?);
        let mut tx = self.db().begin().await?;
        let id = match consumers::by_name::<Consumer>(&mut tx, &name)
            .await?
            .filter(|row| row.tenant == actor.tenant())
        {
            Some(row) if is_named => row.id,
            Some(_) => {
                return Err(Problem::conflict(format!(
                    "the consumer {name} exists: import it as {name} to replace its drafts, or under another name"
                )));
            }
            None => {
                let id_of = |name: &String| {
                    let missing = || {
                        Problem::invalid(format!(
                            "the file's scope names the group {}: make it first",
                            excerpt(name)
                        ))
                    };
                    all.iter()
                        .find(|group| group.name == *name)
                        .map(|group| group.id)
                        .ok_or_else(missing)
                };
                let named = groups
                    .map(|names| names.iter().map(id_of).collect::<Result<_>>())
                    .transpose()?;
                consumer.scope.groups = named.or(consumer.scope.groups);
                let (id, _) = self
                    .insert_consumer(&mut tx, actor, Consumer { name: name.clone(), ..consumer })
                    .await?;
                check_room("exports", exports.len(), limits::PARTS_PER_CONSUMER)?;
                for export in exports {
                    export.check_form()?;
                    exports::insert(
                        &mut tx,
                        id,
                        &ScheduledExport { disabled: true, ..export },
                        None,
                    )
                    .await?;
                }
                id
            }
        };
        let details = json!({"endpoints": endpoints.len()});
        check_room("endpoints", endpoints.len(), limits::PARTS_PER_CONSUMER)?;
        for draft in endpoints {
            store_draft(&mut tx, id, draft).await?;
        }
        self.commit(tx, actor, "consumer.import", &name, details).await?;
        self.consumer(actor, &name).await
    }
}
