//! A client of the broker on site, where children use the topics that they would use with Muster.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use muster_model::{
    Json,
    firmware::{ChunkRequest, Offer, Status},
    topic::{Downlink, Uplink},
};
use rumqttc::v5::{
    AsyncClient, Event, EventLoop, MqttOptions,
    mqttbytes::{
        QoS,
        v5::{Filter, Packet, Publish, PublishProperties, RetainForwardRule},
    },
};
use tokio::sync::mpsc;

use super::{Context, OnFault};
use crate::{
    backoff::Backoff,
    commands::{Command, pass_up},
    firmware::Mailbox,
    mqtt,
    reading::Reading,
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// Mosquitto 2.0.11 sends its whole backlog without waiting, and rumqttc reads faster than it acknowledges.
const WAITING_ACKS: usize = 1 << 20;

pub async fn follow(
    context: Context,
    mut options: MqttOptions,
    mut commands: mpsc::Receiver<Command>,
    offers: Arc<Mailbox<Offer>>,
) -> Result<()> {
    options
        .set_clean_start(false)
        .set_session_expiry_interval(Some(u32::MAX))
        .set_manual_acks(true)
        .set_receive_maximum(Some(64));
    let mut backoff = Backoff::default();
    loop {
        // A new client each time, so that no acknowledgement or command outlives its connection.
        let (client, events) = AsyncClient::new(options.clone(), WAITING_ACKS);
        let live_only = |channel: Uplink| Filter {
            retain_forward_rule: RetainForwardRule::Never,
            ..Filter::new(channel.filter(), QoS::AtLeastOnce)
        };
        client.try_subscribe_many(Uplink::BASIC.map(live_only))?;
        client.try_subscribe_many(Uplink::FIRMWARE.map(live_only))?;
        let requests = Mailbox::default();
        let Err(cause) = tokio::select! {
            lost = receive(&context, &client, events, &mut backoff, &requests) => lost,
            lost = send_firmware(&context, &client, &offers, &requests) => lost,
            lost = send(&client, &mut commands) => lost,
        };
        context.note_fault(Some(format!("{cause:#}")));
        tokio::time::sleep(backoff.next(LONGEST_BACKOFF)).await;
        while let Ok(command) = commands.try_recv() {
            // Desired state is asked for again on reconnecting.
            if command.message.request.method.is_some() {
                command.refuse(&context.upward, "the gateway cannot reach the broker on site");
            }
        }
    }
}

async fn receive(
    context: &Context,
    client: &AsyncClient,
    mut events: EventLoop,
    backoff: &mut Backoff,
    requests: &Mailbox<ChunkRequest>,
) -> Result<Infallible> {
    let (mut readings, mut messages, mut is_subscribed) = (Vec::new(), Vec::new(), false);
    loop {
        match mqtt::next(&mut events).await? {
            Event::Incoming(Packet::SubAck(answer)) if is_subscribed => {
                _ = mqtt::grants_firmware(&answer, "the broker on site")
            }
            Event::Incoming(Packet::SubAck(answer)) => {
                mqtt::check_granted(&answer)?;
                is_subscribed = true;
                context.note_fault(None);
                *backoff = Backoff::default();
                pass_up(&context.upward, Uplink::CommandGet, String::new());
            }
            Event::Incoming(Packet::Publish(message)) => {
                events.state.await_pingresp = false;
                readings.extend(read(context, &message, requests));
                messages.push(message);
            }
            _ => {}
        }
        if events.state.events.is_empty() && !messages.is_empty() {
            context.store(std::mem::take(&mut readings), OnFault::Wait).await?;
            messages
                .drain(..)
                .try_for_each(|message| client.try_ack(&message).ok())
                .context("the broker does not wait for acknowledgements")?;
        }
    }
}

fn read(context: &Context, message: &Publish, requests: &Mailbox<ChunkRequest>) -> Vec<Reading> {
    let topic = String::from_utf8_lossy(&message.topic);
    let now = context.clock.now();
    let Some((device, channel)) = Uplink::split(&topic) else {
        let cause = format!("no device can have the name in the topic {topic}");
        return vec![Reading::unreadable(context.gateway.clone(), &message.payload, &cause, now)];
    };
    match channel {
        Uplink::Report => {
            let readings =
                Reading::parse_all(&message.payload, Some(&device), now).and_then(|readings| {
                    let is_own = readings.iter().all(|reading| reading.device == device);
                    is_own
                        .then_some(readings)
                        .ok_or("the report names another device than its topic".into())
                });
            return readings.unwrap_or_else(|cause| {
                vec![Reading::unreadable(device, &message.payload, &cause, now)]
            });
        }
        Uplink::CommandReply => match serde_json::from_slice(&message.payload) {
            Ok(mut reply @ Json::Object(_)) => {
                (reply["productKey"], reply["deviceId"]) =
                    (device.product_key().into(), device.name().into());
                pass_up(&context.upward, Uplink::CommandReply, reply.to_string());
            }
            _ => {
                return vec![Reading::unreadable(
                    device,
                    &message.payload,
                    "a reply must be a JSON object",
                    now,
                )];
            }
        },
        Uplink::CommandGet | Uplink::Online => {
            pass_up(&context.upward, Uplink::CommandGet, String::new())
        }
        Uplink::FirmwareStatus | Uplink::ChunkRequest => {
            let taken = match channel {
                Uplink::FirmwareStatus => Status::parse(&message.payload)
                    .map(|status| context.depot.take_status(&device, status)),
                _ => ChunkRequest::parse(&message.payload)
                    .map(|request| requests.put(&device, request)),
            };
            if let Err(failure) = taken {
                return vec![Reading::unreadable(device, &message.payload, &failure.message, now)];
            }
        }
        Uplink::Offline => {}
    }
    Vec::new()
}

async fn send(client: &AsyncClient, commands: &mut mpsc::Receiver<Command>) -> Result<Infallible> {
    loop {
        let command = commands.recv().await.context("the uplink has ended")?;
        if command.has_expired() {
            continue;
        }
        let left = command
            .deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()).as_secs().max(1));
        let properties = PublishProperties {
            message_expiry_interval: left.and_then(|seconds| seconds.try_into().ok()),
            ..PublishProperties::default()
        };
        // The broker keeps no QoS 0 for a child that is away, and so cannot replay a set that has been replaced.
        let qos = if command.message.request.desired.is_some() {
            QoS::AtMostOnce
        } else {
            QoS::AtLeastOnce
        };
        client
            .publish_with_properties(
                Downlink::CommandSet.topic(&command.device),
                qos,
                false,
                serde_json::to_vec(&command.message)?,
                properties,
            )
            .await?;
    }
}

async fn send_firmware(
    context: &Context,
    client: &AsyncClient,
    offers: &Mailbox<Offer>,
    requests: &Mailbox<ChunkRequest>,
) -> Result<Infallible> {
    loop {
        let (topic, payload) = tokio::select! {
            (child, offer) = offers.next() => (Downlink::FirmwareOffer.topic(&child), Some(serde_json::to_vec(&offer)?)),
            (child, request) = requests.next() => (Downlink::Chunk.topic(&child), context.depot.read_chunk(&child, &request).await),
        };
        if let Some(payload) = payload {
            client.publish(topic, QoS::AtMostOnce, false, payload).await?;
        }
    }
}
