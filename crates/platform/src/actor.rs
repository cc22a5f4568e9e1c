use std::{collections::HashSet, sync::Arc};

use muster_model::{
    DeviceId, ProblemKind, ProductId, TenantId, UserId, filter::GroupId, people::Role,
};
use muster_store::DEFAULT_TENANT;

use crate::Result;

/// The user or API key on whose behalf a use case runs.
#[derive(Debug, Clone)]
pub struct Actor {
    pub name: String,
    pub role: Role,
    pub user: Option<UserId>,
    /// An admin of the first tenant, who manages the others and may work in them.
    pub is_server_admin: bool,
    pub(crate) tenant: TenantId,
    /// Whose favourites and bulk jobs these are: a user's id, or a key's negated.
    pub(crate) owner: i64,
    /// `None` for the tenant's whole fleet.
    pub(crate) reach: Option<Arc<Reach>>,
}

/// What someone who is limited to groups has.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Reach {
    pub groups: Vec<GroupId>,
    pub devices: HashSet<DeviceId>,
    pub products: HashSet<ProductId>,
}

impl Actor {
    /// Someone who can open the data folder, and so needs no login.
    pub fn local(name: &str) -> Self {
        Self::new(name.into(), Role::Admin, DEFAULT_TENANT)
    }

    pub(crate) fn new(name: String, role: Role, tenant: TenantId) -> Self {
        let is_server_admin = role == Role::Admin && tenant == DEFAULT_TENANT;
        Self { name, role, user: None, is_server_admin, tenant, owner: 0, reach: None }
    }

    pub fn tenant(&self) -> TenantId {
        self.tenant
    }

    pub fn is_limited(&self) -> bool {
        self.reach.is_some()
    }

    pub fn has_same_reach(&self, other: &Self) -> bool {
        self.reach == other.reach
    }

    /// Nobody who is limited to groups passes for more than a viewer, so a new use case is closed to them.
    pub fn require(&self, role: Role) -> Result<()> {
        self.require_role(role)?;
        if role > Role::Viewer && self.is_limited() {
            return Err(ProblemKind::Forbidden.because(
                "you are limited to groups, whose devices you may command and not manage",
            ));
        }
        Ok(())
    }

    pub(crate) fn require_to_command(&self) -> Result<()> {
        self.require_role(Role::Operator)
    }

    pub fn require_server_admin(&self) -> Result<()> {
        self.require(Role::Admin)?;
        if !self.is_server_admin {
            return Err(ProblemKind::Forbidden.because("this needs an admin of the whole server"));
        }
        Ok(())
    }

    pub(crate) fn reaches_device(&self, device: DeviceId) -> bool {
        self.reach.as_ref().is_none_or(|reach| reach.devices.contains(&device))
    }

    pub(crate) fn reaches_product(&self, product: ProductId) -> bool {
        self.reach.as_ref().is_none_or(|reach| reach.products.contains(&product))
    }

    pub(crate) fn reaches_group(&self, group: GroupId) -> bool {
        self.reach.as_ref().is_none_or(|reach| reach.groups.contains(&group))
    }

    fn require_role(&self, role: Role) -> Result<()> {
        if self.role >= role {
            return Ok(());
        }
        Err(ProblemKind::Forbidden.because(format!(
            "this needs the {} role, and yours is {}",
            role.name(),
            self.role.name()
        )))
    }
}
