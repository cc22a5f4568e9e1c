use muster_model::{
    TenantId,
    tenant::{Tenant, TenantSettings},
};

use crate::{Db, On, Result, Tx};

#[derive(sqlx::FromRow)]
struct Row {
    id: TenantId,
    name: String,
    device_quota: Option<i64>,
    messages_per_minute: Option<i64>,
    devices: i64,
}

impl From<Row> for Tenant {
    fn from(Row { id, name, device_quota, messages_per_minute, devices }: Row) -> Self {
        let [device_quota, messages_per_minute] =
            [device_quota, messages_per_minute].map(|quota| quota?.try_into().ok());
        let devices = devices.unsigned_abs();
        Self { id, name, device_quota, messages_per_minute, devices, over_quota: 0 }
    }
}

/// `None` if the name is taken.
pub async fn insert(tx: &mut Tx, name: &str) -> Result<Option<TenantId>> {
    let text = "INSERT INTO tenants (name) VALUES ($1) ON CONFLICT (name) DO NOTHING RETURNING id";
    Ok(sql!(text, name).numbers(tx).await?.pop())
}

/// False if another has the name.
pub async fn update(tx: &mut Tx, id: TenantId, settings: &TenantSettings) -> Result<bool> {
    let statement = sql!(
        "UPDATE tenants SET name = $2, device_quota = $3, messages_per_minute = $4
         WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM tenants WHERE name = $2 AND id <> $1)",
        id,
        &settings.name,
        settings.device_quota.map(i64::from),
        settings.messages_per_minute.map(i64::from)
    );
    Ok(statement.run(tx).await? > 0)
}

pub async fn list(on: impl Into<On<'_>>, after: TenantId, limit: usize) -> Result<Vec<Tenant>> {
    let text = "SELECT t.*, (SELECT count(*) FROM devices WHERE tenant_id = t.id) AS devices
                FROM tenants t WHERE id > $1 ORDER BY id LIMIT $2";
    Ok(sql!(text, after, limit).all::<Row>(on).await?.into_iter().map(Tenant::from).collect())
}

pub async fn name(on: impl Into<On<'_>>, id: TenantId) -> Result<Option<String>> {
    sql!("SELECT name FROM tenants WHERE id = $1", id).text(on).await
}

/// The quota, if the tenant has more devices than that.
pub async fn exceeded_device_quota(tx: &mut Tx, id: TenantId) -> Result<Option<i64>> {
    let text = "SELECT device_quota FROM tenants WHERE id = $1 AND device_quota IS NOT NULL";
    let Some(quota) = sql!(text, id).numbers(&mut *tx).await?.pop() else { return Ok(None) };
    Ok((crate::devices::count(tx, id).await? > quota).then_some(quota))
}

/// How many devices its quota leaves for this simulation, if it has a quota.
pub async fn room_for_simulation(db: &Db, id: TenantId, process_id: &str) -> Result<Option<i64>> {
    let text = "SELECT device_quota - (SELECT count(*) FROM devices WHERE tenant_id = $1 AND coalesce(simulation, '') <> $2)
                FROM tenants WHERE id = $1 AND device_quota IS NOT NULL";
    Ok(sql!(text, id, process_id).numbers(db).await?.pop())
}

pub async fn message_quotas(db: &Db) -> Result<Vec<(TenantId, i64)>> {
    sql!("SELECT id, messages_per_minute FROM tenants WHERE messages_per_minute IS NOT NULL")
        .all(db)
        .await
}

/// For a tenant with no devices. Its product keys stay taken, in the name of the first tenant.
pub async fn delete(tx: &mut Tx, id: TenantId) -> Result<()> {
    for statement in [
        "UPDATE products SET deleted = TRUE, tenant_id = 1 WHERE tenant_id = $1",
        "DELETE FROM users WHERE tenant_id = $1",
        "DELETE FROM api_keys WHERE tenant_id = $1",
        "DELETE FROM invitations WHERE tenant_id = $1",
        "DELETE FROM audit WHERE tenant_id = $1",
        "DELETE FROM device_groups WHERE tenant_id = $1",
        "DELETE FROM saved_views WHERE tenant_id = $1",
        "DELETE FROM dashboards WHERE tenant_id = $1",
        "DELETE FROM report_snapshots WHERE tenant_id = $1",
        "DELETE FROM bulk_results WHERE job_id IN (SELECT id FROM bulk_jobs WHERE tenant_id = $1)",
        "DELETE FROM bulk_jobs WHERE tenant_id = $1",
        "DELETE FROM tenants WHERE id = $1",
    ] {
        sql!(statement, id).run(&mut *tx).await?;
    }
    Ok(())
}
