use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use muster_broker::bridge::Bridge;
use muster_model::system::Follower;
use muster_store::servers::{self, Slot};
use parking_lot::Mutex;

use super::{Entrances, LOOK_EVERY, REGISTRY_LEASE, news::News};
use crate::{Platform, Result, external::Bridged};

const HEAR_EVERY: Duration = Duration::from_millis(50);
const PRUNE_EVERY: Duration = Duration::from_secs(5);
/// How long a request waits to learn what followers have committed.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Followers {
    state: Mutex<State>,
    heard: tokio::sync::Mutex<Heard>,
}

#[derive(Default)]
struct State {
    slots: Vec<Slot>,
    is_shared: bool,
    messages: HashMap<i64, u64>,
    /// The sessions of followers that have gone, by slot.
    draining: BTreeMap<i64, Arc<Bridge>>,
    is_stopping: bool,
}

#[derive(Default)]
struct Heard {
    began: Option<Instant>,
    change: i64,
    relay: i64,
}

impl Followers {
    pub fn describe(&self) -> Vec<Follower> {
        let state = self.state.lock();
        let follower = |Slot { slot, address, .. }: &Slot| Follower {
            address: address.clone(),
            takes_reports: state.is_shared,
            messages: state.messages.get(slot).copied().unwrap_or(0),
        };
        state.slots.iter().filter(|slot| slot.is_held && slot.is_active).map(follower).collect()
    }

    pub async fn stop_draining(&self) {
        let draining = {
            let mut state = self.state.lock();
            state.is_stopping = true;
            std::mem::take(&mut state.draining)
        };
        join_all(draining.values().map(|bridge| bridge.stop())).await;
    }

    fn are_active(&self) -> bool {
        self.state.lock().slots.iter().any(|slot| slot.is_active)
    }
}

impl Platform {
    /// Tells further servers where to pass their visitors on to, or that there can be none.
    pub async fn announce(&self, Entrances { http, consumers }: Entrances) -> Result<()> {
        if self.db.is_postgres() {
            servers::announce(&self.db, http.filter(|_| self.services.can_be_shared()), consumers)
                .await?;
        }
        Ok(())
    }

    /// Runs a request so that it sees all that followers have acknowledged, and they all that it has changed.
    pub async fn in_step_with_followers<T>(
        &self,
        is_write: bool,
        request: impl Future<Output = T>,
    ) -> T {
        if !self.followers.are_active() || self.fault().is_some() {
            return request.await;
        }
        let last_change =
            async || tokio::time::timeout(PATIENCE, self.hear_followers()).await.ok()?.ok();
        let before = last_change().await;
        let answer = request.await;
        if is_write && (before.is_none() || last_change().await != before) {
            tokio::time::sleep(REGISTRY_LEASE).await;
        }
        answer
    }

    /// Before the bridge starts: it must share from its first message if followers are already taking theirs.
    pub(crate) async fn lead_followers(self: &Arc<Self>, bridge: &Arc<Bridge>) {
        if self.db.is_postgres() {
            self.log_failure("leading followers", self.look_at_followers(bridge).await);
            self.tasks.spawn(self.clone().keep_followers(bridge.clone()));
            self.tasks.spawn(self.clone().watch_for_silence());
        }
    }

    /// Apart from all that writes, since a follower may freeze while it is its turn to.
    async fn watch_for_silence(self: Arc<Self>) {
        while self.pause(LOOK_EVERY).await {
            if self.followers.are_active()
                && let Some(outcome) = self.stopping.run_until_cancelled(self.unseat_silent()).await
            {
                self.log_failure("watching followers", outcome);
            }
        }
    }

