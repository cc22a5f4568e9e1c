use muster_model::time::HOUR_MS;

use super::*;

#[tokio::test]
async fn telemetry_is_stored_in_each_of_its_forms() {
    let app = start().await;
    let (mut device, now) = (add(&app, "a", false).await, app.now());
    let at = |ago: i64, temp: i64| json!({"ts": now - ago, "values": {"temp": temp, "hum": null}, "beside": 1});
    for payload in [
        at(3_000, 1).to_string(),
        json!([at(2_000, 2), at(1_000, 3)]).to_string(),
        "{temp:4}".into(),
    ] {
        say(&mut device, TELEMETRY, payload).await;
    }
    let points = app.api.points(&path("a"), "temp").await;
    assert_eq!(
        points[..3],
        [(now - 3_000, json!(1.0)), (now - 2_000, json!(2.0)), (now - 1_000, json!(3.0))]
    );
    assert_eq!(points[3].1, 4.0);
    assert_eq!(app.api.points(&path("a"), "beside").await.len(), 3);

    say(&mut device, ATTRIBUTES, json!({"Fan speed (rpm)": 900, "Fan speed [rpm]": 5, "ts": 1}))
        .await;
    let properties = app.api.get("/products/thermo").await.expect(200)["properties"].clone();
    let mut labels = properties.as_object().unwrap().values().map(|property| &property["label"]);
    assert!(labels.any(|label| label == "Fan speed (rpm)"));
    assert_eq!(
        ask(&mut device, json!({"clientKeys": "Fan speed (rpm), ts,none", "sharedKeys": "fan"}))
            .await,
        json!({"client": {"Fan speed (rpm)": 900.0, "ts": 1.0}})
    );
    assert!(app.api.list(&path("a"), "rejections").await.is_empty());
}

#[tokio::test]
async fn a_shared_attribute_reaches_only_its_device_and_stays_until_it_is_deleted() {
    let app = start().await;
    let (mut a, mut b) = (add(&app, "a", false).await, add(&app, "b", false).await);
    say(&mut a, ATTRIBUTES, json!({"temp": 1})).await;
    app.api.desire(&path("a"), json!({"fan": 2})).await;
    assert_eq!(a.next_message().await, (ATTRIBUTES.into(), json!({"fan": 2})));
    assert_eq!(ask(&mut b, json!({})).await, json!({}));

    app.clock.advance(48 * HOUR_MS);
    say(&mut a, ATTRIBUTES, json!({"fan": 2})).await;
    until(json!(["confirmed"]), async || app.api.statuses(&path("a")).await).await;
    assert_eq!(ask(&mut a, json!({"sharedKeys": "fan"})).await, json!({"shared": {"fan": 2}}));
    app.api.desire(&path("a"), json!({"fan": null})).await;
    assert_eq!(a.next_message().await.1, json!({"deleted": ["fan"]}));

    drop(a);
    until(false, async || app.api.is_online(&path("a")).await).await;
    for speed in [3, 4] {
        app.api.desire(&path("a"), json!({"fan": speed})).await;
    }
    let mut a = listen(&app, &login("A")).await;
    assert_eq!(a.next_message().await.1, json!({"fan": 4}));
    assert_eq!(ask(&mut a, json!({"sharedKeys": "fan"})).await, json!({"shared": {"fan": 4}}));
}

