use muster_model::{
    TenantId,
    filter::GroupId,
    people::{Invitation, Role},
};

use crate::{Db, On, Result, Tx, sql::json};

#[derive(sqlx::FromRow)]
pub struct InvitationRow {
    pub id: i64,
    pub tenant_id: TenantId,
    pub note: String,
    #[sqlx(try_from = "String")]
    pub role: Role,
    #[sqlx(json)]
    pub group_ids: Option<Vec<GroupId>>,
    pub created_by: String,
    pub expires_ms: i64,
}

impl From<InvitationRow> for Invitation {
    fn from(row: InvitationRow) -> Self {
        let InvitationRow { id, note, role, group_ids, created_by, expires_ms, .. } = row;
        Self { id, note, role, groups: group_ids, created_by, expires_at: expires_ms, token: None }
    }
}

pub async fn insert(tx: &mut Tx, tenant: TenantId, new: &Invitation, hash: &[u8]) -> Result<i64> {
    let statement = sql!(
        "INSERT INTO invitations (tenant_id, token_hash, note, role, group_ids, created_by, expires_ms)
         VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
        tenant,
        hash,
        &new.note,
        new.role.name(),
        json(&new.groups)?,
        &new.created_by,
        new.expires_at
    );
    statement.number(tx).await
}

pub async fn by_hash(
    on: impl Into<On<'_>>,
    hash: &[u8],
    now_ms: i64,
) -> Result<Option<InvitationRow>> {
    sql!("SELECT * FROM invitations WHERE token_hash = $1 AND expires_ms > $2", hash, now_ms)
        .optional(on)
        .await
}

pub async fn list(
    db: &Db,
    tenant: TenantId,
    now_ms: i64,
    after: i64,
    limit: usize,
) -> Result<Vec<InvitationRow>> {
    let text = "SELECT * FROM invitations WHERE tenant_id = $1 AND expires_ms > $2 AND id > $3 ORDER BY id LIMIT $4";
    sql!(text, tenant, now_ms, after, limit).all(db).await
}

/// Returns its note.
pub async fn delete(tx: &mut Tx, tenant: TenantId, id: i64) -> Result<Option<String>> {
    let text = "DELETE FROM invitations WHERE tenant_id = $1 AND id = $2 RETURNING note";
    sql!(text, tenant, id).text(tx).await
}
