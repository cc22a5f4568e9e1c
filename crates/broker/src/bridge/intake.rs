//! The connection that devices' messages come in on.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use muster_model::{Problem, excerpt, topic::Uplink};
use rumqttc::v5::{
    AsyncClient, Event,
    mqttbytes::{
        QoS,
        v5::{Packet, Publish, SubAck, SubscribeReasonCode},
    },
};
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Accounts, Backend, Bridge, Chain, Commit, Seat, Status, connect::Connection, count_and_warn,
    events, subscriptions::OWN_REQUESTS,
};
use crate::Published;

/// How many messages may wait for their commit, and so the most that one commit can take.
pub(super) const WINDOW: u16 = 4096;
/// Mosquitto 2.0.11 ignores the window once it has a backlog, and rumqttc reads faster than it
/// acknowledges. So as many packet ids may wait as the largest queue has messages.
const WAITING_IDS: usize = 1 << 24;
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
        let mut sharing = self.sharing.subscribe();
        while !self.stopping.is_cancelled() {
            if backend.is_accepting() {
                let wants_to_share = *sharing.borrow_and_update();
                let (mut connection, is_shared) =
                    self.subscribe(is_mosquitto, wants_to_share).await?;
                let has_resumed = connection.has_session;
                let announce = || {
                    tracing::info!(
                        broker = self.settings.address(),
                        is_shared,
                        "taking messages from the broker"
                    );
                    let is_sharing = wants_to_share.then_some(is_shared);
                    self.status.send_modify(|status| {
                        *status = Status {
                            fault: None,
                            version: version.clone(),
                            session: status.session + 1,
                            is_sharing,
                            has_resumed,
                        }
                    });
                };
                self.read(&mut connection, backend, wants_to_share, announce).await?;
                if *sharing.borrow() != wants_to_share {
                    continue;
                }
                // Mosquitto keeps its news of connections for only 20 s.
                self.links.clear();
            }
            self.stopping.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
        }
        Ok(())
    }

    /// Returns with no error after a commit has failed, when it must subscribe anew, or when the bridge stops.
    async fn read(
        &self,
        connection: &mut Connection,
        backend: &Arc<dyn Backend>,
        wants_to_share: bool,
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
                    Ok(Event::Incoming(Packet::UnsubAck(_)))
                        if !matches!(self.seat, Seat::Leader { .. }) =>
                    {
                        announce()
                    }
                    Ok(_) => {}
                    // Reading on until the broker closes makes sure that it has every acknowledgement.
                    Err(_) if acknowledging.is_finished() => return Ok(()),
                    Err(cause) => return Err(cause),
                }
            }
        };
        let closing = async {
            let mut sharing = self.sharing.subscribe();
            let changed =
                async { sharing.wait_for(|wanted| *wanted != wants_to_share).await.is_ok() };
            self.stopping.run_until_cancelled(changed).await;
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
