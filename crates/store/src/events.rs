use muster_model::{DeviceId, JsonObject, fleet::Event};

use crate::{
    Db, Result, Tx,
    sql::{delete_in_steps, json, write_rows},
};

pub struct NewEvent {
    pub device: DeviceId,
    pub tiebreak: u32,
    /// Its place among its record's events.
    pub ordinal: usize,
    pub fingerprint: String,
    pub event: Event,
}

#[derive(sqlx::FromRow)]
pub struct EventRow {
    pub id: i64,
    pub time_ms: i64,
    #[sqlx(rename = "type")]
    kind: String,
    #[sqlx(json)]
    details: JsonObject,
}

impl From<EventRow> for Event {
    fn from(row: EventRow) -> Self {
        Self { timestamp: row.time_ms, kind: row.kind, details: row.details }
    }
}

pub async fn insert(tx: &mut Tx, events: &[NewEvent]) -> Result<()> {
    let rows = events.iter().map(|NewEvent { device, tiebreak, ordinal, fingerprint, event }| {
        Ok(arguments![
            *device,
            event.timestamp,
            i64::from(*tiebreak),
            *ordinal,
            fingerprint,
            &event.kind,
            json(&event.details)?
        ])
    });
    let text =
        "INSERT INTO events (device_id, time_ms, tiebreak, ordinal, fingerprint, type, details)
                VALUES {rows} ON CONFLICT DO NOTHING";
    write_rows(tx, text, rows.collect::<Result<_>>()?).await
}

/// Newest first, from before the given time and id.
pub async fn list(
    db: &Db,
    device: DeviceId,
    [time_ms, id]: [i64; 2],
    limit: usize,
) -> Result<Vec<EventRow>> {
    sql!(
        "SELECT * FROM events WHERE device_id = $1 AND (time_ms, id) < ($2, $3) ORDER BY time_ms DESC, id DESC LIMIT $4",
        device,
        time_ms,
        id,
        limit
    )
    .all(db)
    .await
}

pub async fn prune(db: &Db, before_ms: i64) -> Result<()> {
    let text =
        "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE time_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}
