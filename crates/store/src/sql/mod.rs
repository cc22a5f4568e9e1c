//! The one module that knows which database is behind a query. The others write portable SQL.
//!
//! On both databases one transaction writes at a time, so what it has read stays true until it ends.

/// A statement and the values of its `$1`, `$2`, … The text is a literal, so no input is ever in it.
macro_rules! sql {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        $crate::sql::Sql::new($text, arguments![$($argument),*])
    };
}

macro_rules! arguments {
    ($($argument:expr),* $(,)?) => { vec![$($crate::sql::Argument::from($argument)),*] };
}

mod argument;
pub(crate) mod moving;
pub mod postgres;
mod seat;
pub(crate) mod snapshot;
mod sqlite;
mod statement;
mod tables;
mod writer;

use std::sync::Arc;

pub(crate) use argument::{Argument, json};
use futures_util::FutureExt;
pub use seat::{Place, Tenure};
pub(crate) use sqlite::{HISTORY_MIGRATOR, MIGRATOR};
use sqlx::{Pool, Postgres, Sqlite, Transaction};
pub(crate) use statement::{Sql, delete_in_steps, write_rows};

use crate::Result;

#[derive(Clone)]
pub struct Db(Pools);

/// A writer has one connection, so that writes queue fairly here and never spin on a lock.
#[derive(Clone)]
enum Pools {
    Sqlite { readers: Pool<Sqlite>, writer: Pool<Sqlite> },
    Postgres { readers: Pool<Postgres>, writer: Arc<writer::Writer> },
}

/// A write transaction. Dropping it rolls it back.
pub struct Tx(Open);

enum Open {
    Sqlite(Transaction<'static, Sqlite>),
    Postgres(writer::Transaction),
}

/// Where a statement runs: by itself, or inside a transaction.
pub enum On<'a> {
    Db(&'a Db),
    Tx(&'a mut Tx),
}

impl Db {
    pub async fn begin(&self) -> Result<Tx> {
        Ok(Tx(match &self.0 {
            Pools::Sqlite { writer, .. } => {
                Open::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?)
            }
            Pools::Postgres { writer, .. } => Open::Postgres(writer.begin().await?),
        }))
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.0, Pools::Postgres { .. })
    }

    /// `None` unless it is a server's on PostgreSQL.
    pub fn place(&self) -> Option<Place> {
        self.seat()?.place.get().copied()
    }

    pub fn tenure(&self) -> Tenure {
        self.seat().map_or(Tenure::Held, |seat| *seat.tenure.borrow())
    }

    pub async fn until_place_is_lost(&self) {
        match self.seat() {
            Some(seat) => drop(
                seat.tenure.subscribe().wait_for(|tenure| *tenure == Tenure::Lost).await.map(drop),
            ),
            None => std::future::pending().await,
        }
    }

    fn seat(&self) -> Option<&seat::Seat> {
        if let Pools::Postgres { writer, .. } = &self.0 { Some(&writer.seat) } else { None }
    }

    /// Tells this set of data from any other that shares a broker or an InfluxDB with it.
    pub async fn installation(&self) -> Result<String> {
        Ok(sql!("SELECT token FROM installation").one::<(String,)>(self).await?.0)
    }

    /// The product's name and version.
    pub async fn version(&self) -> Result<String> {
        let query = match self.0 {
            Pools::Sqlite { .. } => sql!("SELECT 'SQLite ' || sqlite_version()"),
            Pools::Postgres { .. } => sql!(
                "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1)"
            ),
        };
        Ok(query.one::<(String,)>(self).await?.0)
    }

    pub async fn close(&self) {
        match &self.0 {
            Pools::Sqlite { readers, writer } => tokio::join!(readers.close(), writer.close()),
            Pools::Postgres { readers, writer } => {
                let readers = postgres::within(readers.close().map(Ok)).map(drop);
                tokio::join!(readers, writer.close())
            }
        };
    }
}

impl Tx {
    /// Returns once the changes are on disk. After an error they may be there or not.
    pub async fn commit(self) -> Result<()> {
        match self.0 {
            Open::Sqlite(tx) => Ok(tx.commit().await?),
            Open::Postgres(tx) => tx.commit().await,
        }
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
