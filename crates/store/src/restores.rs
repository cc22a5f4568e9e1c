//! The spans of time whose records a restore has lost.

use std::ops::Range;

use muster_model::DeviceId;

use crate::{Db, Result};

pub(crate) async fn record(db: &Db, backup_ms: i64, now_ms: i64) -> Result<()> {
    let mut tx = db.begin().await?;
    let span = (backup_ms.min(now_ms), backup_ms.max(now_ms));
    sql!("INSERT INTO restores VALUES (0, $1, $2)", span.0, span.1).run(&mut tx).await?;
    // It may have delivered a backlog since, of which the backup knows nothing.
    let away = "INSERT INTO restores SELECT id, last_seen_ms, $2 FROM devices JOIN presence ON device_id = id
                WHERE gateway AND NOT online AND last_seen_ms < $1";
    sql!(away, span.0, span.1).run(&mut tx).await?;
    // InfluxDB may still have the history of devices that were made after the backup, under the next ids.
    sql!("DELETE FROM sqlite_sequence WHERE name = 'devices' AND seq < $1", now_ms)
        .run(&mut tx)
        .await?;
    let skip = "INSERT INTO sqlite_sequence SELECT 'devices', $1 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'devices')";
    sql!(skip, now_ms).run(&mut tx).await?;
    tx.commit().await
}

/// Those of the gateway that overlap `times`, oldest first.
pub async fn during(db: &Db, gateway: DeviceId, times: &Range<i64>) -> Result<Vec<(i64, i64)>> {
    let text =
        "SELECT min(from_ms), to_ms FROM restores WHERE gateway_id IN (0, $1) AND to_ms >= $2
                GROUP BY to_ms HAVING min(from_ms) < $3 ORDER BY to_ms";
    sql!(text, gateway, times.start, times.end).all(db).await
}
