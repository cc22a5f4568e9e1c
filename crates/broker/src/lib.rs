//! The MQTT side of Muster. It knows connections and topics; what messages mean is the
//! [`Backend`]'s business.

pub mod bridge;
mod claims;
mod either;
mod embedded;
mod hooks;
mod links;
mod listeners;
mod no_retention;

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

/// A message for `cmd/set`.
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

    /// The device published to a topic that it may not use, and is about to be disconnected.
    async fn trespassed(&self, login: &Login, topic: &str, payload: Bytes);

    async fn delivered(&self, receipt: Receipt);
}
