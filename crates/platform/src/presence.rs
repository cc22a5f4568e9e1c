//! Who is online: from connections, and from silence where no end of a connection is seen.

use foldhash::HashMap;
use muster_model::{DeviceId, ProductId, TenantId, fleet::ConnectionChange};
use muster_store::presence::{self, PresenceRow};
use parking_lot::Mutex;

use crate::{
    Platform, Result,
    registry::{Known, Product},
};

const UNSAVED_CHANGES: usize = 500_000;

/// The second lock keeps changes in order on their way to SQL.
#[derive(Default)]
pub struct Presence(Mutex<State>, tokio::sync::Mutex<()>);

#[derive(Default)]
struct State {
    devices: HashMap<DeviceId, Seen>,
    /// Silence before this was Muster's own: it was down, or not acknowledging.
    listening_since_ms: i64,
    changes: Changes,
}

#[derive(Default)]
struct Changes {
    unsaved: Vec<(DeviceId, ConnectionChange)>,
    dropped: u64,
}

impl Changes {
    fn add(&mut self, device: DeviceId, timestamp: i64, online: bool, silent: bool) {
        if self.unsaved.len() < UNSAVED_CHANGES {
            self.unsaved.push((device, ConnectionChange { timestamp, online, silent }));
        } else {
            self.dropped += 1;
        }
    }
}

struct Seen {
    row: PresenceRow,
    product: ProductId,
    silence_limit_ms: i64,
    /// When it last said that it went, or its broker did.
    left_ms: i64,
    unsaved: bool,
}

impl Presence {
    /// Whether the device is online, and when it was last heard.
    pub fn of(&self, device: DeviceId) -> (bool, Option<i64>) {
        self.0
            .lock()
            .devices
            .get(&device)
            .map_or((false, None), |seen| (seen.row.online, Some(seen.row.last_seen_ms)))
    }

    pub fn has_left_since(&self, device: DeviceId, since_ms: i64) -> bool {
        self.0.lock().devices.get(&device).is_some_and(|seen| seen.left_ms >= since_ms)
    }

    pub fn count_online(&self, tenant: Option<TenantId>) -> usize {
        let counts = |seen: &&Seen| {
            seen.row.online && tenant.is_none_or(|tenant| tenant == seen.row.tenant_id)
        };
        self.0.lock().devices.values().filter(counts).count()
    }

    pub fn matching(&self, wanted: impl Fn(&PresenceRow) -> bool) -> Vec<PresenceRow> {
        self.0.lock().devices.values().map(|seen| seen.row).filter(wanted).collect()
    }

    pub fn listening_since_ms(&self) -> i64 {
        self.0.lock().listening_since_ms
    }

    pub fn restart_timers(&self, now_ms: i64) {
        self.0.lock().listening_since_ms = now_ms;
    }

    pub fn adopt_limit(&self, product: &Product) {
        let mut state = self.0.lock();
        let devices = state.devices.values_mut().filter(|seen| seen.product == product.id);
        devices.for_each(|seen| seen.silence_limit_ms = product.silence_limit_ms());
    }

    pub fn forget(&self, device: DeviceId) {
        self.0.lock().devices.remove(&device);
    }
}

impl Platform {
    /// True if the device was offline.
    pub(crate) fn mark_heard(&self, device: &Known, now_ms: i64) -> bool {
        if self.relay.is_some() {
            self.pass_on(|news| _ = news.heard.insert(device.id(), now_ms));
            return false;
        }
        let row = PresenceRow {
            device_id: device.id(),
            tenant_id: device.row.tenant_id,
            online: true,
            last_seen_ms: now_ms,
        };
        let seen = Seen {
            row,
            product: device.product.id,
            silence_limit_ms: device.product.silence_limit_ms(),
            left_ms: 0,
            unsaved: true,
        };
        let mut state = self.presence.0.lock();
        let is_back =
            !state.devices.insert(device.id(), seen).is_some_and(|before| before.row.online);
        if is_back {
            state.changes.add(device.id(), now_ms, true, false);
            drop(state);
            self.touch([device.id()]);
        }
        is_back
    }

    pub(crate) fn mark_offline(&self, device: DeviceId) {
        if let State { devices, changes, .. } = &mut *self.presence.0.lock()
            && let Some(seen) = devices.get_mut(&device).filter(|seen| seen.row.online)
        {
            changes.add(device, self.clock.now_ms(), false, false);
            (seen.row.online, seen.unsaved, seen.left_ms) = (false, true, self.clock.now_ms());
        }
        self.touch([device]);
    }

    pub(crate) fn mark_silent_offline(&self) {
        let now_ms = self.clock.now_ms();
        let mut silent = Vec::new();
        let State { devices, listening_since_ms, changes } = &mut *self.presence.0.lock();
        for seen in devices.values_mut().filter(|seen| seen.row.online) {
            if now_ms - seen.row.last_seen_ms.max(*listening_since_ms) > seen.silence_limit_ms
                && !self.broker.vouches_for(seen.row.device_id)
            {
                (seen.row.online, seen.unsaved) = (false, true);
                changes.add(seen.row.device_id, now_ms, false, true);
                silent.push(seen.row.device_id);
            }
        }
        if !silent.is_empty() {
            self.touch(silent);
        }
    }

    pub(crate) async fn load_presence(&self) -> Result<()> {
        for row in presence::load(&self.db).await? {
            // Only a device that is online has a timer to run.
            let device = if row.online { self.registry.by_id(row.device_id).await? } else { None };
            let (product, silence_limit_ms) = device
                .map_or((0, 0), |device| (device.product.id, device.product.silence_limit_ms()));
            self.presence.0.lock().devices.insert(
                row.device_id,
                Seen { row, product, silence_limit_ms, left_ms: 0, unsaved: false },
            );
        }
        self.presence.restart_timers(self.clock.now_ms());
        Ok(())
    }

    pub(crate) async fn save_connection_changes(&self) -> Result<()> {
        let _saving = self.presence.1.lock().await;
        if let changes @ 1.. = std::mem::take(&mut self.presence.0.lock().changes.dropped) {
            tracing::warn!(changes, "devices came and went faster than that could be saved");
        }
        let mut left = self.presence.0.lock().changes.unsaved.len();
        while left > 0 {
            let step = self.presence.0.lock().changes.unsaved[..left.min(4_096)].to_vec();
            presence::add_changes(&self.db, &step).await?;
            self.presence.0.lock().changes.unsaved.drain(..step.len());
            left -= step.len();
        }
        Ok(())
    }

    pub(crate) async fn save_presence(&self) -> Result<()> {
        self.save_connection_changes().await?;
        let take_unsaved = |seen: &mut Seen| std::mem::take(&mut seen.unsaved).then_some(seen.row);
        let rows: Vec<_> =
            self.presence.0.lock().devices.values_mut().filter_map(take_unsaved).collect();
        let saved = presence::save(&self.db, &rows).await;
        if saved.is_err() {
            self.presence.0.lock().devices.values_mut().for_each(|seen| seen.unsaved = true);
        }
        Ok(saved?)
    }
}
