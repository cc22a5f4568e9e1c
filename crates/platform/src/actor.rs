use muster_model::{ProblemKind, TenantId, UserId, people::Role};
use muster_store::DEFAULT_TENANT;

use crate::Result;

/// The user or API key on whose behalf a use case runs.
#[derive(Debug, Clone)]
pub struct Actor {
    pub name: String,
    pub role: Role,
    pub user: Option<UserId>,
    pub(crate) tenant: TenantId,
}

impl Actor {
    /// Someone who can open the data folder, and so needs no login.
    pub fn local(name: &str) -> Self {
        Self { name: name.into(), role: Role::Admin, user: None, tenant: DEFAULT_TENANT }
    }

    pub fn require(&self, role: Role) -> Result<()> {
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
