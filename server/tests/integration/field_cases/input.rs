use muster_model::people::Role;
use rmqtt_codec::types::QoS;

use crate::harness::*;

async fn the_model_decides_the_type_and_products_do_not_clash(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    for value in [json!(21), json!(21.5), json!("2.5")] {
        device.report(json!({"properties": {"temp": value}})).await;
    }
    app.api
        .post("/products", json!({"key": "other", "properties": {"temp": {"type": "string"}}}))
        .await
        .expect(201);
    let other =
        app.api.post("/products/other/devices", json!({"name": "d1"})).await.expect(201).into();
    app.connect(&other).await.report(json!({"properties": {"temp": "warm"}})).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([21.0, 21.5, 2.5]));
    assert_eq!(app.api.values("/products/other/devices/d1", "temp").await, json!(["warm"]));
}

async fn broken_json_shows_on_the_devices_page_and_stops_nothing(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    let reply = device.ask(r#"{"properties":{"temp":nan}}"#).await;
    assert_eq!(
        (&reply["error"]["code"], &reply["error"]["retryable"]),
        (&json!("invalid_json"), &json!(false))
    );
    device.report(json!({"properties": {"temp": 20}})).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));
    let page =
        Browser::signed_in(&app, Role::Viewer).await.open("/devices/thermo/d1").await.expect(200);
    assert_mentions(&page, "not valid JSON: expected ident at line 1 column 24");
}

async fn more_poison_than_the_window_holds_is_all_acknowledged(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    let poison = if on == On::Stack { 4_200 } else { 1_000 };
    let payloads = (0..poison)
        .map(|number| format!("\0 not JSON {number}"))
        .chain([json!({"properties": {"temp": 20}}).to_string()]);
    for payload in payloads {
        assert!(device.send(&login.topic("data/report"), payload, QoS::AtLeastOnce, false).await);
    }
    for _ in 0..=poison {
        assert!(device.is_acknowledged().await);
    }
    until(json!([20.0]), async || app.api.values(D1, "temp").await).await;
    assert_eq!(app.api.list(D1, "rejections?limit=1000").await.len(), 1_000);
    assert_eq!(app.api.metric("muster_records_total{outcome=\"refused\"}").await, poison);
}

async fn nested_json_reads_back_the_same(on: On) {
    let (app, login) = on.with_device().await;
    let nested = json!({"a": [true, false]});
    app.connect(&login).await.report(json!({"properties": {"config": nested}})).await;
    let app = app.restart().await;
    assert_eq!(app.api.values(D1, "config").await, json!([nested]));
    assert_eq!(app.api.shadow(D1).await["reported"]["config"], nested);
}

async fn free_text_is_refused_as_a_name_and_fine_as_a_label(on: On) {
    let (app, _) = on.with_device().await;
    for (number, text) in ["Pump #2", "A+B", "hall/1", "pump\t"].into_iter().enumerate() {
        app.api
            .post("/products/thermo/devices", json!({"name": text}))
            .await
            .expect_problem(400, "put free text in the label");
        app.add_device(json!({"name": format!("n{number}"), "label": text})).await;
        assert_eq!(
            app.api.get(&format!("/products/thermo/devices/n{number}")).await.expect(200)["label"],
            text
        );
    }
}

async fn a_retained_report_is_one_point_however_often_the_server_restarts(on: On) {
    let (mut app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    assert!(
        device
            .send(
                &login.topic("data/report"),
                json!({"properties": {"temp": 20}}),
                QoS::AtLeastOnce,
                true
            )
            .await
    );
    assert!(device.is_acknowledged().await);
    until(json!([20.0]), async || app.api.values(D1, "temp").await).await;
    drop(device);
    until(false, async || app.api.is_online(D1).await).await;
    let before = app.api.get(D1).await.expect(200);
    for _ in 0..2 {
        app = app.restart().await;
    }
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));
    assert_eq!(app.api.get(D1).await.expect(200), before);
}

on_both_stacks!(
    the_model_decides_the_type_and_products_do_not_clash,
    broken_json_shows_on_the_devices_page_and_stops_nothing,
    more_poison_than_the_window_holds_is_all_acknowledged,
    nested_json_reads_back_the_same,
    free_text_is_refused_as_a_name_and_fine_as_a_label,
    a_retained_report_is_one_point_however_often_the_server_restarts,
);
