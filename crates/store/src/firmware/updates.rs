//! Each device's part in each rollout.

use muster_model::{
    DeviceId, TenantId,
    alert::Severity,
    firmware::{FirmwareId, RolloutId, UpdateState},
};

use super::rollouts::RolloutRow;
use crate::{
    Db, On, Result, Tx,
    sql::{Sql, write_rows},
};

#[derive(Debug, Clone, Default, PartialEq, sqlx::FromRow)]
pub struct UpdateRow {
    pub device_id: DeviceId,
    pub rollout_id: RolloutId,
    pub wave: i64,
    pub place: i64,
    pub firmware_id: Option<FirmwareId>,
    pub to_version: String,
    pub timeout_ms: i64,
    /// Its rollout has not ended.
    pub held: bool,
    #[sqlx(try_from = "String")]
    pub state: UpdateState,
    pub from_version: Option<String>,
    pub percent: i64,
    pub reason: Option<String>,
    pub attempts: i64,
    pub began_install: bool,
    pub excused: bool,
    pub offered_ms: Option<i64>,
    pub changed_ms: i64,
}

/// With what is known of its device.
#[derive(sqlx::FromRow)]
pub struct Described {
    #[sqlx(flatten)]
    pub update: UpdateRow,
    pub product_key: String,
    pub name: String,
    pub disabled: bool,
    /// What it runs now.
    pub version: Option<String>,
}

#[derive(sqlx::FromRow)]
pub struct Tally {
    pub wave: i64,
    #[sqlx(try_from = "String")]
    pub state: UpdateState,
    pub excused: bool,
    #[sqlx(try_from = "i64")]
    pub devices: u64,
}

macro_rules! select_described {
    ($rest:literal) => {
        concat!(
            "SELECT u.*, p.key AS product_key, d.name, d.disabled, v.version FROM updates u JOIN devices d ON d.id = u.device_id
             JOIN products p ON p.id = d.product_id LEFT JOIN device_versions v ON v.device_id = d.id ",
            $rest
        )
    };
}

impl UpdateRow {
    pub fn offer_id(&self) -> String {
        format!("{}-{}", self.rollout_id, self.attempts)
    }
}

pub async fn save(tx: &mut Tx, rows: &[UpdateRow]) -> Result<()> {
    let text = "INSERT INTO updates VALUES {rows} ON CONFLICT (device_id, rollout_id) DO UPDATE
                SET state = excluded.state, from_version = excluded.from_version, percent = excluded.percent, reason = excluded.reason,
                    attempts = excluded.attempts, began_install = excluded.began_install, excused = excluded.excused,
                    offered_ms = excluded.offered_ms, changed_ms = excluded.changed_ms, due_ms = excluded.due_ms";
    let values = |row: &UpdateRow| {
        arguments![
            row.device_id,
            row.rollout_id,
            row.wave,
            row.place,
            row.firmware_id,
            &row.to_version,
            row.timeout_ms,
            row.held,
            row.state.name(),
            row.from_version.clone(),
            row.percent,
            row.reason.clone(),
            row.attempts,
            row.began_install,
            row.excused,
            row.offered_ms,
            row.changed_ms,
            row.state.is_updating().then_some(row.changed_ms + row.timeout_ms)
        ]
    };
    write_rows(tx, text, rows.iter().map(values).collect()).await
}

/// Those that a word from their device could change.
pub async fn open(tx: &mut Tx, devices: impl Iterator<Item = DeviceId>) -> Result<Vec<UpdateRow>> {
    let text = "SELECT * FROM updates WHERE device_id IN ({rows}) AND attempts > 0 AND (held OR state <> 'succeeded')";
    let mut found = Vec::new();
    for statement in Sql::for_rows(tx, text, devices.map(|id| arguments![id]).collect()) {
        found.extend(statement.all(&mut *tx).await?);
    }
    Ok(found)
}

pub async fn under_way_for(db: &Db, devices: &[DeviceId]) -> Result<Vec<UpdateRow>> {
    Sql::for_ids(
        db,
        "SELECT * FROM updates WHERE device_id IN ({rows}) AND due_ms IS NOT NULL",
        devices,
    )
    .await
}

pub async fn under_way_in(tx: &mut Tx, rollout: RolloutId) -> Result<Vec<UpdateRow>> {
    sql!("SELECT * FROM updates WHERE rollout_id = $1 AND due_ms IS NOT NULL", rollout)
        .all(tx)
        .await
}

pub async fn count_under_way(tx: &mut Tx, rollout: RolloutId) -> Result<i64> {
    let text = "SELECT count(*) FROM updates WHERE rollout_id = $1 AND due_ms IS NOT NULL";
    sql!(text, rollout).number(tx).await
}

