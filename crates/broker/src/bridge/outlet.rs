//! The connection that Muster publishes on. It has no session: after a break, senders repeat what
//! they had no reply to, and outstanding commands are worked out anew.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use anyhow::{Context, Error, Result, ensure};
use bytes::Bytes;
use muster_model::{Json, excerpt};
use parking_lot::Mutex;
use rumqttc::{
    Outgoing,
    v5::{
        AsyncClient, Event,
        mqttbytes::{
            QoS,
            v5::{Filter, Packet, PubAckReason, Publish, PublishProperties},
        },
    },
};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Accounts, Backend, Settings, connect::Connection, count_and_warn, mosquitto};
use crate::Receipt;

const WAITING_BYTES: usize = 32 << 20;
/// The most that a PUBLISH has besides its topic and payload.
const HEADER_BYTES: usize = 16;
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

const MOSQUITTO_VERSION: &str = "$SYS/broker/version";
const FILTERS: [&str; 4] = [
    MOSQUITTO_VERSION,
    "$SYS/broker/publish/messages/dropped",
    "$SYS/brokers/+/version",
    "$SYS/brokers/+/metrics/delivery/dropped/queue_full",
];

pub struct Outlet {
    client: AsyncClient,
    largest_packet: usize,
    state: Mutex<State>,
    /// Mosquitto answers on one topic, so questions take turns.
    asking: tokio::sync::Mutex<()>,
    refused: AtomicU64,
}

#[derive(Default)]
struct State {
    /// In the order in which rumqttc will write them, which is all that ties one to its packet id.
    waiting: VecDeque<(usize, Option<Receipt>)>,
    waiting_bytes: usize,
    in_flight: HashMap<u16, Receipt>,
    version: Option<String>,
    /// By topic, since each node of a cluster has its own.
    dropped: HashMap<Bytes, u64>,
    question: Option<(String, oneshot::Sender<Json>)>,
    has_ended: bool,
}

impl Outlet {
    /// The task ends when the connection does, with the reason.
    pub async fn open(
        settings: &Settings,
        client_id: &str,
        backend: Option<Arc<dyn Backend>>,
    ) -> Result<(Arc<Self>, AbortOnDropHandle<Error>)> {
        let opened = Self::open_once(settings, client_id, backend.clone()).await?;
        let Accounts::Mosquitto = settings.accounts else { return Ok(opened) };
        let (outlet, running) = opened;
        let [username, _] = settings.credentials();
        if mosquitto::prepare_roles(&outlet, &username).await? {
            return Ok((outlet, running));
        }
        // Mosquitto disconnects a client whose own rights change.
        Self::open_once(settings, client_id, backend).await
    }

    async fn open_once(
        settings: &Settings,
        client_id: &str,
        backend: Option<Arc<dyn Backend>>,
    ) -> Result<(Arc<Self>, AbortOnDropHandle<Error>)> {
        let mut connection = Connection::open(settings.options(client_id)?).await?;
        let largest_packet = connection
            .granted
            .as_ref()
            .and_then(|granted| granted.max_packet_size)
            .unwrap_or(u32::MAX) as usize;
        let client = connection.client.clone();
        let outlet = Arc::new(Self {
            client,
            largest_packet,
            state: Mutex::default(),
            asking: Default::default(),
            refused: 0.into(),
        });
        outlet.client.try_subscribe_many(FILTERS.map(|path| Filter::new(path, QoS::AtMostOnce)))?;
        // By the answer to a second request, the retained messages for the first have come.
        let has_plugin = matches!(settings.accounts, Accounts::Mosquitto);
        outlet.client.try_subscribe(
            if has_plugin { mosquitto::ANSWERS } else { MOSQUITTO_VERSION },
            QoS::AtLeastOnce,
        )?;
        let mut answers = 0;
        while answers < 2 {
            match connection.next().await? {
                Event::Incoming(Packet::Publish(message)) => outlet.receive(&message),
                Event::Incoming(Packet::SubAck(answer)) => {
                    answers += 1;
                    let is_refused = answers == 2
                        && has_plugin
                        && super::intake::check_granted(&answer).is_err();
                    ensure!(
                        !is_refused,
                        "Muster's user may not manage the dynamic security plugin"
                    );
                }
                _ => {}
            }
        }
        Ok((outlet.clone(), AbortOnDropHandle::new(tokio::spawn(outlet.run(connection, backend)))))
    }

    pub fn version(&self) -> Option<String> {
        self.state.lock().version.clone()
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }

