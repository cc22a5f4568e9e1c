//! The short-lived rows behind signing in: sessions, set-up links and counted attempts.

use crate::{Db, On, Result, Tx, users::UserRow};

pub async fn insert_session(db: &Db, id_hash: &[u8], data: String, expires_ms: i64) -> Result<()> {
    sql!("INSERT INTO sessions VALUES ($1, $2, $3)", id_hash, data, expires_ms)
        .run(db)
        .await
        .map(drop)
}

/// Never inserts, so that a request still in flight cannot bring back a session that was ended.
pub async fn update_session(db: &Db, id_hash: &[u8], data: String, expires_ms: i64) -> Result<()> {
    sql!(
        "UPDATE sessions SET data = $2, expires_ms = $3 WHERE id_hash = $1",
        id_hash,
        data,
        expires_ms
    )
    .run(db)
    .await
    .map(drop)
}

pub async fn session(db: &Db, id_hash: &[u8], now_ms: i64) -> Result<Option<(String, i64)>> {
    sql!(
        "SELECT data, expires_ms FROM sessions WHERE id_hash = $1 AND expires_ms > $2",
        id_hash,
        now_ms
    )
    .optional(db)
    .await
}

pub async fn delete_session(db: &Db, id_hash: &[u8]) -> Result<()> {
    sql!("DELETE FROM sessions WHERE id_hash = $1", id_hash).run(db).await.map(drop)
}

pub async fn insert_setup_link(db: &Db, token_hash: &[u8], expires_ms: i64) -> Result<()> {
    sql!("INSERT INTO setup_links VALUES ($1, $2)", token_hash, expires_ms).run(db).await.map(drop)
}

pub async fn is_setup_link(on: impl Into<On<'_>>, token_hash: &[u8], now_ms: i64) -> Result<bool> {
    let count = sql!(
        "SELECT count(*) FROM setup_links WHERE token_hash = $1 AND expires_ms > $2",
        token_hash,
        now_ms
    );
    Ok(count.number(on).await? > 0)
}

/// The attempts that `subject` has made in its current window, and when that ends.
pub async fn attempts(tx: &mut Tx, subject: &str, now_ms: i64) -> Result<Option<(u32, i64)>> {
    let row = sql!(
        "SELECT attempts, ends_ms FROM login_attempts WHERE subject = $1 AND ends_ms > $2",
        subject,
        now_ms
    )
    .optional::<(i64, i64)>(tx)
    .await?;
    Ok(row.map(|(made, ends_ms)| (u32::try_from(made).unwrap_or(u32::MAX), ends_ms)))
}

pub async fn set_attempts(tx: &mut Tx, subject: &str, attempts: u32, ends_ms: i64) -> Result<()> {
    sql!(
        "INSERT INTO login_attempts VALUES ($1, $2, $3)
         ON CONFLICT (subject) DO UPDATE SET attempts = excluded.attempts, ends_ms = excluded.ends_ms",
        subject,
        i64::from(attempts),
        ends_ms
    )
    .run(tx)
    .await
    .map(drop)
}

pub async fn forgive_attempts(tx: &mut Tx, subject: &str, count: u32) -> Result<()> {
    sql!(
        "UPDATE login_attempts SET attempts = CASE WHEN attempts > $2 THEN attempts - $2 ELSE 0 END WHERE subject = $1",
        subject,
        i64::from(count)
    )
    .run(tx)
    .await
    .map(drop)
}

pub async fn insert_reset(
    tx: &mut Tx,
    token_hash: &[u8],
    user: &UserRow,
    expires_ms: i64,
) -> Result<()> {
    let text = "INSERT INTO password_resets VALUES ($1, $2, $3, $4)";
    sql!(text, token_hash, user.id, user.epoch, expires_ms).run(tx).await.map(drop)
}

/// The user whose password the link may still set.
pub async fn resetting(
    on: impl Into<On<'_>>,
    token_hash: &[u8],
    now_ms: i64,
) -> Result<Option<UserRow>> {
    let text =
        "SELECT u.* FROM password_resets r JOIN users u ON u.id = r.user_id AND u.epoch = r.epoch
                WHERE token_hash = $1 AND expires_ms > $2";
    sql!(text, token_hash, now_ms).optional(on).await
}

pub async fn prune(db: &Db, now_ms: i64) -> Result<()> {
    for statement in [
        "DELETE FROM sessions WHERE expires_ms <= $1",
        "DELETE FROM setup_links WHERE expires_ms <= $1",
        "DELETE FROM invitations WHERE expires_ms <= $1",
        "DELETE FROM password_resets WHERE expires_ms <= $1",
        "DELETE FROM login_attempts WHERE ends_ms <= $1",
    ] {
        sql!(statement, now_ms).run(db).await?;
    }
    Ok(())
}
