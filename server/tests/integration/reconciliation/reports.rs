use muster_model::{
    people::Role,
    time::{DAY_MS, HOUR_MS},
};

use super::*;

async fn with_gateway(on: On) -> TestApp {
    let (app, _) = on.with_device().await;
    app.add_gateway().await;
    app
}

async fn the_verdict_follows_the_ledger_and_every_seq_is_in_one_state(on: On) {
    let app = with_gateway(on).await;
    let (api, now_ms) = (&app.api, app.now());
    assert!(api.report("").await["silentSince"].is_i64());
    api.tell(json!({"records": [record(1, now_ms), record(2, now_ms)]})).await;
    assert_eq!(api.report("").await["verdict"], "complete");

    let view = |queued: Json| json!([of_a(json!({"accepted": 12, "queued": queued}))]);
    api.tell(json!({"streams": view(json!([[3, 12]]))})).await;
    assert_eq!(api.report("").await["verdict"], "draining");

    let loss = |to| {
        of_a(
            json!({"from": 3, "to": to, "reason": "overflow", "firstAt": now_ms - 9, "lastAt": now_ms - 9 + to}),
        )
    };
    let (mut changed, mut bad_clock) = (record(2, now_ms), record(8, 5));
    (changed["properties"]["count"], bad_clock["receivedAt"]) = (7.into(), now_ms.into());
    let refused = of_a(json!({"seq": 6, "properties": {"temp": 999}}));
    api.tell(json!({"losses": [loss(4)]})).await;
    let records = [record(1, now_ms), changed, refused, bad_clock, record(7, now_ms)];
    let answer = api
        .tell(json!({"records": records, "losses": [loss(5)], "streams": view(json!([[11, 12]]))}))
        .await;
    let report = api.report("").await;
    assert_eq!(report["verdict"], "unexplained_gaps");
    let totals = json!({"accepted": 12, "committed": 4, "rejected": 1, "lost": 3, "queued": 2, "unexplained": 2,
                        "repeats": 1, "conflicts": 1, "outOfOrder": 1, "badClocks": 1});
    assert_eq!(report["totals"], totals);
    assert_holds(
        &report["streams"][0],
        json!({"device": "thermo.a", "committed": [[1, 2], [7, 8]], "rejected": [[6, 6]], "lost": [[3, 5]],
               "queued": [[11, 12]], "unexplained": [[9, 10]], "conflicts": answer["acks"][0]["conflicts"],
               "losses": [{"from": 3, "to": 5, "reason": "overflow", "firstAt": now_ms - 9, "lastAt": now_ms - 4}]}),
    );

    api.tell(json!({"records": (9..=12).map(|seq| record(seq, now_ms)).collect::<Json>()})).await;
    assert_eq!(api.report("").await["verdict"], "complete_with_declared_loss");
}

async fn a_period_has_its_own_records_and_each_gap_that_touches_it(on: On) {
    let app = with_gateway(on).await;
    let noon_ms = |days_ago: i64| app.now() / DAY_MS * DAY_MS - days_ago * DAY_MS + 12 * HOUR_MS;
    let records = [(1, 9), (2, 9), (3, 7), (4, 7), (8, 5), (9, 5), (10, 3)]
        .map(|(seq, days_ago)| record(seq, noon_ms(days_ago)));
    app.api.tell(json!({"records": records})).await;
    for (days_ago, accepted, unexplained) in [
        (10, json!(null), 0),
        (9, json!([[1, 2]]), 0),
        (8, json!(null), 0),
        (7, json!([[3, 7]]), 3),
        (6, json!([[5, 7]]), 3),
        (5, json!([[5, 9]]), 3),
        (3, json!([[10, 10]]), 0),
        (2, json!(null), 0),
    ] {
        let query =
            format!("from={}&to={}", noon_ms(days_ago) - HOUR_MS, noon_ms(days_ago) + HOUR_MS);
        let report = app.api.verify(&query, "").await.expect(200);
        assert_eq!(report["streams"][0]["accepted"], accepted, "{days_ago} days ago");
        assert_eq!(
            (&report["totals"]["unexplained"], findings(&report)),
            (&json!(unexplained), json!([]))
        );
    }
    assert_eq!(app.api.list("", "gateways").await[0]["unexplained"], 0);
    for (query, cause) in
        [("from=5&to=4", "begin before"), ("from=1&to=2", "retention"), ("from=monday", "RFC 3339")]
    {
        app.api.get(&format!("{GW}/reconciliation?{query}")).await.expect_problem(400, cause);
    }
    app.api.get(&format!("{D1}/reconciliation")).await.expect_problem(400, "not a gateway");
}