    async fn keep_followers(self: Arc<Self>, bridge: Arc<Bridge>) {
        let (mut looked, mut pruned) = (Instant::now(), Instant::now());
        while self.pause(if self.followers.are_active() { HEAR_EVERY } else { LOOK_EVERY }).await {
            let step = async {
                if self.followers.are_active() {
                    self.hear_followers().await?;
                    if pruned.elapsed() >= PRUNE_EVERY {
                        let relay = self.followers.heard.lock().await.relay;
                        servers::prune(&self.db, relay).await?;
                        pruned = Instant::now();
                    }
                }
                if looked.elapsed() >= LOOK_EVERY {
                    looked = Instant::now();
                    self.look_at_followers(&bridge).await?;
                }
                Ok(())
            };
            if let Some(outcome) = self.stopping.run_until_cancelled(step).await {
                self.log_failure("leading followers", outcome);
            }
        }
    }

    async fn look_at_followers(self: &Arc<Self>, bridge: &Bridge) -> Result<()> {
        let slots = servers::slots(&self.db).await?;
        if slots.is_empty() {
            return Ok(());
        }
        let mut is_shared = servers::leadership(&self.db).await?.is_shared;
        // Followers subscribe only while the leader is in the group too, or each of their reports would come twice.
        if slots.iter().any(|slot| slot.is_active) {
            bridge.share(true);
            let is_sharing = bridge.status().borrow().is_sharing;
            if let Some(is_sharing) = is_sharing.filter(|is_sharing| *is_sharing != is_shared) {
                servers::set_shared(&self.db, is_sharing).await?;
                is_shared = is_sharing;
            }
        } else if !is_shared || servers::end_sharing(&self.db).await? {
            bridge.share(false);
        }
        for slot in &slots {
            self.look_after(slot, bridge).await?;
        }
        let mut state = self.followers.state.lock();
        if state.slots != slots || state.is_shared != is_shared {
            (state.slots, state.is_shared) = (slots, is_shared);
            self.live.touch_all();
        }
        Ok(())
    }

    /// A vacated session stays connected, since no broker says when a queue is empty.
    async fn look_after(self: &Arc<Self>, slot: &Slot, own: &Bridge) -> Result<()> {
        let stop_draining = async || {
            let draining = self.followers.state.lock().draining.remove(&slot.slot);
            join_all(draining.iter().map(|bridge| bridge.stop())).await;
        };
        if slot.is_held {
            stop_draining().await;
            return Ok(());
        }
        let status = {
            let mut state = self.followers.state.lock();
            if state.is_stopping {
                return Ok(());
            }
            let start = || {
                let bridge = own.for_vacated(slot.slot);
                bridge.start(Arc::new(Bridged(self.clone())));
                bridge
            };
            state.draining.entry(slot.slot).or_insert_with(start).status().borrow().clone()
        };
        let is_unsubscribed = status.fault.is_none();
        if is_unsubscribed && !status.has_resumed && !slot.is_active {
            servers::forget(&self.db, slot.slot).await?;
            stop_draining().await;
        } else if is_unsubscribed && slot.is_active {
            tracing::info!(
                address = slot.address,
                "a follower has gone, and its messages are taken here"
            );
            self.hear_followers().await?;
            servers::retire(&self.db, slot.slot).await?;
        }
        Ok(())
    }

    /// Returns the last change of the registry. Those who ask at once share a round.
    async fn hear_followers(&self) -> Result<i64> {
        let asked = Instant::now();
        let heard = &mut *self.followers.heard.lock().await;
        if heard.began.is_some_and(|began| began > asked) {
            return Ok(heard.change);
        }
        let (began, ends) = (Instant::now(), servers::ends(&self.db).await?);
        if ends.change > heard.change {
            self.read_changes(&mut heard.change).await?;
        }
        self.feed.learn_of(ends.journal);
        while heard.relay < ends.relay
            && let relays = servers::relays_after::<News>(&self.db, heard.relay).await?
            && !relays.is_empty()
        {
            for (id, slot, news) in relays {
                let messages: u64 = news.messages.values().sum();
                self.take_news(news).await?;
                *self.followers.state.lock().messages.entry(slot).or_default() += messages;
                heard.relay = id;
            }
        }
        heard.began = Some(began);
        Ok(heard.change)
    }
}
