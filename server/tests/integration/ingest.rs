use std::num::NonZeroU32;

use muster::Options;
use muster_model::{limits, time::HOUR_MS};
use reqwest::Method;
use rmqtt_codec::types::QoS;

use crate::harness::*;

async fn a_plain_report_is_stored_and_gets_only_its_puback(on: On) {
    let (app, login) = on.with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    let events = json!([{"type": "threshold_exceeded", "description": "too warm"}]);
    let report = json!({"version": "1.0", "deviceId": "d1", "timestamp": now, "properties": {"temp": 25.6, "humidity": 60}, "events": events});
    device.report(&report).await;
    device.report(&report).await;
    assert!(device.unread().await.is_empty());
    assert_eq!(app.api.points(D1, "hum").await, [(now, json!(60.0))]);
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"temp": 25.6, "hum": 60.0}));
    assert_eq!(
        app.api.list(D1, "events").await,
        [json!({"timestamp": now, "type": "threshold_exceeded", "description": "too warm"})]
    );
}

async fn an_id_or_ack_all_calls_for_a_reply_also_with_qos_0(on: On) {
    let (app, login) = on.with_product(json!({"ackAll": true})).await;
    let mut device = app.connect(&login).await;
    assert_eq!(
        device.ask(json!({"properties": {"temp": 1}})).await,
        json!({"id": null, "acks": []})
    );
    assert!(
        device
            .send(
                &login.topic("data/report"),
                json!({"id": 7, "properties": {"temp": 2}}),
                QoS::AtMostOnce,
                false
            )
            .await
    );
    assert_eq!(device.unread().await, [json!({"id": 7, "acks": []})]);
    assert_eq!(app.api.values(D1, "temp").await, json!([1.0, 2.0]));
}

async fn different_records_that_share_a_millisecond_are_all_kept(on: On) {
    let (app, login) = on.with_device().await;
    let now = app.now();
    let batch = json!({"records": (0..3_000).map(|count| json!({"timestamp": now, "properties": {"count": count}})).collect::<Json>()});
    let mut device = app.connect(&login).await;
    device.report(&batch).await;
    device.report(&batch).await;
    let mut stored: Vec<i64> =
        serde_json::from_value(app.api.values(D1, "count&limit=500").await).unwrap();
    stored.sort_unstable();
    assert_eq!(stored, Vec::from_iter(0..3_000));
}

async fn a_bad_property_is_left_out_with_its_reason_and_the_rest_is_stored(on: On) {
    let (app, login) = on.with_device().await;
    let report = json!({"properties": {"temp": 400, "hum": 50, "colour": "red"}, "events": [5]});
    let reply = app.connect(&login).await.ask(&report).await;
    assert_eq!(reply["warnings"].as_array().unwrap().len(), 3);
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"hum": 50.0}));
    let rejection = &app.api.list(D1, "rejections").await[0];
    for cause in [
        "\"temp\" is 400, above the maximum 125",
        "\"colour\" is not in the product's model",
        "events[0]",
    ] {
        assert_mentions(&rejection["reason"], cause);
    }
    assert_eq!(rejection["partial"], true);
    assert_eq!(
        app.api.get(&format!("{D1}/rejections/{}/payload", rejection["id"])).await.expect(200),
        report
    );
}

async fn each_kind_of_bad_message_is_refused_with_its_cause_and_counted(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    let cases = [
        (String::new(), "not valid JSON"),
        ("[1]".into(), "must be a JSON object"),
        ("[".repeat(10_000), "recursion limit"),
        (json!({"temp": 20}).to_string(), "neither properties nor events"),
        (json!({"version": "2.0", "properties": {}}).to_string(), "version \"2.0\" is unknown"),
        (json!({"deviceId": "d2", "properties": {"temp": 1}}).to_string(), "must match"),
        (json!({"seq": 1, "properties": {"temp": 1}}).to_string(), "both generation and seq"),
        (
            json!({"properties": {"note": "x".repeat(limits::VALUE_BYTES + 1)}}).to_string(),
            "longer than",
        ),
        (
            json!({"records": vec![json!({}); limits::RECORDS_PER_MESSAGE + 1]}).to_string(),
            "the limit is 5000",
        ),
        (" ".repeat(limits::MESSAGE_BYTES + 1), "the limit is 1048576"),
    ];
    for (payload, cause) in &cases {
        assert_mentions(&device.ask(payload).await["error"]["message"], cause);
        assert_eq!(app.api.list(D1, "rejections").await[0]["payloadBytes"], payload.len());
    }
    assert_eq!(
        app.api.metric("muster_records_total{outcome=\"refused\"}").await,
        cases.len() as u64
    );
    assert_eq!(app.api.metric("muster_records_total{outcome=\"stored\"}").await, 0);
}

