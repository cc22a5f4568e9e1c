//! What integration endpoints need of the platform, beyond the use cases that their steps call.

use muster_model::{TenantId, filter::GroupId, people::Role};
use muster_store::Db;

use crate::{Actor, Guard, Platform, Result};

impl Platform {
    pub fn database(&self) -> &Db {
        &self.db
    }

    pub fn guard(&self) -> &Guard {
        &self.outlets().guard
    }

    /// Its role is an admin's for the sake of reconciliation reports. What it can do is settled by
    /// which steps there are.
    pub async fn actor_for_consumer(
        &self,
        tenant: TenantId,
        name: &str,
        groups: Option<Vec<GroupId>>,
    ) -> Result<Actor> {
        let actor = Actor::new(format!("consumer {name}"), Role::Admin, tenant);
        self.people.limited_to(Actor { is_server_admin: false, ..actor }, groups).await
    }
}
