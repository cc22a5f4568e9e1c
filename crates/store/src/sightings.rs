//! Unknown devices that have published on an external broker or through a mapping.

use muster_model::{DeviceAddress, DeviceId, TenantId, inbox::Sighting};

use crate::{DEFAULT_TENANT, Db, On, Result, Tx, sql::write_rows};

#[derive(Clone, sqlx::FromRow)]
pub struct SightingRow {
    pub product_key: String,
    pub name: String,
    pub first_ms: i64,
    pub last_ms: i64,
    pub messages: i64,
    pub sample: Vec<u8>,
    /// The login of the mapping that has seen it.
    pub via_id: Option<DeviceId>,
    pub alias: Option<String>,
}

impl SightingRow {
    pub fn add(&mut self, later: &Self) {
        (self.last_ms, self.messages) = (later.last_ms, self.messages + later.messages);
        if !later.sample.is_empty() {
            self.sample.clone_from(&later.sample);
        }
    }
}

impl From<SightingRow> for Sighting {
    fn from(row: SightingRow) -> Self {
        Self {
            product_key: row.product_key,
            name: row.name,
            label: row.alias,
            first_seen: row.first_ms,
            last_seen: row.last_ms,
            messages: row.messages.unsigned_abs(),
            sample: String::from_utf8_lossy(&row.sample).into_owned(),
        }
    }
}

/// One belongs to the tenant of its product, or with no product to the first. A device that was
/// made while its message waited for the commit is left out.
macro_rules! select_sightings {
    ($rest:literal) => {
        concat!(
            "SELECT s.* FROM sightings s LEFT JOIN products p ON p.key = s.product_key
             WHERE coalesce(p.tenant_id, $1) = $2
               AND NOT EXISTS (SELECT 1 FROM devices d WHERE d.product_id = p.id AND d.name = s.name AND s.via_id IS NULL)
               AND NOT EXISTS (SELECT 1 FROM devices d WHERE d.via_id = s.via_id AND d.name = s.name) AND ",
            $rest
        )
    };
}

/// Adds to what is on record, then keeps only the `most` that were seen last.
pub async fn record(tx: &mut Tx, seen: Vec<SightingRow>, most: usize) -> Result<()> {
    if seen.is_empty() {
        return Ok(());
    }
    let rows = seen.into_iter().map(|row| {
        arguments![
            row.product_key,
            row.name,
            row.first_ms,
            row.last_ms,
            row.messages,
            row.sample,
            row.via_id,
            row.alias
        ]
    });
    let text = "INSERT INTO sightings VALUES {rows} ON CONFLICT (product_key, name) DO UPDATE
                SET last_ms = excluded.last_ms, messages = sightings.messages + excluded.messages,
                    via_id = coalesce(excluded.via_id, sightings.via_id), alias = coalesce(excluded.alias, sightings.alias),
                    sample = CASE WHEN length(excluded.sample) > 0 THEN excluded.sample ELSE sightings.sample END";
    write_rows(tx, text, rows.collect()).await?;
    let text = "DELETE FROM sightings WHERE (product_key, name) NOT IN
                    (SELECT product_key, name FROM sightings ORDER BY last_ms DESC LIMIT $1)";
    sql!(text, most).run(tx).await.map(drop)
}

/// By product key and name.
pub async fn list(
    db: &Db,
    tenant: TenantId,
    after: (&str, &str),
    limit: usize,
) -> Result<Vec<SightingRow>> {
    let text = select_sightings!(
        "(s.product_key, s.name) > ($3, $4) ORDER BY s.product_key, s.name LIMIT $5"
    );
    sql!(text, DEFAULT_TENANT, tenant, after.0, after.1, limit).all(db).await
}

/// Those that a mapping has seen, by name.
pub async fn through(db: &Db, tenant: TenantId, login: DeviceId) -> Result<Vec<SightingRow>> {
    sql!(select_sightings!("s.via_id = $3 ORDER BY s.name"), DEFAULT_TENANT, tenant, login)
        .all(db)
        .await
}

pub async fn find(
    db: &Db,
    tenant: TenantId,
    address: &DeviceAddress,
) -> Result<Option<SightingRow>> {
    let text = select_sightings!("s.product_key = $3 AND s.name = $4");
    sql!(text, DEFAULT_TENANT, tenant, address.product_key(), address.name()).optional(db).await
}

pub async fn delete(on: impl Into<On<'_>>, address: &DeviceAddress) -> Result<()> {
    sql!(
        "DELETE FROM sightings WHERE product_key = $1 AND name = $2",
        address.product_key(),
        address.name()
    )
    .run(on)
    .await
    .map(drop)
}

pub async fn delete_many(tx: &mut Tx, addresses: &[DeviceAddress]) -> Result<()> {
    let rows = addresses.iter().map(|address| arguments![address.product_key(), address.name()]);
    write_rows(
        tx,
        "DELETE FROM sightings WHERE (product_key, name) IN (VALUES {rows})",
        rows.collect(),
    )
    .await
}
