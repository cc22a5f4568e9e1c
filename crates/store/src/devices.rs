use muster_model::{DeviceAddress, DeviceId, ProductId, TenantId, thing::Overrides};

use crate::{
    Db, On, Result, Tx, rejections,
    sql::{Sql, json, write_rows},
};

#[derive(Clone, Default, sqlx::FromRow)]
pub struct DeviceRow {
    pub id: DeviceId,
    pub tenant_id: TenantId,
    pub product_id: ProductId,
    pub product_key: String,
    pub name: String,
    pub label: String,
    #[sqlx(json)]
    pub tags: Vec<String>,
    pub gateway: bool,
    pub via_id: Option<DeviceId>,
    #[sqlx(json)]
    pub overrides: Overrides,
    pub disabled: bool,
    pub secret: String,
    pub password_hash: Vec<u8>,
    pub created_ms: i64,
    /// The process_id of the simulation that made it.
    pub simulation: Option<String>,
    /// The SHA-256 of its access token, in hex.
    pub access_token_hash: Option<String>,
    /// What its gateway calls it, if not by its name.
    pub alias: Option<String>,
}

impl DeviceRow {
    fn search_text(&self) -> String {
        format!("{}\n{}\n{}", self.name, self.label, self.tags.join("\n")).to_lowercase()
    }
}

/// What a list is searched and ordered by.
#[derive(sqlx::FromRow)]
pub struct Listed {
    pub id: DeviceId,
    pub tenant_id: TenantId,
    pub product_id: ProductId,
    pub name: String,
    #[sqlx(json)]
    pub tags: Vec<String>,
    pub search_text: String,
    pub disabled: bool,
}

macro_rules! select_devices {
    ($rest:literal) => {
        concat!("SELECT d.*, p.key AS product_key FROM devices d JOIN products p ON p.id = d.product_id ", $rest)
    };
}

/// `None` if the name is taken.
pub async fn insert(tx: &mut Tx, device: &DeviceRow) -> Result<Option<DeviceId>> {
    let inserted = sql!(
        "INSERT INTO devices (tenant_id, product_id, name, label, tags, search_text, gateway, via_id, overrides,
                              disabled, secret, password_hash, created_ms, access_token_hash, alias)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
         ON CONFLICT (product_id, name) DO NOTHING RETURNING id",
        device.tenant_id,
        device.product_id,
        &device.name,
        &device.label,
        json(&device.tags)?,
        device.search_text(),
        device.gateway,
        device.via_id,
        json(&device.overrides)?,
        device.disabled,
        &device.secret,
        device.password_hash.as_slice(),
        device.created_ms,
        device.access_token_hash.clone(),
        device.alias.clone()
    );
    let Some((id,)) = inserted.optional(&mut *tx).await? else { return Ok(None) };
    remember_carrier(tx, id, device.via_id).await?;
    Ok(Some(id))
}

pub async fn update(tx: &mut Tx, device: &DeviceRow) -> Result<()> {
    sql!(
        "UPDATE devices SET label = $2, tags = $3, search_text = $4, gateway = $5, via_id = $6, overrides = $7,
                            disabled = $8, secret = $9, password_hash = $10, access_token_hash = $11, alias = $12
         WHERE id = $1",
        device.id,
        &device.label,
        json(&device.tags)?,
        device.search_text(),
        device.gateway,
        device.via_id,
        json(&device.overrides)?,
        device.disabled,
        &device.secret,
        device.password_hash.as_slice(),
        device.access_token_hash.clone(), device.alias.clone()).run(&mut *tx)
    .await?;
    remember_carrier(tx, device.id, device.via_id).await
}

/// Inserts the product's devices that are new. Of the others it changes only what an import can.
pub async fn save_many(tx: &mut Tx, product: ProductId, devices: &[DeviceRow]) -> Result<()> {
    let rows = devices.iter().map(|device| {
        let DeviceRow { tenant_id, name, label, gateway, via_id, secret, created_ms, .. } = device;
        let (tags, overrides, hash) =
            (json(&device.tags)?, json(&device.overrides)?, device.password_hash.as_slice());
        Ok(arguments![
            *tenant_id,
            product,
            name,
            label,
            tags,
            device.search_text(),
            *gateway,
            *via_id,
            overrides,
            false,
            secret,
            hash,
            *created_ms,
            device.simulation.clone(),
            device.access_token_hash.clone(),
            device.alias.clone()
        ])
    });
    let text = "INSERT INTO devices (tenant_id, product_id, name, label, tags, search_text, gateway, via_id, overrides,
                                     disabled, secret, password_hash, created_ms, simulation, access_token_hash, alias) VALUES {rows}
                ON CONFLICT (product_id, name) DO UPDATE SET label = excluded.label, tags = excluded.tags,
                    search_text = excluded.search_text, gateway = excluded.gateway, via_id = excluded.via_id, access_token_hash = excluded.access_token_hash";
    write_rows(tx, text, rows.collect::<Result<_>>()?).await?;
    let carried = "INSERT INTO carriers SELECT id, via_id FROM devices WHERE product_id = $1 AND via_id IS NOT NULL ON CONFLICT DO NOTHING";
    sql!(carried, product).run(tx).await.map(drop)
}