#[tokio::test]
async fn a_call_ends_with_its_own_devices_answer() {
    let app = start().await;
    let (mut a, mut b) = (add(&app, "a", false).await, add(&app, "b", false).await);
    for (answer, status, part, kept) in [
        ("done", "confirmed", "result", json!("done")),
        (r#"{"error": "busy"}"#, "failed", "error", json!("busy")),
    ] {
        let commands = format!("{}/commands", path("a"));
        let call = app.api.post(&commands, json!({"method": "reboot", "params": 5})).await;
        assert!(call.status < 300, "{}", call.text);
        let (topic, request) = a.next_message().await;
        assert_eq!(request, json!({"method": "reboot", "params": 5}));
        let topic = topic.replace("request", "response");
        say(&mut b, &topic, "{}").await;
        assert_mentions(&last_refusal(&app, "b").await, "no open call");
        say(&mut a, &topic, answer).await;
        let command = app.api.list(&path("a"), "commands").await.remove(0);
        assert_eq!((&command["status"], &command[part]), (&json!(status), &kept));
    }
}

#[tokio::test]
async fn what_cannot_be_served_is_kept_with_its_cause_and_ends_no_connection() {
    let app = start().await;
    let mut device = add(&app, "a", false).await;
    for (topic, payload, cause) in [
        (TELEMETRY, "{", "not valid JSON"),
        (TELEMETRY, "[1]", "a list of objects"),
        (TELEMETRY, "{temp:NaN,hum:1}", "no finite number"),
        (TELEMETRY, &"[".repeat(10_000), "not valid JSON"),
        (TELEMETRY, r#"{"temp": "warm"}"#, "\"temp\""),
        ("v1/devices/me/claim", "{}", "does not support claiming"),
        ("v2/fw/request/1/chunk/0", "64", "ThingsBoard's updates"),
        ("v1/gateway/telemetry", r#"{"x": [{"temp": 1}]}"#, "only a gateway"),
        ("v1/gateway/connect", r#"{"device": "x"}"#, "only a gateway"),
        ("iot/thermo/d1/data/report", "{}", "does not support this topic"),
        ("v1/devices/me/rpc/request/1", r#"{"method": "getTime"}"#, "calls from a device"),
    ] {
        say(&mut device, topic, payload).await;
        assert_mentions(&last_refusal(&app, "a").await, cause);
    }
    assert_mentions(&device.next_message().await.1["error"], "does not support");
    assert!(!device.subscribe("iot/thermo/d1/#").await);
    assert!(device.send("unrouted/v1/x", "{}", QoS::AtLeastOnce, false).await);
    device.closed().await;
}

#[tokio::test]
async fn a_device_that_brings_anothers_client_id_is_refused_and_its_page_says_why() {
    let app = start().await;
    let sharing =
        |token| Login { client_id: "ESP8266".into(), keeps_session: true, ..login(token) };
    for (name, token) in [("a", "A"), ("b", "B")] {
        app.add_device(json!({"name": name, "accessToken": token})).await;
    }
    let mut a = listen(&app, &sharing("A")).await;
    assert!(Device::connect(app.mqtt, &sharing("B")).await.is_none());
    assert!(a.ping().await);
    assert_mentions(&last_refusal(&app, "b").await, "another device is using the client id");

    // It has not acknowledged this, so its stored session holds it.
    app.api.desire(&path("a"), json!({"fan": 1})).await;
    drop(a);
    until(false, async || app.api.is_online(&path("a")).await).await;
    assert!(Device::connect(app.mqtt, &sharing("B")).await.is_none());
    app.api.delete(&path("a")).await.expect(204);
    assert_eq!(ask(&mut listen(&app, &sharing("B")).await, json!({})).await, json!({}));
}

#[tokio::test]
async fn of_devices_that_bring_one_client_id_at_the_same_time_one_gets_it() {
    let app = start().await;
    let mut logins = Vec::new();
    for number in 0..8 {
        app.add_device(json!({"name": format!("n{number}"), "accessToken": format!("T{number}")}))
            .await;
        logins.push(Login { client_id: "same".into(), ..login(&format!("T{number}")) });
    }
    let tries = logins.iter().map(|login| Device::connect(app.mqtt, login));
    let mut connected =
        Vec::from_iter(futures_util::future::join_all(tries).await.into_iter().flatten());
    assert_eq!(connected.len(), 1);
    assert!(connected[0].ping().await);
}
