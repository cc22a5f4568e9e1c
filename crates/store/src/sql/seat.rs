//! A server's place on a PostgreSQL that several may share: as the leader, or in a follower's slot.
//!
//! The place is an advisory lock on the one connection that the server writes with. So a server that has lost
//! it cannot write either.

use std::{sync::OnceLock, time::Duration};

use muster_model::limits;
use sqlx::PgConnection;
use tokio::sync::watch;

use super::postgres::{Opener, within};
use crate::{Error, Result};

const CLAIM_TRIES: u32 = 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Tenure {
    #[default]
    Held,
    /// The database does not answer.
    Unsure,
    /// For good: what the server has in memory may be stale.
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Leader { term: i64 },
    Follower { slot: i64 },
}

#[derive(Default)]
pub(super) struct Seat {
    pub place: OnceLock<Place>,
    pub tenure: watch::Sender<Tenure>,
}

impl Seat {
    /// For each new connection.
    pub async fn take(&self, connection: &mut PgConnection, opener: Opener) -> Result<()> {
        match (opener, self.place.get()) {
            (Opener::Tool, _) => Ok(()),
            (Opener::Server, None) => claim_lead(connection).await,
            (Opener::Follower, None) => self.claim_slot(connection).await,
            (_, Some(Place::Leader { term })) => {
                self.check_term(connection, *term).await?;
                claim_lead(connection).await?;
                self.check_term(connection, *term).await
            }
            // The leader may have taken over its session meanwhile.
            (_, Some(Place::Follower { .. })) => Err(self.lose()),
        }
    }

    /// Once the lock is held and the tables are there.
    pub async fn begin_term(&self, connection: &mut PgConnection) -> Result<()> {
        let text = "UPDATE leadership SET term = term + 1, is_announced = FALSE RETURNING term";
        let term = within(sqlx::query_scalar(text).fetch_one(connection)).await?;
        self.place.get_or_init(|| Place::Leader { term });
        Ok(())
    }

    pub fn note_answer(&self, has_answered: bool) {
        let now = if has_answered { Tenure::Held } else { Tenure::Unsure };
        self.tenure.send_if_modified(|tenure| {
            *tenure != Tenure::Lost && std::mem::replace(tenure, now) != now
        });
    }

    async fn claim_slot(&self, connection: &mut PgConnection) -> Result<()> {
        for slot in 1..limits::SERVERS {
            if try_lock(connection, slot).await? {
                self.place.get_or_init(|| Place::Follower { slot });
                return Ok(());
            }
        }
        Err(Error::service(format!(
            "{} servers are using this database, which is the most",
            limits::SERVERS
        )))
    }

    async fn check_term(&self, connection: &mut PgConnection, own: i64) -> Result<()> {
        let term: i64 =
            within(sqlx::query_scalar("SELECT term FROM leadership").fetch_one(connection)).await?;
        if term == own { Ok(()) } else { Err(self.lose()) }
    }

    fn lose(&self) -> Error {
        self.tenure.send_replace(Tenure::Lost);
        Error::service("this server has lost its place to another, and is joining anew")
    }
}

async fn try_lock(connection: &mut PgConnection, slot: i64) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT pg_try_advisory_lock(1836413812, 2 + CAST($1 AS INT))");
    Ok(within(query.bind(slot).fetch_one(connection)).await?)
}

/// Waits a little, because a server that has just been killed may still hold the lock.
async fn claim_lead(connection: &mut PgConnection) -> Result<()> {
    for _ in 0..CLAIM_TRIES {
        if try_lock(connection, 0).await? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Error::Led)
}
