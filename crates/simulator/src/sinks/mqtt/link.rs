//! One connection, of a device or a gateway. It sends a report again until `data/reply` has answered it.

use std::{sync::Arc, time::Duration};

use muster_model::{
    Json,
    ack::Acknowledgement,
    limits, signature,
    simulation::TwinLogin,
    topic::{Downlink, Uplink},
};
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, MqttOptions, Outgoing,
    Packet, QoS, SubscribeFilter,
};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, timeout, timeout_at},
};

use super::{Endpoint, updater::Updater};
use crate::{Dice, Letter, Message, Plan, Progress, processes::fleet::kinds, sinks::Report};

const PATIENCE: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// How long a refused login is not tried again, so that a fast run does not hammer the broker with it.
const LOCKED_OUT: Duration = Duration::from_secs(5);

pub struct Shared {
    pub endpoint: Endpoint,
    pub plan: Plan,
    pub progress: Arc<Progress>,
    pub post: mpsc::Sender<Letter>,
    pub connecting: Semaphore,
    pub in_flight: Semaphore,
}

pub struct Link {
    shared: Arc<Shared>,
    login: TwinLogin,
    first_twin: usize,
    session: Option<Session>,
    updater: Updater,
    reports: u64,
    /// Until then, a refused login is only early.
    grace_ends: Instant,
    refused_at: Option<Instant>,
}

struct Session {
    client: AsyncClient,
    events: Box<EventLoop>,
}

enum Failure {
    Refused,
    Lost(String),
}

impl From<ConnectionError> for Failure {
    fn from(error: ConnectionError) -> Self {
        use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
        match error {
            ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized) => {
                Self::Refused
            }
            other => Self::Lost(other.to_string()),
        }
    }
}

impl Link {
    pub fn new(shared: Arc<Shared>, login: TwinLogin, first_twin: usize) -> Self {
        let grace_ends = Instant::now() + shared.endpoint.grace;
        let dice = Dice::of_twin(shared.plan.seed, "updates");
        let updater = Updater::new(shared.endpoint.firmware.clone(), dice, &login, first_twin);
        Self {
            shared,
            login,
            first_twin,
            updater,
            session: None,
            reports: 0,
            grace_ends,
            refused_at: None,
        }
    }

    pub async fn serve(mut self, mut messages: mpsc::Receiver<Message>) {
        let mut report = Report::default();
        loop {
            if messages.is_empty() || report.is_full() {
                self.deliver(std::mem::take(&mut report)).await;
            }
            let Some(Message { twin, kind, mut body }) = self.next(&mut messages).await else {
                break;
            };
            let is_gateway = self.login.devices.first() != Some(&self.login.username);
            if let Some(device) =
                self.login.devices.get(twin - self.first_twin).filter(|_| is_gateway)
            {
                (body["productKey"], body["deviceId"]) =
                    (device.product_key().into(), device.name().into());
            }
            let has_disappeared = self.updater.has_disappeared(twin - self.first_twin);
            match if has_disappeared { kinds::OFF } else { kind } {
                kinds::RECORD | kinds::TWICE => report.add(kind, &body),
                kinds::REPLY => self.answer_call(&body).await,
                kinds::OFF if is_gateway => {}
                _ => {
                    self.deliver(std::mem::take(&mut report)).await;
                    self.hang_up().await;
                }
            }
        }
        self.deliver(report).await;
        self.hang_up().await;
    }

    /// Listens for commands meanwhile. A connection that is lost is made again for the next report.
    async fn next(&mut self, messages: &mut mpsc::Receiver<Message>) -> Option<Message> {
        while self.session.is_some() {
            tokio::select! {
                biased;
                message = messages.recv() => return message,
                heard = self.hear() => if heard.is_err() { self.session = None },
            }
        }
        messages.recv().await
    }

    async fn deliver(&mut self, report: Report) {
        if report.is_empty() {
            return;
        }
        let (progress, name) = (self.shared.progress.clone(), self.login.username.clone());
        while self.refused_at.is_none_or(|at| at.elapsed() > LOCKED_OUT) {
            let cause = match self.exchange(&report).await {
                Ok(Acknowledgement { error: Some(error), .. }) if error.retryable => {
                    progress.hold_up(error.message).await;
                    continue;
                }
                Ok(answer) => return report.settle(&answer, &progress),
                Err(Failure::Refused) if Instant::now() >= self.grace_ends => {
                    self.refused_at = Some(Instant::now());
                    break;
                }
                Err(Failure::Refused) => "the broker does not know the login yet".into(),
                Err(Failure::Lost(cause)) => cause,
            };
            self.session = None;
            let Endpoint { host, port, .. } = &self.shared.endpoint;
            progress.hold_up(format!("the broker at {host}:{port}, as {name}: {cause}")).await;
        }
        // As with a real device that has been disabled or deleted, the others go on.
        report.refuse(format!("the broker refuses the login of {name}"), &progress);
    }

