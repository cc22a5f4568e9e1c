use muster_model::time::{self, HOUR_MS, MINUTE_MS};

use super::*;

const TWIN: &str = "/products/thermo/devices/run-00002";

on_both_stacks!(
    a_live_fleet_reports_obeys_and_is_removed,
    a_backfill_stores_a_past_and_brings_nothing_online
);

fn fleet(mut request: Json) -> Json {
    (request["process_type"], request["product"]) = ("fleet".into(), "thermo".into());
    request
}

async fn presence(api: &Api) -> Json {
    let counts = api.get("/presence?tag=run").await.expect(200);
    json!([counts["online"], counts["offline"]])
}

async fn obeys(api: &Api) {
    api.desire(TWIN, json!({"target": 17.5, "valve": "open"})).await;
    until(json!(["confirmed"]), async || api.statuses(TWIN).await).await;
    api.post(&format!("{TWIN}/commands"), json!({"method": "reboot"})).await.expect(201);
    until(json!(["confirmed", "confirmed"]), async || api.statuses(TWIN).await).await;
}

async fn a_live_fleet_reports_obeys_and_is_removed(on: On) {
    let (app, _) = on.with_device().await;
    app.api.patch(D1, json!({"tags": ["run"]})).await.expect(200);
    // No second tick comes in this test, so a command is obeyed between ticks.
    let shapes = json!({"properties": {"hum": {"switch": "valve"}}});
    try_start(
        &app.api,
        fleet(json!({"sink": "mqtt", "twins": 12, "tick_seconds": 3_600, "settings": shapes})),
    )
    .await
    .expect(202);
    until(json!({"stored": 12, "refused": 0}), async || read(&app.api).await["records"].clone())
        .await;
    until(json!([12, 1]), async || presence(&app.api).await).await;
    assert_eq!(
        (
            &app.api.get(TWIN).await.expect(200)["simulated"],
            &app.api.get(D1).await.expect(200)["simulated"]
        ),
        (&json!(true), &Json::Null)
    );
    assert_eq!(app.api.shadow(TWIN).await["reported"].as_object().unwrap().len(), 8);
    obeys(&app.api).await;
    assert_eq!(app.api.shadow(TWIN).await["reported"]["hum"], 0.0);
    assert_eq!(app.api.list(TWIN, "rejections").await, [Json::Null; 0]);

    app.api.post("/simulations/stop", json!({"process_id": "run"})).await.expect(200);
    until(json!([0, 13]), async || presence(&app.api).await).await;
    app.api.delete("/simulations/run").await.expect(204);
    assert_eq!(app.api.list("", "devices").await, [app.api.get(D1).await.expect(200)]);
}

async fn a_backfill_stores_a_past_and_brings_nothing_online(on: On) {
    let (app, _) = on.with_device().await;
    let run = finish(
        &app.api,
        fleet(json!({"sink": "history", "twins": 3, "hours": 12, "tick_seconds": 60})),
    )
    .await;
    assert_eq!(
        (&run["records"], &run["last_fault"]),
        (&json!({"stored": 2_160, "refused": 0}), &Json::Null)
    );
    until(720, async || app.api.points(TWIN, "temp").await.len()).await;
    let (points, story) = (
        app.api.points(TWIN, "temp").await,
        app.api.list("/simulations/run", "story?user_id=twin-00002").await,
    );
    let told = |event: &Json| {
        (time::parse(&event["virtual_time"], None).unwrap(), event["metrics"]["temp"].clone())
    };
    assert_eq!(points, Vec::from_iter(story.iter().map(told)));
    assert_eq!(presence(&app.api).await, json!([0, 3]));
}

#[tokio::test]
async fn faults_reach_the_ledger_and_a_gateway_outage_loses_nothing() {
    let (app, _) = TestApp::with_product(json!({"requireSignature": true})).await;
    let faults = json!({"repeats": 0.5, "gateway_outage": {"after_hours": 0.25, "hours": 0.5}});
    let start = time::rfc3339(app.now() - HOUR_MS - 30_000);
    try_start(&app.api, fleet(json!({"sink": "mqtt", "twins": 3, "tick_seconds": 60, "start": start, "settings": {"faults": faults}}))).await.expect(202);
    until(true, async || read(&app.api).await["ticks_done"].as_u64() > Some(60)).await;
    let stream = async || app.api.list(TWIN, "streams").await.pop().unwrap_or_default();
    until(true, async || stream().await["committed"][0][1].as_u64() > Some(60)).await;
    let stream = stream().await;
    assert!(stream["committed"][0][0] == 1 && stream["unexplained"] == json!([]), "{stream}");
    assert!(stream["duplicates"].as_u64() > Some(10) && stream["conflicts"] == 0, "{stream}");
    let points = app.api.points(TWIN, "temp").await;
    assert!(points.windows(2).all(|pair| pair[1].0 - pair[0].0 == MINUTE_MS));
    let gateway = "/products/thermo/devices/run-gw001";
    assert_eq!(app.api.get(TWIN).await.expect(200)["via"], "thermo.run-gw001");
    assert_eq!(
        app.api.get(&format!("{gateway}/reconciliation")).await.expect(200)["totals"]["unexplained"],
        0
    );
    obeys(&app.api).await;
}

#[tokio::test]
async fn a_disabled_device_holds_up_no_other() {
    let (app, _) = TestApp::with_device().await;
    try_start(&app.api, fleet(json!({"sink": "mqtt", "twins": 2, "hours": 8_000, "speed": 0})))
        .await
        .expect(202);
    until(true, async || read(&app.api).await["records"]["stored"].as_u64() > Some(0)).await;
    app.api.patch(TWIN, json!({"disabled": true})).await.expect(200);
    until(true, async || read(&app.api).await["records"]["refused"].as_u64() > Some(100)).await;
    let run = read(&app.api).await;
    assert_mentions(&run["last_fault"], "thermo.run-00002");
    until(true, async || {
        read(&app.api).await["records"]["stored"].as_u64() > run["records"]["stored"].as_u64()
    })
    .await;
    // Far ahead of the clock, its records take the time of their receipt.
    let shadow = app.api.shadow("/products/thermo/devices/run-00001").await;
    assert!(shadow["timestamp"].as_i64() <= Some(app.now()), "{shadow}");
}

#[tokio::test]
async fn a_run_takes_no_real_device_and_keeps_to_its_tenants_quota() {
    let (app, _) = TestApp::with_device().await;
    app.add_device(json!({"name": "run-00002"})).await;
    try_start(&app.api, fleet(json!({"sink": "history", "twins": 3}))).await.expect(202);
    assert_mentions(&ended(&app.api).await["error"], "thermo.run-00002 already exists");
    app.api.delete("/simulations/run").await.expect(204);
    assert_eq!(app.api.list("", "devices").await.len(), 2);

    let other = app.tenant(json!({"name": "Small", "deviceQuota": 2})).await;
    other
        .post("/products", json!({"key": "own", "properties": {"on": {"type": "bool"}}}))
        .await
        .expect(201);
    try_start(&other, json!({"process_type": "fleet", "sink": "mqtt", "twins": 3}))
        .await
        .expect(202);
    assert_mentions(&ended(&other).await["error"], "quota of 2 devices");
    app.api.delete("/tenants/2").await.expect_problem(409, "still has simulations");
}
