use muster_model::{DeviceId, TenantId};

use crate::{Db, Result, sql::write_rows};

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
