use muster_model::{
    DeviceId, TenantId,
    mapping::{Definition, zigbee::ZigbeeDevice},
};
use sqlx::types::Json;

use crate::{Db, On, Result, Tx, sql::json};

#[derive(sqlx::FromRow)]
pub struct MappingRow {
    pub id: i64,
    pub login_id: DeviceId,
    pub tenant_id: TenantId,
    pub name: String,
    #[sqlx(json)]
    pub definition: Definition,
}

pub async fn insert(
    tx: &mut Tx,
    login: DeviceId,
    name: &str,
    definition: &Definition,
) -> Result<i64> {
    let text = "INSERT INTO mappings (login_id, name, definition, catalogue) VALUES ($1, $2, $3, '[]') RETURNING id";
    sql!(text, login, name, json(definition)?).number(tx).await
}

pub async fn update(tx: &mut Tx, id: i64, definition: &Definition) -> Result<()> {
    sql!("UPDATE mappings SET definition = $2 WHERE id = $1", id, json(definition)?)
        .run(tx)
        .await
        .map(drop)
}

/// Of every tenant.
pub async fn all(on: impl Into<On<'_>>) -> Result<Vec<MappingRow>> {
    let text = "SELECT m.id, login_id, tenant_id, m.name, definition FROM mappings m JOIN devices d ON d.id = login_id ORDER BY m.id";
    sql!(text).all(on).await
}

pub async fn catalogue(db: &Db, id: i64) -> Result<Vec<ZigbeeDevice>> {
    let row = sql!("SELECT catalogue FROM mappings WHERE id = $1", id).optional(db).await?;
    Ok(row.map(|(Json(devices),)| devices).unwrap_or_default())
}

pub async fn save_catalogue(tx: &mut Tx, id: i64, devices: &[ZigbeeDevice]) -> Result<()> {
    sql!("UPDATE mappings SET catalogue = $2 WHERE id = $1", id, json(&devices)?)
        .run(tx)
        .await
        .map(drop)
}