/// Devices that have not answered an offer or a withdrawal since then.
pub async fn unanswered(db: &Db, since_ms: i64) -> Result<Vec<DeviceId>> {
    let text = "SELECT device_id FROM updates WHERE due_ms IS NOT NULL AND state IN ('offered', 'withdrawn') AND changed_ms <= $1";
    sql!(text, since_ms).numbers(db).await
}

/// No time counts before `listening_since_ms`.
pub async fn overdue(
    on: impl Into<On<'_>>,
    now_ms: i64,
    listening_since_ms: i64,
    limit: usize,
) -> Result<Vec<UpdateRow>> {
    let text = "SELECT * FROM updates WHERE due_ms IS NOT NULL AND due_ms <= $1 AND timeout_ms <= $2 LIMIT $3";
    sql!(text, now_ms, now_ms - listening_since_ms, limit).all(on).await
}

/// The devices of a wave that could be offered their image, each with its place and image. One whose
/// last update has no result yet is left out, since what it runs is not known.
pub async fn eligible(
    db: &Db,
    rollout: RolloutId,
    wave: u32,
    after_place: i64,
    limit: usize,
) -> Result<Vec<(DeviceId, i64, Option<FirmwareId>)>> {
    let text = "SELECT u.device_id, u.place, u.firmware_id FROM updates u
                WHERE u.rollout_id = $1 AND u.state = 'waiting' AND u.wave = $2 AND u.excused = FALSE AND u.place > $3
                  AND EXISTS (SELECT 1 FROM device_versions v JOIN devices d ON d.id = v.device_id WHERE d.id = u.device_id AND NOT d.disabled)
                  AND NOT EXISTS (SELECT 1 FROM updates o WHERE o.device_id = u.device_id AND (o.due_ms IS NOT NULL OR o.state = 'missing'))
                ORDER BY u.place LIMIT $4";
    sql!(text, rollout, i64::from(wave), after_place, limit).all(db).await
}

/// Of these devices, the updates that wait in a rollout.
pub async fn waiting(tx: &mut Tx, devices: &[DeviceId]) -> Result<Vec<Described>> {
    let text =
        select_described!("WHERE u.device_id IN ({rows}) AND u.held AND u.state = 'waiting'");
    let mut found = Vec::new();
    for statement in Sql::for_rows(tx, text, devices.iter().map(|id| arguments![*id]).collect()) {
        found.extend(statement.all(&mut *tx).await?);
    }
    Ok(found)
}

pub async fn tally(on: impl Into<On<'_>>, rollout: RolloutId) -> Result<Vec<Tally>> {
    let text = "SELECT state, wave, excused, count(*) AS devices FROM updates WHERE rollout_id = $1 GROUP BY state, wave, excused";
    sql!(text, rollout).all(on).await
}

/// By wave, how many updated devices have raised an alert. One from during the update counts only while it lasts.
pub async fn alerting(db: &Db, row: &RolloutRow) -> Result<Vec<(i64, i64)>> {
    let text = "SELECT u.wave, count(DISTINCT u.device_id) FROM alerts a CROSS JOIN updates u
                WHERE a.tenant_id = $2 AND a.id > $3 AND NOT a.historical AND u.device_id = a.device_id AND u.rollout_id = $1
                  AND u.state = 'succeeded' AND (a.opened_ms >= u.changed_ms OR a.opened_ms >= u.offered_ms AND a.state <> 'cleared')
                  AND (a.severity = 'critical' OR a.severity = 'warning' AND $4 OR $5) GROUP BY u.wave";
    let mildest = row.rollout.plan.halt.alert_severity;
    let (warnings, all) = (mildest <= Severity::Warning, mildest == Severity::Info);
    sql!(text, row.id, row.tenant_id, row.alerts_after, warnings, all).all(db).await
}

pub async fn succeeded_in(db: &Db, rollout: RolloutId, wave: u32) -> Result<Vec<DeviceId>> {
    let text =
        "SELECT device_id FROM updates WHERE rollout_id = $1 AND state = 'succeeded' AND wave = $2";
    sql!(text, rollout, i64::from(wave)).numbers(db).await
}

/// The most frequent first, each with its count.
pub async fn causes(db: &Db, rollout: RolloutId, limit: usize) -> Result<Vec<(String, i64)>> {
    let text = "SELECT reason, count(*) FROM updates WHERE rollout_id = $1 AND state IN ('failed', 'missing') AND reason IS NOT NULL
                GROUP BY reason ORDER BY 2 DESC, 1 LIMIT $2";
    sql!(text, rollout, limit).all(db).await
}

