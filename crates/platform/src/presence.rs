//! Who is online: from connections, and from silence where no end of a connection is seen.

use std::collections::HashMap;

use muster_model::{DeviceId, ProductId, TenantId};
use muster_store::presence::{self, PresenceRow};
use parking_lot::Mutex;

use crate::{
    Platform, Result,
    registry::{Known, Product},
};

#[derive(Default)]
pub struct Presence(Mutex<State>);

#[derive(Default)]
struct State {
    devices: HashMap<DeviceId, Seen>,
    /// Silence before this was Muster's own: it was down, or not acknowledging.
    listening_since_ms: i64,
}

struct Seen {
    row: PresenceRow,
    product: ProductId,
    silence_limit_ms: i64,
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

    pub fn count_online(&self, tenant: Option<TenantId>) -> usize {
        let counts = |seen: &&Seen| {
            seen.row.online && tenant.is_none_or(|tenant| tenant == seen.row.tenant_id)
        };
        self.0.lock().devices.values().filter(counts).count()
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
            unsaved: true,
        };
        let before = self.presence.0.lock().devices.insert(device.id(), seen);
        let is_back = !before.is_some_and(|before| before.row.online);
        if is_back {
            self.live.touch([device.id()]);
        }
        is_back
    }

    pub(crate) fn mark_offline(&self, device: DeviceId) {
        if let Some(seen) = self.presence.0.lock().devices.get_mut(&device) {
            (seen.row.online, seen.unsaved) = (false, true);
        }
        self.live.touch([device]);
    }

    pub(crate) fn mark_silent_offline(&self) {
        let now_ms = self.clock.now_ms();
        let mut silent = Vec::new();
        let State { devices, listening_since_ms } = &mut *self.presence.0.lock();
        for seen in devices.values_mut().filter(|seen| seen.row.online) {
            if now_ms - seen.row.last_seen_ms.max(*listening_since_ms) > seen.silence_limit_ms
                && !self.broker.vouches_for(seen.row.device_id)
            {
                (seen.row.online, seen.unsaved) = (false, true);
                silent.push(seen.row.device_id);
            }
        }
        if !silent.is_empty() {
            self.live.touch(silent);
        }
    }

    pub(crate) async fn load_presence(&self) -> Result<()> {
        for row in presence::load(&self.db).await? {
            // Only a device that is online has a timer to run.
            let device = if row.online { self.registry.by_id(row.device_id).await? } else { None };
            let (product, silence_limit_ms) = device
                .map_or((0, 0), |device| (device.product.id, device.product.silence_limit_ms()));
            self.presence
                .0
                .lock()
                .devices
                .insert(row.device_id, Seen { row, product, silence_limit_ms, unsaved: false });
        }
        self.presence.restart_timers(self.clock.now_ms());
        Ok(())
    }

    pub(crate) async fn save_presence(&self) -> Result<()> {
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
