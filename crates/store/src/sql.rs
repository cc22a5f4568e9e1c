//! The one module that knows which database is behind a query. The others write portable SQL.

use std::{path::Path, time::Duration};

use futures_util::TryStreamExt;
use serde::Serialize;
use sqlx::{
    AssertSqlSafe, FromRow, Sqlite, SqlitePool,
    migrate::Migrator,
    sqlite::{
        SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteRow,
        SqliteSynchronous,
    },
};

use crate::Result;

/// A statement and the values of its `$1`, `$2`, … The text is a literal, so no input is ever in it.
macro_rules! sql {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        $crate::sql::Sql::new($text, arguments![$($argument),*])
    };
}

macro_rules! arguments {
    ($($argument:expr),* $(,)?) => { vec![$($crate::sql::Argument::from($argument)),*] };
}

#[derive(Clone)]
pub struct Db {
    readers: SqlitePool,
    /// One connection, so that writers queue fairly here and never spin on SQLite's lock.
    writer: SqlitePool,
}

/// A write transaction. Dropping it rolls it back.
pub struct Tx(sqlx::Transaction<'static, Sqlite>);

/// Where a statement runs: by itself, or inside a transaction.
pub enum On<'a> {
    Db(&'a Db),
    Tx(&'a mut Tx),
}

impl Db {
    pub(crate) async fn open(path: &Path, migrator: &Migrator) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // On macOS a plain fsync stops at the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("journal_size_limit", "33554432")
            .statement_cache_capacity(256)
            // Rows can be large blocks, so read only a little ahead.
            .row_buffer_size(16);
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                .acquire_timeout(Duration::from_secs(15))
        };
        let writer = pool(1).connect_with(options.clone()).await?;
        migrator.run(&writer).await?;
        Ok(Self { readers: pool(6).connect_lazy_with(options), writer })
    }

    pub async fn begin(&self) -> Result<Tx> {
        Ok(Tx(self.writer.begin_with("BEGIN IMMEDIATE").await?))
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

impl Tx {
    /// Returns once the changes are on disk.
    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

impl<'a> From<&'a Db> for On<'a> {
    fn from(db: &'a Db) -> Self {
        Self::Db(db)
    }
}

impl<'a> From<&'a mut Tx> for On<'a> {
    fn from(tx: &'a mut Tx) -> Self {
        Self::Tx(tx)
    }
}

pub(crate) trait Row: for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

pub(crate) enum Argument {
    Integer(Option<i64>),
    Flag(bool),
    Text(Option<String>),
    Blob(Vec<u8>),
}

macro_rules! argument_from {
    ($($type:ty => $convert:expr),* $(,)?) => {
        $(impl From<$type> for Argument {
            fn from(value: $type) -> Self {
                ($convert)(value)
            }
        })*
    };
}

argument_from! {
    i64 => |value| Self::Integer(Some(value)),
    u64 => |value| Self::Integer(Some(i64::try_from(value).unwrap_or(i64::MAX))),
    usize => |value| Self::from(value as u64),
    Option<i64> => Self::Integer,
    bool => Self::Flag,
    &str => |value: &str| Self::Text(Some(value.into())),
    &String => |value: &String| Self::Text(Some(value.clone())),
    String => |value| Self::Text(Some(value)),
    Option<String> => Self::Text,
    &[u8] => |value: &[u8]| Self::Blob(value.into()),
    Vec<u8> => Self::Blob,
}

pub(crate) fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

pub(crate) struct Sql {
    text: String,
    arguments: Vec<Argument>,
}

impl Sql {
    pub fn new(text: &'static str, arguments: Vec<Argument>) -> Self {
        Self { text: text.into(), arguments }
    }

    /// Statements that together cover `rows`, which take the place of `{rows}` in `text`.
    /// Their sizes are powers of two, so that few variants need preparing.
    pub fn for_rows(text: &'static str, rows: Vec<Vec<Argument>>) -> Vec<Self> {
        let mut statements = Vec::new();
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let count = 1 << rows.len().min(32).ilog2();
            let (mut tuples, mut arguments) = (Vec::new(), Vec::new());
            for row in rows.by_ref().take(count) {
                let places: Vec<_> =
                    (1..=row.len()).map(|place| format!("${}", arguments.len() + place)).collect();
                tuples.push(format!("({})", places.join(",")));
                arguments.extend(row);
            }
            statements.push(Self { text: text.replace("{rows}", &tuples.join(",")), arguments });
        }
        statements
    }

    fn query(self) -> sqlx::query::Query<'static, Sqlite, SqliteArguments> {
        self.arguments.into_iter().fold(sqlx::query(AssertSqlSafe(self.text)), |query, argument| {
            match argument {
                Argument::Integer(value) => query.bind(value),
                Argument::Flag(value) => query.bind(value),
                Argument::Text(value) => query.bind(value),
                Argument::Blob(value) => query.bind(value),
            }
        })
    }

    /// Returns the number of rows changed.
    pub async fn run(self, on: impl Into<On<'_>>) -> Result<u64> {
        let done = match on.into() {
            On::Db(db) => self.query().execute(&db.writer).await?,
            On::Tx(tx) => self.query().execute(&mut *tx.0).await?,
        };
        Ok(done.rows_affected())
    }

    /// Gives `visit` each row of one snapshot, until it returns false.
    pub async fn scan<T: Row>(
        self,
        on: impl Into<On<'_>>,
        mut visit: impl FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        let mut rows = match on.into() {
            On::Db(db) => self.query().fetch(&db.readers),
            On::Tx(tx) => self.query().fetch(&mut *tx.0),
        };
        while let Some(row) = rows.try_next().await? {
            if !visit(T::from_row(&row)?)? {
                break;
            }
        }
        Ok(())
    }

    pub async fn all<T: Row>(self, on: impl Into<On<'_>>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.scan(on, |row| {
            rows.push(row);
            Ok(true)
        })
        .await?;
        Ok(rows)
    }

    pub async fn optional<T: Row>(self, on: impl Into<On<'_>>) -> Result<Option<T>> {
        Ok(self.all(on).await?.pop())
    }

    pub async fn one<T: Row>(self, on: impl Into<On<'_>>) -> Result<T> {
        Ok(self.optional(on).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn number(self, on: impl Into<On<'_>>) -> Result<i64> {
        Ok(self.one::<(i64,)>(on).await?.0)
    }

    pub async fn numbers(self, on: impl Into<On<'_>>) -> Result<Vec<i64>> {
        Ok(self.all::<(i64,)>(on).await?.into_iter().map(|(number,)| number).collect())
    }
}

pub(crate) async fn write_rows(
    tx: &mut Tx,
    text: &'static str,
    rows: Vec<Vec<Argument>>,
) -> Result<()> {
    for statement in Sql::for_rows(text, rows) {
        statement.run(&mut *tx).await?;
    }
    Ok(())
}

/// Repeats a `DELETE` that has a limit, so that it never holds up a group commit for long.
pub(crate) async fn delete_in_steps(db: &Db, step: impl Fn() -> Sql) -> Result<()> {
    while step().run(db).await? > 0 {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::DataFolder;

    #[tokio::test]
    async fn every_commit_waits_for_the_disk() {
        let directory = tempfile::tempdir().unwrap();
        let folder = DataFolder::open(directory.path()).unwrap();
        for db in [folder.database().await.unwrap(), folder.history_database().await.unwrap()] {
            let mut tx = db.begin().await.unwrap();
            const FULL: i64 = 2;
            assert_eq!(sql!("PRAGMA synchronous").number(&mut tx).await.unwrap(), FULL);
            assert_eq!(
                sql!("PRAGMA journal_mode").one::<(String,)>(&mut tx).await.unwrap().0,
                "wal"
            );
        }
    }
}
