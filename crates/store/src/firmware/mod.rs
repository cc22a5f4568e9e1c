//! Published images, and what is on record about bringing them to devices.

mod bucket;
mod images;
pub mod rollouts;
pub mod updates;
pub mod versions;

pub use bucket::Bucket;
pub use images::{Draft, Images};
use muster_model::{
    ProductId, TenantId,
    firmware::{Firmware, FirmwareId},
};

use crate::{Db, On, Result, Tx};

#[derive(Clone, sqlx::FromRow)]
pub struct FirmwareRow {
    pub id: FirmwareId,
    pub tenant_id: TenantId,
    pub product_id: ProductId,
    pub product_key: String,
    pub version: String,
    pub notes: String,
    #[sqlx(try_from = "i64")]
    pub size: u64,
    pub sha256: String,
    pub signature: Option<String>,
    /// Its name in the folder or the bucket.
    pub file: String,
    pub in_bucket: bool,
    pub deleted: bool,
    pub created_ms: i64,
    pub created_by: String,
}

impl From<FirmwareRow> for Firmware {
    fn from(row: FirmwareRow) -> Self {
        let FirmwareRow { id, product_key, version, notes, size, sha256, signature, .. } = row;
        let (created_at, created_by) = (row.created_ms, row.created_by);
        Self { id, product_key, version, notes, size, sha256, signature, created_at, created_by }
    }
}

macro_rules! select_firmware {
    ($rest:literal) => {
        concat!("SELECT f.*, p.key AS product_key FROM firmware f JOIN products p ON p.id = f.product_id ", $rest)
    };
}

/// It takes the place of a deleted one of its version.
pub async fn publish(tx: &mut Tx, row: &FirmwareRow) -> Result<FirmwareId> {
    sql!(
        "INSERT INTO firmware (tenant_id, product_id, version, notes, size, sha256, signature, file, in_bucket, deleted, created_ms, created_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, FALSE, $10, $11)
         ON CONFLICT (product_id, version) DO UPDATE
         SET notes = $4, size = $5, sha256 = $6, signature = $7, file = $8, in_bucket = $9, deleted = FALSE, created_ms = $10, created_by = $11
         RETURNING id",
        row.tenant_id,
        row.product_id,
        &row.version,
        &row.notes,
        row.size,
        &row.sha256,
        row.signature.clone(),
        &row.file,
        row.in_bucket,
        row.created_ms,
        &row.created_by
    )
    .number(tx)
    .await
}

pub async fn by_id(on: impl Into<On<'_>>, id: FirmwareId) -> Result<Option<FirmwareRow>> {
    sql!(select_firmware!("WHERE f.id = $1 AND NOT f.deleted"), id).optional(on).await
}

/// A deleted one too.
pub async fn by_version(
    on: impl Into<On<'_>>,
    product: ProductId,
    version: &str,
) -> Result<Option<FirmwareRow>> {
    let text = select_firmware!("WHERE f.product_id = $1 AND f.version = $2");
    sql!(text, product, version).optional(on).await
}

/// Newest first.
pub async fn list(
    on: impl Into<On<'_>>,
    tenant: TenantId,
    product: Option<ProductId>,
    before: FirmwareId,
    limit: usize,
) -> Result<Vec<FirmwareRow>> {
    let text = select_firmware!(
        "WHERE f.tenant_id = $1 AND ($2 IS NULL OR f.product_id = $2) AND f.id < $3 AND NOT f.deleted ORDER BY f.id DESC LIMIT $4"
    );
    sql!(text, tenant, product, before, limit).all(on).await
}

/// How many images the tenant has, and their bytes.
pub async fn usage(on: impl Into<On<'_>>, tenant: TenantId) -> Result<(i64, i64)> {
    let text = "SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM firmware WHERE tenant_id = $1 AND NOT deleted";
    sql!(text, tenant).one(on).await
}

/// The files that rollouts still have to hand out.
pub async fn files_in_use(db: &Db) -> Result<Vec<String>> {
    let text = "SELECT file FROM firmware WHERE id IN (SELECT firmware_id FROM updates WHERE held)";
    Ok(sql!(text).all(db).await?.into_iter().map(|(file,)| file).collect())
}

pub async fn delete(tx: &mut Tx, id: FirmwareId) -> Result<()> {
    sql!("UPDATE firmware SET deleted = TRUE WHERE id = $1", id).run(tx).await.map(drop)
}
