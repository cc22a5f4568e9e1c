use muster_model::{DeviceId, TenantId, fleet::ConnectionChange};

use crate::{
    Db, Result,
    sql::{delete_in_steps, write_rows},
};

#[derive(Clone, Copy, sqlx::FromRow)]
pub struct PresenceRow {
    pub device_id: DeviceId,
    pub tenant_id: TenantId,
    pub online: bool,
    pub last_seen_ms: i64,
}

pub async fn load(db: &Db) -> Result<Vec<PresenceRow>> {
    sql!("SELECT presence.*, tenant_id FROM presence JOIN devices ON id = device_id").all(db).await
}

pub async fn save(db: &Db, rows: &[PresenceRow]) -> Result<()> {
    let text = "INSERT INTO presence VALUES {rows}
                ON CONFLICT (device_id) DO UPDATE SET online = excluded.online, last_seen_ms = excluded.last_seen_ms";
    for step in rows.chunks(1024) {
        let mut tx = db.begin().await?;
        write_rows(
            &mut tx,
            text,
            step.iter()
                .map(|row| arguments![row.device_id, row.online, row.last_seen_ms])
                .collect(),
        )
        .await?;
        tx.commit().await?;
    }
    Ok(())
}

pub async fn add_changes(db: &Db, changes: &[(DeviceId, ConnectionChange)]) -> Result<()> {
    let rows = changes.iter().map(|(device, ConnectionChange { timestamp, online, silent })| {
        arguments![*device, *timestamp, *online, *silent]
    });
    let mut tx = db.begin().await?;
    let text = "INSERT INTO connection_changes (device_id, time_ms, online, silent) VALUES {rows}";
    write_rows(&mut tx, text, rows.collect()).await?;
    tx.commit().await
}

/// Newest first from before the given time and id, each with its id.
pub async fn changes(
    db: &Db,
    device: DeviceId,
    since_ms: i64,
    [time_ms, id]: [i64; 2],
    limit: usize,
) -> Result<Vec<(i64, ConnectionChange)>> {
    let text = "SELECT id, time_ms, online, silent FROM connection_changes
                WHERE device_id = $1 AND time_ms >= $2 AND (time_ms, id) < ($3, $4) ORDER BY time_ms DESC, id DESC LIMIT $5";
    let rows = sql!(text, device, since_ms, time_ms, id, limit).all(db).await?.into_iter();
    let change =
        |(id, timestamp, online, silent)| (id, ConnectionChange { timestamp, online, silent });
    Ok(rows.map(change).collect())
}

/// Whether the first change from then on was to online.
pub async fn next_change(db: &Db, device: DeviceId, from_ms: i64) -> Result<Option<bool>> {
    let text = "SELECT online FROM connection_changes WHERE device_id = $1 AND time_ms >= $2 ORDER BY time_ms, id LIMIT 1";
    Ok(sql!(text, device, from_ms).optional(db).await?.map(|(online,)| online))
}

pub async fn prune_changes(db: &Db, before_ms: i64) -> Result<()> {
    let text = "DELETE FROM connection_changes WHERE id IN (SELECT id FROM connection_changes WHERE time_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}
