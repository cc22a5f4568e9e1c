//! The one connection that writes to PostgreSQL.
//!
//! A pool will not do: it waits without end for a connection whose host has vanished, and would
//! never open another.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use sqlx::{ConnectOptions, Connection, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    task::AbortHandle,
};

use super::{
    postgres::{self, MIGRATOR, Opener, within},
    seat::Seat,
};
use crate::{Error, Result};

/// The lock makes writers take turns, as they do on SQLite. Its first key spells "must".
const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(1836413812, 1)";
const ROLL_BACK_WITHIN: Duration = Duration::from_secs(2);

/// Other servers end a connection that has long been idle, so that a frozen server gives up its place.
const PING_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Writer {
    options: PgConnectOptions,
    opener: Opener,
    pub seat: Seat,
    connection: Arc<Mutex<Option<PgConnection>>>,
    pinging: OnceLock<AbortHandle>,
}

/// `None` once it is committed.
pub(super) struct Transaction(Option<OwnedMutexGuard<Option<PgConnection>>>);

impl Writer {
    /// Connects at once, so that a second server is refused before it does anything.
    pub async fn open(options: PgConnectOptions, opener: Opener) -> Result<Arc<Self>> {
        let (seat, connection, pinging) = Default::default();
        let writer = Arc::new(Self { options, opener, seat, connection, pinging });
        let mut connection = writer.connect().await?;
        match opener {
            Opener::Follower => postgres::check_release(&mut connection).await?,
            _ => MIGRATOR.run_direct(None, &mut connection, false).await?,
        }
        if opener == Opener::Server {
            writer.seat.begin_term(&mut connection).await?;
        }
        *writer.connection.lock().await = Some(connection);
        if opener != Opener::Tool {
            writer
                .pinging
                .get_or_init(|| tokio::spawn(keep_seat(Arc::downgrade(&writer))).abort_handle());
        }
        Ok(writer)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction(Some(self.run(BEGIN).await?)))
    }

    async fn run(&self, statement: &'static str) -> Result<OwnedMutexGuard<Option<PgConnection>>> {
        let mut slot = within(async { Ok(self.connection.clone().lock_owned().await) }).await?;
        // Out of its place until it has answered, so that one that has not is dropped.
        let mut connection = match slot.take() {
            Some(mut connection) => match within(connection.execute(statement)).await {
                Err(sqlx::Error::PoolTimedOut) => return Err(sqlx::Error::PoolTimedOut.into()),
                // It may only be from before a restart.
                begun => begun.ok().map(|_| connection),
            },
            None => None,
        };
        if connection.is_none() {
            within(connection.insert(self.connect().await?).execute(statement)).await?;
        }
        *slot = connection;
        Ok(slot)
    }

    pub async fn close(&self) {
        self.pinging.get().into_iter().for_each(AbortHandle::abort);
        if let Some(connection) = self.connection.lock().await.take() {
            // The server cleans up after a connection that just ends, too.
            let _ = within(connection.close()).await;
        }
    }

    async fn connect(&self) -> Result<PgConnection> {
        let mut connection = within(self.options.connect()).await?;
        within(connection.execute(postgres::SESSION)).await?;
        self.seat.take(&mut connection, self.opener).await?;
        Ok(connection)
    }
}

async fn keep_seat(writer: Weak<Writer>) {
    loop {
        tokio::time::sleep(PING_EVERY).await;
        let Some(writer) = writer.upgrade() else { return };
        let has_answered = writer.run("SELECT 1").await.is_ok();
        writer.seat.note_answer(has_answered);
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
