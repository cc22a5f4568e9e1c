use muster_model::{
    TenantId,
    notification::{Delivery, DeliveryFilter, DeliveryStatus, Message},
};
use sqlx::types::Json;

use crate::{
    Db, Result, Tx,
    sql::{delete_in_steps, json},
};

pub struct NewDelivery<'a> {
    pub tenant: TenantId,
    pub message_id: String,
    pub channel: Option<i64>,
    pub channel_name: &'a str,
    pub recipient: &'a str,
    pub subscription: i64,
    pub message: &'a Message,
}

#[derive(sqlx::FromRow)]
pub struct DeliveryRow {
    pub id: i64,
    pub tenant_id: TenantId,
    pub message_id: String,
    pub channel_id: Option<i64>,
    channel_name: String,
    pub recipient: String,
    pub subscription: i64,
    subject: String,
    status: String,
    #[sqlx(try_from = "i64")]
    pub attempts: u32,
    error: Option<String>,
    pub created_ms: i64,
    next_ms: Option<i64>,
    finished_ms: Option<i64>,
}

macro_rules! select_deliveries {
    ($rest:expr) => {
        concat!(
            "SELECT id, tenant_id, message_id, channel_id, channel_name, recipient, subscription, subject, status,
                    attempts, error, created_ms, next_ms, finished_ms FROM deliveries ",
            $rest
        )
    };
}

impl From<DeliveryRow> for Delivery {
    fn from(row: DeliveryRow) -> Self {
        let status = DeliveryStatus::ALL.into_iter().find(|found| found.name() == row.status);
        Self {
            id: row.id,
            message_id: row.message_id,
            channel: row.channel_id,
            channel_name: row.channel_name,
            recipient: row.recipient,
            subject: row.subject,
            status: status.unwrap_or(DeliveryStatus::Failed),
            attempts: row.attempts,
            error: row.error,
            created_at: row.created_ms,
            next_attempt_at: row.next_ms,
            finished_at: row.finished_ms,
        }
    }
}

/// With an error it counts as failed from the start, which keeps the outbox's task off a test.
pub async fn insert(
    tx: &mut Tx,
    new: NewDelivery<'_>,
    error: Option<&str>,
    now_ms: i64,
) -> Result<i64> {
    let is_test = error.is_some();
    let statement = sql!(
        "INSERT INTO deliveries (tenant_id, message_id, channel_id, channel_name, recipient, subscription, subject,
                                 message, status, created_ms, next_ms, finished_ms, error)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) RETURNING id",
        new.tenant,
        new.message_id,
        new.channel,
        new.channel_name,
        new.recipient,
        new.subscription,
        &new.message.subject,
        json(new.message)?,
        if is_test { DeliveryStatus::Failed } else { DeliveryStatus::Waiting }.name(),
        now_ms,
        (!is_test).then_some(now_ms),
        is_test.then_some(now_ms),
        error.map(String::from)
    );
    statement.number(tx).await
}

pub async fn by_id(db: &Db, id: i64) -> Result<Option<DeliveryRow>> {
    sql!(select_deliveries!("WHERE id = $1"), id).optional(db).await
}

pub async fn message(db: &Db, id: i64) -> Result<Option<Message>> {
    let row = sql!("SELECT message FROM deliveries WHERE id = $1", id).optional(db).await?;
    Ok(row.map(|(Json(message),)| message))
}

/// Each recipient's oldest, if its time has come. The others wait behind it, so that they arrive in order.
pub async fn due(db: &Db, now_ms: i64) -> Result<Vec<DeliveryRow>> {
    let text = select_deliveries!(
        "WHERE id IN (SELECT min(id) FROM deliveries WHERE status = 'waiting' GROUP BY channel_id, recipient, subscription)
         AND next_ms <= $1 ORDER BY next_ms"
    );
    sql!(text, now_ms).all(db).await
}

pub async fn postpone(db: &Db, id: i64, error: &str, next_ms: i64) -> Result<()> {
    let text = "UPDATE deliveries SET attempts = attempts + 1, error = $2, next_ms = $3 WHERE id = $1 AND status = 'waiting'";
    sql!(text, id, error, next_ms).run(db).await.map(drop)
}

/// The message stays only if it may be tried again. One with no channel holds a link that must not be kept.
pub async fn finish(db: &Db, id: i64, error: Option<String>, now_ms: i64) -> Result<()> {
    let text = "UPDATE deliveries SET attempts = attempts + 1, error = $2, next_ms = NULL, finished_ms = $3,
                    status = CASE WHEN $2 IS NULL THEN 'sent' ELSE 'failed' END,
                    message = CASE WHEN $2 IS NULL OR channel_id IS NULL THEN '{}' ELSE message END
                WHERE id = $1";
    sql!(text, id, error, now_ms).run(db).await.map(drop)
}

/// False if it has been sent, or has no channel.
pub async fn retry(tx: &mut Tx, id: i64, now_ms: i64) -> Result<bool> {
    let text = "UPDATE deliveries SET status = 'waiting', next_ms = $2, finished_ms = NULL
                WHERE id = $1 AND status <> 'sent' AND channel_id IS NOT NULL";
    Ok(sql!(text, id, now_ms).run(tx).await? > 0)
}

/// Gives up all but the newest `most` that wait for the channel, and returns how many that was.
pub async fn shed(tx: &mut Tx, channel: i64, most: usize, now_ms: i64) -> Result<u64> {
    let text = "UPDATE deliveries SET status = 'failed', error = 'too many messages were waiting for its channel',
                                      next_ms = NULL, finished_ms = $3
                WHERE channel_id = $1 AND status = 'waiting' AND id <= (
                    SELECT id FROM deliveries WHERE channel_id = $1 AND status = 'waiting' ORDER BY id DESC LIMIT 1 OFFSET $2)";
    sql!(text, channel, most, now_ms).run(tx).await
}

/// Newest first.
pub async fn list(
    db: &Db,
    tenant: TenantId,
    filter: &DeliveryFilter,
    before: i64,
    limit: usize,
) -> Result<Vec<DeliveryRow>> {
    let text = select_deliveries!(
        "WHERE tenant_id = $1 AND id < $2 AND ($3 IS NULL OR channel_id = $3) AND ($4 IS NULL OR status = $4)
         ORDER BY id DESC LIMIT $5"
    );
    let status = filter.status.map(|status| status.name().to_owned());
    sql!(text, tenant, before, filter.channel, status, limit).all(db).await
}

pub async fn prune(db: &Db, before_ms: i64) -> Result<()> {
    let text = "DELETE FROM deliveries WHERE id IN (SELECT id FROM deliveries WHERE finished_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}
