//! Devices that may have missed commands. Looking those up takes SQL, which no report waits for.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_broker::bridge::Bridge;
use muster_model::DeviceId;
use muster_store::commands;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Platform, Result};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// From this many on, it is cheaper to ask which devices have anything outstanding.
const MANY: usize = 16;

/// At most one entry for each registered device.
#[derive(Default)]
pub struct Returns {
    /// With whether the device asked.
    waiting: Mutex<HashMap<DeviceId, bool>>,
    added: Notify,
}

impl Returns {
    pub fn add(&self, device: DeviceId, asked: bool) {
        *self.waiting.lock().entry(device).or_default() |= asked;
        self.added.notify_one();
    }
}

impl Platform {
    pub(crate) async fn greet_returns(self: Arc<Self>, bridge: Arc<Bridge>) {
        let (mut status, mut greeted_session) = (bridge.status(), 0);
        loop {
            let session = status.borrow_and_update().session;
            let waiting = std::mem::take(&mut *self.returns.waiting.lock());
            if self.log_failure(
                "sending outstanding commands",
                self.greet(&waiting, session != greeted_session).await,
            ) {
                waiting.into_iter().for_each(|(device, asked)| self.returns.add(device, asked));
                self.returns.added.notify_one();
                self.pause(RETRY_AFTER).await;
            } else {
                greeted_session = session;
            }
            tokio::select! {
                biased;
                () = self.stopping.cancelled() => return,
                () = self.returns.added.notified() => {}
                _ = status.changed() => self.live.touch_all(),
            }
        }
    }

    /// `everyone` is for a broker that has just been reached, and was given nothing meanwhile.
    async fn greet(&self, waiting: &HashMap<DeviceId, bool>, everyone: bool) -> Result<()> {
        let mut devices = waiting.clone();
        self.updating.remind(waiting.keys().copied());
        if everyone || waiting.len() >= MANY {
            self.feed.catch_up(&self.feed.shadow).await;
            let mut outstanding = self.shadows.with_desired();
            outstanding.extend(commands::devices_with_queued_calls(&self.db).await?);
            for device in outstanding.clone() {
                outstanding.extend(
                    self.registry.by_id(device).await?.and_then(|device| device.row.via_id),
                );
            }
            devices.retain(|device, asked| *asked || outstanding.contains(device));
            for device in outstanding.into_iter().filter(|_| everyone) {
                devices.entry(device).or_default();
            }
        }
        for (device, asked) in devices {
            if let Some(device) = self.registry.by_id(device).await? {
                self.send_outstanding(&device, asked).await?;
            }
        }
        Ok(())
    }
}