pub async fn by_names(
    tx: &mut Tx,
    product: ProductId,
    names: impl Iterator<Item = &str>,
) -> Result<Vec<DeviceRow>> {
    let text = "WITH wanted (product_id, name) AS (VALUES {rows})
                SELECT d.*, p.key AS product_key FROM wanted JOIN devices d USING (product_id, name) JOIN products p ON p.id = d.product_id";
    let mut found = Vec::new();
    for statement in Sql::for_rows(tx, text, names.map(|name| arguments![product, name]).collect())
    {
        found.extend(statement.all::<DeviceRow>(&mut *tx).await?);
    }
    Ok(found)
}

async fn remember_carrier(tx: &mut Tx, device: DeviceId, gateway: Option<DeviceId>) -> Result<()> {
    let Some(gateway) = gateway else { return Ok(()) };
    sql!("INSERT INTO carriers VALUES ($1, $2) ON CONFLICT DO NOTHING", device, gateway)
        .run(tx)
        .await
        .map(drop)
}

pub async fn was_carried_by(db: &Db, device: DeviceId, gateway: DeviceId) -> Result<bool> {
    let count = sql!(
        "SELECT count(*) FROM carriers WHERE device_id = $1 AND gateway_id = $2",
        device,
        gateway
    );
    Ok(count.number(db).await? > 0)
}

/// Those that the gateway has or has had.
pub async fn carried_by(db: &Db, gateway: DeviceId) -> Result<Vec<DeviceId>> {
    sql!("SELECT device_id FROM carriers WHERE gateway_id = $1", gateway).numbers(db).await
}

pub async fn by_id(on: impl Into<On<'_>>, id: DeviceId) -> Result<Option<DeviceRow>> {
    sql!(select_devices!("WHERE d.id = $1"), id).optional(on).await
}

pub async fn by_address(
    on: impl Into<On<'_>>,
    address: &DeviceAddress,
) -> Result<Option<DeviceRow>> {
    sql!(select_devices!("WHERE p.key = $1 AND d.name = $2"), address.product_key(), address.name())
        .optional(on)
        .await
}

pub async fn by_token(on: impl Into<On<'_>>, access_token_hash: &str) -> Result<Option<DeviceId>> {
    Ok(sql!("SELECT id FROM devices WHERE access_token_hash = $1", access_token_hash)
        .numbers(on)
        .await?
        .pop())
}

pub async fn child_by_name(db: &Db, gateway: DeviceId, name: &str) -> Result<Option<DeviceRow>> {
    sql!(
        select_devices!("WHERE d.via_id = $1 AND d.name = $2 ORDER BY d.id LIMIT 1"),
        gateway,
        name
    )
    .optional(db)
    .await
}

pub async fn count_children(on: impl Into<On<'_>>, gateway: DeviceId) -> Result<i64> {
    sql!("SELECT count(*) FROM devices WHERE via_id = $1", gateway).number(on).await
}

/// In no order.
pub async fn by_ids(db: &Db, ids: &[DeviceId]) -> Result<Vec<DeviceRow>> {
    Sql::for_ids(db, select_devices!("WHERE d.id IN (VALUES {rows})"), ids).await
}

macro_rules! select_listed {
    ($rest:literal) => {
        concat!(
            "SELECT id, tenant_id, product_id, name, tags, search_text, disabled FROM devices ",
            $rest
        )
    };
}

pub async fn listed_by_ids(db: &Db, ids: &[DeviceId]) -> Result<Vec<Listed>> {
    Sql::for_ids(db, select_listed!("WHERE id IN (VALUES {rows})"), ids).await
}

pub async fn listed_after(db: &Db, id: DeviceId, limit: usize) -> Result<Vec<Listed>> {
    sql!(select_listed!("WHERE id > $1 ORDER BY id LIMIT $2"), id, limit).all(db).await
}

/// Of every tenant, by id.
pub async fn after_id(db: &Db, id: DeviceId, limit: usize) -> Result<Vec<DeviceRow>> {
    sql!(select_devices!("WHERE d.id > $1 ORDER BY d.id LIMIT $2"), id, limit).all(db).await
}