async fn the_fleet_has_the_worst_first_with_its_time_to_empty(on: On) {
    let app = with_gateway(on).await;
    let queue = |records: u64| json!({"records": records, "bytes": 100 * records, "quotaBytes": 1_000_000, "oldestAgeMs": 60_000});
    for (name, queue) in [
        ("calm", queue(0)),
        ("full", queue(9_000)),
        ("sick", json!({"fault": "the disk is read-only"})),
    ] {
        app.add_device(json!({"name": name, "gateway": true})).await;
        app.api
            .post(&format!("/products/thermo/devices/{name}/reports"), json!({"queue": queue}))
            .await
            .expect(200);
    }
    let mut back = queue(5_000);
    back["earlier"] = json!([[2 * HOUR_MS, 1_000, 100_000], [HOUR_MS, 3_000, 300_000]]);
    app.api.tell(json!({"queue": back})).await;
    app.clock.advance(20_000);
    app.api.tell(json!({"queue": queue(4_000)})).await;

    let fleet = app.api.list("", "gateways").await;
    assert_eq!(
        Json::from_iter(fleet.iter().map(|gateway| gateway["device"]["name"].clone())),
        json!(["sick", "full", "gw", "calm"])
    );
    assert_holds(&fleet[2], json!({"backlog": 4_000, "fill": 0.4, "oldestAgeMs": 60_000}));
    let rate = fleet[2]["drainRate"].as_f64().unwrap();
    assert!(
        rate > 0.0 && rate <= 50.0 && fleet[2]["secondsToEmpty"] == (4_000.0 / rate).ceil() as u64,
        "{}",
        fleet[2]
    );
    assert_eq!(app.api.list("", "gateways?limit=2&cursor=2").await[0]["device"]["name"], "gw");

    let report = app.api.report("").await;
    assert_eq!(report["verdict"], "draining");
    assert_holds(
        &report["backlog"],
        json!({"waiting": 4_000, "peakRecords": 5_000, "peakFill": 0.5}),
    );
    let sizes =
        report["backlog"]["points"].as_array().unwrap().iter().map(|point| point[1].clone());
    assert_eq!(Json::from_iter(sizes), json!([1_000, 3_000, 5_000, 4_000]));
}

async fn a_snapshot_stays_as_it_was_and_outlives_its_gateway(on: On) {
    let app = with_gateway(on).await;
    let loss =
        of_a(json!({"generation": "=1+1", "from": 1, "to": 2, "reason": "@SUM(A1), \"so\""}));
    app.api
        .tell(json!({"records": [record(1, app.now()), record(3, app.now())], "losses": [loss]}))
        .await;
    let saved = app.api.post(&format!("{GW}/reconciliation"), json!({})).await.expect(201);
    app.api.tell(json!({"records": [record(2, app.now())]})).await;
    app.api.delete(GW).await.expect(204);

    let app = app.restart().await;
    let path = format!("/snapshots/{}", saved["id"]);
    assert_eq!(app.api.get(&path).await.expect(200), saved);
    assert_holds(
        &app.api.list("", "snapshots").await[0],
        json!({"gateway": "thermo.gw", "verdict": "unexplained_gaps", "madeBy": "key test"}),
    );
    let table = app.api.get(&format!("{path}?format=csv")).await.text;
    for line in [
        "range,unexplained,thermo.a,g1,2,2,1,",
        r#"loss,declared,thermo.a,'=1+1,1,2,2,"'@SUM(A1), ""so""""#,
    ] {
        assert!(table.lines().any(|written| written == line), "{table}");
    }
    app.api.delete(&path).await.expect(204);
    app.api.get(&path).await.expect(404);
}

on_both_stacks!(
    the_verdict_follows_the_ledger_and_every_seq_is_in_one_state,
    a_period_has_its_own_records_and_each_gap_that_touches_it,
    the_fleet_has_the_worst_first_with_its_time_to_empty,
    a_snapshot_stays_as_it_was_and_outlives_its_gateway,
);

