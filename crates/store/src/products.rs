use muster_model::{ProductId, TenantId, thing::ThingModel};

use crate::{Db, On, Result, Tx, sql::json};

#[derive(Debug, sqlx::FromRow)]
pub struct ProductRow {
    pub id: ProductId,
    pub tenant_id: TenantId,
    #[sqlx(json)]
    pub model: ThingModel,
}

/// False if the key is, or ever was, taken.
pub async fn insert(on: impl Into<On<'_>>, tenant: TenantId, model: &ThingModel) -> Result<bool> {
    let statement = sql!(
        "INSERT INTO products (tenant_id, key, model) VALUES ($1, $2, $3) ON CONFLICT (key) DO NOTHING",
        tenant,
        &model.key,
        json(model)?
    );
    Ok(statement.run(on).await? > 0)
}

pub async fn by_key(on: impl Into<On<'_>>, key: &str) -> Result<Option<ProductRow>> {
    sql!("SELECT id, tenant_id, model FROM products WHERE key = $1 AND NOT deleted", key)
        .optional(on)
        .await
}

pub async fn list(
    db: &Db,
    tenant: TenantId,
    after_key: &str,
    limit: usize,
) -> Result<Vec<ProductRow>> {
    sql!(
        "SELECT id, tenant_id, model FROM products
         WHERE tenant_id = $1 AND key > $2 AND NOT deleted ORDER BY key LIMIT $3",
        tenant,
        after_key,
        limit
    )
    .all(db)
    .await
}

/// Of every tenant.
pub async fn all(db: &Db) -> Result<Vec<ProductRow>> {
    sql!("SELECT id, tenant_id, model FROM products WHERE NOT deleted").all(db).await
}

pub async fn count(db: &Db, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM products WHERE tenant_id = $1 AND NOT deleted", tenant)
        .number(db)
        .await
}

pub async fn update(tx: &mut Tx, id: ProductId, model: &ThingModel) -> Result<()> {
    sql!("UPDATE products SET model = $2 WHERE id = $1", id, json(model)?).run(tx).await.map(drop)
}

/// False if the product still has devices.
pub async fn delete(on: impl Into<On<'_>>, id: ProductId) -> Result<bool> {
    let statement = sql!(
        "UPDATE products SET deleted = TRUE
         WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM devices WHERE product_id = $1)",
        id
    );
    Ok(statement.run(on).await? > 0)
}
