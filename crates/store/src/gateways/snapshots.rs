use muster_model::{
    TenantId,
    reconciliation::{Report, Snapshot},
};
use sqlx::types::Json;

use crate::{Db, Result, sql::json};

pub async fn insert(db: &Db, tenant: TenantId, report: &Report) -> Result<i64> {
    let summary = Snapshot {
        id: 0,
        gateway: report.gateway.to_string(),
        from: report.from,
        to: report.to,
        made_at: report.made_at,
        made_by: report.made_by.clone(),
        verdict: report.verdict,
        verified: report.verification.is_some(),
    };
    let statement = sql!(
        "INSERT INTO report_snapshots (tenant_id, summary, report) VALUES ($1, $2, $3) RETURNING id",
        tenant,
        json(&summary)?,
        json(report)?
    );
    let mut tx = db.begin().await?;
    let id = statement.number(&mut tx).await?;
    tx.commit().await.map(|()| id)
}

pub async fn read(db: &Db, tenant: TenantId, id: i64) -> Result<Option<Report>> {
    let row =
        sql!("SELECT report FROM report_snapshots WHERE tenant_id = $1 AND id = $2", tenant, id);
    Ok(row.optional(db).await?.map(|(Json(report),)| Report { id: Some(id), ..report }))
}

/// Newest first.
pub async fn list(db: &Db, tenant: TenantId, before: i64, limit: usize) -> Result<Vec<Snapshot>> {
    let statement = sql!(
        "SELECT id, summary FROM report_snapshots WHERE tenant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        tenant,
        before,
        limit
    );
    let rows = statement.all(db).await?.into_iter();
    Ok(rows.map(|(id, Json(summary))| Snapshot { id, ..summary }).collect())
}

pub async fn delete(db: &Db, tenant: TenantId, id: i64) -> Result<bool> {
    Ok(sql!("DELETE FROM report_snapshots WHERE tenant_id = $1 AND id = $2", tenant, id)
        .run(db)
        .await?
        > 0)
}
