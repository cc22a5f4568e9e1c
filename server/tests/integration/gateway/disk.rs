//! Faults of the gateway's own machine.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Arc, Mutex},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::site::*;
use crate::harness::*;

async fn after_kills_at_random_moments_each_accepted_identity_is_committed(on: On) {
    let (mut site, mut random) = (Site::start(on).await, StdRng::seed_from_u64(4));
    for round in 0..12 {
        site.proxy.set(if round % 4 == 3 { Link::Down } else { Link::Up });
        let accepted = Arc::new(Mutex::new(Vec::new()));
        let senders = Vec::from_iter((0..3).map(|sender| {
            let (door, accepted) = (site.door.clone(), accepted.clone());
            tokio::spawn(async move {
                let mut next = (round * 3 + sender) * 1_000_000;
                while let Some((200, entries)) = door.send(next..next + 5).await {
                    accepted.lock().unwrap().extend(entries);
                    next += 5;
                }
            })
        }));
        let enough = random.random_range(5..1_500);
        until(true, async || accepted.lock().unwrap().len() >= enough).await;
        site.kill().await;
        futures_util::future::join_all(senders).await;
        site.register.append(&mut accepted.lock().unwrap());
        site.boot().await;
    }
    site.drain().await;
    // What was committed and not yet answered at a kill arrives too, and is in no register.
    let (committed, stored) = (site.ledger("committed").await, site.history().await);
    let distinct = BTreeSet::from_iter(&stored);
    assert_eq!(distinct.len(), stored.len());
    assert!(
        site.register.iter().all(|entry| committed[&entry.generation].contains(entry.seq)
            && distinct.contains(&entry.count))
    );
    assert_eq!((site.ledger("lost").await, site.ledger("unexplained").await), Default::default());
    until(json!([]), async || site.status().await["queue"]["generations"].clone()).await;
}

async fn no_source_is_acknowledged_while_the_commit_is_held_back(on: On) {
    let site = Site::start(on).await;
    let status = site.status().await;
    assert_eq!([&status["synchronous"], &status["journalMode"]], ["FULL", "wal"]);
    site.set_fault("hold-sync");
    let door = site.door.clone();
    let sending = tokio::spawn(async move { door.send(1..=1).await });
    until(json!("the disk does not answer"), async || {
        site.status().await["queue"]["fault"].clone()
    })
    .await;
    assert!(!sending.is_finished());
    site.set_fault("");
    assert_eq!(sending.await.unwrap().unwrap().0, 200);
}

async fn a_failing_full_or_read_only_disk_is_a_fault_and_accepts_nothing(on: On) {
    let mut site = Site::start(on).await;
    for (round, fault) in (0..).step_by(10).zip(["fail-sync", "full", "read-only"]) {
        site.collect(round..round + 10).await;
        site.set_fault(fault);
        for _ in 0..2 {
            let (status, entries) = site.door.send([-1]).await.unwrap();
            assert_eq!((status, entries.len()), (503, 0), "{fault}");
            assert!(!site.command("status").output().await.unwrap().status.success());
            if fault == "read-only" {
                site.kill().await;
                site.boot().await;
            }
        }
        site.set_fault("");
        until(Json::Null, async || site.status().await["queue"]["fault"].clone()).await;
    }
    site.collect(30..40).await;
    site.drain().await;
    // A write whose sync failed may have reached the disk all the same. It was never answered.
    let (committed, stored) = (site.ledger("committed").await, site.history().await);
    assert!(site.register.iter().all(|entry| committed[&entry.generation].contains(entry.seq)));
    assert!(stored.iter().copied().filter(|count| *count >= 0).eq(0..40) && stored.len() <= 41);
    assert_eq!((site.ledger("lost").await, site.ledger("unexplained").await), Default::default());
}

