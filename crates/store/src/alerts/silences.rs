use muster_model::{DeviceId, ProductId, TenantId, alert::Silence, rule::RuleId};
use sqlx::types::Json;

use crate::{Db, On, Result, Tx, sql::json};

pub async fn insert(
    tx: &mut Tx,
    tenant: TenantId,
    silence: &Silence,
    product: Option<ProductId>,
    device: Option<DeviceId>,
) -> Result<i64> {
    let text = "INSERT INTO silences (tenant_id, rule_id, product_id, group_id, device_id, from_ms, until_ms, definition)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING id";
    let Silence { rule, group, from, until, .. } = *silence;
    sql!(text, tenant, rule, product, group, device, from, until, json(silence)?).number(tx).await
}

/// Those that have not ended, by their end.
pub async fn list(on: impl Into<On<'_>>, tenant: TenantId, now_ms: i64) -> Result<Vec<Silence>> {
    let text = "SELECT id, definition FROM silences WHERE tenant_id = $1 AND until_ms > $2 ORDER BY until_ms, id";
    let rows = sql!(text, tenant, now_ms).all(on).await?.into_iter();
    Ok(rows.map(|(id, Json(silence))| Silence { id, ..silence }).collect())
}

/// The latest end of those that now match.
pub async fn until(
    tx: &mut Tx,
    tenant: TenantId,
    rule: RuleId,
    device: DeviceId,
    now_ms: i64,
) -> Result<Option<i64>> {
    let text = "SELECT max(until_ms) FROM silences WHERE tenant_id = $1 AND from_ms <= $4 AND until_ms > $4
                AND coalesce(rule_id, $2) = $2 AND coalesce(device_id, $3) = $3
                AND (product_id IS NULL OR product_id = (SELECT product_id FROM devices WHERE id = $3))
                AND (group_id IS NULL OR group_id IN (SELECT group_id FROM group_members WHERE device_id = $3))";
    Ok(sql!(text, tenant, rule, device, now_ms).one::<(Option<i64>,)>(tx).await?.0)
}

/// Alerts that were waiting for its end fall due.
pub async fn delete(tx: &mut Tx, tenant: TenantId, silence: &Silence, now_ms: i64) -> Result<()> {
    sql!("DELETE FROM silences WHERE id = $1", silence.id).run(&mut *tx).await?;
    let text = "UPDATE alerts SET due_ms = $3 WHERE due_ms = $2 AND tenant_id = $1";
    sql!(text, tenant, silence.until, now_ms).run(tx).await.map(drop)
}

pub async fn prune(db: &Db, now_ms: i64) -> Result<()> {
    sql!("DELETE FROM silences WHERE until_ms <= $1", now_ms).run(db).await.map(drop)
}
