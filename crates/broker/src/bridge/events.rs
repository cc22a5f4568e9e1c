//! News of devices' connections: EMQX's system messages, and the lines of Mosquitto's log.
//!
//! A client chooses its id, so an event counts only where the id is the user name.

use muster_model::{DeviceAddress, topic::Downlink};
use serde::Deserialize;

const NOTICES: &str = "$SYS/broker/log/N";
const SUBSCRIPTIONS: &str = "$SYS/broker/log/M/subscribe";

pub const FILTERS: [&str; 5] = [
    NOTICES,
    SUBSCRIPTIONS,
    "$SYS/brokers/+/clients/+/connected",
    "$SYS/brokers/+/clients/+/disconnected",
    "$SYS/brokers/+/clients/+/subscribed",
];

/// `since_ms` tells a device's connections apart. It is 0 where events come in order anyway.
#[derive(Debug, PartialEq)]
pub enum Event {
    Connected { since_ms: i64, is_clean: bool },
    Disconnected { since_ms: i64 },
    Subscribed { to_commands: bool },
}

#[derive(Deserialize)]
struct EmqxEvent {
    clientid: DeviceAddress,
    username: DeviceAddress,
    #[serde(default)]
    connected_at: i64,
    #[serde(default)]
    clean_start: bool,
    #[serde(default)]
    topic: String,
}

pub fn read(topic: &str, payload: &[u8]) -> Option<(DeviceAddress, Event)> {
    match topic {
        NOTICES => read_notice(without_time(str::from_utf8(payload).ok()?)),
        SUBSCRIPTIONS => {
            let (address, rest) = without_time(str::from_utf8(payload).ok()?).split_once(' ')?;
            Some(subscribed(address.parse().ok()?, rest.split_once(' ')?.1))
        }
        _ => {
            let event = serde_json::from_slice(payload)
                .ok()
                .filter(|event: &EmqxEvent| event.clientid == event.username)?;
            match topic.rsplit('/').next()? {
                "connected" => Some((
                    event.username,
                    Event::Connected { since_ms: event.connected_at, is_clean: event.clean_start },
                )),
                "disconnected" => {
                    Some((event.username, Event::Disconnected { since_ms: event.connected_at }))
                }
                _ => Some(subscribed(event.username, &event.topic)),
            }
        }
    }
}

fn subscribed(address: DeviceAddress, filter: &str) -> (DeviceAddress, Event) {
    // One that is wider than the device's own topics is not understood, and may well match.
    let is_own = filter.starts_with(muster_model::topic::all_of(&address).trim_end_matches('#'));
    let to_commands = !is_own || Downlink::CommandSet.is_matched_by(&address, filter);
    (address, Event::Subscribed { to_commands })
}

fn without_time(line: &str) -> &str {
    let is_time = |start: &str| {
        start.starts_with(|c: char| c.is_ascii_digit()) && !start.contains('.') && start.len() <= 32
    };
    line.split_once(": ").filter(|(start, _)| is_time(start)).map_or(line, |(_, rest)| rest)
}

fn read_notice(line: &str) -> Option<(DeviceAddress, Event)> {
    if let Some(rest) = line.strip_prefix("New client connected from ") {
        let (id, details) = rest.split_once(" as ")?.1.split_once(" (")?;
        let (flags, username) = details.split_once(" u'")?;
        let event = Event::Connected { since_ms: 0, is_clean: flags.contains(" c1,") };
        return (username.strip_suffix("').")? == id).then_some((id.parse().ok()?, event));
    }
    let (id, rest) = line
        .strip_prefix("Client ")
        .or(line.strip_prefix("Socket error on client "))?
        .split_once([' ', ','])?;
    let has_ended = rest.contains("disconnect") || rest.contains("closed its connection");
    // These are about a connection that never counted, or one that a newer has replaced.
    let is_another = ["not authorised", "already connected", "taken over"]
        .iter()
        .any(|words| rest.contains(words));
    (has_ended && !is_another).then_some((id.parse().ok()?, Event::Disconnected { since_ms: 0 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(line: &str) -> Option<Event> {
        read(NOTICES, line.as_bytes()).map(|(_, event)| event)
    }

    #[test]
    fn mosquittos_log_tells_who_comes_and_goes() {
        for time in ["", "1704792012: ", "2024-01-09T09:20:12: "] {
            let line =
                format!("{time}New client connected from 10.0.0.1:5 as p.d (p2, c0, k60, u'p.d').");
            assert_eq!(notice(&line), Some(Event::Connected { since_ms: 0, is_clean: false }));
        }
        for line in [
            "Client p.d closed its connection.",
            "Client p.d has exceeded timeout, disconnecting.",
            "Client p.d disconnected: Broken pipe.",
            "Socket error on client p.d, disconnecting.",
        ] {
            assert_eq!(notice(line), Some(Event::Disconnected { since_ms: 0 }), "{line}");
        }
    }

    #[test]
    fn a_client_cannot_speak_for_a_device_by_its_choice_of_id() {
        for line in [
            "New client connected from 10.0.0.1:5 as p.d (p2, c1, k60, u'p.other').",
            "New client connected from 10.0.0.1:5 as p.d (p2, c1, k60, u'p.d'). (p2, c1, k60, u'p.other').",
            "Client p.d disconnected, not authorised.",
            "Client p.d already connected, closing old connection.",
        ] {
            assert_eq!(notice(line), None, "{line}");
        }
        assert_eq!(
            read(
                "$SYS/brokers/n/clients/p.d/connected",
                br#"{"clientid": "p.d", "username": "p.other"}"#
            ),
            None
        );
    }

    #[test]
    fn no_news_causes_a_panic() {
        for (topic, seed) in [
            (
                NOTICES,
                "1704792012: New client connected from 10.0.0.1:5 as p.d (p2, c0, k60, u'p.d').",
            ),
            (NOTICES, "Client p.d closed its connection."),
            (SUBSCRIPTIONS, "1704792012: p.d 1 iot/p/d/cmd/#"),
            (
                "$SYS/brokers/a/clients/p.d/subscribed",
                r#"{"clientid":"p.d","username":"p.d","topic":"iot/p/d/#"}"#,
            ),
        ] {
            muster_testbed::fuzz(&[seed], |payload| read(topic, payload).is_some());
        }
    }
}
