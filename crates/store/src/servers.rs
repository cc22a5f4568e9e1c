//! What the servers on one PostgreSQL tell each other.

use muster_model::DeviceId;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::types::Json;

use crate::{Db, Result, sql::json};

/// The servers' locks, each with its slot. The leader's is 0.
macro_rules! with_seats {
    ($rest:literal) => {
        concat!(
            "WITH seats AS (SELECT pid, CAST(objid AS BIGINT) - 2 AS slot FROM pg_locks
                WHERE locktype = 'advisory' AND granted AND classid = 1836413812 AND objsubid = 2 AND objid >= 2
                  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) ",
            $rest
        )
    };
}

#[derive(sqlx::FromRow)]
pub struct Leadership {
    pub is_held: bool,
    pub is_announced: bool,
    pub http: Option<String>,
    pub consumers: Option<String>,
    pub is_shared: bool,
}

#[derive(Clone, PartialEq, sqlx::FromRow)]
pub struct Slot {
    pub slot: i64,
    pub address: String,
    pub is_active: bool,
    pub is_held: bool,
}

/// The ends of all that other servers write.
#[derive(sqlx::FromRow)]
pub struct Ends {
    #[sqlx(flatten)]
    pub journal: crate::journal::Head,
    pub change: i64,
    pub relay: i64,
}

#[derive(sqlx::FromRow)]
pub struct RegistryChange {
    pub id: i64,
    pub device_id: Option<DeviceId>,
    pub product_key: Option<String>,
}

pub async fn leadership(db: &Db) -> Result<Leadership> {
    sql!(with_seats!(
        "SELECT *, EXISTS (SELECT FROM seats WHERE slot = 0) AS is_held FROM leadership"
    ))
    .one(db)
    .await
}

pub async fn announce(db: &Db, http: Option<String>, consumers: Option<String>) -> Result<()> {
    let text = "UPDATE leadership SET is_announced = TRUE, http = $1, consumers = $2";
    sql!(text, http, consumers).run(db).await.map(drop)
}

pub async fn set_shared(db: &Db, is_shared: bool) -> Result<()> {
    sql!("UPDATE leadership SET is_shared = $1", is_shared).run(db).await.map(drop)
}

/// False if a follower has joined meanwhile.
pub async fn end_sharing(db: &Db) -> Result<bool> {
    let text = "UPDATE leadership SET is_shared = FALSE WHERE NOT EXISTS (SELECT FROM followers WHERE is_active)";
    Ok(sql!(text).run(db).await? > 0)
}

pub async fn join(db: &Db, slot: i64, address: &str) -> Result<()> {
    let text = "INSERT INTO followers VALUES ($1, $2, TRUE) ON CONFLICT (slot) DO UPDATE SET address = $2, is_active = TRUE";
    sql!(text, slot, address).run(db).await.map(drop)
}

pub async fn slots(db: &Db) -> Result<Vec<Slot>> {
    let text = with_seats!(
        "SELECT *, slot IN (SELECT slot FROM seats) AS is_held FROM followers ORDER BY slot"
    );
    sql!(text).all(db).await
}

/// Unless a follower has taken it meanwhile.
pub async fn retire(db: &Db, slot: i64) -> Result<()> {
    let text = with_seats!(
        "UPDATE followers SET is_active = FALSE WHERE slot = $1 AND slot NOT IN (SELECT slot FROM seats)"
    );
    sql!(text, slot).run(db).await.map(drop)
}

/// For a slot whose session the broker does not have.
pub async fn forget(db: &Db, slot: i64) -> Result<()> {
    sql!("DELETE FROM followers WHERE slot = $1 AND NOT is_active", slot).run(db).await.map(drop)
}

/// A server that is frozen or cut off would otherwise keep its place. Returns the slots that were freed.
pub async fn unseat_silent(db: &Db) -> Result<Vec<i64>> {
    let text = with_seats!(
        "SELECT slot, pg_terminate_backend(pid) FROM seats JOIN pg_stat_activity USING (pid)
         WHERE state LIKE 'idle%' AND state_change < clock_timestamp() - interval '15 s'"
    );
    sql!(text).numbers(db).await
}

pub async fn ends(db: &Db) -> Result<Ends> {
    let text =
        "SELECT position, bytes, (SELECT coalesce(max(id), 0) FROM registry_changes) AS change,
                       (SELECT coalesce(max(id), 0) FROM relays) AS relay FROM journal_head";
    sql!(text).one(db).await
}

/// The next few.
pub async fn changes_after(db: &Db, id: i64) -> Result<Vec<RegistryChange>> {
    let text = "SELECT id, device_id, product_key FROM registry_changes WHERE id > $1 ORDER BY id LIMIT 5000";
    sql!(text, id).all(db).await
}

pub async fn relay(db: &Db, slot: i64, news: &impl Serialize) -> Result<()> {
    sql!("INSERT INTO relays (slot, news) VALUES ($1, $2)", slot, json(news)?)
        .run(db)
        .await
        .map(drop)
}

/// The next few, each with its id and slot.
pub async fn relays_after<T: DeserializeOwned + Send + Unpin + 'static>(
    db: &Db,
    id: i64,
) -> Result<Vec<(i64, i64, T)>> {
    let rows = sql!("SELECT id, slot, news FROM relays WHERE id > $1 ORDER BY id LIMIT 50", id);
    let rows: Vec<(i64, i64, Json<T>)> = rows.all(db).await?;
    Ok(rows.into_iter().map(|(id, slot, Json(news))| (id, slot, news)).collect())
}

/// A server that has not read a change in that time has lost its place.
pub async fn prune(db: &Db, relays_through: i64) -> Result<()> {
    let mut tx = db.begin().await?;
    sql!("DELETE FROM relays WHERE id <= $1", relays_through).run(&mut tx).await?;
    sql!("DELETE FROM registry_changes WHERE made < now() - interval '1 hour'")
        .run(&mut tx)
        .await?;
    tx.commit().await
}

pub async fn own_host(db: &Db) -> Result<Option<String>> {
    Ok(sql!("SELECT host(inet_client_addr())").one::<(Option<String>,)>(db).await?.0)
}