/// The tenant's devices that no simulation has made, by id.
pub async fn real_after(
    db: &Db,
    tenant: TenantId,
    id: DeviceId,
    limit: usize,
) -> Result<Vec<DeviceRow>> {
    let text = select_devices!(
        "WHERE d.tenant_id = $1 AND d.simulation IS NULL AND d.id > $2 ORDER BY d.id LIMIT $3"
    );
    sql!(text, tenant, id, limit).all(db).await
}

pub async fn of_simulation(
    on: impl Into<On<'_>>,
    tenant: TenantId,
    process_id: &str,
    limit: usize,
) -> Result<Vec<DeviceRow>> {
    let text = select_devices!("WHERE d.tenant_id = $1 AND d.simulation = $2 LIMIT $3");
    sql!(text, tenant, process_id, limit).all(on).await
}

pub async fn mark_simulated(db: &Db, id: DeviceId, process_id: &str) -> Result<()> {
    sql!("UPDATE devices SET simulation = $2 WHERE id = $1", id, process_id).run(db).await.map(drop)
}

pub async fn count(on: impl Into<On<'_>>, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM devices WHERE tenant_id = $1", tenant).number(on).await
}

pub async fn count_in_product(db: &Db, product: ProductId) -> Result<i64> {
    sql!("SELECT count(*) FROM devices WHERE product_id = $1", product).number(db).await
}

pub async fn ids_in_product(on: impl Into<On<'_>>, product: ProductId) -> Result<Vec<DeviceId>> {
    sql!("SELECT id FROM devices WHERE product_id = $1", product).numbers(on).await
}

pub async fn ids_by_name(db: &Db, product: ProductId) -> Result<Vec<(String, DeviceId)>> {
    sql!("SELECT name, id FROM devices WHERE product_id = $1", product).all(db).await
}

pub async fn names_in_product(tx: &mut Tx, product: ProductId) -> Result<Vec<String>> {
    let rows = sql!("SELECT name FROM devices WHERE product_id = $1", product).all(tx).await?;
    Ok(rows.into_iter().map(|(name,)| name).collect())
}

pub async fn children(on: impl Into<On<'_>>, gateway: DeviceId) -> Result<Vec<DeviceId>> {
    sql!("SELECT id FROM devices WHERE via_id = $1", gateway).numbers(on).await
}

/// Records a change of desired state. False if someone made one after version `unless_after`.
pub async fn claim_desired_version(
    tx: &mut Tx,
    id: DeviceId,
    position: u64,
    unless_after: Option<u64>,
) -> Result<bool> {
    let statement = sql!(
        "UPDATE devices SET desired_version = $2 WHERE id = $1 AND desired_version <= $3",
        id,
        position,
        unless_after.unwrap_or(u64::MAX)
    );
    Ok(statement.run(tx).await? > 0)
}

pub async fn delete(tx: &mut Tx, id: DeviceId) -> Result<()> {
    for statement in [
        "DELETE FROM devices WHERE id = $1",
        "DELETE FROM shadows WHERE device_id = $1",
        "DELETE FROM presence WHERE device_id = $1",
        "DELETE FROM streams WHERE device_id = $1",
        "DELETE FROM stream_losses WHERE device_id = $1",
        "DELETE FROM stream_conflicts WHERE device_id = $1",
        "DELETE FROM stream_hashes WHERE device_id = $1",
        "DELETE FROM stream_slots WHERE device_id = $1",
        "DELETE FROM gateway_streams WHERE device_id = $1",
        "DELETE FROM gateway_streams WHERE gateway_id = $1",
        "DELETE FROM gateway_queues WHERE gateway_id = $1",
        "DELETE FROM gateway_samples WHERE gateway_id = $1",
        "DELETE FROM events WHERE device_id = $1",
        "DELETE FROM commands WHERE device_id = $1",
        "DELETE FROM set_aside WHERE device_id = $1",
        "DELETE FROM connection_changes WHERE device_id = $1",
        "DELETE FROM unrolled_hours WHERE device_id = $1",
        "DELETE FROM rule_states WHERE device_id = $1",
        "DELETE FROM alerts WHERE device_id = $1",
        "DELETE FROM device_versions WHERE device_id = $1",
        "DELETE FROM updates WHERE device_id = $1",
        "DELETE FROM retained WHERE login_id = $1",
        "DELETE FROM sightings WHERE via_id = $1",
    ] {
        sql!(statement, id).run(&mut *tx).await?;
    }
    rejections::delete_through(tx, id, i64::MAX).await.map(drop)
}
