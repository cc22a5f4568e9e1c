//! The newest requests of each consumer, numbered, and written many to a row.

use muster_model::limits;
use sqlx::types::Json;

use super::Document;
use crate::{Db, Result, Tx, sql::json};

/// So that reading a page does not load the whole log.
const ENTRIES_PER_ROW: usize = 500;

/// `entries` are oldest first. Those of a consumer that has been deleted go with it.
pub async fn append<T: Document>(
    tx: &mut Tx,
    consumer: i64,
    failures: bool,
    entries: &[T],
) -> Result<()> {
    let text = "SELECT (SELECT coalesce(max(last_number), 0) FROM consumer_requests WHERE consumer_id = $1 AND failures = $2)
                FROM consumers WHERE id = $1";
    let Some(mut last) = sql!(text, consumer, failures).numbers(&mut *tx).await?.pop() else {
        return Ok(());
    };
    for part in entries.chunks(ENTRIES_PER_ROW) {
        last += part.len() as i64;
        let text = "INSERT INTO consumer_requests VALUES ($1, $2, $3, $4)";
        sql!(text, consumer, failures, last, json(&part)?).run(&mut *tx).await?;
    }
    let text = "DELETE FROM consumer_requests WHERE consumer_id = $1 AND failures = $2 AND last_number <= $3";
    sql!(text, consumer, failures, last - limits::LOGGED_REQUESTS as i64).run(tx).await.map(drop)
}

/// Newest first, with their numbers.
pub async fn list<T: Document>(
    db: &Db,
    consumer: i64,
    failures: bool,
    before: i64,
    limit: usize,
) -> Result<Vec<(i64, T)>> {
    let text = "SELECT last_number, entries FROM consumer_requests WHERE consumer_id = $1 AND failures = $2 AND last_number < $3
                ORDER BY last_number DESC LIMIT $4";
    let (above, mut found) = (before.saturating_add(ENTRIES_PER_ROW as i64), Vec::new());
    let take = |(last, Json(entries)): (i64, Json<Vec<T>>)| {
        let numbered = (0..=last).rev().zip(entries.into_iter().rev());
        found.extend(numbered.filter(|(number, _)| *number < before));
        Ok(found.len() < limit)
    };
    sql!(text, consumer, failures, above, limit + ENTRIES_PER_ROW).scan(db, take).await?;
    found.truncate(limit);
    Ok(found)
}
