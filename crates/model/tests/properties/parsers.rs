//! Nothing that a device or a person sends makes a parser panic.

use jiff::tz::TimeZone;
use muster_model::{
    DeviceAddress, Json, PageQuery, Value, allowed_device_name,
    filter::Condition,
    firmware::{ChunkRequest, Status, WaveSize},
    mapping::{
        Definition, Meaning,
        pattern::{Pattern, covers},
        zigbee,
    },
    message::Message,
    rule::TimeOfDay,
    signature,
    thing::Property,
    thingsboard::{self, AttributeRequest, Sender, Topic},
    time::{self, Claim},
    topic::{Uplink, overlap},
};
use muster_testbed::{fuzz, fuzz_text};

const NOW_MS: i64 = 1_800_000_000_000;

#[test]
fn reports_and_batches() {
    let seeds = [
        r#"{"version":"1.0","id":7,"deviceId":"d","timestamp":1799999999000,"properties":{"t":21.5,"c":{"a":[1]}},"events":[{"type":"x"}]}"#,
        r#"{"id":"b","sentAt":"2027-01-15T08:00:00Z","records":[{"generation":"g","seq":1,"receivedAt":1799999999.5,"replayed":true,"timestamp":"2027-01-15 09:00:00+01:00","properties":{"t":1}}]}"#,
        r#"{"losses":[{"generation":"g","from":2,"to":9,"reason":"full","firstAt":1799999000}],"streams":[{"generation":"g","accepted":20,"queued":[[10,20]]}],"queue":{"records":11,"bytes":900,"quotaBytes":1000,"earlier":[[5,1,2]]}}"#,
    ];
    fuzz(&seeds, |payload| {
        let Ok(message) = Message::parse(payload) else { return false };
        for record in message.records.iter().flatten() {
            let (timestamp, received_at) = (record.timestamp.as_ref(), record.received_at.as_ref());
            let fixed =
                Claim { timestamp, received_at, replayed: record.replayed }.fix(NOW_MS, None);
            assert!(time::is_plausible(fixed.time_ms, NOW_MS));
            record.content_hash();
        }
        message.losses.iter().for_each(|loss| _ = loss.times(NOW_MS));
        true
    });
}

#[test]
fn times() {
    let seeds = ["2027-01-15T08:00:00.123+05:30", "2027-01-15 08:00:00", "1799999999.25"];
    fuzz_text(&seeds, |text| {
        let json = text.parse().unwrap_or_else(|_| Json::from(text));
        time::parse(&json, Some(&TimeZone::UTC)).map(time::rfc3339).is_ok()
    });
}

#[test]
fn values_against_their_properties() {
    let seeds = [
        r#"[{"type":"float","min":-40,"max":125,"scale":0.1,"offset":2},215]"#,
        r#"[{"type":"int","scale":10},"12"]"#,
        r#"[{"type":"enum","values":["on","off"]},"on"]"#,
        r#"[{"type":"bool"},1]"#,
        r#"[{"type":"json"},{"a":[1.5]}]"#,
    ];
    fuzz(&seeds, |input| {
        serde_json::from_slice(input).is_ok_and(|(property, sent): (Property, Json)| {
            let _ = property.read_desired(&sent).map(|value| property.for_device(&value, None));
            property.read(&sent, None).map(|value| property.for_device(&value, None)).is_ok()
        })
    });
}

