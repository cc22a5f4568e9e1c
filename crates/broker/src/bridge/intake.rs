//! The connection that devices' messages come in on.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use muster_model::{Problem, excerpt, topic::Uplink};
use rumqttc::{
    NetworkOptions,
    v5::{
        AsyncClient, Event,
        mqttbytes::{
            QoS,
            v5::{Filter, Packet, Publish, RetainForwardRule, SubAck, SubscribeReasonCode},
        },
    },
};
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Accounts, Backend, Bridge, Chain, Commit, Status, connect::Connection, count_and_warn, events,
};
use crate::Published;

/// How many messages may wait for their commit, and so the most that one commit can take.
const WINDOW: u16 = 4096;
/// For ever: the broker keeps the session however long Muster is away.
const SESSION_SECONDS: u32 = u32::MAX;
/// Mosquitto 2.0.11 ignores the window once it has a backlog, and rumqttc reads faster than it
/// acknowledges. So as many packet ids may wait as the largest queue has messages.
const WAITING_IDS: usize = 1 << 24;
/// Those that [`Bridge::subscribe`] makes. Mappings' follow them.
const OWN_REQUESTS: usize = 3;
const RETRY_AFTER: Duration = Duration::from_secs(1);

struct Unacknowledged {
    packet_id: u16,
    commit: Result<Option<Commit>, Problem>,
}

impl Bridge {
    /// Returns when the connection is lost, or with no error when the bridge stops.
    pub(super) async fn take_in(
        &self,
        backend: &Arc<dyn Backend>,
        version: Option<String>,
    ) -> Result<()> {
        let is_mosquitto = matches!(self.settings.accounts, Accounts::Mosquitto)
            || version.as_ref().is_some_and(|name| name.starts_with("Mosquitto"));
        let announce = || {
            tracing::info!(broker = self.settings.address(), "taking messages from the broker");
            self.status.send_modify(|status| {
                *status =
                    Status { fault: None, version: version.clone(), session: status.session + 1 }
            });
        };
        while !self.stopping.is_cancelled() {
            if backend.is_accepting() {
                let mut connection = self.subscribe(is_mosquitto).await?;
                self.read(&mut connection, backend, announce).await?;
                // Mosquitto keeps its news of connections for only 20 s.
                self.links.clear();
            }
            self.stopping.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
        }
        Ok(())
    }

    async fn subscribe(&self, is_mosquitto: bool) -> Result<Connection> {
        let mut options = self.settings.options(&format!("muster-{}-in", self.installation))?;
        options.set_clean_start(false).set_session_expiry_interval(Some(SESSION_SECONDS));
        // Nagle's algorithm stays on, which lets acknowledgements share TCP packets.
        options
            .set_manual_acks(true)
            .set_receive_maximum(Some(WINDOW))
            .set_network_options(NetworkOptions::new());
        let connection = Connection::open(options).await?;
        if !connection.has_session && self.status.borrow().session > 0 {
            tracing::warn!(
                "the broker has lost Muster's session, and with it any messages that it was keeping"
            );
        }
        let can_share = connection
            .granted
            .as_ref()
            .is_none_or(|granted| granted.shared_subscription_available != Some(0));
        // Mosquitto forgets a shared subscription when it restarts, and then drops what devices send until Muster is back.
        let is_shared = can_share && self.settings.shared.unwrap_or(!is_mosquitto);
        let spelled = |channels: &[Uplink], shared: bool| {
            let group = if shared {
                format!("$share/muster-{}/", self.installation)
            } else {
                String::new()
            };
            Vec::from_iter(channels.iter().map(|channel| format!("{group}{}", channel.filter())))
        };
        let live_only = |path: String| Filter {
            retain_forward_rule: RetainForwardRule::Never,
            ..Filter::new(path, QoS::AtLeastOnce)
        };
        // Also in a session that the broker has kept, since it may have kept only the messages.
        // Only the first request must be granted.
        for channels in [&Uplink::BASIC[..], &Uplink::FIRMWARE] {
            connection
                .client
                .try_subscribe_many(spelled(channels, is_shared).into_iter().map(live_only))?;
        }
        connection.client.try_subscribe_many(events::FILTERS.map(String::from).map(live_only))?;
        if connection.has_session && can_share {
            for filter in spelled(&Uplink::ALL, !is_shared) {
                connection.client.try_unsubscribe(filter)?;
            }
        }
        Ok(connection)
    }

