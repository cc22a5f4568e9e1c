//! The version that each device last reported.

use std::collections::HashMap;

use muster_model::{DeviceId, ProductId, TenantId, firmware::VersionCount};

use crate::{Db, On, Result, Tx, sql::write_rows};

/// Each device may be named once.
pub async fn save(tx: &mut Tx, reported: HashMap<DeviceId, (&str, i64)>) -> Result<()> {
    let text = "INSERT INTO device_versions VALUES {rows} ON CONFLICT (device_id) DO UPDATE
                SET version = excluded.version, since_ms = excluded.since_ms WHERE device_versions.version <> excluded.version";
    let row =
        |(device, (version, at_ms)): (DeviceId, (&str, i64))| arguments![device, version, at_ms];
    write_rows(tx, text, reported.into_iter().map(row).collect()).await
}

/// With the time from which it has run it.
pub async fn of_device(db: &Db, device: DeviceId) -> Result<Option<(String, i64)>> {
    sql!("SELECT version, since_ms FROM device_versions WHERE device_id = $1", device)
        .optional(db)
        .await
}

/// Every device of the product, with whether it is a gateway.
pub async fn in_product(
    on: impl Into<On<'_>>,
    product: ProductId,
) -> Result<HashMap<DeviceId, (Option<String>, bool)>> {
    let text = "SELECT d.id, v.version, d.gateway FROM devices d LEFT JOIN device_versions v ON v.device_id = d.id WHERE d.product_id = $1";
    let rows = sql!(text, product).all(on).await?.into_iter();
    Ok(rows.map(|(id, version, is_gateway)| (id, (version, is_gateway))).collect())
}

/// By product, the commonest first.
pub async fn count(
    db: &Db,
    tenant: TenantId,
    product: Option<ProductId>,
) -> Result<Vec<VersionCount>> {
    let text = "SELECT p.key, v.version, count(*) FROM devices d JOIN products p ON p.id = d.product_id
                LEFT JOIN device_versions v ON v.device_id = d.id WHERE d.tenant_id = $1 AND ($2 IS NULL OR d.product_id = $2)
                GROUP BY p.key, v.version ORDER BY p.key, v.version IS NULL, count(*) DESC, v.version";
    let counted = |(product_key, version, devices): (String, Option<String>, i64)| VersionCount {
        product_key,
        version,
        devices: devices.unsigned_abs(),
    };
    Ok(sql!(text, tenant, product).all(db).await?.into_iter().map(counted).collect())
}

/// The id, name and time of each device that runs `version`, or has reported none.
pub async fn running(
    db: &Db,
    product: ProductId,
    version: Option<String>,
    after: DeviceId,
    limit: usize,
) -> Result<Vec<(DeviceId, String, Option<i64>)>> {
    let text = "SELECT d.id, d.name, v.since_ms FROM devices d LEFT JOIN device_versions v ON v.device_id = d.id
                WHERE d.product_id = $1 AND coalesce(v.version, '') = $2 AND d.id > $3 ORDER BY d.id LIMIT $4";
    sql!(text, product, version.unwrap_or_default(), after, limit).all(db).await
}
