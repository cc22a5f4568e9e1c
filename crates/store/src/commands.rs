//! Commands and their status. A finished command never changes status again.

use muster_model::{
    DeviceId,
    command::{Command, CommandReply, CommandRequest, CommandStatus},
};

use crate::{
    Db, On, Result, Tx,
    sql::{delete_in_steps, json},
};

#[derive(sqlx::FromRow)]
pub struct CommandRow {
    pub serial: i64,
    id: String,
    #[sqlx(json)]
    request: CommandRequest,
    #[sqlx(try_from = "String")]
    status: CommandStatus,
    created_by: String,
    created_ms: i64,
    expires_ms: Option<i64>,
    sent_ms: Option<i64>,
    finished_ms: Option<i64>,
    #[sqlx(json(nullable))]
    result: Option<muster_model::Json>,
    #[sqlx(json(nullable))]
    error: Option<muster_model::Json>,
}

impl From<CommandRow> for Command {
    fn from(row: CommandRow) -> Self {
        Self {
            id: row.id,
            status: row.status,
            request: row.request,
            created_by: row.created_by,
            created_at: row.created_ms,
            expires_at: row.expires_ms,
            sent_at: row.sent_ms,
            finished_at: row.finished_ms,
            result: row.result,
            error: row.error,
        }
    }
}

pub async fn insert(tx: &mut Tx, device: DeviceId, command: &Command) -> Result<()> {
    sql!(
        "INSERT INTO commands (id, device_id, is_call, request, status, created_by, created_ms, expires_ms)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        &command.id,
        device,
        command.request.method.is_some(),
        json(&command.request)?,
        command.status.name(),
        &command.created_by,
        command.created_at,
        command.expires_at
    )
    .run(tx)
    .await
    .map(drop)
}

pub async fn by_id(on: impl Into<On<'_>>, device: DeviceId, id: &str) -> Result<Option<Command>> {
    let row = sql!("SELECT * FROM commands WHERE device_id = $1 AND id = $2", device, id)
        .optional::<CommandRow>(on)
        .await?;
    Ok(row.map(Command::from))
}

/// Newest first.
pub async fn list(db: &Db, device: DeviceId, before: i64, limit: usize) -> Result<Vec<CommandRow>> {
    sql!(
        "SELECT * FROM commands WHERE device_id = $1 AND serial < $2 ORDER BY serial DESC LIMIT $3",
        device,
        before,
        limit
    )
    .all(db)
    .await
}

/// Method calls that are queued or sent, oldest first.
pub async fn open_calls(on: impl Into<On<'_>>, device: DeviceId) -> Result<Vec<Command>> {
    let rows = sql!(
        "SELECT * FROM commands WHERE device_id = $1 AND is_call AND finished_ms IS NULL ORDER BY serial",
        device
    );
    Ok(rows.all::<CommandRow>(on).await?.into_iter().map(Command::from).collect())
}

pub async fn devices_with_queued_calls(db: &Db) -> Result<Vec<DeviceId>> {
    sql!("SELECT DISTINCT device_id FROM commands WHERE is_call AND finished_ms IS NULL AND sent_ms IS NULL").numbers(db).await
}

/// Open method calls whose time has run out.
pub async fn overdue_calls(db: &Db, now_ms: i64) -> Result<Vec<(DeviceId, String)>> {
    sql!("SELECT device_id, id FROM commands WHERE is_call AND finished_ms IS NULL AND expires_ms <= $1 LIMIT 2000", now_ms)
        .all(db)
        .await
}

pub async fn mark_sent(tx: &mut Tx, id: &str, now_ms: i64) -> Result<()> {
    sql!(
        "UPDATE commands SET sent_ms = $2, status = CASE WHEN finished_ms IS NULL THEN $3 ELSE status END
         WHERE id = $1 AND sent_ms IS NULL",
        id,
        now_ms,
        CommandStatus::Sent.name()
    )
    .run(tx)
    .await
    .map(drop)
}

/// For a call that nothing will answer. Any other command is left as it is.
pub async fn end_call_as_sent(tx: &mut Tx, id: &str, now_ms: i64) -> Result<()> {
    let text =
        "UPDATE commands SET finished_ms = $2 WHERE id = $1 AND is_call AND finished_ms IS NULL";
    sql!(text, id, now_ms).run(tx).await.map(drop)
}

/// False if it had already finished.
pub async fn finish(tx: &mut Tx, id: &str, status: CommandStatus, now_ms: i64) -> Result<bool> {
    let statement = sql!(
        "UPDATE commands SET status = $2, finished_ms = $3 WHERE id = $1 AND finished_ms IS NULL",
        id,
        status.name(),
        now_ms
    );
    Ok(statement.run(tx).await? > 0)
}

/// Keeps the first answer, also when it comes after the command has finished.
pub async fn keep_reply(tx: &mut Tx, reply: &CommandReply, now_ms: i64) -> Result<()> {
    sql!(
        "UPDATE commands SET result = $2, error = $3, sent_ms = coalesce(sent_ms, $4)
         WHERE id = $1 AND result IS NULL AND error IS NULL",
        &reply.id,
        reply.result.as_ref().map(json).transpose()?,
        reply.error.as_ref().map(json).transpose()?,
        now_ms
    )
    .run(tx)
    .await
    .map(drop)
}

pub async fn prune(db: &Db, finished_before_ms: i64) -> Result<()> {
    let text = "DELETE FROM commands WHERE serial IN (SELECT serial FROM commands WHERE finished_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, finished_before_ms)).await
}
