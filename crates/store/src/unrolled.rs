//! The hours of each device whose rollups are missing or out of date.

use std::ops::Range;

use muster_model::{DeviceId, ProductId};

use crate::{Db, Result, Tx, sql::write_rows};

/// In place of an hour, stands for all of a device's history.
pub const ALL_HOURS: i64 = -1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
pub struct Mark {
    pub device_id: DeviceId,
    pub hour_ms: i64,
    #[sqlx(try_from = "i64")]
    pub stamp: u64,
}

fn rows(marks: &[Mark]) -> Vec<Vec<crate::sql::Argument>> {
    marks.iter().map(|mark| arguments![mark.device_id, mark.hour_ms, mark.stamp]).collect()
}

pub async fn mark(db: &Db, marks: &[Mark]) -> Result<()> {
    let mut tx = db.begin().await?;
    let text = "INSERT INTO unrolled_hours VALUES {rows} ON CONFLICT (device_id, hour_ms) DO UPDATE SET stamp = excluded.stamp";
    write_rows(&mut tx, text, rows(marks)).await?;
    tx.commit().await
}

pub async fn mark_product(tx: &mut Tx, product: ProductId) -> Result<()> {
    let text = "INSERT INTO unrolled_hours SELECT id, $2, 0 FROM devices WHERE product_id = $1 ON CONFLICT DO NOTHING";
    sql!(text, product, ALL_HOURS).run(tx).await.map(drop)
}

/// Leaves those that have been marked again since they were read.
pub async fn clear(db: &Db, marks: &[Mark]) -> Result<()> {
    let mut tx = db.begin().await?;
    let text = "DELETE FROM unrolled_hours WHERE (device_id, hour_ms, stamp) IN
                    (SELECT column1, column2, column3 FROM (VALUES {rows}) AS done)";
    write_rows(&mut tx, text, rows(marks)).await?;
    tx.commit().await
}

/// The oldest first.
pub async fn before(db: &Db, hour_ms: i64, limit: usize) -> Result<Vec<Mark>> {
    let text = "SELECT * FROM unrolled_hours WHERE hour_ms < $1 ORDER BY hour_ms LIMIT $2";
    sql!(text, hour_ms, limit).all(db).await
}

pub async fn count_before(db: &Db, hour_ms: i64) -> Result<i64> {
    sql!("SELECT count(*) FROM unrolled_hours WHERE hour_ms < $1", hour_ms).number(db).await
}

/// In order, and so with [`ALL_HOURS`] first if the device has that.
pub async fn of_device(db: &Db, device: DeviceId, hours: Range<i64>) -> Result<Vec<i64>> {
    let text = "SELECT hour_ms FROM unrolled_hours
                WHERE device_id = $1 AND (hour_ms = $2 OR hour_ms >= $3 AND hour_ms < $4) ORDER BY hour_ms";
    sql!(text, device, ALL_HOURS, hours.start, hours.end).numbers(db).await
}

/// Returns how many went.
pub async fn abandon_before(db: &Db, hour_ms: i64) -> Result<u64> {
    sql!("DELETE FROM unrolled_hours WHERE hour_ms >= 0 AND hour_ms < $1", hour_ms).run(db).await
}
