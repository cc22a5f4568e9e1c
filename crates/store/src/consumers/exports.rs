//! Scheduled exports, and the log of their runs.

use muster_model::limits;
use sqlx::types::Json;

use super::Document;
use crate::{Db, On, Result, Tx, sql::json};

pub struct ExportRow<T> {
    pub id: i64,
    pub definition: T,
    pub next_ms: Option<i64>,
}

#[derive(sqlx::FromRow)]
pub struct Due {
    pub id: i64,
    pub consumer: String,
    pub next_ms: i64,
    pub tries: i64,
}

pub async fn insert(
    tx: &mut Tx,
    consumer: i64,
    definition: &impl Document,
    next_ms: Option<i64>,
) -> Result<i64> {
    let text = "INSERT INTO exports (consumer_id, definition, next_ms, tries) VALUES ($1, $2, $3, 0) RETURNING id";
    sql!(text, consumer, json(definition)?, next_ms).number(tx).await
}

pub async fn update(
    tx: &mut Tx,
    id: i64,
    definition: &impl Document,
    next_ms: Option<i64>,
) -> Result<()> {
    let text = "UPDATE exports SET definition = $2, next_ms = $3, tries = 0 WHERE id = $1";
    sql!(text, id, json(definition)?, next_ms).run(tx).await.map(drop)
}

pub async fn delete(tx: &mut Tx, id: i64) -> Result<()> {
    sql!("DELETE FROM exports WHERE id = $1", id).run(tx).await.map(drop)
}

pub async fn list<T: Document>(on: impl Into<On<'_>>, consumer: i64) -> Result<Vec<ExportRow<T>>> {
    let text = "SELECT id, definition, next_ms FROM exports WHERE consumer_id = $1 ORDER BY id";
    let rows = sql!(text, consumer).all(on).await?.into_iter();
    Ok(rows.map(|(id, Json(definition), next_ms)| ExportRow { id, definition, next_ms }).collect())
}

/// Of every tenant, the longest overdue first.
pub async fn due(db: &Db, now_ms: i64) -> Result<Vec<Due>> {
    let text = "SELECT e.id, c.name AS consumer, e.next_ms, e.tries FROM exports e JOIN consumers c ON c.id = e.consumer_id
                WHERE e.next_ms <= $1 ORDER BY e.next_ms";
    sql!(text, now_ms).all(db).await
}

/// False if its time has been moved since it was `was_ms`, by an edit or by another server.
pub async fn postpone(db: &Db, id: i64, was_ms: i64, next_ms: i64, tries: i64) -> Result<bool> {
    let text = "UPDATE exports SET next_ms = $3, tries = $4 WHERE id = $1 AND next_ms = $2";
    Ok(sql!(text, id, was_ms, next_ms, tries).run(db).await? > 0)
}

/// Returns its id, and lets the oldest go.
pub async fn begin_run(db: &Db, export: i64, run: &impl Document) -> Result<i64> {
    let mut tx = db.begin().await?;
    let text = "INSERT INTO export_runs (export_id, run) VALUES ($1, $2) RETURNING id";
    let id = sql!(text, export, json(run)?).number(&mut tx).await?;
    let text = "DELETE FROM export_runs WHERE export_id = $1
                AND id <= (SELECT id FROM export_runs WHERE export_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
    sql!(text, export, limits::RUNS_PER_EXPORT).run(&mut tx).await?;
    tx.commit().await.map(|()| id)
}

pub async fn end_run(db: &Db, id: i64, run: &impl Document) -> Result<()> {
    sql!("UPDATE export_runs SET run = $2 WHERE id = $1", id, json(run)?).run(db).await.map(drop)
}

/// Newest first, with their ids.
pub async fn runs<T: Document>(
    db: &Db,
    export: i64,
    before: i64,
    limit: usize,
) -> Result<Vec<(i64, T)>> {
    let text = "SELECT id, run FROM export_runs WHERE export_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
    let rows = sql!(text, export, before, limit).all(db).await?.into_iter();
    Ok(rows.map(|(id, Json(run))| (id, run)).collect())
}
