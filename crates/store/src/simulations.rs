//! Simulation runs, as they were last saved.

use muster_model::{
    TenantId,
    simulation::{PlotPoint, RunState, Simulation, TwinEvent},
};
use sqlx::types::Json;

use crate::{Db, On, Result, Tx, sql::json};

#[derive(sqlx::FromRow)]
pub struct RunRow {
    pub id: i64,
    pub tenant_id: TenantId,
    #[sqlx(json)]
    pub run: Simulation,
}

pub async fn insert(tx: &mut Tx, tenant: TenantId, run: &Simulation) -> Result<i64> {
    let text = "INSERT INTO simulations (tenant_id, process_id, running, run, plots) VALUES ($1, $2, TRUE, $3, '[]') RETURNING id";
    sql!(text, tenant, &run.process_id, json(run)?).number(tx).await
}

pub async fn save(on: impl Into<On<'_>>, id: i64, run: &Simulation) -> Result<()> {
    let text = "UPDATE simulations SET running = $2, run = $3 WHERE id = $1";
    sql!(text, id, run.state == RunState::Running, json(run)?).run(on).await.map(drop)
}

pub async fn save_plots(on: impl Into<On<'_>>, id: i64, plots: &[PlotPoint]) -> Result<()> {
    sql!("UPDATE simulations SET plots = $2 WHERE id = $1", id, json(&plots)?)
        .run(on)
        .await
        .map(drop)
}

pub async fn save_story(tx: &mut Tx, id: i64, user_id: &str, events: &[TwinEvent]) -> Result<()> {
    let text = "INSERT INTO twin_stories VALUES ($1, $2, $3) ON CONFLICT (simulation_id, user_id) DO UPDATE SET events = excluded.events";
    sql!(text, id, user_id, json(&events)?).run(tx).await.map(drop)
}

pub async fn by_name(db: &Db, tenant: TenantId, process_id: &str) -> Result<Option<RunRow>> {
    let text =
        "SELECT id, tenant_id, run FROM simulations WHERE tenant_id = $1 AND process_id = $2";
    sql!(text, tenant, process_id).optional(db).await
}

/// Newest first.
pub async fn list(db: &Db, tenant: TenantId, before: i64, limit: usize) -> Result<Vec<RunRow>> {
    let text = "SELECT id, tenant_id, run FROM simulations WHERE tenant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
    sql!(text, tenant, before, limit).all(db).await
}

/// Of every tenant.
pub async fn running(db: &Db) -> Result<Vec<RunRow>> {
    sql!("SELECT id, tenant_id, run FROM simulations WHERE running").all(db).await
}

pub async fn count(on: impl Into<On<'_>>, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM simulations WHERE tenant_id = $1", tenant).number(on).await
}

pub async fn plots(db: &Db, id: i64) -> Result<Vec<PlotPoint>> {
    let row = sql!("SELECT plots FROM simulations WHERE id = $1", id).optional(db).await?;
    Ok(row.map(|(Json(plots),)| plots).unwrap_or_default())
}

pub async fn story(db: &Db, id: i64, user_id: &str) -> Result<Option<Vec<TwinEvent>>> {
    let text = "SELECT events FROM twin_stories WHERE simulation_id = $1 AND user_id = $2";
    Ok(sql!(text, id, user_id).optional(db).await?.map(|(Json(events),)| events))
}

pub async fn delete(tx: &mut Tx, id: i64) -> Result<()> {
    sql!("DELETE FROM simulations WHERE id = $1", id).run(tx).await.map(drop)
}
