//! How far the Kafka output has come in the journal, and what it has passed over.

use muster_model::system::OutputGap;

use crate::{Db, Result, journal};

const CURSOR: &str = "kafka";
const GAPS_SHOWN: usize = 100;

/// An output that is new begins at the journal's head.
pub async fn cursor(db: &Db) -> Result<u64> {
    if let Some(position) = journal::cursor(db, CURSOR).await? {
        return Ok(position);
    }
    let position = journal::head(db).await?.position;
    save_cursor(db, position).await.map(|()| position)
}

pub async fn save_cursor(db: &Db, position: u64) -> Result<()> {
    journal::save_cursor(db, CURSOR, position).await
}

/// Moves the cursor from `position` to the gap's end. A gap that ends at `position` grows.
pub async fn skip(db: &Db, position: u64, last_position: u64, now_ms: i64) -> Result<()> {
    let grow = "UPDATE output_gaps SET last_position = $2, detached_ms = $3 WHERE $1 BETWEEN first_position - 1 AND last_position";
    if sql!(grow, position, last_position, now_ms).run(db).await? == 0 {
        let add = "INSERT INTO output_gaps VALUES ($1, $2, $3)";
        sql!(add, position + 1, last_position, now_ms).run(db).await?;
    }
    save_cursor(db, last_position).await
}

/// The newest.
pub async fn gaps(db: &Db) -> Result<Vec<OutputGap>> {
    let rows = sql!("SELECT * FROM output_gaps ORDER BY first_position DESC LIMIT $1", GAPS_SHOWN);
    let gap = |(first, last, detached_at): (i64, i64, i64)| OutputGap {
        first_position: first.unsigned_abs(),
        last_position: last.unsigned_abs(),
        detached_at,
    };
    Ok(rows.all(db).await?.into_iter().map(gap).collect())
}

/// How much of the journal follows `position`.
pub async fn bytes_after(db: &Db, position: u64) -> Result<u64> {
    let text = "SELECT CAST(coalesce(sum(length(entries)), 0) AS BIGINT) FROM journal WHERE last_position > $1";
    Ok(sql!(text, position).number(db).await?.unsigned_abs())
}
