//! What the broker has told of each device's connection, and what the device has been offered.
//!
//! A broker may tell nothing, so what is unknown is tried: commands are withheld only from a
//! device that is known not to hear them.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use muster_model::{DeviceId, Problem};
use parking_lot::Mutex;

use super::{Backend, events::Event};
use crate::Offer;

/// How soon a device that is heard from is sent again what may not have reached it.
const OFFER_AGAIN_AFTER: Duration = Duration::from_secs(60);
const REMEMBERED_OFFERS: usize = 4096;

#[derive(Default)]
pub struct Links {
    devices: Mutex<HashMap<DeviceId, Link>>,
    /// Only then does the lack of a subscription mean anything.
    tells_of_subscriptions: AtomicBool,
}

#[derive(Default)]
struct Link {
    connected: Option<bool>,
    subscribed: Option<bool>,
    /// The broker's time of the newest connection, where it gives one.
    since_ms: i64,
    /// The revision of each slot.
    offered: HashMap<String, u64>,
    unsure_since: Option<Instant>,
}

impl Links {
    pub(super) async fn follow(
        &self,
        device: DeviceId,
        event: Event,
        backend: &dyn Backend,
    ) -> Result<(), Problem> {
        match event {
            Event::Connected { since_ms, is_clean } => {
                let is_newest = self.change(device, |link| {
                    let subscribed = match is_clean {
                        true => {
                            self.tells_of_subscriptions.load(Ordering::Relaxed).then_some(false)
                        }
                        false => link.subscribed.filter(|subscribed| *subscribed),
                    };
                    let is_newest = since_ms >= link.since_ms;
                    if is_newest {
                        *link =
                            Link { connected: Some(true), subscribed, since_ms, ..Link::default() };
                    }
                    is_newest
                });
                if is_newest {
                    backend.connected(device).await?;
                    backend.listening(device);
                }
            }
            Event::Disconnected { since_ms } => {
                let is_newest = self.change(device, |link| {
                    let is_newest = since_ms >= link.since_ms;
                    if is_newest {
                        (link.connected, link.since_ms, link.offered) =
                            (Some(false), since_ms, HashMap::default());
                    }
                    is_newest
                });
                if is_newest {
                    backend.gone(device);
                }
            }
            Event::Subscribed { to_commands } => {
                self.tells_of_subscriptions.store(true, Ordering::Relaxed);
                if to_commands {
                    self.change(device, |link| {
                        if link.subscribed.replace(true) != Some(true) {
                            link.offered.clear();
                        }
                    });
                    backend.listening(device);
                }
            }
        }
        Ok(())
    }

    /// True if what is outstanding should be offered again.
    pub(super) fn heard(&self, device: DeviceId, is_back: bool, is_listening: bool) -> bool {
        self.change(device, |link| {
            // The news of its subscription was lost.
            let is_back = is_back
                | (is_listening && link.subscribed.take_if(|subscribed| !*subscribed).is_some());
            if link.connected == Some(false) {
                (link.connected, link.subscribed) = (None, None);
            }
            let is_due = is_back
                || link.unsure_since.is_some_and(|since| since.elapsed() >= OFFER_AGAIN_AFTER);
            if is_due {
                (link.offered, link.unsure_since) = (HashMap::default(), None);
            }
            is_due
        })
    }

    /// `None` if the offer is not to be sent. Otherwise whether the device can be taken to hear it.
    pub(super) fn take_turn(&self, device: DeviceId, offer: &Offer) -> Option<bool> {
        self.change(device, |link| {
            if link.connected == Some(false) {
                return None;
            }

            if !offer.again
                && (link.subscribed == Some(false)
                    || link.offered.get(&offer.slot).is_some_and(|had| *had >= offer.revision))
            {
                return None;
            }
            if link.offered.len() >= REMEMBERED_OFFERS {
                link.offered.clear();
            }
            link.offered.insert(offer.slot.clone(), offer.revision);
            link.unsure_since.get_or_insert_with(Instant::now);
            Some(link.subscribed == Some(true))
        })
    }

    pub(super) fn offer_again(&self, device: DeviceId) {
        self.change(device, |link| link.offered.clear());
    }

    pub fn withdraw(&self, device: DeviceId, slot: &str) {
        self.devices.lock().get_mut(&device).map(|link| link.offered.remove(slot));
    }

    pub fn is_listening(&self, device: DeviceId) -> bool {
        self.devices
            .lock()
            .get(&device)
            .is_some_and(|link| link.connected == Some(true) && link.subscribed != Some(false))
    }

    pub fn is_connected(&self, device: DeviceId) -> bool {
        self.devices.lock().get(&device).is_some_and(|link| link.connected == Some(true))
    }

    pub(super) fn is_gone(&self, device: DeviceId) -> bool {
        self.devices.lock().get(&device).is_some_and(|link| link.connected == Some(false))
    }

    pub fn count_connected(&self) -> usize {
        self.devices.lock().values().filter(|link| link.connected == Some(true)).count()
    }

    pub fn forget(&self, device: DeviceId) {
        self.devices.lock().remove(&device);
    }

    /// A broker that has crashed tells of no connection's end.
    pub(super) fn clear(&self) {
        self.devices.lock().clear();
    }

    fn change<T>(&self, device: DeviceId, change: impl FnOnce(&mut Link) -> T) -> T {
        change(self.devices.lock().entry(device).or_default())
    }
}
