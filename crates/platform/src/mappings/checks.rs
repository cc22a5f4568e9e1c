//! Whether a definition can stand beside the others.

use muster_model::{
    Problem, ProblemKind, excerpt,
    mapping::{Definition, pattern::covers},
    topic::overlap,
};
use muster_store::{Tx, mappings::MappingRow, products};

use super::Loaded;
use crate::{Actor, Platform, Result, named_zone};

impl Platform {
    pub(super) async fn check_mapping(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        definition: &Definition,
        before: Option<&Loaded>,
        all: &[MappingRow],
    ) -> Result<()> {
        definition.check()?;
        definition.time_zone.as_deref().map(named_zone).transpose()?;
        let product = products::by_key(tx, &definition.product)
            .await?
            .filter(|product| product.tenant_id == actor.tenant);
        let product = product.ok_or_else(|| {
            Problem::invalid(format!("there is no product {}", excerpt(&definition.product)))
        })?;
        let mut formats =
            definition.readings.iter().filter_map(|source| source.time_format.as_ref());
        if let Some(format) =
            formats.find(|format| !["%z", "%:z", "%s"].iter().any(|offset| format.contains(offset)))
            && definition.time_zone.is_none()
            && product.model.time_zone.is_none()
        {
            return Err(Problem::invalid(format!(
                "the timeFormat {} has no offset, so the mapping needs a timeZone",
                excerpt(format)
            )));
        }
        let filters = definition.filters();
        let was_allowed = |filter: &String| {
            before.is_some_and(|before| before.filters.iter().any(|old| covers(old, filter)))
        };
        if self.broker.bridge().is_some()
            && !actor.is_server_admin
            && !filters.iter().all(was_allowed)
        {
            return Err(ProblemKind::Forbidden.because(
                "other programs may use the external broker, so only an admin of the whole server can give a mapping new topics",
            ));
        }
        for other in all.iter().filter(|other| before.is_none_or(|before| before.id != other.id)) {
            if other.tenant_id != actor.tenant {
                let theirs = other.definition.filters();
                if let Some(filter) =
                    filters.iter().find(|filter| theirs.iter().any(|their| overlap(filter, their)))
                {
                    return Err(Problem::conflict(format!(
                        "the topics {filter} overlap another tenant's: put a prefix before them, of two levels if one is not enough"
                    )));
                }
            } else if let Some(source) = definition.readings.iter().find(|source| {
                other
                    .definition
                    .readings
                    .iter()
                    .any(|their| their.topic.filter() == source.topic.filter())
            }) {
                return Err(Problem::conflict(format!(
                    "the mapping {} reads {} already: use that one, or put a prefix before these topics",
                    excerpt(&other.name),
                    source.topic
                )));
            }
        }
        Ok(())
    }
}
