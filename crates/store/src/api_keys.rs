use muster_model::{
    TenantId,
    filter::GroupId,
    people::{ApiKey, NewApiKey, Role},
};

use crate::{Db, Result, Tx, sql::json};

#[derive(sqlx::FromRow)]
pub struct KeyRow {
    pub id: i64,
    pub tenant_id: TenantId,
    pub name: String,
    #[sqlx(try_from = "String")]
    pub role: Role,
    #[sqlx(json)]
    pub group_ids: Option<Vec<GroupId>>,
    pub prefix: String,
    pub created_ms: i64,
}

impl From<KeyRow> for ApiKey {
    fn from(row: KeyRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            role: row.role,
            groups: row.group_ids,
            prefix: row.prefix,
            created_at: row.created_ms,
        }
    }
}

pub async fn insert(
    tx: &mut Tx,
    tenant: TenantId,
    key: &NewApiKey,
    prefix: &str,
    hash: &[u8],
    now_ms: i64,
) -> Result<KeyRow> {
    sql!(
        "INSERT INTO api_keys (tenant_id, name, role, prefix, key_hash, created_ms, group_ids)
         VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *",
        tenant,
        &key.name,
        key.role.name(),
        prefix,
        hash,
        now_ms,
        json(&key.groups)?
    )
    .one(tx)
    .await
}

pub async fn by_hash(db: &Db, hash: &[u8]) -> Result<Option<KeyRow>> {
    sql!("SELECT * FROM api_keys WHERE key_hash = $1", hash).optional(db).await
}

pub async fn list(db: &Db, tenant: TenantId, after: i64, limit: usize) -> Result<Vec<KeyRow>> {
    sql!(
        "SELECT * FROM api_keys WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        tenant,
        after,
        limit
    )
    .all(db)
    .await
}

/// Returns its name.
pub async fn delete(tx: &mut Tx, tenant: TenantId, id: i64) -> Result<Option<String>> {
    sql!("DELETE FROM api_keys WHERE tenant_id = $1 AND id = $2 RETURNING name", tenant, id)
        .text(tx)
        .await
}
