//! How far a user or key reaches: into which tenant, and in it to which groups.

use std::sync::Arc;

use muster_model::{Problem, TenantId, filter::GroupId, limits, people::Role};
use muster_store::{Tx, groups, tenants};

use super::People;
use crate::{Actor, Result, actor::Reach};

impl People {
    pub(crate) async fn limited_to(
        &self,
        actor: Actor,
        groups: Option<Vec<GroupId>>,
    ) -> Result<Actor> {
        let Some(groups) = groups else { return Ok(actor) };
        let (devices, products) = groups::members(&self.db, &groups).await?.into_iter().unzip();
        let reach = Some(Arc::new(Reach { groups, devices, products }));
        Ok(Actor { reach, is_server_admin: false, ..actor })
    }

    /// The same actor at work in another tenant, which only a server admin may be.
    pub async fn enter(&self, actor: Actor, tenant: TenantId) -> Result<Actor> {
        if tenant != actor.tenant {
            actor.require_server_admin()?;
            self.tenant_name(&Actor { tenant, ..actor.clone() }).await?;
        }
        Ok(Actor { tenant, ..actor })
    }

    pub async fn tenant_name(&self, actor: &Actor) -> Result<String> {
        let name = tenants::name(&self.db, actor.tenant).await?;
        name.ok_or_else(|| Problem::not_found("tenant", actor.tenant))
    }
}

pub(super) async fn check_limit(
    tx: &mut Tx,
    actor: &Actor,
    role: Role,
    limit: &Option<Vec<GroupId>>,
) -> Result<()> {
    let Some(limit) = limit else { return Ok(()) };
    if role == Role::Admin {
        return Err(Problem::invalid("an admin cannot be limited to groups"));
    }
    if limit.len() > limits::GROUPS_PER_PERSON {
        let most = limits::GROUPS_PER_PERSON;
        return Err(Problem::invalid(format!("a limit names at most {most} groups")));
    }
    for group in limit {
        let name = groups::name(&mut *tx, actor.tenant, *group).await?;
        name.ok_or_else(|| Problem::not_found("group", group))?;
    }
    Ok(())
}
