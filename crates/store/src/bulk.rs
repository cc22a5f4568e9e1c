//! Bulk jobs, and what became of each of their devices.

use muster_model::{
    TenantId,
    bulk::{BulkAction, BulkJob, BulkResult},
};

use crate::{
    Db, Result, Tx,
    sql::{delete_in_steps, json, write_rows},
};

#[derive(sqlx::FromRow)]
pub struct JobRow {
    pub id: i64,
    #[sqlx(json)]
    pub action: BulkAction,
    pub created_by: String,
    pub created_ms: i64,
    #[sqlx(try_from = "i64")]
    pub total: u64,
    #[sqlx(try_from = "i64")]
    pub succeeded: u64,
    #[sqlx(try_from = "i64")]
    pub failed: u64,
}

pub async fn insert(tx: &mut Tx, tenant: TenantId, owner: i64, job: &BulkJob) -> Result<i64> {
    let statement = sql!(
        "INSERT INTO bulk_jobs (tenant_id, owner, action, created_by, created_ms, total)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
        tenant,
        owner,
        json(&job.action)?,
        &job.created_by,
        job.created_at,
        job.total
    );
    statement.number(tx).await
}

/// Each has a place in the job, a login, and its error, which is empty for a success and `None` while it waits.
pub async fn save_results(
    db: &Db,
    job: i64,
    results: Vec<(usize, String, Option<String>)>,
) -> Result<()> {
    let errors = || results.iter().filter_map(|(.., error)| error.as_ref());
    let failed = errors().filter(|error| !error.is_empty()).count();
    let mut tx = db.begin().await?;
    let text =
        "UPDATE bulk_jobs SET succeeded = succeeded + $2, failed = failed + $3 WHERE id = $1";
    sql!(text, job, errors().count() - failed, failed).run(&mut tx).await?;
    let rows =
        results.into_iter().map(|(place, login, error)| arguments![job, place, login, error]);
    let text = "INSERT INTO bulk_results VALUES {rows} ON CONFLICT (job_id, place) DO UPDATE SET error = excluded.error";
    write_rows(&mut tx, text, rows.collect()).await?;
    tx.commit().await
}

/// Newest first. With an owner, only theirs.
pub async fn list(
    db: &Db,
    tenant: TenantId,
    owner: Option<i64>,
    before: i64,
    limit: usize,
) -> Result<Vec<JobRow>> {
    let text = "SELECT * FROM bulk_jobs WHERE tenant_id = $1 AND ($2 IS NULL OR owner = $2) AND id < $3 ORDER BY id DESC LIMIT $4";
    sql!(text, tenant, owner, before, limit).all(db).await
}

/// Each with its place.
pub async fn results(
    db: &Db,
    job: i64,
    only_unsuccessful: bool,
    after: i64,
    limit: usize,
) -> Result<Vec<(i64, BulkResult)>> {
    let text = "SELECT place, login, error FROM bulk_results
                WHERE job_id = $1 AND place > $2 AND (NOT $3 OR error IS NULL OR error <> '') ORDER BY place LIMIT $4";
    let rows = sql!(text, job, after, only_unsuccessful, limit).all(db).await?.into_iter();
    let result = |(place, device, error): (i64, String, Option<String>)| {
        let ok = error.as_ref().map(String::is_empty);
        (place, BulkResult { device, ok, error: error.filter(|error| !error.is_empty()) })
    };
    Ok(rows.map(result).collect())
}

pub async fn prune(db: &Db, before_ms: i64) -> Result<()> {
    let text =
        "DELETE FROM bulk_results WHERE (job_id, place) IN (SELECT job_id, place FROM bulk_results
                    WHERE job_id IN (SELECT id FROM bulk_jobs WHERE created_ms < $1) LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await?;
    sql!("DELETE FROM bulk_jobs WHERE created_ms < $1", before_ms).run(db).await.map(drop)
}
