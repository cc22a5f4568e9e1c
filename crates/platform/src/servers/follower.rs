use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::Problem;
use muster_store::{postgres::Opener, servers};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Entrances, LOOK_EVERY, REGISTRY_LEASE, news::News};
use crate::{Clock, DataFolder, Platform, Result, Services, Settings, external::Bridged};

const RELAY_EVERY: Duration = Duration::from_millis(100);
/// After an outage of the database, the leader gets this long to take its place again.
const COURTESY: Duration = Duration::from_secs(2);

/// A server that only commits reports, until it can lead.
pub struct Follower(Arc<Platform>);

pub(crate) struct Relay {
    slot: i64,
    pub(super) news: Mutex<News>,
    /// The last change of the registry that has been read, and when the reading began.
    changes: tokio::sync::Mutex<(i64, Option<Instant>)>,
}

impl Relay {
    pub fn new(slot: i64) -> Self {
        Self { slot, news: Mutex::default(), changes: Default::default() }
    }
}

impl Follower {
    pub async fn open(
        services: Services,
        folder: DataFolder,
        settings: Settings,
        clock: Clock,
    ) -> Result<Self> {
        let db = services.database(&folder, Opener::Follower).await?;
        let services = Services { kafka_output: None, ..services };
        let (platform, jobs) = Platform::assemble(db, services, folder, settings, clock).await?;
        platform.start_committing(jobs);
        Ok(Self(platform))
    }

    pub async fn own_host(&self) -> Result<Option<String>> {
        self.0.own_host().await
    }

    /// Works, and keeps `leader` up to date. Returns when there is no leader, or when it must join anew.
    pub async fn follow(&self, address: &str, leader: &watch::Sender<Entrances>) -> Result<()> {
        let platform = &self.0;
        let (Some(bridge), Some(relay)) = (platform.broker.bridge(), &platform.relay) else {
            return Ok(());
        };
        let look = async || {
            platform.unseat_silent().await?;
            platform.keep_registry_fresh().await?;
            Ok::<_, Problem>(servers::leadership(&platform.db).await?)
        };
        let mut has_joined = false;
        loop {
            let looked = tokio::select! {
                looked = look() => looked,
                () = platform.until_replaced() => break,
            };
            match looked {
                Ok(seen) if !seen.is_held && platform.db.tenure() == muster_store::Tenure::Held => {
                    return Ok(());
                }
                Ok(seen) if seen.is_held && seen.is_announced => {
                    if seen.http.is_none() {
                        return Err(Problem::conflict(
                            "another Muster server is using this database, and can share it only with --broker-url and --influx-url",
                        ));
                    }
                    let entrances = Entrances { http: seen.http, consumers: seen.consumers };
                    leader.send_if_modified(|known| {
                        std::mem::replace(known, entrances.clone()) != entrances
                    });
                    bridge.share(seen.is_shared);
                    if !std::mem::replace(&mut has_joined, true) {
                        // From here on, changes to the registry are noted for it.
                        servers::join(&platform.db, relay.slot, address).await?;
                        platform.load_quotas().await?;
                        platform.tasks.spawn(platform.clone().keep_relaying());
                        bridge.start(Arc::new(Bridged(platform.clone())));
                    }
                }
                looked => _ = platform.log_failure("looking for the leader", looked.map(drop)),
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        tokio::time::sleep(COURTESY).await;
        Ok(())
    }

    /// Commits what it has taken.
    pub async fn stop(self) -> Result<()> {
        let platform = self.0;
        platform.broker.stop().await;
        platform.stopping.cancel();
        platform.tasks.close();
        platform.tasks.wait().await;
        platform.history.close().await;
        platform.db.close().await;
        Ok(platform.folder.unlock()?)
    }
}

impl Platform {
    /// So that a message which is sent after a change has been answered meets that change on any server.
    pub(crate) async fn keep_registry_fresh(&self) -> Result<()> {
        let Some(relay) = &self.relay else { return Ok(()) };
        let (read, read_at) = &mut *relay.changes.lock().await;
        if read_at.is_none_or(|read_at| read_at.elapsed() >= REGISTRY_LEASE) {
            let began = Instant::now();
            Box::pin(self.read_changes(read)).await?;
            *read_at = Some(began);
        }
        Ok(())
    }

    async fn keep_relaying(self: Arc<Self>) {
        let Some(relay) = &self.relay else { return };
        let (mut unsent, mut is_running) = (News::default(), true);
        while is_running {
            is_running = self.pause(RELAY_EVERY).await;
            if unsent == News::default() {
                unsent = std::mem::take(&mut *relay.news.lock());
            }
            if unsent != News::default() {
                let sent = servers::relay(&self.db, relay.slot, &unsent).await;
                if !self.log_failure("telling the leader", sent.map_err(Problem::from)) {
                    unsent = News::default();
                }
            }
        }
    }
}
