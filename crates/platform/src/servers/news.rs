//! What a follower tells the leader besides the journal: who was heard, which pages to refresh, and its counts.

use std::collections::{HashMap, HashSet};

use muster_model::{DeviceId, TenantId, time::SECOND_MS};
use serde::{Deserialize, Serialize};

use crate::{Platform, Result, metrics::Tally};

/// A report can be relayed after the news that its device has gone, although it was sent before.
const OVERTAKEN_MS: i64 = 5 * SECOND_MS;

/// It has at most one entry of each kind for a device.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct News {
    pub heard: HashMap<DeviceId, i64>,
    pub touched: HashSet<DeviceId>,
    pub messages: HashMap<TenantId, u64>,
    records: Tally,
    unknown: u64,
}

impl News {
    pub fn count(&mut self, records: &Tally, unknown: u64) {
        self.records.stored += records.stored;
        self.records.duplicate += records.duplicate;
        self.records.conflict += records.conflict;
        self.records.refused += records.refused;
        self.records.deferred += records.deferred;
        self.unknown += unknown;
    }
}

impl Platform {
    /// It does nothing on a leader.
    pub(crate) fn pass_on(&self, add: impl FnOnce(&mut News)) {
        if let Some(relay) = &self.relay {
            add(&mut relay.news.lock());
        }
    }

    pub(super) async fn take_news(&self, news: News) -> Result<()> {
        let (Some(bridge), now_ms) = (self.broker.bridge(), self.clock.now_ms()) else {
            return Ok(());
        };
        for (id, heard_ms) in &news.heard {
            let Some(device) =
                self.registry.by_id(*id).await?.filter(|device| !device.row.disabled)
            else {
                continue;
            };
            if bridge.knows_gone(*id) || self.presence.has_left_since(*id, heard_ms - OVERTAKEN_MS)
            {
                continue;
            }
            let is_back = self.mark_heard(&device, now_ms);
            if bridge.heard(*id, is_back, false) {
                self.returns.add(*id, false);
            }
            if is_back && device.row.via_id.is_some() {
                self.send_again(&device).await?;
            }
        }
        self.touch(news.touched);
        news.messages
            .into_iter()
            .for_each(|(tenant, count)| self.metrics.count_messages(tenant, count, now_ms));
        self.metrics.count_records(&news.records);
        if news.unknown > 0 {
            self.metrics.unknown.inc_by(news.unknown);
            self.live.touch_tenant(muster_store::DEFAULT_TENANT);
        }
        Ok(())
    }
}
