//! Twins' parameters, from a table in a database of the owner's. It is only read.

use std::{path::PathBuf, time::Duration};

use muster_model::{Json, JsonObject, excerpt};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, PgConnection, Row, TypeInfo, ValueRef,
    sqlite::{SqliteConnectOptions, SqliteRow},
};
use url::Url;

use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum ProfileDatabase {
    Postgres(Url),
    Sqlite(PathBuf),
}

/// Quotes each part of a name such as `schema.table`.
fn quoted(name: &str) -> Result<String> {
    if name.len() > 130 || name.split('.').any(|part| part.is_empty() || part.contains(['"', '\0']))
    {
        return Err(Error::service(format!("{} cannot name a table or a column", excerpt(name))));
    }
    Ok(Vec::from_iter(name.split('.').map(|part| format!("\"{part}\""))).join("."))
}

impl ProfileDatabase {
    /// The first rows in the order of `id_column`, each with its columns by name.
    pub async fn rows(
        &self,
        table: &str,
        id_column: &str,
        limit: usize,
    ) -> Result<Vec<JsonObject>> {
        let rest =
            format!("FROM {} AS t ORDER BY t.{} LIMIT {limit}", quoted(table)?, quoted(id_column)?);
        let reading = async {
            match self {
                Self::Postgres(url) => {
                    let mut connection = PgConnection::connect(url.as_str()).await?;
                    let query =
                        sqlx::query_scalar(AssertSqlSafe(format!("SELECT to_json(t.*) {rest}")));
                    let rows = query.fetch_all(&mut connection).await?;
                    Ok(rows.into_iter().map(|sqlx::types::Json(row)| row).collect())
                }
                Self::Sqlite(path) => {
                    let mut connection = SqliteConnectOptions::new()
                        .filename(path)
                        .read_only(true)
                        .connect()
                        .await?;
                    let rows = sqlx::query(AssertSqlSafe(format!("SELECT * {rest}")))
                        .fetch_all(&mut connection)
                        .await?;
                    rows.iter().map(columns_of).collect::<sqlx::Result<_>>()
                }
            }
        };
        let read = tokio::time::timeout(PATIENCE, reading).await;
        Ok(read.map_err(|_| Error::service("the database does not answer"))??)
    }
}

fn columns_of(row: &SqliteRow) -> sqlx::Result<JsonObject> {
    let cell = |place: usize| {
        let value = row.try_get_raw(place)?;
        Ok::<_, sqlx::Error>(match value.type_info().name() {
            _ if value.is_null() => Json::Null,
            "INTEGER" => row.try_get::<i64, _>(place)?.into(),
            "REAL" => row.try_get::<f64, _>(place)?.into(),
            "TEXT" => row.try_get::<String, _>(place)?.into(),
            _ => Json::Null,
        })
    };
    row.columns().iter().map(|column| Ok((column.name().into(), cell(column.ordinal())?))).collect()
}
