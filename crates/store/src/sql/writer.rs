//! The one connection that writes to PostgreSQL.
//!
//! A pool will not do: it waits without end for a connection whose host has vanished, and would
//! never open another.

use std::{sync::Arc, time::Duration};

use sqlx::{ConnectOptions, Connection, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::postgres::{self, Opener, within};
use crate::{Error, Result};

/// The lock makes writers take turns, as they do on SQLite. Its first key spells "must".
const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(1836413812, 1)";
const ROLL_BACK_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Writer {
    options: Arc<PgConnectOptions>,
    opener: Opener,
    connection: Arc<Mutex<Option<PgConnection>>>,
}

/// `None` once it is committed.
pub(super) struct Transaction(Option<OwnedMutexGuard<Option<PgConnection>>>);

impl Writer {
    /// Connects at once, so that a second server is refused before it does anything.
    pub async fn open(options: PgConnectOptions, opener: Opener) -> Result<Self> {
        let writer = Self { options: Arc::new(options), opener, connection: Arc::default() };
        *writer.connection.lock().await = Some(writer.connect().await?);
        Ok(writer)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let mut slot = within(async { Ok(self.connection.clone().lock_owned().await) }).await?;
        // Out of its place until it has answered, so that one that has not is dropped.
        let mut connection = match slot.take() {
            Some(mut connection) => match within(connection.execute(BEGIN)).await {
                Err(sqlx::Error::PoolTimedOut) => return Err(sqlx::Error::PoolTimedOut.into()),
                // It may only be from before a restart.
                begun => begun.ok().map(|_| connection),
            },
            None => None,
        };
        if connection.is_none() {
            within(connection.insert(self.connect().await?).execute(BEGIN)).await?;
        }
        *slot = connection;
        Ok(Transaction(Some(slot)))
    }

    pub async fn migrate(&self) -> Result<()> {
        let mut slot = self.connection.lock().await;
        Ok(sqlx::migrate!("migrations/postgres")
            .run_direct(None, slot.as_mut().ok_or_else(closed)?, false)
            .await?)
    }

    pub async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            // The server cleans up after a connection that just ends, too.
            let _ = within(connection.close()).await;
        }
    }

    async fn connect(&self) -> Result<PgConnection> {
        let mut connection = within(self.options.connect()).await?;
        within(connection.execute(postgres::SESSION)).await?;
        if self.opener == Opener::Server {
            postgres::claim(&mut connection).await?;
        }
        Ok(connection)
    }
}

fn closed() -> Error {
    sqlx::Error::PoolClosed.into()
}

impl Transaction {
    pub fn connection(&mut self) -> Result<&mut PgConnection> {
        self.0.as_mut().and_then(|slot| slot.as_mut()).ok_or_else(closed)
    }

    pub async fn commit(mut self) -> Result<()> {
        within(self.connection()?.execute("COMMIT")).await?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(mut slot) = self.0.take() else { return };
        let (Some(mut connection), Ok(runtime)) =
            (slot.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        runtime.spawn(async move {
            if let Ok(Ok(_)) =
                tokio::time::timeout(ROLL_BACK_WITHIN, connection.execute("ROLLBACK")).await
            {
                *slot = Some(connection);
            }
        });
    }
}