async fn scaling_applies_on_the_way_up_and_is_undone_on_the_way_down(on: On) {
    let level = json!({"type": "float", "max": 100, "writable": true});
    let (app, percent) = on.with_product(json!({"properties": {"level": level}})).await;
    let fraction =
        app.add_device(json!({"name": "d2", "overrides": {"level": {"scale": 100}}})).await;
    for (login, path, sent, told) in
        [(percent, D1, 57.0, 25.0), (fraction, "/products/thermo/devices/d2", 0.57, 0.25)]
    {
        let mut device = app.connect(&login).await;
        device.report(json!({"properties": {"level": sent}})).await;
        assert_eq!(app.api.desire(path, json!({"level": 25})).await["reported"]["level"], 57.0);
        assert_eq!(device.command().await["desired"]["level"], told);
    }
}

async fn a_learning_product_adds_properties_up_to_its_limit(on: On) {
    let (app, login) = on.with_product(json!({"learn": true, "properties": {}})).await;
    let mut device = app.connect(&login).await;
    device.report(json!({"properties": {"volts": 12, "door": true}})).await;
    device.report(json!({"properties": {"volts": 12.5}})).await;
    assert_eq!(app.api.values(D1, "volts").await, json!([12.0, 12.5]));

    let many: serde_json::Map<_, _> =
        (0..600).map(|number| (format!("p{number}"), json!(1))).collect();
    assert_mentions(
        &device.ask(json!({"properties": many})).await["warnings"][0],
        "the most it may",
    );
    let properties = app.api.get("/products/thermo").await.expect(200)["properties"].clone();
    assert_eq!(
        (properties.as_object().unwrap().len(), &properties["door"]),
        (limits::PROPERTIES_PER_PRODUCT, &json!({"type": "bool"}))
    );
}

async fn an_untrusted_clock_is_ignored_and_an_untimed_replay_skips_the_shadow(on: On) {
    let (app, login) = on.with_product(json!({"trustClock": false})).await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    device.report(json!({"timestamp": now - 2 * HOUR_MS, "receivedAt": now - HOUR_MS, "properties": {"temp": 1}})).await;
    device.report(json!({"replayed": true, "properties": {"temp": 2}})).await;
    let points = app.api.points(D1, "temp").await;
    assert_eq!((points.len(), points[0].0), (2, now - HOUR_MS));
    assert_eq!(app.api.shadow(D1).await["reported"]["temp"], 1.0);
}

async fn http_takes_reports_with_a_key_or_the_devices_own_password(on: On) {
    let (app, login) = on.with_device().await;
    let (path, anonymous) = (format!("{D1}/reports"), Api::new(app.server.http, None));
    let report =
        |seq: u64| json!({"id": "m", "generation": "g", "seq": seq, "properties": {"count": seq}});
    let as_device = |login: &Login, password: &str| {
        Reply::to(
            anonymous
                .request(Method::POST, &path)
                .basic_auth(&login.username, Some(password))
                .json(&report(2)),
        )
    };
    assert_eq!(
        app.api.post(&path, report(1)).await.expect(200)["acks"][0]["committed"],
        json!([[1, 1]])
    );
    as_device(&login, "wrong").await.expect(401);
    let other = app.add_device(json!({"name": "d2"})).await;
    as_device(&other, &other.password).await.expect(401);
    as_device(&login, &login.password).await.expect(200);
    assert_eq!(app.api.values(D1, "count").await, json!([1, 2]));

    let refusal =
        app.api.post(&path, json!({"id": "m", "properties": {"temp": "hot"}})).await.expect(400);
    assert_eq!((&refusal["id"], &refusal["error"]["retryable"]), (&json!("m"), &json!(false)));
}

#[tokio::test]
async fn a_flood_of_refusals_keeps_to_the_quota_and_spares_other_devices() {
    let app = TestApp::with_options(Options {
        rejection_quota_mib: NonZeroU32::new(1),
        ..Options::default()
    })
    .await;
    app.api.post("/products", thermostat()).await.expect(201);
    app.connect(&app.add_device(json!({"name": "d2"})).await).await.report("rare").await;
    let mut flooder = app.connect(&app.add_device(json!({"name": "d1"})).await).await;
    for _ in 0..30 {
        flooder.report("x".repeat(100_000)).await;
    }
    let kept = app.api.list(D1, "rejections").await.len() as u64;
    assert!((1..=10).contains(&kept));
    assert_eq!(app.api.metric("muster_rejections_evicted_total").await, 30 - kept);
    assert_eq!(
        app.api.list("/products/thermo/devices/d2", "rejections").await[0]["payload"],
        "rare"
    );
}

on_both_stacks!(
    a_plain_report_is_stored_and_gets_only_its_puback,
    an_id_or_ack_all_calls_for_a_reply_also_with_qos_0,
    different_records_that_share_a_millisecond_are_all_kept,
    a_bad_property_is_left_out_with_its_reason_and_the_rest_is_stored,
    each_kind_of_bad_message_is_refused_with_its_cause_and_counted,
    scaling_applies_on_the_way_up_and_is_undone_on_the_way_down,
    a_learning_product_adds_properties_up_to_its_limit,
    an_untrusted_clock_is_ignored_and_an_untimed_replay_skips_the_shadow,
    http_takes_reports_with_a_key_or_the_devices_own_password,
);
