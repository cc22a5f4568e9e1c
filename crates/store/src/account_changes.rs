//! Logins that an external broker has still to be told about. Each is noted in the transaction
//! that changes it, so that no crash leaves a revoked device connected.

use muster_model::DeviceAddress;

use crate::{Db, Result, Tx};

#[derive(sqlx::FromRow)]
pub struct AccountChange {
    pub id: i64,
    #[sqlx(rename = "login", try_from = "String")]
    pub address: DeviceAddress,
}

/// Returns the change's id. Ids rise in the order of commits.
pub async fn note(tx: &mut Tx, address: &DeviceAddress) -> Result<i64> {
    sql!("INSERT INTO account_changes (login) VALUES ($1) RETURNING id", address.to_string())
        .number(tx)
        .await
}

pub async fn oldest(db: &Db, limit: usize) -> Result<Vec<AccountChange>> {
    sql!("SELECT * FROM account_changes ORDER BY id LIMIT $1", limit).all(db).await
}

pub async fn count(db: &Db) -> Result<i64> {
    sql!("SELECT count(*) FROM account_changes").number(db).await
}

pub async fn clear_through(db: &Db, id: i64) -> Result<()> {
    sql!("DELETE FROM account_changes WHERE id <= $1", id).run(db).await.map(drop)
}
