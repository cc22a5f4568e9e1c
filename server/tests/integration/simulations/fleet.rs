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
        fleet(json!({"sink": "history", "twins": 3, "hours": 12, "tick_seconds": 60, "settings": {"faults": {"repeats": 0.3}}})),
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
    app.add_device(json!({"name": "run-01001"})).await;
    try_start(&app.api, fleet(json!({"sink": "history", "twins": 1_001}))).await.expect(202);
    assert_mentions(&ended(&app.api).await["error"], "thermo.run-01001 already exists");
    assert_eq!(app.api.list("", "devices").await.len(), 2);
    app.api.delete("/simulations/run").await.expect(204);
    assert_eq!(app.api.list("", "devices").await.len(), 2);

    let other = app.tenant(json!({"name": "Small", "deviceQuota": 2})).await;
    other
        .post("/products", json!({"key": "own", "properties": {"on": {"type": "bool"}}}))
        .await
        .expect(201);
    let of = |twins: u32| json!({"process_type": "fleet", "sink": "history", "twins": twins});
    finish(&other, of(2)).await;
    let kept = finish(&other, of(2)).await;
    try_start(&other, of(3))
        .await
        .expect_problem(409, "needs 3 devices, and the tenant's quota leaves room for 2");
    assert_eq!((read(&other).await, other.list("", "devices").await.len()), (kept, 2));
    finish(&other, json!({})).await;
    app.api.delete("/tenants/2").await.expect_problem(409, "still has simulations");
}

#[tokio::test]
async fn a_twin_opens_alerts_and_commands_no_real_device_and_its_past_does_neither() {
    let (app, _) = TestApp::with_device().await;
    let commands =
        json!([{"device": "thermo.d1", "desired": {"target": 1}}, {"desired": {"target": 2}}]);
    let rule = json!({"name": "Any", "productKey": "thermo", "property": "temp", "above": -40, "commands": commands});
    let rule = format!("/rules/{}", app.api.post("/rules", rule).await.expect(201)["id"]);
    let kinds = async || {
        Json::from_iter(
            app.api.list("", "alerts").await.iter().map(|alert| alert["historical"].clone()),
        )
    };
    finish(
        &app.api,
        fleet(json!({"sink": "history", "twins": 2, "hours": 0.1, "tick_seconds": 10})),
    )
    .await;
    until(json!([true, true]), kinds).await;
    assert_eq!(app.api.statuses(TWIN).await, json!([]));

    try_start(&app.api, fleet(json!({"sink": "mqtt", "twins": 2}))).await.expect(202);
    until(json!([false, false]), kinds).await;
    until(json!(["confirmed"]), async || app.api.statuses(TWIN).await).await;
    assert_eq!(app.api.statuses(D1).await, json!([]));
    assert_mentions(
        &app.api.get(&rule).await.expect(200)["status"]["fault"],
        "that device is real",
    );
}

#[tokio::test]
async fn a_paced_backfill_stores_each_tick_and_a_run_past_the_present_keeps_its_past() {
    let (app, _) = TestApp::with_device().await;
    try_start(&app.api, fleet(json!({"sink": "history", "twins": 2, "speed": 1})))
        .await
        .expect(202);
    until(1, async || read(&app.api).await["ticks_done"].clone()).await;
    let stopped = app.api.post("/simulations/stop", json!({"process_id": "run"})).await.expect(200);
    assert_eq!(stopped["records"]["stored"], 2);

    let (now_ms, start_ms) = (app.now(), app.now() / 1_000 * 1_000 - 90 * MINUTE_MS);
    finish(&app.api, fleet(json!({"sink": "mqtt", "twins": 2, "hours": 3, "tick_seconds": 3_600, "speed": 0, "start": time::rfc3339(start_ms)}))).await;
    let times =
        Vec::from_iter(app.api.points(TWIN, "temp").await.into_iter().map(|(time_ms, _)| time_ms));
    assert!(
        times[..2] == [start_ms, start_ms + HOUR_MS] && (now_ms..=app.now()).contains(&times[2]),
        "{times:?}"
    );
}

#[tokio::test]
async fn the_templates_behave_as_their_devices_would() {
    let app = TestApp::start().await;
    for template in app.api.list("", "product-templates").await {
        app.api.post("/products", template).await.expect(201);
    }
    let numbers = async |product: &str, name: &str| {
        finish(
            &app.api,
            json!({"process_type": "fleet", "product": product, "twins": 1, "hours": 240}),
        )
        .await;
        Vec::from_iter(
            history(&app.api).await.iter().map(|event| event["metrics"][name].as_f64().unwrap()),
        )
    };
    let (energy, battery) = (numbers("meter", "energy").await, numbers("climate", "battery").await);
    assert!(
        energy.is_sorted_by(|a, b| a < b)
            && battery.is_sorted_by(|a, b| a >= b)
            && battery[0] > battery[239]
    );

    for (product, desired, name, settled) in [
        ("thermostat", json!({"target": 28}), "temperature", 26.5..29.5),
        ("tank", json!({"valve": "open"}), "level", 0.0..25.0),
    ] {
        let device = format!("/products/{product}/devices/{product}-00001");
        let request = json!({"process_id": product, "process_type": "fleet", "product": product, "twins": 1, "sink": "mqtt", "hours": 8_000, "tick_seconds": 3_600, "speed": 36_000});
        try_start(&app.api, request).await.expect(202);
        until(200, async || app.api.get(&device).await.status).await;
        app.api.desire(&device, desired).await;
        until(json!(["confirmed"]), async || app.api.statuses(&device).await).await;
        until(true, async || {
            app.api.shadow(&device).await["reported"][name]
                .as_f64()
                .is_some_and(|value| settled.contains(&value))
        })
        .await;
    }
}
