use muster_model::time::{HOUR_MS, MINUTE_MS};

use super::*;

#[tokio::test]
async fn uptime_and_disconnects_follow_presence_across_a_restart() {
    let (app, login) = TestApp::with_product(json!({"offlineAfterSeconds": 7_200})).await;
    let start = app.now();
    let device = app.connect(&login).await;
    until(true, async || app.api.is_online(D1).await).await;
    app.clock.advance(HOUR_MS);
    drop(device);
    until(false, async || app.api.is_online(D1).await).await;
    app.clock.advance(2 * HOUR_MS);
    report(&app.api, "d1", json!({"properties": {"temp": 1}})).await.expect(200);
    app.clock.advance(3 * HOUR_MS);
    until(false, async || app.api.is_online(D1).await).await;
    let app = app.restart().await;

    let history =
        async |query: String| app.api.get(&format!("{D1}/connections?{query}")).await.expect(200);
    let percent = |history: &Json| (history["uptime"].as_f64().unwrap() * 10.0).round() * 10.0;
    let whole = history(String::new()).await;
    let changes = Vec::from_iter(
        whole["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|change| json!([change["online"], change["silent"]])),
    );
    assert_eq!(
        json!(changes),
        json!([[false, true], [true, false], [false, false], [true, false]])
    );
    assert_eq!((percent(&whole), &whole["disconnects"]), (70.0, &json!(2)));
    for (from, to, expected) in [(10, 50, 100.0), (70, 170, 0.0), (30, 130, 30.0)] {
        let [from, to] = [from, to].map(|minutes| start + minutes * MINUTE_MS);
        assert_eq!(percent(&history(format!("from={from}&to={to}")).await), expected);
    }
}

async fn new_hardware_keeps_the_name_and_history_and_locks_the_old_out(on: On) {
    let (app, old) = on.with_device().await;
    app.connect(&old).await.report(json!({"properties": {"temp": 1}})).await;
    let issued =
        app.api.post(&format!("{D1}/replacement"), json!({"note": "SN 7"})).await.expect(200);
    assert!(app.try_connect(&old).await.is_none());
    let mut new = app.connect(&Login::from(issued)).await;
    new.report(json!({"properties": {"temp": 2}})).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([1.0, 2.0]));
    let event = &app.api.list(D1, "events").await[0];
    assert_eq!(
        (&event["type"], &event["description"]),
        (&json!("hardware_replaced"), &json!("SN 7"))
    );
    assert_eq!(
        app.api.get(&format!("{D1}/connections")).await.expect(200)["items"][0]["online"],
        true
    );
}

on_both_stacks!(new_hardware_keeps_the_name_and_history_and_locks_the_old_out);

#[tokio::test]
async fn a_chart_holds_a_state_for_as_long_as_its_device_is_online() {
    let (app, login) = TestApp::with_product(json!({})).await;
    let (start, device) = (app.now(), app.connect(&login).await);
    for valve in ["closed", "open"] {
        report(&app.api, "d1", json!({"properties": {"valve": valve}})).await.expect(200);
        app.clock.advance(4 * HOUR_MS);
    }
    drop(device);
    until(false, async || app.api.is_online(D1).await).await;
    app.clock.advance(4 * HOUR_MS);

    let path = format!("{D1}/chart?property=valve&from={}", start + HOUR_MS);
    let chart = app.api.get(&path).await.expect(200);
    let state_at = |hours: i64| {
        let is_near = |point: &&Json| {
            (point["timestamp"].as_i64().unwrap() - start - hours * HOUR_MS).abs() < 5 * MINUTE_MS
        };
        chart["points"].as_array().unwrap().iter().find(is_near).map(|point| point["last"].clone())
    };
    assert_eq!(json!([1, 3, 5, 7, 9].map(state_at)), json!([1.0, 1.0, 0.0, 0.0, null]));
}
