//! Copies rows between SQLite and PostgreSQL, whose tables have the same names and columns.

use futures_util::{Stream, TryStreamExt};
use sqlx::{ColumnIndex, Decode, PgExecutor, Type};

use super::{Argument, Db, Sql, Tx, argument::JsonText};
use crate::{Error, Result};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;
const STATEMENT_ROWS: usize = 256;

pub(super) struct Table {
    pub name: String,
    /// Each with its type in PostgreSQL.
    columns: Vec<(String, String)>,
    /// The column that the database numbers.
    pub numbered: Option<String>,
}

/// Those that `sqlite` has. PostgreSQL's others are its servers' own, or someone else's.
pub(super) async fn shared(sqlite: &Db, postgres: impl PgExecutor<'_>) -> Result<Vec<Table>> {
    let names = sql!(
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '*sql*' ORDER BY name"
    );
    let names: Vec<(String,)> = names.all(sqlite).await?;
    let columns = sqlx::query_as(
        "SELECT table_name::text, column_name::text, data_type::text, is_identity = 'YES'
         FROM information_schema.columns WHERE table_schema = current_schema() ORDER BY ordinal_position",
    );
    let columns: Vec<(String, String, String, bool)> =
        super::postgres::within(columns.fetch_all(postgres)).await?;
    let table = |(name,): (String,)| {
        let own = || columns.iter().filter(|column| column.0 == name);
        let numbered = own().find(|column| column.3).map(|column| column.1.clone());
        let columns = Vec::from_iter(own().map(|column| (column.1.clone(), column.2.clone())));
        match columns.is_empty() {
            true => Err(Error::service(format!("PostgreSQL has no table {name}"))),
            false => Ok(Table { name, columns, numbered }),
        }
    };
    names.into_iter().map(table).collect()
}

impl Table {
    pub fn select(&self) -> String {
        let column = |(name, kind): &(String, String)| match kind.as_str() {
            "json" => format!("CAST(\"{name}\" AS TEXT)"),
            _ => format!("\"{name}\""),
        };
        format!(
            "SELECT {} FROM {}",
            Vec::from_iter(self.columns.iter().map(column)).join(","),
            self.name
        )
    }

    /// Empty at the end.
    pub async fn next_batch<R>(
        &self,
        rows: &mut (impl Stream<Item = sqlx::Result<R>> + Unpin),
    ) -> Result<Vec<Vec<Argument>>>
    where
        R: sqlx::Row,
        usize: ColumnIndex<R>,
        i64: for<'r> Decode<'r, R::Database> + Type<R::Database>,
        bool: for<'r> Decode<'r, R::Database> + Type<R::Database>,
        String: for<'r> Decode<'r, R::Database> + Type<R::Database>,
        Vec<u8>: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(row) = rows.try_next().await?
        {
            let mut cells = Vec::with_capacity(self.columns.len());
            for (place, (_, kind)) in self.columns.iter().enumerate() {
                let cell = match kind.as_str() {
                    "bigint" => Argument::Integer(row.try_get(place)?),
                    "boolean" => Argument::Flag(row.try_get(place)?),
                    "bytea" => Argument::Blob(row.try_get(place)?),
                    "json" => {
                        Argument::Json(row.try_get::<Option<String>, _>(place)?.map(JsonText))
                    }
                    _ => Argument::Text(row.try_get(place)?),
                };
                bytes += match &cell {
                    Argument::Blob(blob) => blob.len(),
                    Argument::Text(Some(text)) | Argument::Json(Some(JsonText(text))) => text.len(),
                    _ => 0,
                };
                cells.push(cell);
            }
            batch.push(cells);
        }
        Ok(batch)
    }

    /// With the ids that the rows have.
    pub async fn insert(&self, tx: &mut Tx, rows: Vec<Vec<Argument>>) -> Result<()> {
        let columns =
            Vec::from_iter(self.columns.iter().map(|(name, _)| format!("\"{name}\""))).join(",");
        let overriding =
            if matches!(tx.0, super::Open::Postgres(_)) { "OVERRIDING SYSTEM VALUE" } else { "" };
        let text = format!("INSERT INTO {} ({columns}) {overriding} VALUES {{rows}}", self.name);
        for statement in Sql::in_steps(STATEMENT_ROWS, &text, rows) {
            statement.run(&mut *tx).await?;
        }
        Ok(())
    }
}
