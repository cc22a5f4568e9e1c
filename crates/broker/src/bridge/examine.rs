//! Tries a broker as the bridge would use it, with client ids and topics that disturb no server.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_model::{
    DeviceAddress,
    topic::{Downlink, Uplink},
};
use rumqttc::v5::{
    Event,
    mqttbytes::{
        QoS,
        v5::{Filter, Packet, PubAckReason},
    },
};

use super::{Settings, connect::Connection, intake::check_granted, outlet::Outlet};

/// Ten times what Mosquitto and EMQX keep unless they are told otherwise.
pub const PROBE_MESSAGES: usize = 10_000;
const QUIET: Duration = Duration::from_secs(3);

pub struct Examination {
    pub version: Option<String>,
    pub may_subscribe: bool,
    pub may_publish: bool,
    /// Whether it may use the topics of firmware updates.
    pub may_update: bool,
    /// How many of [`PROBE_MESSAGES`] it kept for a client that was away. `None` if it could not be tried.
    pub kept: Option<usize>,
}

impl Settings {
    /// On Mosquitto this also gives Muster's user its role, as a server's start does.
    pub async fn examine(&self) -> Result<Examination> {
        let name = format!("doctor-{:08x}", rand::random::<u32>());
        let version = Outlet::open(self, &format!("muster-{name}-out"), None).await?.0.version();
        let mut sender = Connection::open(self.options(&format!("muster-{name}"))?).await?;
        let nobody = DeviceAddress::new("muster-doctor", &name)?;
        let may_publish =
            sender.publish(Downlink::BASIC.map(|channel| channel.topic(&nobody))).await?;
        let kept = self.measure_queue(&name, &mut sender).await?;
        let may_subscribe = sender.subscribe(Uplink::BASIC.map(Uplink::filter)).await?;
        let may_update =
            sender.publish(Downlink::FIRMWARE.map(|channel| channel.topic(&nobody))).await?
                && sender.subscribe(Uplink::FIRMWARE.map(Uplink::filter)).await?;
        Ok(Examination { version, may_subscribe, may_publish, may_update, kept })
    }

    async fn measure_queue(&self, name: &str, sender: &mut Connection) -> Result<Option<usize>> {
        let topic = format!("muster/doctor/{name}");
        let mut options = self.options(&format!("muster-{name}-in"))?;
        options.set_clean_start(false).set_session_expiry_interval(Some(60));
        let mut receiver = Connection::open(options.clone()).await?;
        if !receiver.subscribe([topic.clone()]).await? {
            return Ok(None);
        }
        receiver.client.try_disconnect()?;
        while receiver.next().await.is_ok() {}
        if !sender.publish(std::iter::repeat_n(topic, PROBE_MESSAGES)).await? {
            return Ok(None);
        }
        options.set_session_expiry_interval(Some(0));
        let (mut receiver, mut kept) = (Connection::open(options).await?, 0);
        while kept < PROBE_MESSAGES
            && let Ok(event) = tokio::time::timeout(QUIET, receiver.next()).await
        {
            kept += usize::from(matches!(event?, Event::Incoming(Packet::Publish(_))));
        }
        Ok(Some(kept))
    }
}

impl Connection {
    async fn subscribe(&mut self, filters: impl IntoIterator<Item = String>) -> Result<bool> {
        self.client.try_subscribe_many(
            filters.into_iter().map(|path| Filter::new(path, QoS::AtLeastOnce)),
        )?;
        loop {
            if let Event::Incoming(Packet::SubAck(answer)) = self.next().await? {
                return Ok(check_granted(&answer).is_ok());
            }
        }
    }

    /// True if the broker took an empty message for each topic.
    async fn publish(&mut self, topics: impl IntoIterator<Item = String>) -> Result<bool> {
        let (mut unanswered, mut took_all) = (0, true);
        for topic in topics {
            self.client
                .try_publish(topic, QoS::AtLeastOnce, false, "")
                .context("too much is waiting for the broker")?;
            unanswered += 1;
        }
        while unanswered > 0 {
            if let Event::Incoming(Packet::PubAck(answer)) = self.next().await? {
                took_all &= matches!(
                    answer.reason,
                    PubAckReason::Success | PubAckReason::NoMatchingSubscribers
                );
                unanswered -= 1;
            }
        }
        Ok(took_all)
    }
}