/// How many of the devices that had an offer run its version now.
pub async fn count_running_it(db: &Db, rollout: RolloutId) -> Result<i64> {
    let text = "SELECT count(*) FROM updates u JOIN device_versions v ON v.device_id = u.device_id
                WHERE u.rollout_id = $1 AND u.attempts > 0 AND v.version = u.to_version";
    sql!(text, rollout).number(db).await
}

pub async fn was_offered(on: impl Into<On<'_>>, firmware: FirmwareId) -> Result<bool> {
    let text = "SELECT device_id FROM updates WHERE firmware_id = $1 AND attempts > 0 LIMIT 1";
    Ok(!sql!(text, firmware).numbers(on).await?.is_empty())
}

/// In order. `state` may be `updating`.
pub async fn list(
    on: impl Into<On<'_>>,
    rollout: RolloutId,
    (wave, state): (Option<u32>, Option<String>),
    after_place: i64,
    limit: usize,
) -> Result<Vec<Described>> {
    let text = select_described!(
        "WHERE u.rollout_id = $1 AND ($2 IS NULL OR u.wave = $2) AND u.place > $4
           AND ($3 IS NULL OR u.state = $3 OR $3 = 'updating' AND u.due_ms IS NOT NULL) ORDER BY u.place LIMIT $5"
    );
    sql!(text, rollout, wave.map(i64::from), state, after_place, limit).all(on).await
}

/// Those whose device has had an offer.
pub async fn offered_in(tx: &mut Tx, rollout: RolloutId) -> Result<Vec<Described>> {
    let text = select_described!("WHERE u.rollout_id = $1 AND u.attempts > 0 ORDER BY u.place");
    sql!(text, rollout).all(tx).await
}

/// Newest first.
pub async fn of_device(
    db: &Db,
    device: DeviceId,
    before: RolloutId,
    limit: usize,
) -> Result<Vec<Described>> {
    let text = select_described!(
        "WHERE u.device_id = $1 AND u.rollout_id < $2 ORDER BY u.rollout_id DESC LIMIT $3"
    );
    sql!(text, device, before, limit).all(db).await
}

/// Each device that a rollout of the tenant holds, with that rollout.
pub async fn held(on: impl Into<On<'_>>, tenant: TenantId) -> Result<Vec<(DeviceId, RolloutId)>> {
    let text = "SELECT u.device_id, r.id FROM rollouts r JOIN updates u ON u.rollout_id = r.id WHERE r.active AND r.tenant_id = $1 AND u.held";
    sql!(text, tenant).all(on).await
}

/// A rollout that still needs the image.
pub async fn needing(tx: &mut Tx, firmware: FirmwareId) -> Result<Option<RolloutId>> {
    let text = "SELECT rollout_id FROM updates WHERE held AND firmware_id = $1 LIMIT 1";
    Ok(sql!(text, firmware).numbers(tx).await?.pop())
}

pub async fn excuse(tx: &mut Tx, rollout: RolloutId) -> Result<()> {
    let text = "UPDATE updates SET excused = TRUE WHERE rollout_id = $1 AND state IN ('failed', 'missing')";
    sql!(text, rollout).run(tx).await.map(drop)
}

/// Puts the failed back in line, but for those that another rollout has had since. Returns how many.
pub async fn retry(tx: &mut Tx, rollout: RolloutId, now_ms: i64) -> Result<u64> {
    let text = "UPDATE updates SET state = 'waiting', held = TRUE, excused = FALSE, percent = 0, changed_ms = $2
                WHERE rollout_id = $1 AND state = 'failed' AND firmware_id IN (SELECT id FROM firmware WHERE NOT deleted)
                  AND (held OR NOT EXISTS (SELECT 1 FROM updates o WHERE o.device_id = updates.device_id AND (o.held OR o.rollout_id > $1)))";
    sql!(text, rollout, now_ms).run(tx).await
}

/// For a rollout that ends. Devices that are updating go on to their result.
pub async fn release(tx: &mut Tx, rollout: RolloutId, reason: &str, now_ms: i64) -> Result<()> {
    let text = "UPDATE updates SET held = FALSE, state = 'skipped', reason = $2, changed_ms = $3 WHERE rollout_id = $1 AND state = 'waiting'";
    sql!(text, rollout, reason, now_ms).run(&mut *tx).await?;
    sql!("UPDATE updates SET held = FALSE WHERE rollout_id = $1 AND held", rollout)
        .run(tx)
        .await
        .map(drop)
}
