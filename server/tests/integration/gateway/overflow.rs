//! Room for 100, and 150 arrive while the link is down.

use super::site::*;
use crate::harness::*;

async fn with_room_for_100(on: On, overflow: &str) -> Site {
    Site::with(on, "max-records = 100", "", &format!("overflow = '{overflow}'")).await
}

async fn dropping_the_oldest_or_the_newest_declares_exactly_those(on: On) {
    for (overflow, lost) in [("drop-oldest", 1..=50), ("drop-newest", 101..=150)] {
        let mut site = with_room_for_100(on, overflow).await;
        let before_ms = site.app.now();
        site.collect(1..=150).await;
        let after_ms = site.app.now();
        assert!(
            site.register
                .iter()
                .all(|entry| entry.is_dropped == (overflow == "drop-newest" && entry.count > 100))
        );
        // The loss is on disk too.
        site.kill().await;
        site.boot().await;
        site.drain().await;
        site.collect(151..=160).await;
        site.drain().await;
        site.assert_accounted(|entry| !lost.contains(&entry.count)).await;
        let loss = site.app.api.report("").await["streams"][0]["losses"][0].clone();
        assert_eq!(site.app.api.report("").await["backlog"]["peakFill"], 1.0);
        assert_mentions(&loss["reason"], &overflow["drop-".len()..]);
        assert_eq!([&loss["from"], &loss["to"]], [*lost.start(), *lost.end()]);
        assert!(
            ["firstAt", "lastAt"]
                .iter()
                .all(|time| (before_ms..=after_ms + 1).contains(&loss[time].as_i64().unwrap()))
        );
    }
}

async fn what_is_refused_has_no_identity_and_stays_with_its_source(on: On) {
    let mut site = with_room_for_100(on, "refuse").await;
    let (status, entries) = site.door.send(1..=150).await.unwrap();
    assert_eq!((status, entries.len()), (507, 100));
    site.register = entries;
    site.drain().await;
    site.collect(101..=150).await;
    site.drain().await;
    site.assert_accounted(|_| true).await;
}

async fn a_slowed_source_waits_and_loses_nothing(on: On) {
    let mut site = with_room_for_100(on, "slow").await;
    let door = site.door.clone();
    let sending = tokio::spawn(async move { door.send(1..=150).await });
    until(json!(100), async || site.status().await["queue"]["records"].clone()).await;
    assert!(!sending.is_finished());
    site.drain().await;
    site.register = sending.await.unwrap().unwrap().1;
    site.drain().await;
    assert_eq!(site.register.len(), 150);
    site.assert_accounted(|_| true).await;
}

async fn aggregating_declares_the_originals_and_stores_their_summary(on: On) {
    let mut site = with_room_for_100(on, "aggregate").await;
    site.collect((1..=150).map(|count| 2 * count)).await;
    site.drain().await;
    assert_eq!(site.ledger("lost").await, site.registered(|entry| entry.seq <= 60));
    let mut stored = site.history().await;
    stored.sort_unstable();
    assert!(stored.into_iter().eq([61].into_iter().chain((61..=150).map(|count| 2 * count))));
    let summary = &site.app.api.list(A, "events").await[0];
    assert_eq!(
        [&summary["count"], &summary["min"]["count"], &summary["max"]["count"]],
        [&json!(60), &json!(2.0), &json!(120.0)]
    );
}

on_both_stacks!(
    dropping_the_oldest_or_the_newest_declares_exactly_those,
    what_is_refused_has_no_identity_and_stays_with_its_source,
    a_slowed_source_waits_and_loses_nothing,
    aggregating_declares_the_originals_and_stores_their_summary,
);

#[tokio::test]
async fn the_files_stay_within_the_smallest_quota_whatever_the_records_and_devices() {
    let site = Site::with(On::Embedded, "quota-mib = 4", "", "").await;
    for round in 0..18 {
        let (records, size) = [(4_000, 100), (7, 120_000), (400, 2_100)][round % 3];
        let record = |number: usize| json!({"deviceId": format!("d{}", number % 70), "properties": {"note": "x".repeat(size)}});
        assert_eq!(
            site.door
                .post("a", json!({"records": (0..records).map(record).collect::<Json>()}))
                .await
                .unwrap()
                .0,
            200
        );
        assert!(site.bytes_on_disk() <= 4 << 20, "{} bytes", site.bytes_on_disk());
    }
    assert!(site.status().await["unreportedLosses"].as_u64().unwrap() > 15_000);
}

#[tokio::test]
async fn a_loss_that_cannot_be_declared_yet_keeps_the_report_open() {
    let mut site = Site::with(On::Embedded, "max-records = 2", "", "").await;
    site.door.post("late", json!({"properties": {"count": 7}})).await.unwrap();
    site.collect(1..=2).await;
    site.proxy.set(Link::Up);
    until(json!(["draining", 2, 1]), async || {
        let report = site.app.api.report("").await;
        json!([report["verdict"], report["totals"]["committed"], report["backlog"]["waiting"]])
    })
    .await;
    site.app.add_device(json!({"name": "late", "via": "thermo.gw"})).await;
    until(json!("complete_with_declared_loss"), async || {
        site.app.api.report("").await["verdict"].clone()
    })
    .await;
}

#[tokio::test]
async fn a_loss_has_the_times_that_its_source_gave() {
    let site = Site::with(On::Embedded, "max-records = 2", "", "").await;
    let times = [5, 4, 3, 2, 1].map(|hours| site.app.now() - hours * 3_600_000);
    let records = times.map(|time_ms| json!({"timestamp": time_ms, "properties": {"count": 1}}));
    site.door.post("a", json!({"records": records})).await.unwrap();
    site.drain().await;
    let register =
        format!("time,count\n{}", String::from_iter(times.map(|time_ms| format!("{time_ms},1\n"))));
    let counts =
        site.app.api.verify("", register).await.expect(200)["verification"]["register"].clone();
    assert_eq!([&counts["matched"], &counts["declared"]], [2, 3]);
}
