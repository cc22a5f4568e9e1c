use muster_model::time::{DAY_MS, HOUR_MS, rfc3339};

use crate::harness::*;

#[tokio::test]
async fn a_timestamp_in_seconds_is_stored_at_that_moment() {
    let (app, login) = TestApp::with_device().await;
    let seconds = app.now() / 1_000 - 90;
    app.connect(&login)
        .await
        .report(json!({"timestamp": seconds, "properties": {"temp": 20}}))
        .await;
    assert_eq!(app.api.points(D1, "temp").await, [(seconds * 1_000, json!(20.0))]);
}

#[tokio::test]
async fn an_unset_clock_is_stored_at_receipt_and_marked() {
    let (app, login) = TestApp::with_device().await;
    let before = app.now();
    app.connect(&login)
        .await
        .report(json!({"timestamp": "1970-01-01T00:02:00Z", "properties": {"temp": 20}}))
        .await;
    assert!((before..=app.now()).contains(&app.api.points(D1, "temp").await[0].0));
    assert_eq!(app.api.shadow(D1).await["metadata"]["reported"]["temp"]["badClock"], true);
}

#[tokio::test]
async fn a_clock_in_the_future_does_not_freeze_the_shadow() {
    let (app, login) = TestApp::with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    device.report(json!({"timestamp": now + 3_650 * DAY_MS, "properties": {"temp": 99}})).await;
    device.report(json!({"timestamp": now - 1_000, "properties": {"temp": 20}})).await;
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"temp": 20.0}));
}

#[tokio::test]
async fn a_time_with_no_zone_is_read_in_the_products() {
    let (app, login) = TestApp::with_product(json!({"timeZone": "Asia/Tokyo"})).await;
    let moment = app.now() - DAY_MS;
    let in_tokyo = rfc3339(moment + 9 * HOUR_MS).replace('Z', "");
    app.connect(&login)
        .await
        .report(json!({"timestamp": in_tokyo, "properties": {"temp": 20}}))
        .await;
    assert_eq!(app.api.points(D1, "temp").await, [(moment, json!(20.0))]);
}

#[tokio::test]
async fn a_time_with_no_zone_at_all_gives_receipt_time_and_a_notice() {
    let (app, login) = TestApp::with_device().await;
    let before = app.now();
    let reply = app
        .connect(&login)
        .await
        .ask(json!({"timestamp": "2025-12-31T19:00:00", "properties": {"temp": 20}}))
        .await;
    assert_mentions(&reply["warnings"][0], "no offset");
    assert!((before..=app.now()).contains(&app.api.points(D1, "temp").await[0].0));
    assert_mentions(&app.api.list(D1, "rejections").await[0]["reason"], "timeZone");
}

#[tokio::test]
async fn late_data_fills_history_and_leaves_newer_values_alone() {
    let (app, login) = TestApp::with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    device.report(json!({"timestamp": now, "properties": {"temp": 22}})).await;
    device.report(json!({"timestamp": now - HOUR_MS, "properties": {"temp": 15, "hum": 40}})).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([15.0, 22.0]));
    assert_eq!(app.api.values(D1, "hum").await, json!([40.0]));
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"temp": 22.0, "hum": 40.0}));
}

#[tokio::test]
async fn a_reading_older_than_retention_is_refused_for_good_beside_a_fresh_one() {
    let (app, login) = TestApp::with_device().await;
    let record = |seq: u64, age_ms: i64| json!({"generation": "g", "seq": seq, "timestamp": app.now() - age_ms, "properties": {"count": seq}});
    let reply = app
        .connect(&login)
        .await
        .ask(json!({"records": [record(1, 31 * DAY_MS), record(2, 0)]}))
        .await;
    assert_eq!(reply["acks"][0]["committed"], json!([[2, 2]]));
    assert_mentions(&reply["acks"][0]["rejected"][0]["reason"], "retention");
    assert_eq!(app.api.values(D1, "count").await, json!([2]));
    let stream = &app.api.list(D1, "streams").await[0];
    assert_eq!((&stream["rejected"], &stream["unexplained"]), (&json!([[1, 1]]), &json!([])));
}

#[tokio::test]
async fn a_clockless_batch_sent_twice_is_stored_once_and_in_order() {
    let (app, login) = TestApp::with_device().await;
    let mut device = app.connect(&login).await;
    // They cross the millionth seq, where the tiebreak starts again.
    let seqs = 997_001..=1_002_000;
    let batch = json!({"records": seqs.clone().map(|seq| json!({"generation": "g", "seq": seq, "properties": {"count": seq}})).collect::<Json>()});
    for _ in 0..2 {
        assert_eq!(device.ask(&batch).await["acks"][0]["committed"], json!([[997_001, 1_002_000]]));
    }
    assert_eq!(app.api.values(D1, "count&limit=777").await, seqs.clone().collect::<Json>());
    assert_eq!(app.restart().await.api.values(D1, "count").await, seqs.collect::<Json>());
}

#[tokio::test]
async fn the_servers_own_zone_never_matters() {
    let folder = tempfile::tempdir().unwrap();
    let key = Process::create_key(folder.path()).await;
    let server = Process::start(Process::serving(folder.path()).env("TZ", "JST-9"), &key).await;
    server.api.post("/products", thermostat()).await.expect(201);
    server.api.post("/products/thermo/devices", json!({"name": "d1"})).await.expect(201);
    let before = muster_platform::Clock::default().now_ms();
    let report =
        json!({"timestamp": rfc3339(before - DAY_MS).replace('Z', ""), "properties": {"temp": 20}});
    server.api.post(&format!("{D1}/reports"), report).await.expect(200);
    assert!(server.api.points(D1, "temp").await[0].0 >= before);
    assert_eq!(server.api.points(D1, "temp&every=1d").await[0].0 % DAY_MS, 0);
}
