//! Points that InfluxDB refused, kept until someone has them tried again or discards them.

use muster_model::{DeviceId, TenantId, system::SetAsidePoint};

use crate::{Db, Result, sql::write_rows};

/// One record as line protocol.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Point {
    #[sqlx(rename = "device_id")]
    pub device: DeviceId,
    pub time_ns: i64,
    pub line: String,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    key: String,
    name: String,
    time_ns: i64,
    preview: String,
    reason: String,
    refused_ms: i64,
}

/// A point that is refused again takes the place of its former self.
pub(crate) async fn insert(db: &Db, refused: &[(&Point, String)], now_ms: i64) -> Result<()> {
    let distinct: std::collections::BTreeMap<_, _> = refused
        .iter()
        .map(|(point, reason)| ((point.device, point.time_ns), (&point.line, reason)))
        .collect();
    let rows = distinct.into_iter().map(|((device, time_ns), (line, reason))| {
        arguments![device, time_ns, line, reason, now_ms]
    });
    let text = "INSERT INTO set_aside (device_id, time_ns, line, reason, refused_ms) VALUES {rows}
                ON CONFLICT (device_id, time_ns) DO UPDATE SET reason = excluded.reason, refused_ms = excluded.refused_ms";
    let mut tx = db.begin().await?;
    write_rows(&mut tx, text, rows.collect()).await?;
    tx.commit().await
}

pub async fn count(db: &Db) -> Result<u64> {
    Ok(sql!("SELECT count(*) FROM set_aside").number(db).await?.unsigned_abs())
}

/// Newest first.
pub async fn list(
    db: &Db,
    tenant: TenantId,
    before: i64,
    limit: usize,
) -> Result<Vec<SetAsidePoint>> {
    let rows = sql!(
        "SELECT s.id, p.key, d.name, time_ns, substr(line, 1, 4096) AS preview, reason, refused_ms
         FROM set_aside s CROSS JOIN devices d CROSS JOIN products p
         WHERE d.id = s.device_id AND p.id = d.product_id AND d.tenant_id = $1 AND s.id < $2
         ORDER BY s.id DESC LIMIT $3",
        tenant,
        before,
        limit
    );
    let shown = |row: Row| SetAsidePoint {
        id: row.id,
        product_key: row.key,
        device_id: row.name,
        timestamp: row.time_ns / 1_000_000,
        line: row.preview,
        reason: row.reason,
        refused_at: row.refused_ms,
    };
    Ok(rows.all(db).await?.into_iter().map(shown).collect())
}

/// The next few after the id `after`, with their ids.
pub(crate) async fn next_points(
    db: &Db,
    tenant: TenantId,
    after: i64,
) -> Result<Vec<(i64, Point)>> {
    let rows = sql!(
        "SELECT s.id, device_id, time_ns, line FROM set_aside s JOIN devices d ON d.id = device_id
         WHERE tenant_id = $1 AND s.id > $2 ORDER BY s.id LIMIT 500",
        tenant,
        after
    );
    Ok(rows
        .all(db)
        .await?
        .into_iter()
        .map(|(id, device, time_ns, line)| (id, Point { device, time_ns, line }))
        .collect())
}

pub(crate) async fn delete(db: &Db, ids: impl Iterator<Item = i64>) -> Result<()> {
    let mut tx = db.begin().await?;
    write_rows(
        &mut tx,
        "DELETE FROM set_aside WHERE id IN (VALUES {rows})",
        ids.map(|id| arguments![id]).collect(),
    )
    .await?;
    tx.commit().await
}

/// Returns how many there were.
pub async fn discard(db: &Db, tenant: TenantId) -> Result<u64> {
    sql!(
        "DELETE FROM set_aside WHERE device_id IN (SELECT id FROM devices WHERE tenant_id = $1)",
        tenant
    )
    .run(db)
    .await
}
