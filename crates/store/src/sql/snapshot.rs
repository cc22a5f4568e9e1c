//! A database as it was at one moment, copied into a SQLite file while its server goes on writing.

use std::path::{Path, PathBuf};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use url::Url;

use super::{
    Db, MIGRATOR, Sql,
    postgres::{self, within},
    statement::{Row, timed},
    tables,
};
use crate::{Progress, Result};

pub(crate) enum Snapshot {
    /// The connection is the copy's, with the original attached.
    Sqlite(SqliteConnection),
    Postgres(Box<PgConnection>, PathBuf),
}

impl Snapshot {
    /// It takes the tables as they are, of whichever release. The caller syncs `copy`.
    pub async fn of_sqlite(original: &Path, copy: &Path) -> Result<Self> {
        let options =
            SqliteConnectOptions::new().filename(copy).create_if_missing(true).foreign_keys(false);
        let options =
            options.journal_mode(SqliteJournalMode::Off).synchronous(SqliteSynchronous::Off);
        let (original, mut connection) = (original.canonicalize()?, options.connect().await?);
        let attach =
            sqlx::query("ATTACH $1 AS original").bind(original.to_string_lossy().into_owned());
        attach.execute(&mut connection).await?;
        // The first read fixes the moment.
        connection.execute("BEGIN; SELECT count(*) FROM original.sqlite_schema").await?;
        Ok(Self::Sqlite(connection))
    }

    pub async fn of_postgres(url: &Url, copy: &Path) -> Result<Self> {
        let mut connection = within(postgres::options(url)?.connect()).await?;
        within(connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")).await?;
        postgres::check_release(&mut connection).await?;
        Ok(Self::Postgres(Box::new(connection), copy.into()))
    }

    pub async fn column<T>(&mut self, query: &'static str) -> Result<Vec<T>>
    where
        (T,): Row,
        T: Send + Unpin,
    {
        Ok(match self {
            Self::Sqlite(connection) => sqlx::query_scalar(query).fetch_all(connection).await?,
            Self::Postgres(connection, _) => {
                within(sqlx::query_scalar(query).fetch_all(&mut **connection)).await?
            }
        })
    }

    pub async fn number(&mut self, query: &'static str) -> Result<Option<i64>> {
        Ok(self.column(query).await?.pop())
    }

    pub async fn save(self, what: &str, progress: Progress<'_>) -> Result<()> {
        let progress = |done: usize, total: usize| progress(what, done as u64, total as u64);
        match self {
            Self::Sqlite(connection) => save_sqlite(connection, progress).await,
            Self::Postgres(mut connection, path) => {
                let copy = Db::open(&path, &MIGRATOR).await?;
                let saved = save_postgres(&mut connection, &copy, progress).await;
                copy.close().await;
                saved
            }
        }
    }
}

async fn save_sqlite(
    mut connection: SqliteConnection,
    progress: impl Fn(usize, usize),
) -> Result<()> {
    // Tables first, and the last of them is the one that filling the others has written to.
    let parts = sqlx::query_as(
        "SELECT type = 'table', name, sql FROM original.sqlite_schema WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_stat*'
         ORDER BY type <> 'table', name = 'sqlite_sequence'",
    );
    let parts: Vec<(bool, String, String)> = parts.fetch_all(&mut connection).await?;
    for (done, (is_table, name, definition)) in parts.iter().enumerate() {
        progress(done, parts.len());
        let create =
            if name == "sqlite_sequence" { "DELETE FROM main.sqlite_sequence" } else { definition };
        sqlx::query(AssertSqlSafe(create)).execute(&mut connection).await?;
        if *is_table {
            let fill = format!("INSERT INTO main.\"{name}\" SELECT * FROM original.\"{name}\"");
            sqlx::query(AssertSqlSafe(fill)).execute(&mut connection).await?;
        }
    }
    connection.execute("COMMIT").await?;
    Ok(connection.close().await?)
}

async fn save_postgres(
    original: &mut PgConnection,
    copy: &Db,
    progress: impl Fn(usize, usize),
) -> Result<()> {
    let (tables, mut tx) = (tables::shared(copy, &mut *original).await?, copy.begin().await?);
    sql!("PRAGMA defer_foreign_keys = ON").run(&mut tx).await?;
    for table in &tables {
        Sql::built(format!("DELETE FROM {}", table.name), vec![]).run(&mut tx).await?;
    }
    for (done, table) in tables.iter().enumerate() {
        progress(done, tables.len());
        let mut rows = timed(sqlx::query(AssertSqlSafe(table.select())).fetch(&mut *original));
        while let batch = table.next_batch(&mut rows).await?
            && !batch.is_empty()
        {
            table.insert(&mut tx, batch).await?;
        }
        drop(rows);
        if let Some(column) = &table.numbered {
            let last = sqlx::query_scalar(
                "SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence($1, $2)::regclass), 0)",
            );
            let last: i64 =
                within(last.bind(&table.name).bind(column).fetch_one(&mut *original)).await?;
            sql!("DELETE FROM sqlite_sequence WHERE name = $1", &table.name).run(&mut tx).await?;
            sql!("INSERT INTO sqlite_sequence VALUES ($1, $2)", &table.name, last)
                .run(&mut tx)
                .await?;
        }
    }
    tx.commit().await
}
