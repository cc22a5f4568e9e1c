//! Outside systems, with their keys. Definitions are JSON documents of the caller's types.

pub mod endpoints;
pub mod exports;
pub mod requests;

use muster_model::TenantId;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::types::Json;

use crate::{On, Result, Tx, sql::json};

pub trait Document: Serialize + DeserializeOwned + Send + Sync + Unpin + 'static {}
impl<T: Serialize + DeserializeOwned + Send + Sync + Unpin + 'static> Document for T {}

pub struct ConsumerRow<T> {
    pub id: i64,
    pub tenant: TenantId,
    pub definition: T,
}

#[derive(sqlx::FromRow)]
pub struct KeyRow {
    pub id: i64,
    pub name: String,
    pub prefix: String,
    pub hash: Vec<u8>,
    pub created_ms: i64,
}

fn row<T>((id, tenant, Json(definition)): (i64, TenantId, Json<T>)) -> ConsumerRow<T> {
    ConsumerRow { id, tenant, definition }
}

/// `None` if the name is taken, in any tenant.
pub async fn insert(
    tx: &mut Tx,
    tenant: TenantId,
    name: &str,
    definition: &impl Document,
) -> Result<Option<i64>> {
    let text = "INSERT INTO consumers (tenant_id, name, definition) VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING RETURNING id";
    Ok(sql!(text, tenant, name, json(definition)?).numbers(tx).await?.pop())
}

pub async fn update(tx: &mut Tx, id: i64, definition: &impl Document) -> Result<()> {
    let text = "UPDATE consumers SET definition = $2 WHERE id = $1";
    sql!(text, id, json(definition)?).run(tx).await.map(drop)
}

pub async fn delete(tx: &mut Tx, id: i64) -> Result<()> {
    sql!("DELETE FROM consumers WHERE id = $1", id).run(tx).await.map(drop)
}

pub async fn by_name<T: Document>(
    on: impl Into<On<'_>>,
    name: &str,
) -> Result<Option<ConsumerRow<T>>> {
    let text = "SELECT id, tenant_id, definition FROM consumers WHERE name = $1";
    Ok(sql!(text, name).optional(on).await?.map(row))
}

pub async fn list<T: Document>(
    on: impl Into<On<'_>>,
    tenant: TenantId,
) -> Result<Vec<ConsumerRow<T>>> {
    let text = "SELECT id, tenant_id, definition FROM consumers WHERE tenant_id = $1 ORDER BY name";
    Ok(sql!(text, tenant).all(on).await?.into_iter().map(row).collect())
}

pub async fn count(on: impl Into<On<'_>>, tenant: TenantId) -> Result<i64> {
    sql!("SELECT count(*) FROM consumers WHERE tenant_id = $1", tenant).number(on).await
}

pub async fn insert_key(tx: &mut Tx, consumer: i64, key: &KeyRow) -> Result<i64> {
    let text = "INSERT INTO consumer_keys (consumer_id, name, prefix, hash, created_ms) VALUES ($1, $2, $3, $4, $5) RETURNING id";
    sql!(text, consumer, &key.name, &key.prefix, &key.hash[..], key.created_ms).number(tx).await
}

pub async fn keys(on: impl Into<On<'_>>, consumer: i64) -> Result<Vec<KeyRow>> {
    sql!("SELECT * FROM consumer_keys WHERE consumer_id = $1 ORDER BY id", consumer).all(on).await
}

/// Returns its name.
pub async fn delete_key(tx: &mut Tx, consumer: i64, id: i64) -> Result<Option<String>> {
    let text = "DELETE FROM consumer_keys WHERE consumer_id = $1 AND id = $2 RETURNING name";
    sql!(text, consumer, id).text(tx).await
}
