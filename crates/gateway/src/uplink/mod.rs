//! The connection to Muster. It has no session: the queue is the only memory, and only a reply empties it.

mod budget;
mod trace;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use muster_model::{
    DeviceAddress,
    ack::Acknowledgement,
    queue::QueueState,
    topic::{Downlink, Uplink},
};
use rumqttc::v5::{
    AsyncClient, Event, EventLoop,
    mqttbytes::{
        QoS,
        v5::{Filter, Packet},
    },
};
use serde_json::json;
use tokio::{
    sync::{Notify, mpsc},
    time::timeout,
};

use self::{budget::Budget, trace::Trace};
use crate::{
    backoff::Backoff,
    commands::{Router, Upward},
    firmware::Depot,
    mqtt,
    queue::{Batch, Queue, Wanted},
    settings::Settings,
    status::Board,
};

const REQUESTS: usize = 512;
/// After this the disk is taken to hang, and the server is told so.
const DISK_PATIENCE: Duration = Duration::from_secs(6);
/// How soon a stream whose hold has ended is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(500);
struct Sender {
    settings: Arc<Settings>,
    queue: Queue,
    board: Board,
    trace: Trace,
    backoff: Backoff,
    serial: u64,
    /// Halves when a message fails whole, so that a slow link or one bad record is got past.
    batch_records: usize,
}

pub async fn run(
    settings: Arc<Settings>,
    queue: Queue,
    board: Board,
    mut router: Router,
    depot: Arc<Depot>,
    mut to_pass_up: mpsc::Receiver<Upward>,
) -> Result<()> {
    board.note(|status| status.link_fault = Some("not reached yet".into()));
    let (trace, address) = (Trace::start(board.clone()), &settings.server.username);
    let batch_records = settings.replay.batch_records;
    let mut sender = Sender {
        settings: settings.clone(),
        queue,
        board: board.clone(),
        trace,
        backoff: Backoff::default(),
        serial: rand::random::<u32>().into(),
        batch_records,
    };
    loop {
        let (client, events) = AsyncClient::new(settings.server.options()?, REQUESTS);
        for channels in [Downlink::BASIC, Downlink::FIRMWARE] {
            client.try_subscribe_many(
                channels.map(|channel| Filter::new(channel.topic(address), QoS::AtLeastOnce)),
            )?;
        }
        let firmware_granted = Notify::new();
        // An older server would end the connection at the first status.
        let send_firmware = async {
            firmware_granted.notified().await;
            depot.send_up(&client).await
        };
        let (replied, mut replies) = mpsc::channel(16);
        let Err(cause) = tokio::select! {
            lost = receive(events, address, &mut router, (&depot, &firmware_granted), replied) => lost,
            lost = send_firmware => lost,
            lost = sender.send_all(&client, &mut replies) => lost,
            lost = pass_up(&client, address, &mut to_pass_up) => lost,
        };
        board.note_fault("the link to the server", Some(format!("{cause:#}")), |status| {
            &mut status.link_fault
        });
        tokio::time::sleep(sender.backoff.next(settings.replay.longest_backoff())).await;
    }
}

async fn receive(
    mut events: EventLoop,
    address: &DeviceAddress,
    router: &mut Router,
    (depot, firmware_granted): (&Depot, &Notify),
    replied: mpsc::Sender<Acknowledgement>,
) -> Result<Infallible> {
    let mut is_subscribed = false;
    loop {
        match mqtt::next(&mut events).await? {
            Event::Incoming(Packet::SubAck(answer)) if !is_subscribed => {
                mqtt::check_granted(&answer)?;
                is_subscribed = true;
            }
            Event::Incoming(Packet::SubAck(answer))
                if mqtt::grants_firmware(&answer, "the server") =>
            {
                firmware_granted.notify_one()
            }
            Event::Incoming(Packet::Publish(message))
                if message.topic == Downlink::FirmwareOffer.topic(address) =>
            {
                depot.take_offer(&message.payload)
            }
            Event::Incoming(Packet::Publish(message))
                if message.topic == Downlink::Chunk.topic(address) =>
            {
                depot.take_chunk(&message.payload)
            }
            Event::Incoming(Packet::Publish(message))
                if message.topic == Downlink::CommandSet.topic(address) =>
            {
                router.route(&message, address)
            }
            Event::Incoming(Packet::Publish(message)) => {
                // One that cannot be read or kept leaves its records queued, and they are sent again.
                let _ = serde_json::from_slice(&message.payload)
                    .map(|reply| replied.try_send(reply).is_ok());
            }
            _ => {}
        }
    }
}

