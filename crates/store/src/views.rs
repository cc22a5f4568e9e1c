use muster_model::{TenantId, filter::SavedView};
use sqlx::types::Json;

use crate::{On, Result, Tx, sql::json};

/// One of the same name is replaced. Returns the id.
pub async fn save(tx: &mut Tx, tenant: TenantId, view: &SavedView) -> Result<i64> {
    let text = "INSERT INTO saved_views (tenant_id, name, definition) VALUES ($1, $2, $3)
                ON CONFLICT (tenant_id, name) DO UPDATE SET definition = excluded.definition RETURNING id";
    sql!(text, tenant, &view.name, json(&view.filter)?).number(tx).await
}

/// By name.
pub async fn list(on: impl Into<On<'_>>, tenant: TenantId) -> Result<Vec<SavedView>> {
    let text = "SELECT id, name, definition FROM saved_views WHERE tenant_id = $1 ORDER BY name";
    let rows = sql!(text, tenant).all(on).await?.into_iter();
    Ok(rows.map(|(id, name, Json(filter))| SavedView { id, name, filter }).collect())
}

/// Returns its name.
pub async fn delete(tx: &mut Tx, tenant: TenantId, id: i64) -> Result<Option<String>> {
    sql!("DELETE FROM saved_views WHERE tenant_id = $1 AND id = $2 RETURNING name", tenant, id)
        .text(tx)
        .await
}
