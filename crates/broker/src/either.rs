use std::sync::Arc;

use bytes::Bytes;
use muster_model::{DeviceId, topic::Downlink};

use crate::{EmbeddedBroker, Login, Offer, bridge::Bridge};

/// The broker that devices connect to.
pub enum Broker {
    Embedded(EmbeddedBroker),
    External(Arc<Bridge>),
}

impl Broker {
    pub fn bridge(&self) -> Option<&Arc<Bridge>> {
        if let Self::External(bridge) = self { Some(bridge) } else { None }
    }

    /// Sends on `data/reply`.
    pub fn reply(&self, login: &Login, payload: Bytes) {
        match self {
            Self::Embedded(broker) => broker.reply(login.device, payload),
            Self::External(bridge) => bridge.reply(login, payload),
        }
    }

    /// Sends on `cmd/set`.
    pub fn offer(&self, login: &Login, offer: &Offer) {
        match self {
            Self::Embedded(broker) => broker.offer(login.device, offer),
            Self::External(bridge) => bridge.offer(login, offer),
        }
    }

    /// Whether a connection of the device logged in with a token.
    pub fn speaks_thingsboard(&self, device: DeviceId) -> bool {
        matches!(self, Self::Embedded(broker) if broker.speaks_thingsboard(device))
    }

    /// Sends on one of ThingsBoard's topics.
    pub fn offer_on(&self, device: DeviceId, topic: &str, offer: &Offer) {
        if let Self::Embedded(broker) = self {
            broker.offer_on(device, topic, offer);
        }
    }

    /// Sends on a topic of the mapping whose login is `login`.
    pub fn offer_mapped(&self, login: DeviceId, topic: &str, offer: &Offer) {
        match self {
            Self::Embedded(broker) => broker.offer_mapped(login, topic, offer),
            Self::External(bridge) => bridge.offer_mapped(topic, offer),
        }
    }

    /// Sends an offer of firmware or a chunk, which never waits for a device that is away.
    pub fn send_firmware(&self, login: &Login, channel: Downlink, payload: Bytes) {
        match self {
            Self::Embedded(broker) => broker.send_firmware(login.device, channel, payload),
            Self::External(bridge) => bridge.send_firmware(login, channel, payload),
        }
    }

    pub fn withdraw(&self, device: DeviceId, slot: &str) {
        match self {
            Self::Embedded(broker) => broker.withdraw(device, slot),
            Self::External(bridge) => bridge.links.withdraw(device, slot),
        }
    }

    /// Whether a connection of the device itself is known to take commands.
    pub fn is_listening(&self, device: DeviceId) -> bool {
        match self {
            Self::Embedded(broker) => broker.is_listening(device),
            Self::External(bridge) => bridge.links.is_listening(device),
        }
    }

    /// An external broker ends connections when it is told of the change to their account.
    pub fn disconnect(&self, device: DeviceId) {
        match self {
            Self::Embedded(broker) => broker.disconnect(device),
            Self::External(bridge) => bridge.links.forget(device),
        }
    }

    /// Whether the broker watches the device's keep-alive where Muster cannot see it.
    pub fn vouches_for(&self, device: DeviceId) -> bool {
        self.bridge().is_some_and(|bridge| bridge.links.is_connected(device))
    }

    pub fn connections(&self) -> usize {
        match self {
            Self::Embedded(broker) => broker.connections(),
            Self::External(bridge) => bridge.links.count_connected(),
        }
    }

    pub async fn stop(&self) {
        match self {
            Self::Embedded(broker) => broker.stop().await,
            Self::External(bridge) => bridge.stop().await,
        }
    }
}
