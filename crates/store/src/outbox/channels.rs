use muster_model::{TenantId, notification::Channel, time::SECOND_MS};
use sqlx::types::Json;

use crate::{On, Result, Tx, sql::json};

fn gather_ms(channel: &Channel) -> i64 {
    i64::from(channel.gather_seconds) * SECOND_MS
}

pub async fn insert(tx: &mut Tx, tenant: TenantId, channel: &Channel) -> Result<i64> {
    let text =
        "INSERT INTO channels (tenant_id, gather_ms, definition) VALUES ($1, $2, $3) RETURNING id";
    sql!(text, tenant, gather_ms(channel), json(channel)?).number(tx).await
}

/// What waits for the channel is tried at once, since the change may be the cure.
pub async fn update(tx: &mut Tx, channel: &Channel, now_ms: i64) -> Result<()> {
    let text = "UPDATE channels SET gather_ms = $2, definition = $3 WHERE id = $1";
    sql!(text, channel.id, gather_ms(channel), json(channel)?).run(&mut *tx).await?;
    let text = "UPDATE deliveries SET next_ms = $2 WHERE channel_id = $1 AND status = 'waiting'";
    sql!(text, channel.id, now_ms).run(tx).await.map(drop)
}

pub async fn read(on: impl Into<On<'_>>, tenant: TenantId, id: i64) -> Result<Option<Channel>> {
    let row = sql!("SELECT definition FROM channels WHERE tenant_id = $1 AND id = $2", tenant, id);
    Ok(row.optional(on).await?.map(|(Json(channel),)| Channel { id, ..channel }))
}

pub async fn list(on: impl Into<On<'_>>, tenant: TenantId) -> Result<Vec<Channel>> {
    let rows = sql!("SELECT id, definition FROM channels WHERE tenant_id = $1 ORDER BY id", tenant);
    let rows = rows.all(on).await?.into_iter();
    Ok(rows.map(|(id, Json(channel))| Channel { id, ..channel }).collect())
}

pub async fn delete(tx: &mut Tx, id: i64, now_ms: i64) -> Result<()> {
    let text = "UPDATE deliveries SET status = 'failed', error = 'its channel was deleted', next_ms = NULL, finished_ms = $2
                WHERE channel_id = $1 AND status = 'waiting'";
    sql!(text, id, now_ms).run(&mut *tx).await?;
    sql!("DELETE FROM channels WHERE id = $1", id).run(tx).await.map(drop)
}
