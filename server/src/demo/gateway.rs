//! The demo's gateway. It has just come back from an outage that overfilled its queue, and drains as you watch.

use std::{collections::VecDeque, net::SocketAddr, time::Duration};

use anyhow::Result;
use muster_model::{
    Json,
    queue::QueueState,
    simulation::TwinLogin,
    time::{HOUR_MS, MINUTE_MS, SECOND_MS},
    topic::Uplink,
};
use muster_platform::Clock;
use muster_simulator::{
    Dice, Plan, Process,
    processes::{
        Fleet,
        fleet::{Device, Told},
    },
};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS};
use serde_json::json;

use super::fleet::{self, CHILD};

const OUTAGE_MS: i64 = 8 * HOUR_MS;
const READ_EVERY_MS: i64 = 5 * SECOND_MS;
const ROOM: usize = 5_400;
const RECORD_BYTES: u64 = 256;
const REPLAYED_A_SECOND: usize = 30;

struct Queue {
    generation: String,
    tank: Device,
    plan: Plan,
    accepted: u64,
    next_ms: i64,
    records: VecDeque<Json>,
    /// The first and the last that were dropped and not yet declared.
    dropped: Option<[Json; 2]>,
    outage: Vec<(i64, u64)>,
}

/// The outage began at `since_ms`, or eight hours ago.
pub async fn run(login: TwinLogin, broker: SocketAddr, clock: Clock, since_ms: i64) -> Result<()> {
    let (address, next_ms) = (login.username, since_ms.max(clock.now_ms() - OUTAGE_MS));
    let mut options = MqttOptions::new(address.to_string(), broker.ip().to_string(), broker.port());
    options
        .set_credentials(address.to_string(), login.password)
        .set_max_packet_size(1 << 20, 1 << 20);
    let setup = fleet::setup(next_ms, next_ms + OUTAGE_MS, 5, &clock)?;
    let (client, mut connection) = AsyncClient::new(options, 8);
    let mut queue = Queue {
        generation: format!("g{:08x}", rand::random::<u32>()),
        tank: Fleet::new(&setup)?.profile(&CHILD.twin(), Dice::of_twin(1, CHILD.name))?,
        plan: setup.plan,
        accepted: 0,
        next_ms,
        records: VecDeque::new(),
        dropped: None,
        outage: Vec::new(),
    };
    let (mut due, mut in_flight) = (tokio::time::interval(Duration::from_secs(1)), None);
    loop {
        tokio::select! {
            _ = due.tick(), if in_flight.is_none() => {
                queue.collect(clock.now_ms());
                let (message, count) = queue.message(clock.now_ms());
                let sent = client.try_publish(Uplink::Report.topic(&address), QoS::AtLeastOnce, false, message.to_string());
                in_flight = sent.ok().map(|()| count);
            }
            event = connection.poll() => match event {
                // On the embedded broker this follows the commit.
                Ok(Event::Incoming(Packet::PubAck(_))) => queue.settle(in_flight.take().unwrap_or(0)),
                Ok(_) => {}
                Err(_) => {
                    in_flight = None;
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            },
        }
    }
}

impl Queue {
    fn named(&self, mut item: Json) -> Json {
        (item["productKey"], item["deviceId"]) = (CHILD.product_key.into(), CHILD.name.into());
        item["generation"] = self.generation.as_str().into();
        item
    }

    fn collect(&mut self, now_ms: i64) {
        while self.next_ms <= now_ms {
            self.accepted += 1;
            let properties = json!({"level": self.tank.properties(&Told::default(), &self.plan, self.next_ms)["level"]});
            self.records.push_back(self.named(
                json!({"seq": self.accepted, "timestamp": self.next_ms, "properties": properties}),
            ));
            if self.records.len() > ROOM
                && let Some(oldest) = self.records.pop_front()
            {
                let first = self.dropped.take().map_or_else(|| oldest.clone(), |[first, _]| first);
                self.dropped = Some([first, oldest]);
            }
            if self.accepted % 60 == 1 && self.next_ms < now_ms - MINUTE_MS {
                self.outage.push((self.next_ms, self.records.len() as u64));
            }
            self.next_ms += READ_EVERY_MS;
        }
    }

    /// With the number of records in it.
    fn message(&self, now_ms: i64) -> (Json, usize) {
        let (records, oldest) =
            (Vec::from_iter(self.records.iter().take(REPLAYED_A_SECOND)), self.records.front());
        let loss = self.dropped.as_ref().map(|[first, last]| {
            let (first_ms, last_ms) = (&first["timestamp"], &last["timestamp"]);
            self.named(json!({"from": first["seq"], "to": last["seq"], "firstAt": first_ms, "lastAt": last_ms, "reason": "overflow: the oldest was dropped"}))
        });
        let queued = oldest.map(|oldest| json!([oldest["seq"], self.accepted]));
        let queue = QueueState {
            records: self.records.len() as u64,
            bytes: self.records.len() as u64 * RECORD_BYTES,
            quota_bytes: ROOM as u64 * RECORD_BYTES,
            oldest_age_ms: oldest
                .and_then(|oldest| oldest["timestamp"].as_i64())
                .map_or(0, |time_ms| now_ms.abs_diff(time_ms)),

            // Its queue is in memory, so what an earlier demo left in it shows as unexplained.
            generations: Some(vec![self.generation.clone()]),
            earlier: self
                .outage
                .iter()
                .map(|(time_ms, held)| [now_ms.abs_diff(*time_ms), *held, held * RECORD_BYTES])
                .collect(),
            ..QueueState::default()
        };
        let stream = self.named(json!({"accepted": self.accepted, "queued": queued.as_slice()}));
        (
            json!({"version": "1.0", "records": records, "losses": loss.as_slice(), "streams": [stream], "queue": queue}),
            records.len(),
        )
    }

    fn settle(&mut self, count: usize) {
        self.records.drain(..count.min(self.records.len()));
        (self.dropped, self.outage) = (None, Vec::new());
    }
}
