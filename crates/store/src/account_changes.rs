//! Logins that an external broker has still to be told about. Each is noted in the transaction
//! that changes it, so that no crash leaves a revoked device connected.

use muster_model::DeviceAddress;

use crate::{Db, Result, Tx, sql::write_rows};

#[derive(sqlx::FromRow)]
pub struct AccountChange {
    pub id: i64,
    #[sqlx(rename = "login", try_from = "String")]
    pub address: DeviceAddress,
}

/// Returns the change's id.
pub async fn note(tx: &mut Tx, address: &DeviceAddress, revokes: bool) -> Result<i64> {
    sql!(
        "INSERT INTO account_changes (login, revokes) VALUES ($1, $2) RETURNING id",
        address.to_string(),
        revokes
    )
    .number(tx)
    .await
}

/// Those that revoke come first. Order is otherwise free, since a change only names what to look up.
pub async fn next(db: &Db, limit: usize) -> Result<Vec<AccountChange>> {
    sql!("SELECT * FROM account_changes ORDER BY revokes DESC, id LIMIT $1", limit).all(db).await
}

pub async fn is_waiting(db: &Db, id: i64) -> Result<bool> {
    Ok(sql!("SELECT count(*) FROM account_changes WHERE id = $1", id).number(db).await? > 0)
}

pub async fn count(db: &Db) -> Result<i64> {
    sql!("SELECT count(*) FROM account_changes").number(db).await
}

pub async fn clear(db: &Db, changes: &[AccountChange]) -> Result<()> {
    let mut tx = db.begin().await?;
    let ids = changes.iter().map(|change| arguments![change.id]).collect();
    write_rows(&mut tx, "DELETE FROM account_changes WHERE id IN (VALUES {rows})", ids).await?;
    tx.commit().await
}

pub async fn note_grants(tx: &mut Tx, addresses: &[DeviceAddress]) -> Result<()> {
    let rows = addresses.iter().map(|address| arguments![address.to_string(), false]);
    write_rows(tx, "INSERT INTO account_changes (login, revokes) VALUES {rows}", rows.collect())
        .await
}
