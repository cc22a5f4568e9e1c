use muster_model::{
    TenantId,
    firmware::{Rollout, RolloutId},
};

use crate::{Db, On, Result, Tx, sql::json};

#[derive(Clone, sqlx::FromRow)]
pub struct RolloutRow {
    pub id: RolloutId,
    pub tenant_id: TenantId,
    /// Rises with each save.
    pub revision: i64,
    pub link_key: String,
    pub alerts_after: i64,
    /// Its waves' counts are not kept here.
    #[sqlx(json)]
    pub rollout: Rollout,
}

pub async fn insert(
    tx: &mut Tx,
    tenant: TenantId,
    link_key: String,
    rollout: Rollout,
) -> Result<RolloutRow> {
    let alerts_after = newest_alert(tx).await?;
    let text = "INSERT INTO rollouts (tenant_id, active, revision, link_key, alerts_after, rollout) VALUES ($1, TRUE, 0, $2, $3, $4) RETURNING id";
    let id = sql!(text, tenant, &link_key, alerts_after, json(&rollout)?).number(&mut *tx).await?;
    let rollout = Rollout { id, ..rollout };
    let row = RolloutRow { id, tenant_id: tenant, revision: 0, link_key, alerts_after, rollout };
    save(tx, &row).await.map(|()| row)
}

pub async fn save(tx: &mut Tx, row: &RolloutRow) -> Result<()> {
    let text = "UPDATE rollouts SET active = $2, revision = revision + 1, alerts_after = $3, rollout = $4 WHERE id = $1";
    let is_active = !row.rollout.state.has_ended();
    sql!(text, row.id, is_active, row.alerts_after, json(&row.rollout)?).run(tx).await.map(drop)
}

pub async fn newest_alert(tx: &mut Tx) -> Result<i64> {
    sql!("SELECT coalesce(max(id), 0) FROM alerts").number(tx).await
}

pub async fn by_id(on: impl Into<On<'_>>, id: RolloutId) -> Result<Option<RolloutRow>> {
    sql!("SELECT * FROM rollouts WHERE id = $1", id).optional(on).await
}

/// Newest first.
pub async fn list(
    db: &Db,
    tenant: TenantId,
    before: RolloutId,
    limit: usize,
) -> Result<Vec<RolloutRow>> {
    let text = "SELECT * FROM rollouts WHERE tenant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3";
    sql!(text, tenant, before, limit).all(db).await
}

/// Of one tenant, or of all.
pub async fn active(on: impl Into<On<'_>>, tenant: Option<TenantId>) -> Result<Vec<RolloutRow>> {
    let text = "SELECT * FROM rollouts WHERE active AND ($1 IS NULL OR tenant_id = $1) ORDER BY id";
    sql!(text, tenant).all(on).await
}
