//! Tells open pages that something changed. A signal carries no data, and signals merge. Each page
//! hears only of what its viewer may see, so that not even the rhythm of another's devices shows.

use std::collections::HashMap;

use muster_model::{DeviceAddress, DeviceId, TenantId};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Actor, Platform, Result};

#[derive(Default)]
pub struct Live {
    tenants: Mutex<HashMap<TenantId, watch::Sender<()>>>,
    devices: Mutex<HashMap<DeviceId, Vec<watch::Sender<()>>>>,
}

impl Live {
    /// For the state of the server itself.
    pub fn touch_all(&self) {
        self.tenants.lock().values().for_each(|signal| signal.send_replace(()));
    }

    pub fn touch_tenant(&self, tenant: TenantId) {
        self.tenants.lock().get(&tenant).into_iter().for_each(|signal| signal.send_replace(()));
    }

    pub fn watch_devices(
        &self,
        devices: impl IntoIterator<Item = DeviceId>,
    ) -> watch::Receiver<()> {
        let (signal, changes) = watch::channel(());
        let mut watched = self.devices.lock();
        watched.retain(|_, signals| {
            signals.retain(|signal| !signal.is_closed());
            !signals.is_empty()
        });
        for device in devices {
            watched.entry(device).or_default().push(signal.clone());
        }
        changes
    }
}

impl Platform {
    pub(crate) fn touch(&self, devices: impl IntoIterator<Item = DeviceId>) {
        if self.relay.is_some() {
            return self.pass_on(|news| news.touched.extend(devices));
        }
        let mut tenants = self.live.tenants.lock();
        tenants.retain(|_, signal| !signal.is_closed());
        let watched = self.live.devices.lock();
        let mut untouched = tenants.clone();
        for device in devices {
            if untouched.is_empty() && watched.is_empty() {
                return;
            }
            let tenant = (!untouched.is_empty()).then(|| self.registry.cached_tenant(device));
            let of_tenant = tenant.flatten().and_then(|tenant| untouched.remove(&tenant));
            let signals = watched.get(&device).into_iter().flatten().chain(&of_tenant);
            signals.for_each(|signal| signal.send_replace(()));
        }
    }

    /// Signals each change to one device, or with no address to any that the actor has.
    pub async fn watch(
        &self,
        actor: &Actor,
        address: Option<&DeviceAddress>,
    ) -> Result<watch::Receiver<()>> {
        Ok(match (address, &actor.reach) {
            (Some(address), _) => {
                self.live.watch_devices([self.find_device(actor, address).await?.id()])
            }
            (None, Some(reach)) => self.live.watch_devices(reach.devices.iter().copied()),
            (None, None) => self.live.tenants.lock().entry(actor.tenant).or_default().subscribe(),
        })
    }
}
