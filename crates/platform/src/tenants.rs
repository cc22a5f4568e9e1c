//! Tenants, and their quotas.

use std::collections::HashMap;

use muster_model::{
    Json, Page, PageQuery, Problem, ProblemKind, TenantId, excerpt,
    tenant::{Tenant, TenantSettings},
    time::MINUTE_MS,
};
use muster_store::{DEFAULT_TENANT, Tx, consumers, products, tenants};
use parking_lot::Mutex;
use serde_json::json;

use crate::{Actor, Platform, Result, fleet::checked_name, registry::Known};

/// Only tenants with a limit on their rate have one.
#[derive(Default)]
pub struct Allowances(Mutex<HashMap<TenantId, Allowance>>);

/// Fills evenly, and holds a minute's messages. One message costs a minute's milliseconds.
#[derive(Default)]
struct Allowance {
    per_minute: i64,
    spent: i64,
    at_ms: i64,
    refused: u64,
}

impl Platform {
    pub async fn create_tenant(&self, actor: &Actor, settings: TenantSettings) -> Result<Tenant> {
        self.save_tenant(actor, None, settings).await
    }

    /// A tenant that has more devices than its new quota keeps them.
    pub async fn replace_tenant(
        &self,
        actor: &Actor,
        id: TenantId,
        settings: TenantSettings,
    ) -> Result<Tenant> {
        self.save_tenant(actor, Some(id), settings).await
    }

    pub async fn tenants(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Tenant>> {
        actor.require_server_admin()?;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([0]));
        let found = tenants::list(&self.db, after, limit + 1).await?;
        Ok(Page::cut(found, limit, |tenant| tenant.id.to_string()).map(|row| self.counted(row)))
    }

    /// Its people, keys, products, dashboards and audit log go with it.
    pub async fn delete_tenant(&self, actor: &Actor, id: TenantId) -> Result<()> {
        actor.require_server_admin()?;
        let mut tx = self.db.begin().await?;
        let tenant = find(&mut tx, id).await?;
        if id == DEFAULT_TENANT {
            return Err(Problem::conflict("the first tenant holds the server's admins, and stays"));
        }
        if tenant.devices > 0 {
            return Err(Problem::conflict("the tenant still has devices: delete them first"));
        }
        Self::check_no_simulations(&mut tx, id).await?;
        Self::check_no_images(&mut tx, id, None).await?;
        if consumers::count(&mut tx, id).await? > 0 {
            return Err(Problem::conflict("the tenant still has consumers: delete them first"));
        }
        let owned = products::all(&self.db).await?.into_iter().filter(|row| row.tenant_id == id);
        let rules = muster_store::rules::list(&mut tx, id).await?;
        tenants::delete(&mut tx, id).await?;
        self.people
            .record(&mut tx, &at_home(actor), "tenant.delete", tenant.name, Json::Null)
            .await?;
        let committed = tx.commit().await;
        self.rules.outdate(rules.iter().map(|rule| rule.id));
        owned.for_each(|row| self.registry.forget_product(&row.model.key));
        committed?;
        self.load_quotas().await
    }

    async fn save_tenant(
        &self,
        actor: &Actor,
        id: Option<TenantId>,
        settings: TenantSettings,
    ) -> Result<Tenant> {
        actor.require_server_admin()?;
        let settings =
            TenantSettings { name: checked_name("a tenant", &settings.name)?, ..settings };
        let taken = || Problem::conflict(format!("a tenant is named {}", excerpt(&settings.name)));
        let mut tx = self.db.begin().await?;
        let (id, action) = match id {
            Some(id) => (find(&mut tx, id).await?.id, "tenant.change"),
            None => (
                tenants::insert(&mut tx, &settings.name).await?.ok_or_else(taken)?,
                "tenant.create",
            ),
        };
        if !tenants::update(&mut tx, id, &settings).await? {
            return Err(taken());
        }
        let details = json!({"deviceQuota": settings.device_quota, "messagesPerMinute": settings.messages_per_minute});
        self.people.record(&mut tx, &at_home(actor), action, &settings.name, details).await?;
        let tenant = find(&mut tx, id).await?;
        tx.commit().await?;
        self.add_first_rules().await?;
        self.load_quotas().await?;
        Ok(self.counted(tenant))
    }

    fn counted(&self, tenant: Tenant) -> Tenant {
        let over_quota = self.allowances.0.lock().get(&tenant.id).map_or(0, |held| held.refused);
        Tenant { over_quota, ..tenant }
    }

    pub(crate) async fn load_quotas(&self) -> Result<()> {
        let quotas: HashMap<_, _> = tenants::message_quotas(&self.db).await?.into_iter().collect();
        let mut allowances = self.allowances.0.lock();
        allowances.retain(|tenant, _| quotas.contains_key(tenant));
        for (tenant, per_minute) in quotas {
            let allowance = allowances.entry(tenant).or_default();
            allowance.per_minute = per_minute;
            allowance.spent = allowance.spent.min(per_minute * MINUTE_MS);
        }
        Ok(())
    }

    /// Counts a report message against its tenant's rate.
    pub(crate) fn admit(&self, sender: &Known, now_ms: i64) -> Result<()> {
        let mut allowances = self.allowances.0.lock();
        let Some(allowance) = allowances.get_mut(&sender.row.tenant_id) else { return Ok(()) };
        let Allowance { per_minute, spent, at_ms, refused } = allowance;
        *spent = (*spent - (now_ms - *at_ms).clamp(0, MINUTE_MS) * *per_minute).max(0);
        *at_ms = now_ms;
        if *spent + MINUTE_MS <= *per_minute * MINUTE_MS {
            *spent += MINUTE_MS;
            return Ok(());
        }
        *refused += 1;
        self.metrics.over_quota.inc();
        Err(ProblemKind::TooMany.because(format!(
            "the tenant is over its quota of {per_minute} messages a minute: send it again later, or batch"
        )))
    }
}

/// Call it after adding devices, in the same transaction.
pub(crate) async fn check_device_quota(tx: &mut Tx, tenant: TenantId) -> Result<()> {
    match tenants::exceeded_device_quota(tx, tenant).await? {
        Some(quota) => Err(Problem::conflict(format!(
            "that would be more than the tenant's quota of {quota} devices"
        ))),
        None => Ok(()),
    }
}

async fn find(tx: &mut Tx, id: TenantId) -> Result<Tenant> {
    let found = tenants::list(tx, id.saturating_sub(1), 1).await?.pop();
    found.filter(|tenant| tenant.id == id).ok_or_else(|| Problem::not_found("tenant", id))
}

/// One tenant's audit log must not tell of another.
fn at_home(server_admin: &Actor) -> Actor {
    Actor { tenant: DEFAULT_TENANT, ..server_admin.clone() }
}