    /// Returns with no error after a commit has failed, or when the bridge stops.
    async fn read(
        &self,
        connection: &mut Connection,
        backend: &Arc<dyn Backend>,
        announce: impl Fn(),
    ) -> Result<()> {
        let (waiting, in_order) = mpsc::channel(WINDOW.into());
        let acknowledging =
            AbortOnDropHandle::new(tokio::spawn(acknowledge(connection.client.clone(), in_order)));
        // Locked while a message is taken in, so that a stop cannot fall between its commit and its acknowledgement.
        let (waiting, chain) = (Mutex::new(Some(waiting)), Chain::default());
        let subscribing = self.mappings.subscribing(connection.client.clone());
        let reading = async {
            let mut answers = 0;
            loop {
                match connection.next().await {
                    Ok(Event::Incoming(Packet::Publish(message))) => {
                        // The answer to a ping may be a whole backlog away, and this shows life as well.
                        connection.events.state.await_pingresp = false;
                        let Some(waiting) = &*waiting.lock().await else { continue };
                        if !chain.is_broken() {
                            let commit = self.dispatch(&message, backend, &chain).await;
                            if commit.is_err() {
                                chain.set_broken();
                            }
                            // It fails only once the connection is being ended.
                            let _ = waiting
                                .send(Unacknowledged { packet_id: message.pkid, commit })
                                .await;
                        }
                    }
                    Ok(Event::Incoming(Packet::SubAck(answer))) => {
                        answers += 1;
                        if answers == 1 {
                            check_granted(&answer)?;
                            announce();
                        } else if answers > OWN_REQUESTS {
                            subscribing.take_answer(check_granted(&answer).is_ok());
                        }
                    }
                    Ok(_) => {}
                    // Reading on until the broker closes makes sure that it has every acknowledgement.
                    Err(_) if acknowledging.is_finished() => return Ok(()),
                    Err(cause) => return Err(cause),
                }
            }
        };
        let closing = async {
            self.stopping.cancelled().await;
            waiting.lock().await.take();
            std::future::pending().await
        };
        tokio::select! {
                   ended = reading => ended,
                   ended = subscribing.follow() => ended,
        never = closing => never,
               }
    }

    async fn dispatch(
        &self,
        message: &Publish,
        backend: &Arc<dyn Backend>,
        chain: &Chain,
    ) -> Result<Option<Commit>, Problem> {
        let topic = str::from_utf8(&message.topic).unwrap_or_default();
        let own = Uplink::split(topic);
        if own.is_none() && backend.is_mapped(topic) {
            let message = Published {
                topic: topic.into(),
                payload: message.payload.clone(),
                retain: message.retain,
            };
            return backend.accept_mapped(message, chain).await;
        } else if message.retain {
            // The broker's stored copy of a message that came when it was published.
        } else if let Some((address, channel)) = own {
            return backend.accept(address, channel, message.payload.clone(), chain).await;
        } else if !topic.starts_with('$') {
            count_and_warn(
                &self.unaddressed,
                "a message was dropped, as no device can have the name in its topic",
                &excerpt(topic),
            );
        } else if let Some((address, event)) = events::read(topic, &message.payload)
            && let Some(device) = backend.identify(&address).await?
        {
            self.links.follow(device, event, backend.as_ref()).await?;
        }
        Ok(None)
    }
}

/// Acknowledges in the order of arrival. At the first failure it disconnects, which makes the
/// broker send the rest again.
async fn acknowledge(client: AsyncClient, mut in_order: mpsc::Receiver<Unacknowledged>) {
    let (committed, mut packet_ids) = mpsc::channel(WAITING_IDS);
    let awaiting_commits = async move {
        while let Some(Unacknowledged { packet_id, commit }) = in_order.recv().await {
            if let Some(commit) = commit? {
                commit.await?;
            }
            // QoS 0 has no id, and takes no acknowledgement.
            if packet_id != 0 {
                committed.try_send(packet_id).map_err(|_| {
                    Problem::unavailable("the broker sends without waiting for acknowledgements")
                })?;
            }
        }
        Ok::<_, Problem>(())
    };
    let sending = async {
        while let Some(pkid) = packet_ids.recv().await {
            client.ack(&Publish { qos: QoS::AtLeastOnce, pkid, ..Publish::default() }).await?;
        }
        client.disconnect().await
    };
    // Sending fails only when the connection has already ended.
    if let (Err(problem), _) = tokio::join!(awaiting_commits, sending) {
        tracing::warn!(reason = %problem, "messages are left with the broker until they can be stored");
    }
}

pub(super) fn check_granted(answer: &SubAck) -> Result<()> {
    match answer
        .return_codes
        .iter()
        .find(|code| **code != SubscribeReasonCode::Success(QoS::AtLeastOnce))
    {
        Some(code) => {
            bail!("it does not let Muster subscribe to devices' topics with QoS 1: {code:?}")
        }
        None => Ok(()),
    }
}