async fn pass_up(
    client: &AsyncClient,
    address: &DeviceAddress,
    waiting: &mut mpsc::Receiver<Upward>,
) -> Result<Infallible> {
    // A broker that does not tell Muster of subscriptions leaves it waiting for this.
    client.publish(Uplink::Online.topic(address), QoS::AtLeastOnce, false, "").await?;
    loop {
        let (channel, payload) = waiting.recv().await.context("every source has ended")?;
        client.publish(channel.topic(address), QoS::AtLeastOnce, false, payload).await?;
    }
}

impl Sender {
    async fn send_all(
        &mut self,
        client: &AsyncClient,
        replies: &mut mpsc::Receiver<Acknowledgement>,
    ) -> Result<Infallible> {
        // The first message has no records. An external broker would keep each retry for a server that is away.
        let bare = Batch::bare(self.board.read().queue);
        self.exchange(client, replies, &bare).await?;
        timeout(DISK_PATIENCE, self.queue.mark_backlog()).await.ok();
        let (mut budget, mut last_sent, mut last_records) =
            (Budget::new(&self.settings.replay), Instant::now(), None);
        loop {
            self.queue.changes.mark_unchanged();
            let wanted = if last_records.is_some() {
                budget.wanted(self.batch_records)
            } else {
                Wanted::default()
            };
            let batch = timeout(DISK_PATIENCE, self.queue.next_batch(wanted)).await.ok().flatten();
            let batch = batch.unwrap_or_else(|| Batch::bare(self.board.read().queue));
            // The server should hear soon that the queue is empty, and not at every record.
            let is_stale =
                last_records != Some(batch.state.records) && last_sent.elapsed() >= LOOK_EVERY;
            let has_news = batch.count() > 0
                || !batch.snapshots.is_empty()
                    && (last_records.is_none() || last_sent.elapsed() >= LOOK_EVERY);
            if !has_news
                && !is_stale
                && last_records.is_some()
                && last_sent.elapsed() < self.settings.replay.status_every()
            {
                timeout(budget.pause().min(LOOK_EVERY), self.queue.changes.changed()).await.ok();
                continue;
            }
            budget.spend(&batch);
            (last_sent, last_records) = (Instant::now(), Some(batch.state.records));
            let reply = self.exchange(client, replies, &batch).await;
            let failure = reply.as_ref().map_or(Some(String::new()), |reply| {
                reply.error.as_ref().map(|failure| failure.message.clone())
            });
            self.batch_records = match failure {
                Some(_) if batch.count() > 0 => (batch.count() / 2).max(1),
                _ => (self.batch_records + batch.count().div_ceil(2))
                    .min(self.settings.replay.batch_records),
            };
            let reply = reply?;
            let is_whole_failure =
                reply.error.as_ref().is_some_and(|failure| failure.retryable || batch.count() == 0);
            timeout(DISK_PATIENCE, self.queue.settle(batch, reply)).await.ok();
            match failure {
                Some(message) if is_whole_failure => bail!("the server says: {message}"),
                Some(_) => {}
                None => self.backoff = Backoff::default(),
            }
        }
    }

    async fn exchange(
        &mut self,
        client: &AsyncClient,
        replies: &mut mpsc::Receiver<Acknowledgement>,
        batch: &Batch,
    ) -> Result<Acknowledgement> {
        self.serial += 1;
        let (id, state) = (
            self.serial.to_string(),
            QueueState { earlier: self.trace.samples(), ..batch.state.clone() },
        );
        // With no `sentAt`, the server orders snapshots by their arrival, which no step of this clock can upset.
        let (losses, streams, queue) = (json!(batch.losses), json!(batch.snapshots), json!(state));
        let message = format!(
            r#"{{"version":"1.0","id":"{id}","records":[{}],"losses":{losses},"streams":{streams},"queue":{queue}}}"#,
            batch.records
        );
        let answered = async {
            client
                .publish(
                    Uplink::Report.topic(&self.settings.server.username),
                    QoS::AtLeastOnce,
                    false,
                    message,
                )
                .await
                .ok()?;
            loop {
                let reply = replies.recv().await?;
                // A message that could not be read at all is answered with no id.
                if reply.id.as_ref().map_or(
                    reply.error.as_ref().is_some_and(|failure| {
                        failure.code != "unknown_command" && failure.code != "invalid"
                    }),
                    |answered| *answered == id,
                ) {
                    return Some(reply);
                }
            }
        };
        let patience = self.settings.replay.reply_timeout();
        let reply = timeout(patience, answered)
            .await
            .ok()
            .flatten()
            .with_context(|| format!("no reply in {} s", patience.as_secs()))?;
        self.trace.clear();
        self.board.note_fault("the link to the server", None, |status| &mut status.link_fault);
        Ok(reply)
    }
}
