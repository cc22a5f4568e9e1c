use muster_model::{
    TenantId, UserId,
    filter::GroupId,
    people::{Role, User},
};

use crate::{Db, On, Result, Tx, sql::json};

#[derive(sqlx::FromRow)]
pub struct UserRow {
    pub id: UserId,
    pub tenant_id: TenantId,
    pub username: String,
    pub password_hash: String,
    #[sqlx(try_from = "String")]
    pub role: Role,
    #[sqlx(json)]
    pub group_ids: Option<Vec<GroupId>>,
    pub epoch: i64,
    pub created_ms: i64,
}

impl From<UserRow> for User {
    fn from(row: UserRow) -> Self {
        Self {
            id: row.id,
            username: row.username,
            role: row.role,
            groups: row.group_ids,
            created_at: row.created_ms,
        }
    }
}

/// `None` if the name is taken.
pub async fn insert(
    tx: &mut Tx,
    tenant: TenantId,
    username: &str,
    password_hash: &str,
    role: Role,
    now_ms: i64,
) -> Result<Option<UserRow>> {
    sql!(
        "INSERT INTO users (tenant_id, username, password_hash, role, created_ms) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (username) DO NOTHING RETURNING *",
        tenant,
        username,
        password_hash,
        role.name(),
        now_ms
    )
    .optional(tx)
    .await
}

pub async fn by_id(on: impl Into<On<'_>>, id: UserId) -> Result<Option<UserRow>> {
    sql!("SELECT * FROM users WHERE id = $1", id).optional(on).await
}

pub async fn by_name(db: &Db, username: &str) -> Result<Option<UserRow>> {
    sql!("SELECT * FROM users WHERE username = $1", username).optional(db).await
}

pub async fn list(db: &Db, tenant: TenantId, after: UserId, limit: usize) -> Result<Vec<UserRow>> {
    sql!(
        "SELECT * FROM users WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        tenant,
        after,
        limit
    )
    .all(db)
    .await
}

pub async fn count_admins(on: impl Into<On<'_>>, tenant: TenantId) -> Result<i64> {
    sql!(
        "SELECT count(*) FROM users WHERE tenant_id = $1 AND role = $2",
        tenant,
        Role::Admin.name()
    )
    .number(on)
    .await
}

pub async fn set_access(
    tx: &mut Tx,
    id: UserId,
    role: Role,
    groups: &Option<Vec<GroupId>>,
) -> Result<()> {
    let text = "UPDATE users SET role = $2, group_ids = $3 WHERE id = $1";
    sql!(text, id, role.name(), json(groups)?).run(tx).await.map(drop)
}

pub async fn set_password(tx: &mut Tx, id: UserId, password_hash: &str) -> Result<()> {
    sql!("UPDATE users SET password_hash = $2, epoch = epoch + 1 WHERE id = $1", id, password_hash)
        .run(tx)
        .await
        .map(drop)
}

pub async fn delete(tx: &mut Tx, id: UserId) -> Result<()> {
    sql!("DELETE FROM favourites WHERE owner = $1", id).run(&mut *tx).await?;
    sql!("DELETE FROM users WHERE id = $1", id).run(tx).await.map(drop)
}
