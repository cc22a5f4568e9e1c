//! One demo device: it sends its backlog, then reports and obeys.

use std::time::Duration;

use muster_model::{
    DeviceAddress, Json, JsonObject,
    command::CommandMessage,
    time::{HOUR_MS, MINUTE_MS},
    topic::{Downlink, Uplink},
};
use muster_platform::Clock;
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS};
use serde_json::json;

use super::fleet::{Kind, Member};

const REPORT_EVERY: Duration = Duration::from_secs(5);

pub async fn run(
    member: Member,
    address: DeviceAddress,
    options: MqttOptions,
    clock: Clock,
    since_ms: i64,
) {
    let (client, mut connection) = AsyncClient::new(options, 64);
    // While the device is locked out its queue fills, and like a real one it then skips reports.
    let send = |channel: Uplink, body: Json| {
        drop(client.try_publish(channel.topic(&address), QoS::AtLeastOnce, false, body.to_string()))
    };
    let mut state = member.kind.first_state();
    let until_ms = clock.now_ms() - if member.is_dead { 2 * HOUR_MS } else { 0 };
    let records: Vec<Json> = (since_ms..until_ms)
        .step_by(MINUTE_MS as usize)
        .map(|time_ms| reading(member.kind, &mut state, time_ms, MINUTE_MS))
        .collect();
    send(Uplink::Report, json!({"version": "1.0", "records": records}));
    if member.is_dead {
        // A sensor's usual last word, which shows what a refusal looks like.
        send(Uplink::Report, json!({"timestamp": until_ms, "properties": {"temperature": -127}}));
    }
    let report = |state: &mut JsonObject| {
        send(
            Uplink::Report,
            reading(member.kind, state, clock.now_ms(), REPORT_EVERY.as_millis() as i64),
        )
    };
    let mut due = tokio::time::interval_at(
        tokio::time::Instant::now() + REPORT_EVERY.mul_f64(rand::random()),
        REPORT_EVERY,
    );
    loop {
        tokio::select! {
            _ = due.tick(), if !member.is_dead => report(&mut state),
            event = connection.poll() => match event {
                Ok(Event::Incoming(Packet::PubAck(_))) if member.is_dead && connection.state.inflight() == 0 => return,
                Ok(Event::Incoming(Packet::ConnAck(_))) if !member.is_dead => drop(client.try_subscribe(Downlink::CommandSet.topic(&address), QoS::AtLeastOnce)),
                Ok(Event::Incoming(Packet::Publish(message))) => {
                    let Ok(command) = serde_json::from_slice::<CommandMessage>(&message.payload) else { continue };
                    match command.request.desired {
                        Some(desired) => state.extend(desired),
                        None => send(Uplink::CommandReply, json!({"id": command.id, "ok": true, "result": "blinking"})),
                    }
                    report(&mut state);
                }
                Ok(_) => {}
                Err(_) => tokio::time::sleep(REPORT_EVERY).await,
            },
        }
    }
}

fn reading(kind: Kind, state: &mut JsonObject, time_ms: i64, step_ms: i64) -> Json {
    let events = Vec::from_iter(kind.advance(state, time_ms, step_ms));
    json!({"timestamp": time_ms, "properties": state, "events": events})
}
