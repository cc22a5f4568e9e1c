//! Tells open pages that something changed. A signal carries no data, and signals merge.

use std::collections::HashMap;

use muster_model::{DeviceAddress, DeviceId};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Actor, Platform, Result};

#[derive(Default)]
pub struct Live {
    fleet: watch::Sender<()>,
    devices: Mutex<HashMap<DeviceId, watch::Sender<()>>>,
}

impl Live {
    pub fn touch(&self, devices: impl IntoIterator<Item = DeviceId>) {
        self.fleet.send_replace(());
        let watched = self.devices.lock();
        if !watched.is_empty() {
            devices
                .into_iter()
                .filter_map(|device| watched.get(&device))
                .for_each(|signal| signal.send_replace(()));
        }
    }
}

impl Platform {
    /// Signals each change to one device, or with no address to any.
    pub async fn watch(
        &self,
        actor: &Actor,
        address: Option<&DeviceAddress>,
    ) -> Result<watch::Receiver<()>> {
        let Some(address) = address else { return Ok(self.live.fleet.subscribe()) };
        let device = self.find_device(actor, address).await?.id();
        let mut watched = self.live.devices.lock();
        watched.retain(|_, signal| !signal.is_closed());
        Ok(watched.entry(device).or_default().subscribe())
    }
}
