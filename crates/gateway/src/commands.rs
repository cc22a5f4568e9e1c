//! Passes commands to children. None is ever written to disk, so none can come back after its time.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{DeviceAddress, command::CommandMessage, topic::Uplink};
use rumqttc::v5::mqttbytes::v5::Publish;
use serde_json::json;
use tokio::sync::mpsc;

use crate::clock::Clock;

const WAITING_PER_SOURCE: usize = 256;
const REMEMBERED_CALLS: usize = 1024;
const REMEMBERED_VERSIONS: usize = 20_000;

/// A message for the server that is not worth keeping on disk.
pub type Upward = (Uplink, String);

#[derive(Clone)]
pub struct Command {
    pub device: DeviceAddress,
    pub message: CommandMessage,
    pub deadline: Option<Instant>,
}

pub struct Router {
    clock: Arc<Clock>,
    upward: mpsc::Sender<Upward>,
    by_device: HashMap<DeviceAddress, mpsc::Sender<Command>>,
    /// The brokers on site, where any other child may be.
    brokers: Vec<mpsc::Sender<Command>>,
    versions: HashMap<DeviceAddress, u64>,
    calls: VecDeque<String>,
}

impl Command {
    pub fn has_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    pub fn refuse(&self, upward: &mpsc::Sender<Upward>, error: &str) {
        tracing::warn!(device = %self.device, error, "a command has failed");
        let reply = json!({"id": self.message.id, "productKey": self.device.product_key(), "deviceId": self.device.name(), "ok": false, "error": error});
        pass_up(upward, Uplink::CommandReply, reply.to_string());
    }
}

pub fn pass_up(upward: &mpsc::Sender<Upward>, channel: Uplink, payload: String) {
    if upward.try_send((channel, payload)).is_err() {
        tracing::warn!(
            channel = channel.suffix(),
            "a message for the server was dropped, as too many are waiting"
        );
    }
}

impl Router {
    pub fn new(clock: Arc<Clock>, upward: mpsc::Sender<Upward>) -> Self {
        Self {
            clock,
            upward,
            by_device: HashMap::new(),
            brokers: Vec::new(),
            versions: HashMap::new(),
            calls: VecDeque::new(),
        }
    }

    /// The commands for one device, or with `None` for all that have no source of their own.
    pub fn subscribe(&mut self, device: Option<DeviceAddress>) -> mpsc::Receiver<Command> {
        let (sender, receiver) = mpsc::channel(WAITING_PER_SOURCE);
        match device {
            Some(device) => drop(self.by_device.insert(device, sender)),
            None => self.brokers.push(sender),
        }
        receiver
    }

    pub fn route(&mut self, packet: &Publish, own: &DeviceAddress) {
        let Some(command) = self.read(packet, own) else {
            return tracing::warn!("a command could not be read");
        };
        if command.has_expired() {
            return tracing::info!(device = %command.device, "a command arrived after its time, and was dropped");
        }
        if command.message.request.desired.as_ref().is_some_and(|desired| desired.is_empty())
            || !self.is_new(&command)
        {
            return;
        }
        let sources =
            self.by_device.get(&command.device).map_or(&self.brokers[..], std::slice::from_ref);
        if sources.is_empty() {
            command.refuse(
                &self.upward,
                "the gateway has no Modbus or MQTT source that reaches this device",
            );
        } else if sources.iter().filter(|source| source.try_send(command.clone()).is_ok()).count()
            == 0
        {
            command.refuse(&self.upward, "too many commands are waiting at the gateway");
        }
    }

    fn read(&self, packet: &Publish, own: &DeviceAddress) -> Option<Command> {
        let mut message: CommandMessage = serde_json::from_slice(&packet.payload).ok()?;
        let device = match message.product_key.take().zip(message.device_id.take()) {
            Some((product_key, name)) => DeviceAddress::new(&product_key, &name).ok()?,
            None => own.clone(),
        };
        // The broker's count of seconds needs no clock. The time in the message also covers a delay on the way.
        let by_broker = packet
            .properties
            .as_ref()
            .and_then(|properties| properties.message_expiry_interval)
            .map(|seconds| Duration::from_secs(seconds.into()));
        let now = self.clock.now();
        let by_clock = message.expires_at.filter(|_| now.is_trusted).map(|expires_ms| {
            Duration::from_millis(expires_ms.saturating_sub(now.wall_ms).max(0).unsigned_abs())
        });
        let deadline = by_broker
            .into_iter()
            .chain(by_clock)
            .min()
            .and_then(|left| Instant::now().checked_add(left));
        Some(Command { device, message, deadline })
    }

    /// A desired set may be passed on again, since setting a value twice does no harm.
    fn is_new(&mut self, Command { device, message, .. }: &Command) -> bool {
        if let Some(version) = message.version {
            if self.versions.len() >= REMEMBERED_VERSIONS {
                self.versions.clear();
            }
            let newest = self.versions.entry(device.clone()).or_default();
            *newest = version.max(*newest);
            return version == *newest;
        }
        if self.calls.contains(&message.id) {
            return false;
        }
        self.calls.truncate(REMEMBERED_CALLS - 1);
        self.calls.push_front(message.id.clone());
        true
    }
}
