use muster_model::{DeviceId, TenantId, notification::Notice};
use sqlx::types::Json;

use crate::{Db, Result, Tx, sql::json};

/// Nothing is written for a channel that has gone.
pub async fn insert(
    tx: &mut Tx,
    channel: i64,
    device: DeviceId,
    notice: &Notice,
    now_ms: i64,
) -> Result<()> {
    let text = "INSERT INTO notices (channel_id, device_id, created_ms, notice) SELECT id, $2, $3, $4 FROM channels WHERE id = $1";
    sql!(text, channel, device, now_ms, json(notice)?).run(tx).await.map(drop)
}

/// Channels whose notices have stopped coming, have waited `patience` times as long as that takes, or fill a message.
pub async fn ripe(
    db: &Db,
    now_ms: i64,
    patience: i64,
    full: usize,
) -> Result<Vec<(TenantId, i64)>> {
    let text = "SELECT c.tenant_id, c.id FROM notices n JOIN channels c ON c.id = n.channel_id GROUP BY c.id
                HAVING max(created_ms) + c.gather_ms <= $1 OR min(created_ms) + $2 * c.gather_ms <= $1 OR count(*) >= $3";
    sql!(text, now_ms, patience, full).all(db).await
}

/// Oldest first, each with its id and device.
pub async fn oldest(db: &Db, channel: i64, limit: usize) -> Result<Vec<(i64, DeviceId, Notice)>> {
    let text =
        "SELECT id, device_id, notice FROM notices WHERE channel_id = $1 ORDER BY id LIMIT $2";
    let rows = sql!(text, channel, limit).all(db).await?.into_iter();
    Ok(rows.map(|(id, device, Json(notice))| (id, device, notice)).collect())
}

/// False if they have gone already.
pub async fn delete_through(tx: &mut Tx, channel: i64, id: i64) -> Result<bool> {
    Ok(sql!("DELETE FROM notices WHERE channel_id = $1 AND id <= $2", channel, id).run(tx).await?
        > 0)
}
