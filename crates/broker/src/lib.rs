//! The MQTT side of Muster. It knows connections and topics; what messages mean is the
//! [`Backend`]'s business.

mod admission;
pub mod bridge;
mod claims;
mod either;
mod embedded;
mod hooks;
mod link;
mod links;
mod listeners;
mod mapped;
mod no_retention;
mod subscribers;
mod unread;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
pub use either::Broker;
pub use embedded::EmbeddedBroker;
pub use listeners::{Certificate, Listeners, Transport};
use muster_model::{
    DeviceAddress, DeviceId, Problem, ProblemKind, thingsboard::Publication, topic::Uplink,
};

/// The device behind a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub device: DeviceId,
    pub address: DeviceAddress,
}

/// How a message was published.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// QoS 1 or 2: the broker acknowledges it as soon as the backend returns.
    Acknowledged,
    /// QoS 0.
    Unacknowledged,
    /// A last will, which is no sign of life.
    Will,
}

/// What a mapping's login has published.
pub struct Published {
    pub topic: String,
    pub payload: Bytes,
    pub retain: bool,
}

/// A message for `cmd/set`, or for the topic that a device has in its place.
pub struct Offer {
    /// A connection gets each revision of a slot once, and a newer one replaces an unsent older one.
    pub slot: String,
    pub revision: u64,
    /// Sends it even if the connection has had this revision.
    pub again: bool,
    /// It or its successor is sent when the device returns, so it must not also wait in a broker.
    pub will_be_repeated: bool,
    pub payload: Bytes,
    pub expires_in_ms: Option<i64>,
    pub receipt: Receipt,
}

/// Handed back when the device's client has the message, or an external broker has it for the device.
#[derive(Debug, Clone)]
pub struct Receipt {
    pub device: DeviceId,
    pub commands: Vec<String>,
}

#[async_trait]
pub trait Backend: Send + Sync {
    async fn authenticate(
        &self,
        address: &DeviceAddress,
        password: &[u8],
    ) -> Result<DeviceId, Problem>;

    async fn authenticate_token(&self, _token: &str) -> Result<Login, Problem> {
        Err(ProblemKind::Unauthenticated.because("access tokens need the embedded broker"))
    }

    /// The device has proved who it is, and still may not connect.
    async fn turned_away(&self, _login: &Login, _reason: &str) {}

    async fn is_registered(&self, address: &DeviceAddress) -> Result<bool, Problem>;

    /// The device connected or pinged.
    async fn heard(&self, login: &Login);

    /// The device's last connection ended.
    fn gone(&self, login: &Login);

    /// A connection of the device can now receive commands, or offers of firmware.
    async fn listening(&self, login: &Login);

    /// An error means that the message was not kept: the connection is closed with no acknowledgement.
    async fn receive(
        &self,
        login: &Login,
        channel: Uplink,
        payload: Bytes,
        delivery: Delivery,
    ) -> Result<(), Problem>;

    /// The same for any other topic of a connection that logged in with a token. Returns the answer for that connection.
    async fn receive_thingsboard(
        &self,
        _login: &Login,
        _topic: &str,
        _payload: Bytes,
        _delivery: Delivery,
    ) -> Result<Option<Publication>, Problem> {
        Err(ProblemKind::Forbidden.because("ThingsBoard's topics need the embedded broker"))
    }

    /// The filters that the device is confined to, if it is a mapping's login.
    fn mapped_topics(&self, _device: DeviceId) -> Option<Arc<[String]>> {
        None
    }

    /// As [`Self::receive`], for any message of a mapping's login. One outside its topics is kept as refused.
    async fn receive_mapped(
        &self,
        _login: &Login,
        _message: &Published,
        _delivery: Delivery,
    ) -> Result<(), Problem> {
        Err(ProblemKind::Forbidden.because("the device has no mapping"))
    }

    /// The topics and payloads that a mapping's login has left for new subscribers.
    async fn retained(
        &self,
        _login: &Login,
        _filter: &str,
    ) -> Result<Vec<(String, Vec<u8>)>, Problem> {
        Ok(Vec::new())
    }

    /// The device published to a topic that it may not use, and is about to be disconnected.
    async fn trespassed(&self, login: &Login, topic: &str, payload: Bytes);

    async fn delivered(&self, receipt: Receipt);
}