#[test]
fn firmware_messages() {
    let seeds = [r#"{"version":"1.2"}"#, r#"{"id":"1-1","state":"downloading","percent":40}"#];
    fuzz(&seeds, |payload| Status::parse(payload).is_ok());
    fuzz(&[r#"{"id":"1-1","offset":4096,"length":1024}"#], |payload| {
        ChunkRequest::parse(payload).is_ok()
    });
}

#[test]
fn thingsboards_payloads() {
    let seeds =
        [r#"{"t":21.5}"#, r#"[{"ts":1799999999000,"values":{"t":1}},{"h":2}]"#, "{t:21,'a':true}"];
    fuzz(&seeds, |payload| thingsboard::telemetry(payload, Sender::Device, true).is_ok());
    let seeds = [r#"{"Pump A":[{"ts":1799999999000,"values":{"t":1}}],"b":{"x":2}}"#];
    fuzz(&seeds, |payload| thingsboard::telemetry(payload, Sender::Gateway, true).is_ok());
    fuzz(
        &[r#"{"id":1,"device":"Pump A","client":true,"keys":["a"],"sharedKeys":"a,b"}"#],
        |payload| {
            let _ = AttributeRequest::parse(payload);
            thingsboard::child_named(payload).is_ok_and(|child| {
                DeviceAddress::new("p", &allowed_device_name(&child.device)).is_ok()
            })
        },
    );
}

#[test]
fn cursors() {
    fuzz_text(&["1800000000000_-12"], |text| {
        PageQuery { cursor: Some(text.into()), limit: None }.position::<2>().is_ok()
    });
}

#[test]
fn topics() {
    fuzz_text(
        &["iot/thermo/d1/data/report", "v1/devices/me/rpc/response/12", "v1/gateway/+"],
        |topic| {
            let _ = (Topic::parse(topic), covers(topic, "iot/+/#"), covers("iot/+/#", topic));
            assert_eq!(overlap(topic, "v1/+/me/#"), overlap("v1/+/me/#", topic));
            Uplink::split(topic).is_some() || topic.starts_with("v1/")
        },
    );
    fuzz_text(
        &["tele/{device}/+/{property}", "zigbee2mqtt/{device+}/set", "s/{device}/#"],
        |text| {
            text.parse::<Pattern>().is_ok_and(|pattern| {
                let _ =
                    (pattern.capture(text), pattern.capture("tele/é/x/y"), pattern.topic("d", "p"));
                !pattern.filter().is_empty()
            })
        },
    );
}

#[test]
fn mappings_and_their_messages() {
    let seeds = [
        r#"[{"product":"p","readings":[{"topic":"tele/{device}/SENSOR","take":["*"],"skip":["T*e"],"time":"Time","timeFormat":"%d.%m.%Y %H:%M"}],"commands":{"POWER*":{"topic":"cmnd/{device}/{property}","payload":{"id":"{*}","on":"{value}"},"values":{"true":"ON"}}}},"tele/plug/SENSOR",{"Time":"15.01.2027 08:00","ENERGY":{"Power":[1,2]}}]"#,
        r#"[{"product":"p","readings":[{"topic":"{device}/events/rpc","when":{"method":"Notify*"},"under":"params","properties":{"t":"params.list.1"},"time":"params.ts","error":"error"}]},"s/events/rpc",{"method":"NotifyStatus","params":{"ts":1799999999.5,"list":[3]}}]"#,
        r#"[{"product":"p","readings":[{"topic":"z/{device+}","take":["*"]}],"presence":[{"topic":"z/{device+}/availability","path":"state","online":"online","offline":"offline"}]},"z/a/b/availability",{"state":"online"}]"#,
    ];
    fuzz(&seeds, |input| {
        serde_json::from_slice(input).is_ok_and(
            |(mapping, topic, sent): (Definition, String, Json)| {
                mapping.check().is_ok() && {
                    let _ = (
                        mapping.set("plug", "POWER1", &true.into()),
                        mapping.set("é", "POWER", &sent),
                    );
                    let decoded =
                        mapping.decode(&topic, sent.to_string().as_bytes(), Some(&TimeZone::UTC));
                    matches!(decoded.meaning, Meaning::Reading { .. } | Meaning::Presence(_))
                }
            },
        )
    });
    let listed = r#"[{"friendly_name":"lamp","definition":{"model":"m","vendor":"v","exposes":[{"type":"light","features":[{"type":"binary","property":"state","access":7,"value_on":"ON","value_off":"OFF"},{"type":"numeric","property":"level","access":7,"value_min":0,"value_max":254}]}]}}]"#;
    fuzz(&[listed], |payload| zigbee::devices(payload).is_ok());
}

#[test]
fn what_people_type() {
    fuzz_text(&["level >= 20.5", "mode != \"off\""], |text| {
        text.parse::<Condition>().map(|condition| condition.is_met_by(&Value::Int(3))).is_ok()
    });
    fuzz_text(&["10%", "25"], |text| text.parse::<WaveSize>().is_ok());
    fuzz_text(&["08:30"], |text| text.parse::<TimeOfDay>().is_ok());
    fuzz_text(&["thermo.d-1"], |text| text.parse::<DeviceAddress>().is_ok());
}

#[test]
fn signed_passwords() {
    let signed = signature::sign("secret", "d1", NOW_MS).unwrap_or_default();
    fuzz_text(&[&signed], |password| {
        let is_valid = signature::verify("secret", "d1", password, NOW_MS).is_ok();
        assert_eq!(is_valid, password.eq_ignore_ascii_case(&signed));
        is_valid
    });
}
