use muster_model::{
    DeviceId, TenantId,
    dashboard::{Dashboard, SharedLink},
};
use sqlx::types::Json;

use crate::{Db, On, Result, Tx, sql::json};

pub async fn insert(tx: &mut Tx, tenant: TenantId, dashboard: &Dashboard) -> Result<i64> {
    let text = "INSERT INTO dashboards (tenant_id, definition) VALUES ($1, $2) RETURNING id";
    sql!(text, tenant, json(dashboard)?).number(tx).await
}

pub async fn update(tx: &mut Tx, dashboard: &Dashboard) -> Result<()> {
    sql!("UPDATE dashboards SET definition = $2 WHERE id = $1", dashboard.id, json(dashboard)?)
        .run(tx)
        .await
        .map(drop)
}

pub async fn read(on: impl Into<On<'_>>, tenant: TenantId, id: i64) -> Result<Option<Dashboard>> {
    let row =
        sql!("SELECT definition FROM dashboards WHERE tenant_id = $1 AND id = $2", tenant, id);
    Ok(row.optional(on).await?.map(|(Json(dashboard),)| Dashboard { id, ..dashboard }))
}

pub async fn list(db: &Db, tenant: TenantId) -> Result<Vec<Dashboard>> {
    let rows =
        sql!("SELECT id, definition FROM dashboards WHERE tenant_id = $1 ORDER BY id", tenant);
    let rows = rows.all(db).await?.into_iter();
    Ok(rows.map(|(id, Json(dashboard))| Dashboard { id, ..dashboard }).collect())
}

pub async fn count(tx: &mut Tx, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM dashboards WHERE tenant_id = $1", tenant).number(tx).await
}

pub async fn delete(tx: &mut Tx, id: i64) -> Result<()> {
    sql!("DELETE FROM dashboards WHERE id = $1", id).run(tx).await.map(drop)
}

pub async fn insert_link(
    tx: &mut Tx,
    dashboard: i64,
    device: Option<DeviceId>,
    link: &SharedLink,
    hash: &[u8],
) -> Result<i64> {
    let text =
        "INSERT INTO shared_links (dashboard_id, device_id, token_hash, created_by, created_ms)
                VALUES ($1, $2, $3, $4, $5) RETURNING id";
    sql!(text, dashboard, device, hash, &link.created_by, link.created_at).number(tx).await
}

pub async fn links(on: impl Into<On<'_>>, dashboard: i64) -> Result<Vec<SharedLink>> {
    let text = "SELECT l.id, d.name, created_by, l.created_ms FROM shared_links l LEFT JOIN devices d ON d.id = device_id
                WHERE dashboard_id = $1 ORDER BY l.id";
    let link = |(id, device, created_by, created_at)| SharedLink {
        id,
        device,
        created_by,
        created_at,
        token: None,
    };
    Ok(sql!(text, dashboard).all(on).await?.into_iter().map(link).collect())
}

/// With its tenant, and the name of the device that the link is for.
pub async fn by_link(
    db: &Db,
    hash: &[u8],
) -> Result<Option<(TenantId, Dashboard, Option<String>)>> {
    let text = "SELECT b.tenant_id, definition, d.name FROM shared_links JOIN dashboards b ON b.id = dashboard_id
                LEFT JOIN devices d ON d.id = device_id WHERE token_hash = $1";
    let row = sql!(text, hash).optional(db).await?;
    Ok(row.map(|(tenant, Json(dashboard), device)| (tenant, dashboard, device)))
}

pub async fn delete_link(tx: &mut Tx, dashboard: i64, id: i64) -> Result<bool> {
    let text = "DELETE FROM shared_links WHERE dashboard_id = $1 AND id = $2";
    Ok(sql!(text, dashboard, id).run(tx).await? > 0)
}
