//! Faults of the link.

use muster_model::time::HOUR_MS;

use super::site::*;
use crate::harness::*;

async fn eight_hours_offline_fit_the_quota_and_arrive_once(on: On) {
    const RECORDS: i64 = 8 * 3_600 * 20;
    let site =
        Site::with(on, "quota-mib = 64", "batch-records = 2000", "overflow = 'refuse'").await;
    let first_ms = site.app.now() - 8 * HOUR_MS;
    for start in (0..RECORDS).step_by(4_000) {
        let record =
            |count| json!({"timestamp": first_ms + 50 * count, "properties": {"count": count}});
        let (status, answer) = site
            .door
            .post("a", json!({"records": (start..start + 4_000).map(record).collect::<Json>()}))
            .await
            .unwrap();
        assert_eq!((status, &answer["accepted"][3_999]["seq"]), (200, &json!(start + 4_000)));
        assert!(site.bytes_on_disk() <= 64 << 20);
    }
    site.drain().await;
    assert!(site.history().await.into_iter().eq(0..RECORDS));
    assert_eq!(
        Vec::from_iter(site.ledger("committed").await.into_values()),
        [(1..=RECORDS as u64).into()]
    );
    let report = site.app.api.report("").await;
    assert_eq!([&report["totals"]["committed"], &report["backlog"]["peakRecords"]], [RECORDS; 2]);
}

async fn a_lost_acknowledgement_is_a_repeat_and_changed_content_a_conflict(on: On) {
    let mut site = Site::start(on).await;
    site.collect(1..=4).await;
    site.drain().await;
    site.proxy.set(Link::DeafAfterRecord);
    site.collect(5..=5).await;
    until(json!(5), async || site.app.api.shadow(A).await["reported"]["count"].clone()).await;
    site.collect(6..=10).await;
    // The broker's PUBACK and the server's commit have not emptied it.
    assert_eq!(site.status().await["queue"]["records"], 6);
    site.drain().await;
    site.assert_accounted(|_| true).await;
    assert_eq!(site.app.api.shadow(A).await["reported"]["count"], 10);
    assert_eq!(site.app.api.list(A, "streams").await[0]["duplicates"], 1);

    site.proxy.set(Link::DeafAfterRecord);
    site.collect(11..=11).await;
    until(json!(11), async || site.app.api.shadow(A).await["reported"]["count"].clone()).await;
    site.kill().await;
    let mut queue = sqlx::ConnectOptions::connect(
        &sqlx::sqlite::SqliteConnectOptions::new().filename(site.data().join("queue.db")),
    )
    .await
    .unwrap();
    sqlx::raw_sql("UPDATE records SET content = replace(content, '11', '99')")
        .execute(&mut queue)
        .await
        .unwrap();
    sqlx::Connection::close(queue).await.unwrap();
    site.boot().await;
    site.drain().await;
    site.assert_accounted(|_| true).await;
    let report = site.app.api.verify("", "").await.expect(200);
    let counts = [
        &report["totals"]["repeats"],
        &report["totals"]["conflicts"],
        &report["verification"]["duplicateRows"],
    ];
    assert_eq!(counts, [1, 1, 0]);
}

async fn readings_sent_into_a_black_hole_are_stored_once_at_their_own_time(on: On) {
    let mut site = Site::start(on).await;
    site.drain().await;
    site.proxy.set(Link::BlackHole);
    let before_ms = site.app.now();
    site.collect(1..=50).await;
    let after_ms = site.app.now();
    until(json!("no reply in 5 s"), async || site.status().await["linkFault"].clone()).await;
    site.drain().await;
    site.assert_accounted(|_| true).await;
    assert!(
        site.app
            .api
            .points(A, "count")
            .await
            .iter()
            .all(|(time_ms, _)| (before_ms..=after_ms + 1).contains(time_ms))
    );
}