async fn no_identity_is_reused_when_the_clock_steps_or_the_gateway_reboots_or_is_restored_or_reset(
    on: On,
) {
    let mut site = Site::with(on, "", "live = 'behind'", "").await;
    let image = site.data().with_file_name("image");
    for (round, clock) in (0..).step_by(10).zip(["", "-3600", "86400", "-1700000000", ""]) {
        site.set_fault(clock);
        site.collect(round..round + 10).await;
        assert!(site.status().await["queue"]["oldestAgeMs"].as_u64().unwrap() < 600_000);
    }
    assert!(site.register.iter().map(|entry| entry.seq).eq(1..=50));
    site.kill().await;
    assert!(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(site.data())
            .arg(&image)
            .status()
            .unwrap()
            .success()
    );
    site.boot().await;
    site.collect(50..60).await;
    site.drain().await;

    for (round, is_restored) in [(60, true), (70, false)] {
        site.kill().await;
        fs::remove_dir_all(site.data()).unwrap();
        if is_restored {
            fs::rename(&image, site.data()).unwrap();
        }
        site.boot().await;
        site.collect(round..round + 10).await;
        site.drain().await;
    }
    assert_eq!(site.registered(|_| true).len(), 4);
    site.assert_accounted(|_| true).await;
    assert_eq!(site.app.api.shadow(A).await["reported"]["count"], 79);
    assert!(site.app.api.list(A, "streams").await.iter().all(|stream| stream["conflicts"] == 0));
}

on_both_stacks!(
    after_kills_at_random_moments_each_accepted_identity_is_committed,
    no_source_is_acknowledged_while_the_commit_is_held_back,
    a_failing_full_or_read_only_disk_is_a_fault_and_accepts_nothing,
    no_identity_is_reused_when_the_clock_steps_or_the_gateway_reboots_or_is_restored_or_reset,
);

#[tokio::test]
async fn a_damaged_queue_is_kept_aside_and_collection_goes_on() {
    let mut site = Site::start(On::Embedded).await;
    site.drain().await;
    site.proxy.set(Link::Down);
    site.door.send(0..5_000).await.unwrap();
    site.door.send(0..5_000).await.unwrap();
    site.kill().await;
    // This also moves the log into the file.
    assert_eq!(site.status().await["queue"]["records"], 10_000);
    let mut bytes = fs::read(site.data().join("queue.db")).unwrap();
    bytes[40_960..81_920].fill(0xFF);
    fs::write(site.data().join("queue.db"), bytes).unwrap();
    site.boot().await;
    assert!(fs::exists(site.status().await["damaged"].as_str().unwrap()).unwrap());
    site.collect(1..=3).await;
    site.drain().await;
    site.assert_accounted(|_| true).await;
    // The server never heard of what was lost, and must not call that complete.
    let report = site.app.api.report("").await;
    assert_eq!(
        (&report["verdict"], &report["totals"]["unexplained"]),
        (&json!("unexplained_gaps"), &json!(0))
    );
    assert_eq!(site.app.api.list("", "gateways").await[0]["wasReset"], true);
    assert_mentions(
        &String::from_utf8(site.command("run").output().await.unwrap().stderr).unwrap().into(),
        "another gateway",
    );
}

#[tokio::test]
async fn a_queue_that_vanishes_in_a_fault_is_followed_by_a_new_generation() {
    let mut site = Site::start(On::Embedded).await;
    site.collect(1..=3).await;
    site.drain().await;
    site.set_fault("read-only");
    assert_eq!(site.door.send(4..=4).await.unwrap().0, 503);
    ["queue.db", "queue.db-wal"]
        .into_iter()
        .for_each(|name| drop(fs::remove_file(site.data().join(name))));
    site.set_fault("");
    until(Json::Null, async || site.status().await["queue"]["fault"].clone()).await;
    site.collect(5..=7).await;
    site.drain().await;
    assert_eq!(site.registered(|_| true).len(), 2);
    site.assert_accounted(|_| true).await;
}

#[tokio::test]
async fn a_gateway_that_boots_years_ago_has_its_readings_stored_with_a_bad_clock() {
    let mut site = Site::start(On::Embedded).await;
    site.set_fault("-200000000");
    site.collect(1..=3).await;
    site.drain().await;
    site.assert_accounted(|_| true).await;
    assert_eq!(site.app.api.report("").await["totals"]["badClocks"], 3);
}
