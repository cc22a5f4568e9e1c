//! An endpoint's draft, its last trial, and the versions that have been published.

use muster_model::limits;
use sqlx::types::Json;

use super::Document;
use crate::{On, Result, Tx, sql::json};

pub struct EndpointRow<T> {
    pub id: i64,
    pub draft: T,
    pub revision: i64,
    /// The version that is served.
    pub published: Option<(i64, T)>,
}

pub struct VersionRow<T> {
    pub version: i64,
    pub definition: T,
    pub published_ms: i64,
    pub published_by: String,
}

/// By name. With a name, only that one.
pub async fn list<T: Document>(
    on: impl Into<On<'_>>,
    consumer: i64,
    name: Option<&str>,
) -> Result<Vec<EndpointRow<T>>> {
    let text = "SELECT e.id, e.draft, e.revision, e.published, v.definition FROM endpoints e
                LEFT JOIN endpoint_versions v ON v.endpoint_id = e.id AND v.version = e.published
                WHERE e.consumer_id = $1 AND e.name = coalesce($2, e.name) ORDER BY e.name";
    type Columns<T> = (i64, Json<T>, i64, Option<i64>, Option<Json<T>>);
    let rows: Vec<Columns<T>> = sql!(text, consumer, name.map(String::from)).all(on).await?;
    let rows = rows.into_iter().map(|(id, Json(draft), revision, version, served)| EndpointRow {
        id,
        draft,
        revision,
        published: version.zip(served.map(|served| served.0)),
    });
    Ok(rows.collect())
}

pub async fn count(tx: &mut Tx, consumer: i64) -> Result<i64> {
    sql!("SELECT count(*) FROM endpoints WHERE consumer_id = $1", consumer).number(tx).await
}

pub async fn save_draft(
    tx: &mut Tx,
    consumer: i64,
    name: &str,
    draft: &impl Document,
) -> Result<()> {
    let text = "INSERT INTO endpoints (consumer_id, name, draft, revision) VALUES ($1, $2, $3, 1)
                ON CONFLICT (consumer_id, name) DO UPDATE SET draft = excluded.draft, revision = endpoints.revision + 1";
    sql!(text, consumer, name, json(draft)?).run(tx).await.map(drop)
}

pub async fn delete(tx: &mut Tx, id: i64) -> Result<()> {
    sql!("DELETE FROM endpoints WHERE id = $1", id).run(tx).await.map(drop)
}

pub async fn save_trial(tx: &mut Tx, id: i64, trial: &impl Document) -> Result<()> {
    sql!("UPDATE endpoints SET trial = $2 WHERE id = $1", id, json(trial)?).run(tx).await.map(drop)
}

pub async fn trial<T: Document>(on: impl Into<On<'_>>, id: i64) -> Result<Option<T>> {
    let text = "SELECT trial FROM endpoints WHERE id = $1 AND trial IS NOT NULL";
    Ok(sql!(text, id).optional(on).await?.map(|(Json(trial),)| trial))
}

/// Returns its number, and lets the oldest go.
pub async fn add_version(
    tx: &mut Tx,
    id: i64,
    definition: &impl Document,
    now_ms: i64,
    by: &str,
) -> Result<i64> {
    let text = "SELECT coalesce(max(version), 0) + 1 FROM endpoint_versions WHERE endpoint_id = $1";
    let version = sql!(text, id).number(&mut *tx).await?;
    let text = "INSERT INTO endpoint_versions VALUES ($1, $2, $3, $4, $5)";
    sql!(text, id, version, json(definition)?, now_ms, by).run(&mut *tx).await?;
    let text = "DELETE FROM endpoint_versions WHERE endpoint_id = $1 AND version <= $2";
    sql!(text, id, version - limits::VERSIONS_PER_ENDPOINT).run(tx).await?;
    Ok(version)
}

pub async fn serve(tx: &mut Tx, id: i64, version: Option<i64>) -> Result<()> {
    sql!("UPDATE endpoints SET published = $2 WHERE id = $1", id, version).run(tx).await.map(drop)
}

/// Newest first.
pub async fn versions<T: Document>(on: impl Into<On<'_>>, id: i64) -> Result<Vec<VersionRow<T>>> {
    let text = "SELECT version, definition, published_ms, published_by FROM endpoint_versions WHERE endpoint_id = $1 ORDER BY version DESC";
    let rows = sql!(text, id).all(on).await?.into_iter();
    let rows = rows.map(|(version, Json(definition), published_ms, published_by)| VersionRow {
        version,
        definition,
        published_ms,
        published_by,
    });
    Ok(rows.collect())
}
