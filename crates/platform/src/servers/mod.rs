//! Several servers on one stack. The leader does all that a single server does. A follower takes a share of the
//! reports from the broker, commits them to the same journal, and tells the leader what the journal does not show.
//! So nothing that must happen once has two places to happen in, and a follower that takes over simply starts as
//! after a crash.

mod follower;
mod leader;
mod news;

use std::time::Duration;

pub use follower::Follower;
pub(crate) use follower::Relay;
pub(crate) use leader::Followers;
use muster_broker::bridge::Seat;
use muster_store::{Db, Place, servers};

use crate::{Platform, Result};

/// A follower trusts its copy of the registry for this long, and the leader waits as long after changing that.
const REGISTRY_LEASE: Duration = Duration::from_millis(25);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Where the leader listens, each as `HOST:PORT`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entrances {
    pub http: Option<String>,
    pub consumers: Option<String>,
}

pub(crate) async fn seat(db: &Db) -> Result<Seat> {
    Ok(match db.place() {
        Some(Place::Follower { slot }) => Seat::Follower { slot },
        Some(Place::Leader { term }) if !servers::slots(db).await?.is_empty() => {
            Seat::Leader { term: Some(term) }
        }
        _ => Seat::Leader { term: None },
    })
}

impl Platform {
    /// Returns once another server has taken this one's place. It must then stop.
    pub async fn until_replaced(&self) {
        self.db.until_place_is_lost().await;
    }

    /// This machine's address as PostgreSQL sees it, which other servers are likely to reach.
    pub async fn own_host(&self) -> Result<Option<String>> {
        Ok(if self.db.is_postgres() { servers::own_host(&self.db).await? } else { None })
    }

    /// Forgets what has changed after `read`, and moves that on.
    async fn read_changes(&self, read: &mut i64) -> Result<()> {
        while let changes @ [.., last] = &servers::changes_after(&self.db, *read).await?[..] {
            self.registry.forget_absences();
            let mut has_tenants = false;
            for change in changes {
                match (change.device_id, &change.product_key) {
                    (_, Some(key)) => self.registry.forget_product(key),
                    // Only the leader changes these.
                    _ if self.relay.is_none() => {}
                    (Some(device), _) => self.registry.forget_device(device),
                    (None, None) => has_tenants = true,
                }
            }
            if has_tenants {
                self.load_quotas().await?;
            }
            *read = last.id;
        }
        Ok(())
    }

    async fn unseat_silent(&self) -> Result<()> {
        for slot in servers::unseat_silent(&self.db).await? {
            tracing::warn!(slot, "a server has said nothing for 15 s, and loses its place");
        }
        Ok(())
    }
}