    pub fn dropped(&self) -> Option<u64> {
        self.state.lock().dropped.values().copied().reduce(u64::saturating_add)
    }

    /// The receipt comes back when the broker has the message and, with QoS 1, a subscriber for it.
    pub fn publish(
        &self,
        topic: String,
        qos: QoS,
        payload: Bytes,
        expires_in_ms: Option<i64>,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let bytes = HEADER_BYTES + topic.len() + payload.len();
        ensure!(bytes <= self.largest_packet, "it is larger than the broker takes");
        let state = &mut *self.state.lock();
        ensure!(!state.has_ended, "the broker is not connected");
        ensure!(state.waiting_bytes + bytes <= WAITING_BYTES, "too much is waiting for the broker");
        let message_expiry_interval = expires_in_ms
            .and_then(|ms| u32::try_from(ms.max(1).unsigned_abs().div_ceil(1000)).ok());
        let properties =
            PublishProperties { message_expiry_interval, ..PublishProperties::default() };
        self.client
            .try_publish_with_properties(topic, qos, false, payload, properties)
            .ok()
            .context("too much is waiting for the broker")?;
        state.waiting.push_back((bytes, receipt));
        state.waiting_bytes += bytes;
        Ok(())
    }

    /// Publishes `question`, and returns the answer on Mosquitto's control topic that holds `mark`.
    pub async fn ask(&self, topic: &str, question: &Json, mark: String) -> Result<Json> {
        let _turn = self.asking.lock().await;
        let (answered, answer) = oneshot::channel();
        self.state.lock().question = Some((mark, answered));
        self.publish(topic.into(), QoS::AtLeastOnce, question.to_string().into(), None, None)?;
        let answer = tokio::time::timeout(ANSWER_WITHIN, answer).await.ok().and_then(Result::ok);
        answer.context("the dynamic security plugin does not answer")
    }

    /// After all that is waiting.
    pub fn close(&self) {
        // It fails only when the connection has already ended.
        let _ = self.client.try_disconnect();
    }

    async fn run(
        self: Arc<Self>,
        mut connection: Connection,
        backend: Option<Arc<dyn Backend>>,
    ) -> Error {
        loop {
            let receipt = match connection.next().await {
                Ok(event) => self.follow(event),
                Err(cause) => {
                    let state = &mut *self.state.lock();
                    (state.question, state.has_ended) = (None, true);
                    return cause;
                }
            };
            if let (Some(receipt), Some(backend)) = (receipt, &backend) {
                backend.delivered(receipt).await;
            }
        }
    }

    fn follow(&self, event: Event) -> Option<Receipt> {
        match event {
            Event::Outgoing(Outgoing::Publish(packet_id)) => {
                let state = &mut *self.state.lock();
                let (bytes, receipt) = state.waiting.pop_front()?;
                state.waiting_bytes -= bytes;
                if packet_id == 0 {
                    return receipt;
                }
                state.in_flight.insert(packet_id, receipt?);
            }
            Event::Incoming(Packet::PubAck(answer)) => {
                let receipt = self.state.lock().in_flight.remove(&answer.pkid);
                match answer.reason {
                    PubAckReason::Success => return receipt,
                    PubAckReason::NoMatchingSubscribers => {}
                    reason => count_and_warn(
                        &self.refused,
                        "the broker refused a message from Muster",
                        &format!("{reason:?}"),
                    ),
                }
            }
            Event::Incoming(Packet::Publish(message)) => self.receive(&message),
            _ => {}
        }
        None
    }

    fn receive(&self, message: &Publish) {
        let (state, text) = (&mut *self.state.lock(), String::from_utf8_lossy(&message.payload));
        if message.topic == mosquitto::ANSWERS {
            if let Some((_, answered)) =
                state.question.take_if(|(mark, _)| text.contains(mark.as_str()))
            {
                // Whoever asked may have stopped waiting.
                let _ = answered.send(serde_json::from_str(&text).unwrap_or_default());
            }
        } else if message.topic.ends_with(b"/version") {
            let name = if message.topic == MOSQUITTO_VERSION { "Mosquitto" } else { "EMQX" };
            state.version = Some(format!(
                "{name} {}",
                excerpt(text.rsplit(' ').next().unwrap_or_default()).trim_matches('"')
            ));
        } else if let Ok(count) = text.trim().parse() {
            state.dropped.insert(message.topic.clone(), count);
        }
    }
}
