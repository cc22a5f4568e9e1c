//! Rows for another system to read, in a table of a PostgreSQL database of the owner's.

use muster_model::excerpt;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

use crate::{Error, Result};

/// PostgreSQL would cut a longer name short.
const NAME_BYTES: usize = 63;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Number,
    Boolean,
    Time,
}

pub struct Rows {
    pub columns: Vec<(String, ColumnType)>,
    /// A JSON array of objects.
    pub json: String,
}

fn quoted(name: &str) -> Result<String> {
    if name.is_empty() || name.len() > NAME_BYTES || name.contains('\0') {
        let name = excerpt(name);
        return Err(Error::service(format!(
            "{name} cannot name a column: use 1 to {NAME_BYTES} bytes"
        )));
    }
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

/// In one transaction, so a reader sees the old rows or the new. What the table lacks is made.
pub async fn write(
    url: &Url,
    [schema, table]: [&str; 2],
    rows: &Rows,
    replaces: bool,
) -> Result<()> {
    let name = format!("{}.{}", quoted(schema)?, quoted(table)?);
    let mut connection = PgConnection::connect(url.as_str()).await?;
    let mut tx = connection.begin().await?;
    // Asked first, since making even what exists takes rights and locks that writing does not.
    let (has_schema, has_table, present): (bool, bool, Vec<String>) = sqlx::query_as(
        "SELECT to_regnamespace($1) IS NOT NULL, to_regclass($2) IS NOT NULL,
                array(SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($2) AND attnum > 0)",
    )
    .bind(quoted(schema)?)
    .bind(&name)
    .fetch_one(&mut *tx)
    .await?;
    let (mut statements, mut columns) = (Vec::new(), Vec::new());
    if !has_schema {
        statements.push(format!("CREATE SCHEMA {}", quoted(schema)?));
    }
    if !has_table {
        statements.push(format!("CREATE TABLE {name} ()"));
    }
    for (column, kind) in &rows.columns {
        let kind = match kind {
            ColumnType::Text => "text",
            ColumnType::Number => "numeric",
            ColumnType::Boolean => "boolean",
            ColumnType::Time => "timestamptz",
        };
        if !present.contains(column) {
            statements.push(format!("ALTER TABLE {name} ADD COLUMN {} {kind}", quoted(column)?));
        }
        columns.push(quoted(column)?);
    }
    if replaces {
        statements.push(format!("DELETE FROM {name}"));
    }
    for statement in statements {
        sqlx::query(AssertSqlSafe(statement)).execute(&mut *tx).await?;
    }
    if !columns.is_empty() {
        let columns = columns.join(", ");
        let insert = format!(
            "INSERT INTO {name} ({columns}) SELECT {columns} FROM json_populate_recordset(NULL::{name}, $1::json)"
        );
        sqlx::query(AssertSqlSafe(insert)).bind(&rows.json).execute(&mut *tx).await?;
    }
    tx.commit().await?;
    Ok(connection.close().await?)
}
