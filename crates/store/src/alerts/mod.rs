//! Alerts as they open, are told and end. An index keeps a rule and a device to one that is active.

pub mod query;
pub mod silences;

use muster_model::{
    DeviceId, TenantId,
    alert::{Alert, AlertState, Note, Severity},
    rule::RuleId,
};

use crate::{
    Db, On, Result, Tx,
    sql::{delete_in_steps, json},
};

/// How far an alert has been told.
pub const UNTOLD: i64 = 0;
pub const TOLD: i64 = 1;
pub const ESCALATED: i64 = 2;

pub struct NewAlert<'a> {
    pub tenant: TenantId,
    pub rule: RuleId,
    pub rule_name: &'a str,
    pub device: DeviceId,
    pub is_loop: bool,
    pub historical: bool,
    pub severity: Severity,
    pub message: &'a str,
    pub properties: Vec<&'a str>,
    pub opened_ms: i64,
}

#[derive(sqlx::FromRow)]
pub struct AlertRow {
    pub id: i64,
    pub tenant_id: TenantId,
    pub device_id: DeviceId,
    pub stage: i64,
    pub rule_id: RuleId,
    rule_name: String,
    product_key: Option<String>,
    name: Option<String>,
    label: Option<String>,
    is_loop: bool,
    historical: bool,
    severity: String,
    state: String,
    message: String,
    pub opened_ms: i64,
    acknowledged_ms: Option<i64>,
    acknowledged_by: Option<String>,
    cleared_ms: Option<i64>,
    cleared_by: Option<String>,
    #[sqlx(json)]
    notes: Vec<Note>,
}

macro_rules! select_alerts {
    ($($rest:expr),*) => {
        concat!(
            "SELECT a.*, p.key AS product_key, d.name, d.label FROM alerts a
             LEFT JOIN devices d ON d.id = a.device_id LEFT JOIN products p ON p.id = d.product_id ",
            $($rest),*
        )
    };
}
use select_alerts;

impl AlertRow {
    pub fn is_active(&self) -> bool {
        self.cleared_ms.is_none()
    }
}

impl From<AlertRow> for Alert {
    fn from(row: AlertRow) -> Self {
        let severity = Severity::ALL.into_iter().find(|found| found.name() == row.severity);
        let state = AlertState::ALL.into_iter().find(|found| found.name() == row.state);
        Self {
            id: row.id,
            rule_id: row.rule_id,
            rule_name: row.rule_name,
            product_key: row.product_key,
            device_title: row.label.filter(|label| !label.is_empty()).or(row.name.clone()),
            device_id: row.name,
            severity: severity.unwrap_or(Severity::Critical),
            state: state.unwrap_or(AlertState::Open),
            message: row.message,
            historical: row.historical,
            is_loop: row.is_loop,
            silenced: row.stage == UNTOLD && !row.historical,
            escalated: row.stage == ESCALATED,
            opened_at: row.opened_ms,
            acknowledged_at: row.acknowledged_ms,
            acknowledged_by: row.acknowledged_by,
            cleared_at: row.cleared_ms,
            cleared_by: row.cleared_by,
            notes: row.notes,
        }
    }
}

/// `None` if there is one already. A historical one is cleared from the start.
pub async fn open(tx: &mut Tx, new: NewAlert<'_>) -> Result<Option<i64>> {
    let properties = String::from_iter(new.properties.iter().map(|name| format!(",{name},")));
    let statement = sql!(
        "INSERT INTO alerts (tenant_id, rule_id, rule_name, device_id, is_loop, historical, severity, state, message,
                             properties, opened_ms, cleared_ms)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING RETURNING id",
        new.tenant,
        new.rule,
        new.rule_name,
        new.device,
        new.is_loop,
        new.historical,
        new.severity.name(),
        if new.historical { AlertState::Cleared } else { AlertState::Open }.name(),
        new.message,
        properties,
        new.opened_ms,
        new.historical.then_some(new.opened_ms)
    );
    Ok(statement.numbers(tx).await?.pop())
}

pub async fn by_id(on: impl Into<On<'_>>, id: i64) -> Result<Option<AlertRow>> {
    sql!(select_alerts!("WHERE a.id = $1"), id).optional(on).await
}

pub async fn active(tx: &mut Tx, rule: RuleId, device: DeviceId) -> Result<Option<AlertRow>> {
    let text = select_alerts!(
        "WHERE rule_id = $1 AND device_id = $2 AND NOT is_loop AND state <> 'cleared'"
    );
    sql!(text, rule, device).optional(tx).await
}

/// Those that wait to be told or escalated, and whose time has come.
pub async fn due(on: impl Into<On<'_>>, now_ms: i64, limit: usize) -> Result<Vec<AlertRow>> {
    sql!(select_alerts!("WHERE due_ms <= $1 ORDER BY due_ms, a.id LIMIT $2"), now_ms, limit)
        .all(on)
        .await
}

pub async fn set_stage(tx: &mut Tx, id: i64, stage: i64, due_ms: Option<i64>) -> Result<()> {
    let text = "UPDATE alerts SET stage = $2, due_ms = $3 WHERE id = $1";
    sql!(text, id, stage, due_ms).run(tx).await.map(drop)
}

/// Returns how many were open.
pub async fn acknowledge(tx: &mut Tx, id: i64, by: &str, now_ms: i64) -> Result<u64> {
    let text = "UPDATE alerts SET state = 'acknowledged', acknowledged_by = $2, acknowledged_ms = $3, due_ms = NULL
                WHERE id = $1 AND state = 'open'";
    sql!(text, id, by, now_ms).run(tx).await
}

/// Returns how many were active.
pub async fn clear(tx: &mut Tx, id: i64, by: Option<String>, now_ms: i64) -> Result<u64> {
    let text =
        "UPDATE alerts SET state = 'cleared', cleared_by = $2, cleared_ms = $3, due_ms = NULL
                WHERE id = $1 AND state <> 'cleared'";
    sql!(text, id, by, now_ms).run(tx).await
}

/// For a rule that no longer watches them: all its alerts, or one device's.
pub async fn abandon(
    tx: &mut Tx,
    rule: RuleId,
    device: Option<DeviceId>,
    by: &str,
    now_ms: i64,
) -> Result<()> {
    let text =
        "UPDATE alerts SET state = 'cleared', cleared_by = $3, cleared_ms = $4, due_ms = NULL
                WHERE rule_id = $1 AND ($2 IS NULL OR device_id = $2) AND state <> 'cleared'";
    sql!(text, rule, device, by, now_ms).run(tx).await.map(drop)
}

pub async fn end_historical(
    tx: &mut Tx,
    rule: RuleId,
    device: DeviceId,
    opened_ms: i64,
    ended_ms: i64,
) -> Result<()> {
    let text = "UPDATE alerts SET cleared_ms = $4
                WHERE rule_id = $1 AND device_id = $2 AND opened_ms = $3 AND historical AND cleared_ms < $4";
    sql!(text, rule, device, opened_ms, ended_ms).run(tx).await.map(drop)
}

pub async fn set_notes(tx: &mut Tx, id: i64, notes: &[Note]) -> Result<()> {
    sql!("UPDATE alerts SET notes = $2 WHERE id = $1", id, json(&notes)?).run(tx).await.map(drop)
}

pub async fn prune(db: &Db, before_ms: i64) -> Result<()> {
    let text =
        "DELETE FROM alerts WHERE id IN (SELECT id FROM alerts WHERE cleared_ms < $1 LIMIT 2000)";
    delete_in_steps(db, || sql!(text, before_ms)).await
}
