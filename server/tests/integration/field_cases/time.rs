use std::collections::HashMap;

use muster_model::{
    ContentHash,
    time::{DAY_MS, HOUR_MS, rfc3339},
};

use crate::harness::*;

async fn a_timestamp_in_seconds_is_stored_at_that_moment(on: On) {
    let (app, login) = on.with_device().await;
    let seconds = app.now() / 1_000 - 90;
    app.connect(&login)
        .await
        .report(json!({"timestamp": seconds, "properties": {"temp": 20}}))
        .await;
    assert_eq!(app.api.points(D1, "temp").await, [(seconds * 1_000, json!(20.0))]);
}

async fn an_unset_clock_is_stored_at_receipt_and_marked(on: On) {
    let (app, login) = on.with_device().await;
    let before = app.now();
    app.connect(&login)
        .await
        .report(json!({"timestamp": "1970-01-01T00:02:00Z", "properties": {"temp": 20}}))
        .await;
    assert!((before..=app.now()).contains(&app.api.points(D1, "temp").await[0].0));
    assert_eq!(app.api.shadow(D1).await["metadata"]["reported"]["temp"]["badClock"], true);
}

async fn a_clock_in_the_future_does_not_freeze_the_shadow(on: On) {
    let (app, login) = on.with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    device.report(json!({"timestamp": now + 3_650 * DAY_MS, "properties": {"temp": 99}})).await;
    device.report(json!({"timestamp": now - 1_000, "properties": {"temp": 20}})).await;
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"temp": 20.0}));
}

async fn a_time_with_no_zone_is_read_in_the_products(on: On) {
    let (app, login) = on.with_product(json!({"timeZone": "Asia/Tokyo"})).await;
    let moment = app.now() - DAY_MS;
    let in_tokyo = rfc3339(moment + 9 * HOUR_MS).replace('Z', "");
    app.connect(&login)
        .await
        .report(json!({"timestamp": in_tokyo, "properties": {"temp": 20}}))
        .await;
    assert_eq!(app.api.points(D1, "temp").await, [(moment, json!(20.0))]);
}

async fn a_time_with_no_zone_at_all_gives_receipt_time_and_a_notice(on: On) {
    let (app, login) = on.with_device().await;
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

async fn late_data_fills_history_and_leaves_newer_values_alone(on: On) {
    let (app, login) = on.with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    device.report(json!({"timestamp": now, "properties": {"temp": 22}})).await;
    device.report(json!({"timestamp": now - HOUR_MS, "properties": {"temp": 15, "hum": 40}})).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([15.0, 22.0]));
    assert_eq!(app.api.values(D1, "hum").await, json!([40.0]));
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"temp": 22.0, "hum": 40.0}));
}

async fn a_reading_older_than_retention_is_refused_for_good_beside_a_fresh_one(on: On) {
    let (app, login) = on.with_device().await;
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

async fn a_clockless_batch_sent_twice_is_stored_once_and_in_order(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    // They cross the seq at which the tiebreak of the generation "g" starts again.
    let seqs = 968_963..=973_962;
    let batch = json!({"records": seqs.clone().map(|seq| json!({"generation": "g", "seq": seq, "properties": {"count": seq}})).collect::<Json>()});
    for _ in 0..2 {
        assert_eq!(
            device.ask(&batch).await["acks"][0]["committed"],
            json!([[seqs.start(), seqs.end()]])
        );
    }
    assert_eq!(app.api.values(D1, "count&limit=777").await, seqs.clone().collect::<Json>());
    assert_eq!(app.restart().await.api.values(D1, "count").await, seqs.collect::<Json>());
}

async fn records_that_share_a_millisecond_are_all_kept(on: On) {
    let (app, login) = on.with_device().await;
    let (mut device, now) = (app.connect(&login).await, app.now());
    for generation in ["g", "h"] {
        device.report(json!({"generation": generation, "seq": 1, "timestamp": now, "properties": {"note": generation}})).await;
    }
    assert_eq!(app.api.points(D1, "note").await.len(), 2);

    // Two messages whose contents ask for the same tiebreak.
    let mut seen = HashMap::new();
    let tiebreak = |count: i64| {
        ContentHash::of(Some(&json!(now)), Some(&json!({"count": count})), None).0 % 1_000_000
    };
    let twins =
        (0..).find_map(|count| Some([seen.insert(tiebreak(count), count)?, count])).unwrap();
    for count in twins.into_iter().chain(twins) {
        device.report(json!({"timestamp": now, "properties": {"count": count}})).await;
    }
    assert_eq!(app.api.points(D1, "count").await.len(), 2);
}

async fn the_servers_own_zone_never_matters(on: On) {
    let folder = tempfile::tempdir().unwrap();
    let stack = on.services();
    let key = Process::create_key_on(folder.path(), stack.as_ref()).await;
    let variables = stack.iter().flat_map(Stack::variables);
    let server =
        Process::start(Process::serving(folder.path()).env("TZ", "JST-9").envs(variables), &key)
            .await;
    server.api.post("/products", thermostat()).await.expect(201);
    server.api.post("/products/thermo/devices", json!({"name": "d1"})).await.expect(201);
    let before = muster_platform::Clock::default().now_ms();
    let report =
        json!({"timestamp": rfc3339(before - DAY_MS).replace('Z', ""), "properties": {"temp": 20}});
    server.api.post(&format!("{D1}/reports"), report).await.expect(200);
    assert!(server.api.points(D1, "temp").await[0].0 >= before);
    assert_eq!(server.api.points(D1, "temp&every=1d").await[0].0 % DAY_MS, 0);
}

on_both_stacks!(
    a_timestamp_in_seconds_is_stored_at_that_moment,
    an_unset_clock_is_stored_at_receipt_and_marked,
    a_clock_in_the_future_does_not_freeze_the_shadow,
    a_time_with_no_zone_is_read_in_the_products,
    a_time_with_no_zone_at_all_gives_receipt_time_and_a_notice,
    late_data_fills_history_and_leaves_newer_values_alone,
    a_reading_older_than_retention_is_refused_for_good_beside_a_fresh_one,
    a_clockless_batch_sent_twice_is_stored_once_and_in_order,
    records_that_share_a_millisecond_are_all_kept,
    the_servers_own_zone_never_matters,
);
