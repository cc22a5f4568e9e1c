//! Users, API keys and the audit log. This needs only the database, so the command line can use it beside a
//! running server.

mod audit;
mod invitations;
mod keys;
mod mail;
mod passwords;
mod reach;
mod sessions;
mod sign_in;
mod users;

pub(crate) use audit::differences;
use muster_store::Db;
pub use sessions::SqlSessions;
pub use sign_in::SignIn;

use crate::{Clock, Outlets};

pub struct People {
    db: Db,
    clock: Clock,
    passwords: passwords::Passwords,
    outlets: Outlets,
}

impl People {
    pub fn new(db: Db, clock: Clock) -> Self {
        Self { db, clock, passwords: Default::default(), outlets: Outlets::default() }
    }

    pub(crate) fn reached_by(self, outlets: Outlets) -> Self {
        Self { outlets, ..self }
    }

    pub async fn close(self) {
        self.db.close().await;
    }
}