    async fn exchange(&mut self, report: &Report) -> Result<Acknowledgement, Failure> {
        if self.session.is_none() {
            self.session = Some(self.connect().await?);
            self.updater.greet();
            self.grace_ends = Instant::now();
        }
        let shared = self.shared.clone();
        let records = report.records().min(shared.endpoint.records_in_flight.into());
        let mut turn = std::pin::pin!(shared.in_flight.acquire_many(records as u32));
        let _room = loop {
            tokio::select! {
                biased;
                room = &mut turn => break room,
                heard = self.hear() => drop(heard?),
            }
        };
        self.reports += 1;
        self.publish(Uplink::Report, report.payload(self.reports));
        let id = Some(Json::from(self.reports.to_string()));
        let answered = async {
            loop {
                if let Some(answer) = self.hear().await?.filter(|answer| answer.id == id) {
                    return Ok(answer);
                }
            }
        };
        timeout(PATIENCE, answered)
            .await
            .map_err(|_| Failure::Lost("its report is not answered".into()))?
    }

    async fn connect(&mut self) -> Result<Session, Failure> {
        let Shared { endpoint, plan, connecting, .. } = &*self.shared;
        let TwinLogin { username: address, password, secret, .. } = &self.login;
        let _turn = connecting.acquire().await;
        let signed = secret
            .as_ref()
            .and_then(|secret| signature::sign(secret, address.name(), plan.real_now_ms()));
        let mut options = MqttOptions::new(address.to_string(), &endpoint.host, endpoint.port);
        options
            .set_credentials(address.to_string(), signed.unwrap_or(password.clone()))
            .set_transport(endpoint.transport.clone())
            .set_keep_alive(KEEP_ALIVE)
            .set_inflight(16)
            .set_max_packet_size(limits::PACKET_BYTES, limits::PACKET_BYTES);
        let (client, events) = AsyncClient::new(options, 4);
        let mut events = Box::new(events);
        events.network_options.set_tcp_nodelay(true);
        events.network_options.set_connection_timeout(PATIENCE.as_secs());
        Box::pin(events.poll()).await?;
        let filters = Downlink::ALL
            .map(|channel| SubscribeFilter::new(channel.topic(address), QoS::AtLeastOnce));
        client.try_subscribe_many(filters).map_err(|cause| Failure::Lost(cause.to_string()))?;
        Ok(Session { client, events })
    }

    /// It leaves while the link listens.
    fn publish(&mut self, channel: Uplink, payload: String) {
        self.updater.outbox.push_back((channel, QoS::AtLeastOnce, payload));
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let (session, outbox) =
            (self.session.as_ref().ok_or_else(not_connected)?, &mut self.updater.outbox);
        while let Some((channel, qos, payload)) = outbox.front()
            && session
                .client
                .try_publish(channel.topic(&self.login.username), *qos, false, payload.clone())
                .is_ok()
        {
            outbox.pop_front();
        }
        Ok(())
    }

    /// Takes one packet. A command goes to its twin, and an acknowledgement to the caller.
    async fn hear(&mut self) -> Result<Option<Acknowledgement>, Failure> {
        self.flush()?;
        let next = Box::pin(self.session.as_mut().ok_or_else(not_connected)?.events.poll());
        let event = match self.updater.ask_again_at() {
            Some(at) => timeout_at(at, next).await,
            None => Ok(next.await),
        };
        let Some(event) = event.ok().transpose()? else {
            self.updater.ask();
            return Ok(None);
        };
        let Event::Incoming(Packet::Publish(message)) = event else { return Ok(None) };
        if message.topic == Downlink::Reply.topic(&self.login.username) {
            return Ok(serde_json::from_slice(&message.payload).ok());
        }
        if message.topic == Downlink::Chunk.topic(&self.login.username) {
            self.updater.take_chunk(&message.payload);
        } else if message.topic == Downlink::FirmwareOffer.topic(&self.login.username) {
            self.updater.take_offer(&message.payload);
        } else if message.topic == Downlink::CommandSet.topic(&self.login.username)
            && let Ok(body) = serde_json::from_slice::<Json>(&message.payload)
        {
            let child = self.login.devices.iter().position(|device| {
                body["productKey"] == device.product_key() && body["deviceId"] == device.name()
            });
            let is_own = self.login.devices.first() == Some(&self.login.username);
            let letter = child
                .or(is_own.then_some(0))
                .map(|place| Letter { twin: self.first_twin + place, body });
            // To wait here could be to wait for an engine that waits for this link.
            if letter.is_none_or(|letter| self.shared.post.try_send(letter).is_err()) {
                self.shared
                    .progress
                    .note_fault(format!("a command to {} reached no twin", self.login.username));
            }
        }
        Ok(None)
    }

    async fn answer_call(&mut self, reply: &Json) {
        let sent = async {
            self.publish(Uplink::CommandReply, reply.to_string());
            while self.session.as_ref().is_some_and(|session| {
                session.events.state.inflight() == 0 || !self.updater.outbox.is_empty()
            }) {
                self.hear().await?;
            }
            Ok::<_, Failure>(())
        };
        if !matches!(timeout(PATIENCE, sent).await, Ok(Ok(()))) {
            self.shared
                .progress
                .note_fault(format!("{} could not answer a call", self.login.username));
        }
    }

    async fn hang_up(&mut self) {
        let said = async {
            while !self.updater.outbox.is_empty()
                || self.session.as_ref()?.client.try_disconnect().is_err()
            {
                self.hear().await.ok()?;
            }
            let events = &mut self.session.as_mut()?.events;
            while Box::pin(events.poll()).await.ok()? != Event::Outgoing(Outgoing::Disconnect) {}
            Some(())
        };
        // The socket closes either way.
        let _ = timeout(PATIENCE, said).await;
        self.session = None;
    }
}

fn not_connected() -> Failure {
    Failure::Lost("it is not connected".into())
}
