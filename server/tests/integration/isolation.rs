//! A device cannot read, publish or set a will as another.

use rmqtt_codec::types::QoS;

use crate::harness::*;

async fn victim_and_intruder() -> (TestApp, Login, Login) {
    let (app, victim) = TestApp::with_device().await;
    // Its name begins with the victim's, which a comparison of prefixes would miss.
    let intruder = app.add_device(json!({"name": "d10"})).await;
    (app, victim, intruder)
}

#[tokio::test]
async fn a_device_cannot_read_anothers_topics() {
    let (app, victim, intruder) = victim_and_intruder().await;
    let mut spy = app.connect(&intruder).await;
    for filter in [
        "#",
        "iot/#",
        "iot/thermo/+/cmd/set",
        "iot/thermo/d1/cmd/set",
        "iot/thermo/d1/data/report",
        "iot/thermo/d1/#",
        "$SYS/#",
        "$share/g/iot/thermo/d1/#",
    ] {
        assert!(!spy.subscribe(filter).await, "{filter}");
    }
    let mut device = app.connect(&victim).await;
    app.api.desire(D1, json!({"valve": "open"})).await;
    device.command().await;
    device.ask(json!({"id": 1, "properties": {"temp": 20}})).await;
    assert!(spy.unread().await.is_empty());
}

#[tokio::test]
async fn a_device_cannot_publish_as_another_or_downwards() {
    let (app, victim, intruder) = victim_and_intruder().await;
    let mut device = app.connect(&victim).await;
    let others = ["data/report", "cmd/set", "data/reply", "cmd/reply", "event/offline"]
        .map(|suffix| victim.topic(suffix));
    let topics = others
        .into_iter()
        .chain([intruder.topic("cmd/set"), format!("$delayed/1/{}", victim.topic("data/report"))]);
    for (topic, qos) in
        topics.flat_map(|topic| [(topic.clone(), QoS::AtMostOnce), (topic, QoS::AtLeastOnce)])
    {
        let mut forger = app.connect(&intruder).await;
        assert!(forger.send(&topic, json!({"properties": {"temp": 66}}), qos, true).await);
        assert!(
            forger.closed().await.iter().all(|reply| reply["error"]["code"] == "forbidden_topic"),
            "{topic}"
        );
    }
    assert!(app.api.is_online(D1).await);
    assert!(device.unread().await.is_empty());
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
    assert_mentions(
        &app.api.list("/products/thermo/devices/d10", "rejections").await[0]["reason"],
        "may not publish",
    );
}

#[tokio::test]
async fn a_device_cannot_set_a_will_as_another() {
    let (app, victim, intruder) = victim_and_intruder().await;
    for topic in [
        victim.topic("event/offline"),
        victim.topic("data/report"),
        victim.topic("cmd/set"),
        intruder.topic("cmd/set"),
    ] {
        assert!(
            app.try_connect(&Login { will: Some((topic, "{}".into())), ..intruder.clone() })
                .await
                .is_none()
        );
    }
}

#[tokio::test]
async fn a_device_cannot_take_anothers_login_connection_or_session() {
    let (app, victim, intruder) = victim_and_intruder().await;
    assert!(
        app.try_connect(&Login { password: intruder.password.clone(), ..victim.clone() })
            .await
            .is_none()
    );
    assert!(
        app.try_connect(&Login { client_id: victim.client_id.clone(), ..intruder.clone() })
            .await
            .is_none()
    );
    for client_id in [victim.client_id.as_str(), "chosen-freely"] {
        let mut device = app
            .connect(&Login { client_id: client_id.into(), keeps_session: true, ..victim.clone() })
            .await;
        assert!(
            app.try_connect(&Login {
                client_id: client_id.into(),
                keeps_session: true,
                ..intruder.clone()
            })
            .await
            .is_none()
        );
        assert!(device.ping().await);
    }
}

#[tokio::test]
async fn a_device_cannot_answer_anothers_command() {
    let (app, _, intruder) = victim_and_intruder().await;
    let id = app.api.post(&format!("{D1}/commands"), json!({"method": "reboot"})).await.expect(201)
        ["id"]
        .clone();
    let mut forger = app.connect(&intruder).await;
    for reply in [json!({"id": id, "ok": true}), json!({"id": id, "deviceId": "d1", "ok": true})] {
        assert!(forger.publish("cmd/reply", reply).await);
    }
    assert_eq!(app.api.statuses(D1).await, json!(["queued"]));
}
