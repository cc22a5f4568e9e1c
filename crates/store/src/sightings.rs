//! Unknown devices that have published on an external broker.

use muster_model::{DeviceAddress, TenantId, inbox::Sighting};

use crate::{DEFAULT_TENANT, Db, On, Result, Tx, sql::write_rows};

#[derive(Clone, sqlx::FromRow)]
pub struct SightingRow {
    pub product_key: String,
    pub name: String,
    pub first_ms: i64,
    pub last_ms: i64,
    pub messages: i64,
    pub sample: Vec<u8>,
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
               AND NOT EXISTS (SELECT 1 FROM devices d WHERE d.product_id = p.id AND d.name = s.name) AND ",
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
        arguments![row.product_key, row.name, row.first_ms, row.last_ms, row.messages, row.sample]
    });
    let text = "INSERT INTO sightings VALUES {rows} ON CONFLICT (product_key, name) DO UPDATE
                SET last_ms = excluded.last_ms, messages = sightings.messages + excluded.messages,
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
