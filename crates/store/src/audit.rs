use muster_model::{TenantId, tenant::AuditEntry};
use sqlx::types::Json;

use crate::{
    Db, Result, Tx,
    sql::{delete_in_steps, json},
};

pub async fn insert(tx: &mut Tx, tenant: TenantId, entry: &AuditEntry) -> Result<()> {
    let AuditEntry { timestamp, actor, action, subject, details, .. } = entry;
    let statement = sql!(
        "INSERT INTO audit (tenant_id, time_ms, actor, action, subject, details, search_text)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
        tenant,
        *timestamp,
        actor,
        action,
        subject,
        json(details)?,
        format!("{actor}\n{action}\n{subject}").to_lowercase()
    );
    statement.run(tx).await.map(drop)
}

/// Newest first.
pub async fn list(
    db: &Db,
    tenant: TenantId,
    search: &str,
    before: i64,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    let literal = search.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let statement = sql!(
        "SELECT id, time_ms, actor, action, subject, details FROM audit
         WHERE tenant_id = $1 AND id < $2 AND search_text LIKE $3 ESCAPE '!' ORDER BY id DESC LIMIT $4",
        tenant,
        before,
        format!("%{literal}%"),
        limit
    );
    let entry = |(id, timestamp, actor, action, subject, Json(details))| AuditEntry {
        id,
        timestamp,
        actor,
        action,
        subject,
        details,
    };
    Ok(statement.all(db).await?.into_iter().map(entry).collect())
}

pub async fn prune(db: &Db, before_ms: i64) -> Result<()> {
    let text = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE time_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}
