//! Devices and gateways' sources. Each keeps a register of what it has sent, and of what it was told.

use std::{
    net::SocketAddr,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use rumqttc::{AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::site::PRODUCT;

const GENERATION: &str = "g";
const LARGEST_BATCH: u32 = 100;
/// Batches are small enough for this many to be spread over the run.
const FEWEST_MESSAGES: u32 = 100;
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// Room for a sender that catches up to give each record a millisecond of its own.
const AGE_MS: i64 = 60_000;

#[derive(Clone, Copy)]
pub struct Load {
    /// For each sender.
    pub records: u32,
    pub length: Duration,
}

pub struct Sender {
    pub name: String,
    pub route: Route,
}

pub enum Route {
    Gateway { gateway: &'static str, url: String },
    Direct { broker: SocketAddr, password: String, has_identities: bool, trusts_puback: bool },
}

/// A record's value is its place in the register.
pub struct Register {
    pub name: String,
    pub gateway: Option<&'static str>,
    pub records: Vec<Sent>,
}

pub struct Sent {
    pub time_ms: i64,
    pub identity: Option<(String, u64)>,
    pub is_acknowledged: bool,
}

impl Sender {
    pub async fn run(self, load: Load) -> Result<Register> {
        let (http, started) =
            (reqwest::Client::builder().no_proxy().timeout(ANSWER_WITHIN).build()?, Instant::now());
        let (mut records, mut acknowledged, mut connection) = (Vec::<Sent>::new(), 0, None);
        while acknowledged < load.records {
            sleep_until(
                started + load.length.mul_f64(f64::from(acknowledged) / f64::from(load.records)),
            )
            .await;
            let size = (load.records / FEWEST_MESSAGES)
                .clamp(1, LARGEST_BATCH)
                .min(load.records - acknowledged);
            let first_ms = (UNIX_EPOCH.elapsed()?.as_millis() as i64 - AGE_MS)
                .max(records.last().map_or(0, |last| last.time_ms + 1));
            let (first, has_identities) =
                (records.len(), matches!(self.route, Route::Direct { has_identities: true, .. }));
            records.extend(
                (0..size).map(|place| Sent {
                    time_ms: first_ms + i64::from(place),
                    identity: has_identities
                        .then(|| (GENERATION.into(), first as u64 + u64::from(place) + 1)),
                    is_acknowledged: false,
                }),
            );
            let batch = &mut records[first..];
            let sent =
                Value::from_iter((first..).zip(&*batch).map(|(value, sent)| sent.as_json(value)));
            match &self.route {
                Route::Gateway { url, .. } => hand_over(&http, url, sent, batch).await,
                Route::Direct { .. } => {
                    self.publish(&mut connection, json!({"id": first, "records": sent})).await?;
                    batch.iter_mut().for_each(|sent| sent.is_acknowledged = true);
                }
            }
            acknowledged += batch.iter().filter(|sent| sent.is_acknowledged).count() as u32;
        }
        let gateway =
            if let Route::Gateway { gateway, .. } = self.route { Some(gateway) } else { None };
        Ok(Register { name: self.name, gateway, records })
    }

    /// Sends it until it is acknowledged.
    async fn publish(
        &self,
        connection: &mut Option<(AsyncClient, EventLoop)>,
        message: Value,
    ) -> Result<()> {
        let Route::Direct { broker, password, trusts_puback, .. } = &self.route else {
            bail!("it has no connection")
        };
        let (username, prefix) =
            (format!("{PRODUCT}.{}", self.name), format!("iot/{PRODUCT}/{}/data", self.name));
        loop {
            let is_new = connection.is_none();
            let (client, events) = connection.get_or_insert_with(|| {
                let mut options =
                    MqttOptions::new(&username, broker.ip().to_string(), broker.port());
                options.set_credentials(&username, password).set_max_packet_size(1 << 20, 1 << 20);
                AsyncClient::new(options, 4)
            });
            if is_new {
                client.try_subscribe(format!("{prefix}/reply"), QoS::AtLeastOnce)?;
            }
            client.try_publish(
                format!("{prefix}/report"),
                QoS::AtLeastOnce,
                false,
                message.to_string(),
            )?;
            match timeout(ANSWER_WITHIN, answer(events, &message["id"], *trusts_puback)).await {
                Ok(Ok(true)) => return Ok(()),
                Ok(Err(refusal)) => return Err(refusal.context(self.name.clone())),
                _ => *connection = None,
            }
            sleep(RETRY_AFTER).await;
        }
    }
}

impl Sent {
    fn as_json(&self, value: usize) -> Value {
        let mut record = json!({"timestamp": self.time_ms, "properties": {"n": value}});
        if let Some((generation, seq)) = &self.identity {
            (record["generation"], record["seq"]) = (json!(generation), json!(seq));
        }
        record
    }
}

/// False if the connection ends first.
async fn answer(events: &mut EventLoop, id: &Value, trusts_puback: bool) -> Result<bool> {
    loop {
        match events.poll().await {
            Err(_) => return Ok(false),
            Ok(Event::Incoming(Packet::PubAck(_))) if trusts_puback => return Ok(true),
            Ok(Event::Incoming(Packet::Publish(reply))) => {
                let reply: Value =
                    serde_json::from_slice(&reply.payload).context("a reply is not JSON")?;
                let is_clean = ["rejected", "conflicts"]
                    .iter()
                    .all(|word| !reply.to_string().contains(&format!("\"{word}\":[{{")));
                ensure!(
                    is_clean && reply["error"].is_null() && reply["warnings"].is_null(),
                    "a good record was answered with {reply}"
                );
                if reply["id"] == *id && !trusts_puback {
                    return Ok(true);
                }
            }
            Ok(_) => {}
        }
    }
}

/// Only once, since the gateway would give a repeat a new identity.
async fn hand_over(http: &reqwest::Client, url: &str, records: Value, batch: &mut [Sent]) {
    let answer = async {
        http.post(url).json(&json!({"records": records})).send().await?.json::<Value>().await
    };
    let answer = answer.await.unwrap_or_default();
    for (sent, stamp) in batch.iter_mut().zip(answer["accepted"].as_array().into_iter().flatten()) {
        sent.identity = stamp["generation"].as_str().map(String::from).zip(stamp["seq"].as_u64());
        sent.is_acknowledged = true;
    }
    if batch.iter().any(|sent| !sent.is_acknowledged) {
        sleep(RETRY_AFTER).await;
    }
}