#[tokio::test]
async fn a_queue_that_cannot_be_read_spoils_no_record_and_huge_claims_break_no_report() {
    let app = with_gateway(On::Embedded).await;
    for (seq, queue) in (1..).zip([
        json!(7),
        json!({"records": -1}),
        json!({"bytes": u64::MAX}),
        json!({"generations": [""]}),
    ]) {
        let answer =
            app.api.tell(json!({"records": [record(seq, app.now())], "queue": queue})).await;
        assert_eq!(answer["acks"][0]["committed"], json!([[seq, seq]]));
        assert_mentions(&answer["warnings"][0], "queue was left out");
    }
    let most = muster_model::limits::HIGHEST_SEQ;
    let streams: Json = (0..3_000)
        .map(|number| json!({"generation": number.to_string(), "accepted": most}))
        .collect();
    let queue = json!({"records": most, "bytes": most, "quotaBytes": 1, "oldestAgeMs": most, "earlier": [[most, most, most]]});
    app.api.tell(json!({"streams": streams, "queue": queue})).await;
    assert_eq!(app.api.verify("", "").await.expect(200)["totals"]["unexplained"], u64::MAX);
    let browser = Browser::signed_in(&app, Role::Admin).await;
    for page in ["/gateways", "/gateways/thermo/gw/report"] {
        browser.open(page).await.expect(200);
    }
}

#[tokio::test]
async fn the_web_apps_files_are_for_admins_alone() {
    let app = with_gateway(On::Embedded).await;
    let (operator, admin) = (
        Browser::signed_in(&app, Role::Operator).await,
        Browser::signed_in(&app, Role::Admin).await,
    );
    for (browser, downloaded, verified) in
        [(Browser::new(&app), 401, 401), (operator, 403, 403), (admin, 200, 303)]
    {
        browser.open("/ui/report-file?gateway=thermo.gw&format=csv").await.expect(downloaded);
        let form = browser
            .request(Method::POST, "/ui/verify?gateway=thermo.gw")
            .header("origin", &app.api.origin);
        Reply::to(form.header("content-type", "multipart/form-data; boundary=x").body("--x--\r\n"))
            .await
            .expect(verified);
    }
    assert_eq!(app.api.list("", "snapshots").await.len(), 1);
}

#[tokio::test]
async fn records_that_were_rejected_or_have_expired_keep_their_own_period() {
    let app = with_gateway(On::Embedded).await;
    let (now_ms, mut refused) = (app.now(), record(1, app.now() - 3 * DAY_MS));
    refused["properties"] = json!({"temp": 999});
    app.api.tell(json!({"records": [record(3, now_ms - 29 * DAY_MS)]})).await;
    let app = app.restart().await;
    app.api.tell(json!({"records": [refused, record(2, now_ms), record(4, now_ms)]})).await;
    let report =
        app.api.report(&format!("from={}&to={}", now_ms - 4 * DAY_MS, now_ms - 2 * DAY_MS)).await;
    assert_eq!(report["streams"][0]["rejected"], json!([[1, 1]]));

    let (folder, query) = (app.folder.path().to_owned(), format!("from={}", now_ms - HOUR_MS));
    let app = app
        .restart_after(async |_| remove_from_history(&folder, None, now_ms - 29 * DAY_MS).await)
        .await;
    assert_eq!(
        findings(&app.api.verify(&query, "").await.expect(200)),
        json!([["missing_from_history", [[3, 3]], null]])
    );
    app.clock.advance(2 * DAY_MS);
    assert_eq!(findings(&app.api.verify(&query, "").await.expect(200)), json!([]));
}

#[tokio::test]
async fn a_reset_reaches_back_to_what_the_queue_held_and_only_a_register_of_that_time_clears_it() {
    let app = with_gateway(On::Embedded).await;
    let (early_ms, held_ms) = (app.now() - 9 * HOUR_MS, app.now() - 2 * HOUR_MS);
    let queue = json!({"id": "first", "records": 5, "oldestAgeMs": 3 * HOUR_MS});
    app.api
        .tell(json!({"records": [record(1, early_ms), record(2, held_ms)], "queue": queue}))
        .await;
    app.api.tell(json!({"queue": {"id": "second"}})).await;
    assert_eq!(app.api.report(&format!("to={held_ms}")).await["verdict"], "unexplained_gaps");
    for (register, verdict) in [("seq\n1\n", "unexplained_gaps"), ("seq\n1\n2\n", "complete")] {
        assert_eq!(app.api.verify("", register).await.expect(200)["verdict"], verdict);
    }
}
