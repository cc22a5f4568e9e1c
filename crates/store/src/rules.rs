//! Rules, and what they know of each device.

use muster_model::{
    DeviceId, TenantId,
    filter::GroupId,
    rule::{Rule, RuleId, RuleStatus},
};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::types::Json;

use crate::{
    Db, On, Result, Tx, journal,
    sql::{Sql, json, write_rows},
};

const CURSOR: &str = "rules";

#[derive(sqlx::FromRow)]
pub struct RuleRow {
    pub id: RuleId,
    pub tenant_id: TenantId,
    #[sqlx(json)]
    definition: Rule,
    pub revision: i64,
    #[sqlx(try_from = "i64")]
    pub after_position: u64,
    pub served_ms: i64,
    pub served_device: DeviceId,
    fired_ms: Option<i64>,
    fault: Option<String>,
}

impl From<RuleRow> for Rule {
    fn from(row: RuleRow) -> Self {
        let status = RuleStatus { fired_at: row.fired_ms, fault: row.fault };
        Self { id: row.id, status, ..row.definition }
    }
}

pub async fn insert(tx: &mut Tx, tenant: TenantId, rule: &Rule, now_ms: i64) -> Result<RuleId> {
    let text = "INSERT INTO rules (tenant_id, definition, revision, after_position, served_ms)
                SELECT $1, $2, 1, position, $3 FROM journal_head RETURNING id";
    sql!(text, tenant, json(rule)?, now_ms).number(tx).await
}

pub async fn update(tx: &mut Tx, rule: &Rule) -> Result<()> {
    let text = "UPDATE rules SET definition = $2, fault = NULL WHERE id = $1";
    sql!(text, rule.id, json(rule)?).run(tx).await.map(drop)
}

pub async fn start_revision(tx: &mut Tx, id: RuleId, now_ms: i64) -> Result<()> {
    let text = "UPDATE rules SET revision = revision + 1, after_position = (SELECT position FROM journal_head),
                                 served_ms = $2, served_device = 0 WHERE id = $1";
    sql!(text, id, now_ms).run(tx).await.map(drop)
}

pub async fn by_id(on: impl Into<On<'_>>, id: RuleId) -> Result<Option<RuleRow>> {
    sql!("SELECT * FROM rules WHERE id = $1", id).optional(on).await
}

pub async fn by_ids(db: &Db, ids: &[RuleId]) -> Result<Vec<RuleRow>> {
    Sql::for_ids(db, "SELECT * FROM rules WHERE id IN (VALUES {rows})", ids).await
}

pub async fn all_ids(db: &Db) -> Result<Vec<RuleId>> {
    sql!("SELECT id FROM rules").numbers(db).await
}

pub async fn list(on: impl Into<On<'_>>, tenant: TenantId) -> Result<Vec<Rule>> {
    let rows = sql!("SELECT * FROM rules WHERE tenant_id = $1 ORDER BY id", tenant);
    Ok(rows.all::<RuleRow>(on).await?.into_iter().map(Rule::from).collect())
}

pub async fn count(tx: &mut Tx, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM rules WHERE tenant_id = $1", tenant).number(tx).await
}

pub async fn delete(tx: &mut Tx, id: RuleId) -> Result<()> {
    sql!("DELETE FROM rules WHERE id = $1", id).run(tx).await.map(drop)
}

/// Each tenant is returned once, ever.
pub async fn claim_new_tenants(tx: &mut Tx) -> Result<Vec<TenantId>> {
    sql!("UPDATE tenants SET has_rules = TRUE WHERE NOT has_rules RETURNING id").numbers(tx).await
}

/// Notes when it fired, if it did. False if that revision is no more.
pub async fn confirm(
    tx: &mut Tx,
    id: RuleId,
    revision: i64,
    fired_ms: Option<i64>,
) -> Result<bool> {
    let text = "UPDATE rules SET fired_ms = coalesce($3, fired_ms) WHERE id = $1 AND revision = $2";
    Ok(sql!(text, id, revision, fired_ms).run(tx).await? > 0)
}

pub async fn note_fault(on: impl Into<On<'_>>, id: RuleId, fault: &str) -> Result<()> {
    sql!("UPDATE rules SET fault = $2 WHERE id = $1", id, fault).run(on).await.map(drop)
}

pub async fn note_served(
    tx: &mut Tx,
    id: RuleId,
    revision: i64,
    (served_ms, device): (i64, DeviceId),
) -> Result<()> {
    let text =
        "UPDATE rules SET served_ms = $3, served_device = $4 WHERE id = $1 AND revision = $2";
    sql!(text, id, revision, served_ms, device).run(tx).await.map(drop)
}

/// Those that the rule is for and that are not disabled, in the order of their ids.
pub async fn devices_of(
    db: &Db,
    tenant: TenantId,
    rule: &Rule,
    after: DeviceId,
    limit: usize,
) -> Result<Vec<DeviceId>> {
    let statement = sql!(
        "SELECT d.id FROM devices d JOIN products p ON p.id = d.product_id
         WHERE d.tenant_id = $1 AND d.id > $2 AND NOT d.disabled AND ($3 IS NULL OR p.key = $3)
           AND ($4 IS NULL OR d.id IN (SELECT device_id FROM group_members WHERE group_id = $4))
           AND ($5 IS NULL OR p.key || '.' || d.name = $5)
         ORDER BY d.id LIMIT $6",
        tenant,
        after,
        rule.product_key.clone(),
        rule.group,
        rule.device.as_ref().map(ToString::to_string),
        limit
    );
    statement.numbers(db).await
}

pub async fn groups_of(db: &Db, device: DeviceId) -> Result<Vec<GroupId>> {
    sql!("SELECT group_id FROM group_members WHERE device_id = $1", device).numbers(db).await
}

pub async fn cursor(db: &Db) -> Result<u64> {
    Ok(journal::cursor(db, CURSOR).await?.unwrap_or(0))
}

pub async fn save_cursor(db: &Db, position: u64) -> Result<()> {
    journal::save_cursor(db, CURSOR, position).await
}

pub async fn states<S>(db: &Db) -> Result<Vec<(DeviceId, S)>>
where
    S: DeserializeOwned + Send + Unpin + 'static,
{
    let text = "SELECT device_id, state FROM rule_states WHERE device_id = 0 OR device_id IN (SELECT id FROM devices)";
    Ok(sql!(text).all(db).await?.into_iter().map(|(id, Json(state))| (id, state)).collect())
}

pub async fn save_states(tx: &mut Tx, states: Vec<(DeviceId, &impl Serialize)>) -> Result<()> {
    let rows = states.into_iter().map(|(device, state)| Ok(arguments![device, json(state)?]));
    let text = "INSERT INTO rule_states VALUES {rows} ON CONFLICT (device_id) DO UPDATE SET state = excluded.state";
    write_rows(tx, text, rows.collect::<Result<_>>()?).await
}