/// With a backlog of 3,000 that drains at 100 a second, collects 20 more and an urgent event.
async fn return_while_collecting(on: On, live: &str) -> Site {
    let mut site = Site::with(
        on,
        "",
        &format!("records-per-second = 100\nlive = '{live}'\nurgent-events = ['alarm']"),
        "",
    )
    .await;
    site.collect(1..=3_000).await;
    site.proxy.set(Link::Up);
    until(false, async || site.history().await.is_empty()).await;
    site.collect(3_001..=3_020).await;
    site.door.post("a", json!({"events": [{"type": "alarm"}]})).await.unwrap();
    until(1, async || site.app.api.list(A, "events").await.len()).await;
    let queued = site.status().await["queue"]["records"].as_u64().unwrap();
    until(true, async || site.status().await["queue"]["records"].as_u64().unwrap() < queued - 50)
        .await;
    site
}

async fn live_readings_go_first_or_share_while_the_backlog_shrinks(on: On) {
    for live in ["first", "share"] {
        let site = return_while_collecting(on, live).await;
        until(json!(3_020), async || site.app.api.shadow(A).await["reported"]["count"].clone())
            .await;
        let stored = site.history().await;
        let backlog = stored.len() as i64 - 20;
        assert!(backlog < 3_000 && stored.into_iter().eq((1..=backlog).chain(3_001..=3_020)));
    }
}

async fn live_readings_can_wait_behind_the_backlog_and_urgent_events_still_pass(on: On) {
    let stored = return_while_collecting(on, "behind").await.history().await;
    assert!(stored.len() < 3_000 && stored.iter().copied().eq(1..=stored.len() as i64));
}

async fn a_child_that_the_server_does_not_know_blocks_no_other_and_loses_nothing(on: On) {
    let mut site = Site::start(on).await;
    site.door.post("late", json!({"properties": {"count": 7}})).await.unwrap();
    site.collect(1..=1_000).await;
    site.proxy.set(Link::Up);
    until(1_000, async || site.history().await.len()).await;
    until(true, async || {
        site.status().await["held"]["thermo.late"]
            .as_str()
            .is_some_and(|reason| reason.contains("not a device assigned"))
    })
    .await;
    site.app.add_device(json!({"name": "late", "via": "thermo.gw"})).await;
    site.drain().await;
    assert_eq!(site.app.api.values("/products/thermo/devices/late", "count").await, json!([7]));
}

on_both_stacks!(
    eight_hours_offline_fit_the_quota_and_arrive_once,
    a_lost_acknowledgement_is_a_repeat_and_changed_content_a_conflict,
    readings_sent_into_a_black_hole_are_stored_once_at_their_own_time,
    live_readings_go_first_or_share_while_the_backlog_shrinks,
    live_readings_can_wait_behind_the_backlog_and_urgent_events_still_pass,
    a_child_that_the_server_does_not_know_blocks_no_other_and_loses_nothing,
);

#[tokio::test]
async fn every_stream_and_the_backlog_get_their_turn_while_many_devices_keep_the_link_busy() {
    let mut site = Site::with(On::Embedded, "", "batch-records = 100", "").await;
    for number in 0..150 {
        site.app.add_device(json!({"name": format!("c{number}"), "via": "thermo.gw"})).await;
    }
    site.collect(1..=2_000).await;
    site.proxy.set(Link::Up);
    until(false, async || site.history().await.is_empty()).await;
    let round: Json = (0..1_500)
        .map(|number| json!({"deviceId": format!("c{}", number % 150), "properties": {"count": 1}}))
        .collect();
    until(true, async || {
        site.door.post("a", json!({"records": round})).await.unwrap();
        let last = site.app.api.values("/products/thermo/devices/c149", "count").await;
        last != json!([]) && site.history().await.len() == 2_000
    })
    .await;
}

#[tokio::test]
async fn many_rejections_begin_a_new_generation_before_the_ledger_is_full() {
    let mut site = Site::start(On::Embedded).await;
    let records: Json =
        (0..4_200).map(|number| json!({"properties": {"temp": 999 * (number % 2)}})).collect();
    let (_, answer) = site.door.post("a", json!({"records": records})).await.unwrap();
    site.drain().await;
    site.collect(1..=1).await;
    assert_ne!(answer["accepted"][0]["generation"], site.register[0].generation);
    site.drain().await;
    let totals = site.app.api.report("").await["totals"].clone();
    assert_eq!(
        [&totals["accepted"], &totals["committed"], &totals["rejected"]],
        [4_201, 2_101, 2_100]
    );
}
