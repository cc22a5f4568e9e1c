//! The report can fail.

use muster_model::time::MINUTE_MS;

use super::site::*;
use crate::{
    harness::*,
    reconciliation::{assert_holds, findings, remove_from_history},
};

/// The exit status, and what was printed.
async fn reconcile(site: &Site, flags: &[&str]) -> (Option<i32>, String) {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_muster"));
    command.env_clear().env("MUSTER_KEY", site.app.api.key.as_ref().unwrap());
    let output = command
        .args(["reconcile", "thermo.gw", "--url", &site.app.api.origin])
        .args(flags)
        .output()
        .await
        .unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

async fn a_record_removed_from_history_and_one_lost_before_the_queue_are_both_named(on: On) {
    let mut site = Site::start(on).await;
    let (first_ms, mut register) =
        (site.app.now() - MINUTE_MS, String::from("device,generation,seq,time,count\n"));
    let time_ms = |count: i64| first_ms + 100 * count;
    for count in 1..=20 {
        let reading = json!({"timestamp": time_ms(count), "properties": {"count": count}});
        let identity = match count {
            // The source takes it, and never gets it to the gateway.
            7 => ",".into(),
            _ => {
                let (_, answer) = site.door.post("a", reading).await.unwrap();
                format!(
                    "{},{}",
                    answer["accepted"][0]["generation"].as_str().unwrap(),
                    answer["accepted"][0]["seq"]
                )
            }
        };
        register += &format!("a,{identity},{},{count}\n", time_ms(count));
        if matches!(count, 3 | 4) {
            site.drain().await;
            site = site.restart_server(async |_| {}).await;
        }
    }
    site.drain().await;
    let (status, printed) = reconcile(&site, &["--verify"]).await;
    assert!(
        status == Some(0)
            && printed.contains(": Complete\n19 accepted = 19 committed + 0 rejected"),
        "{printed}"
    );

    let (folder, influx) = (site.app.folder.path().to_owned(), site.app.options.influx_url.clone());
    site = site
        .restart_server(async |_| remove_from_history(&folder, influx.as_deref(), time_ms(4)).await)
        .await;
    site.drain().await;
    assert_eq!(site.app.api.report("").await["verdict"], "complete");
    let report = site.app.api.verify("", register.clone()).await.expect(200);
    assert_eq!(
        findings(&report),
        json!([["missing_from_history", [[4, 4]], null], ["lost_before_queue", [], 8]])
    );
    assert_holds(
        &report["verification"]["register"],
        json!({"rows": 20, "matched": 18, "missing": 1, "lostBeforeQueue": 1}),
    );

    let file = folder.join("register.csv");
    std::fs::write(&file, register).unwrap();
    let (status, printed) =
        reconcile(&site, &["--register", file.to_str().unwrap(), "--save"]).await;
    assert_eq!(status, Some(3), "{printed}");
    for part in [
        "Unexplained gaps",
        " seq 4: Muster committed",
        "Lost before the queue: thermo.a, line 8",
        "snapshot 1",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
    assert_eq!(reconcile(&site, &["--from", "never"]).await.0, Some(1));
}

async fn what_a_reset_gateway_still_held_is_unexplained(on: On) {
    let mut site = Site::with(on, "", "records-per-second = 1", "").await;
    site.collect(1..=500).await;
    site.proxy.set(Link::Up);
    until(json!(500), async || site.app.api.report("").await["totals"]["accepted"].clone()).await;
    assert_eq!(site.app.api.report("").await["verdict"], "draining");
    site.kill().await;
    until(false, async || site.app.api.report("").await["silentSince"].is_null()).await;
    std::fs::remove_dir_all(site.data()).unwrap();
    site.boot().await;
    until(json!("unexplained_gaps"), async || site.app.api.report("").await["verdict"].clone())
        .await;
    let missing = 500 - site.history().await.len();
    assert_holds(
        &site.app.api.report("").await["totals"],
        json!({"accepted": 500, "queued": 0, "unexplained": missing}),
    );
    assert_eq!(site.app.api.list("", "gateways").await[0]["unexplained"], missing);
    assert_eq!(reconcile(&site, &["--format", "csv"]).await.0, Some(3));
}

on_both_stacks!(
    a_record_removed_from_history_and_one_lost_before_the_queue_are_both_named,
    what_a_reset_gateway_still_held_is_unexplained,
);
