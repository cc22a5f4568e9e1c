use muster_model::time::{HOUR_MS, MINUTE_MS};

use super::*;

on_both_stacks!(
    waves_keep_their_limit_their_soak_and_their_approval,
    a_device_that_is_away_takes_no_place_and_is_offered_the_image_on_its_return,
    rolling_back_gives_each_device_its_own_former_version,
);

async fn actions(api: &Api) -> Vec<String> {
    let entries = api.list("", "audit?search=rollout.").await;
    Vec::from_iter(
        entries.iter().rev().map(|entry| entry["action"].as_str().unwrap().replace("rollout.", "")),
    )
}

async fn waves_keep_their_limit_their_soak_and_their_approval(on: On) {
    let app = furnished(on).await;
    let (mut fleet, api) = (Fleet::of(&app, 5).await, &app.api);
    let plan = json!({"waves": [1, "60%"], "atOnce": 2, "soakSeconds": 120, "approval": "manual"});
    fleet.roll_out(&app, plan).await;
    fleet.0[0].next_offer().await;
    for (said, state) in
        [("downloading", "downloading"), ("verifying", "verifying"), ("succeeded", "restarting")]
    {
        fleet.0[0].reach(said).await;
        api.until_states(1, &[state, "waiting", "waiting", "waiting", "waiting"]).await;
    }
    fleet.0[0].say(json!({"version": "2"})).await;
    until(true, async || api.rollout(1).await["soakEndsAt"].is_i64()).await;
    api.control(1, "approve").await.expect_problem(409, "not waiting for approval");
    app.clock.advance(2 * MINUTE_MS);
    api.until_state(1, "awaitingApproval").await;
    api.until_states(1, &["succeeded", "waiting", "waiting", "waiting", "waiting"]).await;

    api.control(1, "approve").await.expect(200);
    api.until_states(1, &["succeeded", "offered", "offered", "waiting", "waiting"]).await;
    api.control(1, "pause").await.expect(200);
    fleet.0[1].succeed().await;
    fleet.0[2].succeed().await;
    api.until_states(1, &["succeeded", "succeeded", "succeeded", "waiting", "waiting"]).await;
    api.control(1, "resume").await.expect(200);
    fleet.0[3].succeed().await;
    until(true, async || api.rollout(1).await["soakEndsAt"].is_i64()).await;
    app.clock.advance(2 * MINUTE_MS);
    api.until_state(1, "awaitingApproval").await;
    api.control(1, "approve").await.expect(200);
    fleet.0[4].say(json!({"version": "1"})).await;
    fleet.0[4].succeed().await;
    until(true, async || api.rollout(1).await["soakEndsAt"].is_i64()).await;
    app.clock.advance(2 * MINUTE_MS);
    api.until_state(1, "finished").await;

    assert_eq!(
        api.list("/firmware", "versions").await,
        [json!({"productKey": "thermo", "version": "2", "devices": 5})]
    );
    assert_eq!(
        actions(api).await,
        [
            "start",
            "awaitApproval",
            "approve",
            "pause",
            "resume",
            "awaitApproval",
            "approve",
            "finish"
        ]
    );
}

async fn a_device_that_is_away_takes_no_place_and_is_offered_the_image_on_its_return(on: On) {
    let app = furnished(on).await;
    let Fleet(mut puppets) = Fleet::of(&app, 2).await;
    let login = puppets.remove(0).login;
    until(false, async || app.api.is_online("/products/thermo/devices/u0").await).await;
    app.api.roll_out("2", json!({"atOnce": 1})).await;
    puppets[0].succeed().await;
    app.api.until_reason(1, "waits for 1 that cannot be reached").await;
    assert_eq!(app.api.until_update("u0", "waiting").await["reason"], "it is offline");

    let first = Puppet::connect(&app, login.clone(), "1").await.next_offer().await;
    let app = app.restart().await;
    let mut back = Puppet::connect(&app, login, "1").await;
    back.succeed().await;
    assert_eq!(back.offer["id"], first["id"]);
    app.api.until_state(1, "finished").await;
}

async fn rolling_back_gives_each_device_its_own_former_version(on: On) {
    let app = furnished(on).await;
    let (mut fleet, api) = (Fleet::of(&app, 5).await, &app.api);
    api.upload("version=0.9", image(9, 10)).await.expect(201);
    for (place, version) in [(1, "0.9"), (2, "factory")] {
        fleet.0[place].say(json!({"version": version})).await;
        api.until_running(&format!("u{place}"), version).await;
    }
    let preview = api
        .post("/rollouts/preview", json!({"product": "thermo", "version": "2"}))
        .await
        .expect(200);
    assert_eq!(json!([preview["devices"], preview["withoutWayBack"]]), json!([5, 1]));
    api.roll_out("2", json!({})).await;
    for place in 0..3 {
        fleet.0[place].succeed().await;
    }
    for (place, stage) in [(3, "installing"), (4, "downloading")] {
        fleet.0[place].next_offer().await;
        fleet.0[place].reach(stage).await;
        api.until_update(&format!("u{place}"), stage).await;
    }
    assert_eq!(api.control(1, "rollback").await.expect(201)["rollsBack"], 1);
    assert_eq!(fleet.0[4].next_offer().await["cancel"], true);
    fleet.0[4].reach("failed").await;
    fleet.0[3].say(json!({"version": "2"})).await;
    for place in [0, 1, 3] {
        fleet.0[place].succeed().await;
    }
    api.until_state(2, "finished").await;
    for (place, version) in ["1", "0.9", "2", "1", "1"].into_iter().enumerate() {
        api.until_running(&format!("u{place}"), version).await;
    }
    assert_eq!(api.until_update("u2", "skipped").await["reason"], "there is no image of factory");
    assert_eq!(api.rollout(1).await["state"], "rolledBack");

    api.control(1, "rollback").await.expect_problem(409, "upload it first");
    api.upload("version=factory", image(8, 10)).await.expect(201);
    api.control(1, "rollback").await.expect(201);
    fleet.0[2].succeed().await;
    api.until_running("u2", "factory").await;
}

#[tokio::test]
async fn updates_begin_only_in_the_window() {
    let app = furnished(On::Embedded).await;
    let mut fleet = Fleet::of(&app, 1).await;
    let in_tokyo = |hours: i64| format!("{:02}:00", (app.now() / HOUR_MS + 9 + hours) % 24);
    fleet
        .roll_out(
            &app,
            json!({"window": {"from": in_tokyo(3), "to": in_tokyo(6), "timeZone": "Asia/Tokyo"}}),
        )
        .await;
    app.api.until_reason(1, "waits for its window").await;
    app.api.until_states(1, &["waiting"]).await;
    app.clock.advance(4 * HOUR_MS);
    fleet.0[0].say(json!({"version": "1"})).await;
    fleet.0[0].succeed().await;
    app.api.until_state(1, "finished").await;
}

#[tokio::test]
async fn a_wave_that_nobody_has_tried_goes_on_only_by_hand() {
    let app = furnished(On::Embedded).await;
    for name in ["a", "b"] {
        app.add_device(json!({"name": name})).await;
    }
    app.api.roll_out("2", json!({"waves": [1]})).await;
    app.api.until_reason(1, "wave 1 waits").await;
    assert_eq!(
        app.api.until_update("a", "waiting").await["reason"],
        "it has not reported a version"
    );
    assert_eq!(app.api.control(1, "approve").await.expect(200)["wave"], 2);
}

#[tokio::test]
async fn a_device_is_in_one_rollout_at_a_time() {
    let app = furnished(On::Embedded).await;
    let (mut fleet, api) = (Fleet::of(&app, 3).await, &app.api);
    api.post("/groups", json!({"name": "Canaries"})).await.expect(201);
    api.put("/products/thermo/devices/u0/groups/1", Json::Null).await.expect(204);
    let start = async |filter: Json| {
        api.post("/rollouts", json!({"product": "thermo", "version": "2", "filter": filter})).await
    };
    assert_eq!(start(json!({"group": 1})).await.expect(201)["waves"][0]["devices"], 1);
    start(Json::Null).await.expect_problem(409, "rollout 1 has 1 of these");
    start(json!({"search": "u1"})).await.expect(201);
    api.delete("/firmware/2").await.expect_problem(409, "uses this image");

    fleet.0[0].next_offer().await;
    api.control(1, "cancel").await.expect(200);
    assert_eq!(fleet.0[0].next_offer().await["cancel"], true);
    start(json!({"group": 1})).await.expect(201);
    api.until_reason(3, "cannot be reached").await;
    fleet.0[0].reach("failed").await;
    assert_eq!(fleet.0[0].next_offer().await["id"], "3-1");
    api.until_states(1, &["skipped"]).await;
    api.control(1, "resume").await.expect_problem(409, "paused or halted");
}

#[tokio::test]
async fn a_bad_request_names_its_cause_and_starts_nothing() {
    let app = furnished(On::Embedded).await;
    let _fleet = Fleet::of(&app, 1).await;
    for (part, status, cause) in [
        (json!({"version": "7"}), 404, "no image of version"),
        (json!({"version": "1"}), 409, "already runs"),
        (json!({"filter": {"tag": "none"}}), 409, "no device matches"),
        (json!({"filter": {"tags": "a"}}), 400, "no key"),
        (json!({"filter": {"product": "other"}}), 400, "another product"),
        (json!({"expect": 2}), 409, "now 1 match"),
        (json!({"plan": {"waves": ["ten"]}}), 400, "such as 10%"),
        (json!({"plan": {"atOnce": 0}}), 400, "from 1 to 10000"),
        (json!({"plan": {"halt": {"failedPercent": 101}}}), 400, "from 0 to 100"),
        (json!({"plan": {"notify": [9]}}), 404, "no channel"),
        (
            json!({"plan": {"window": {"from": "1:00", "to": "2:00", "timeZone": "Mars"}}}),
            400,
            "IANA",
        ),
    ] {
        let mut body = json!({"product": "thermo", "version": "2"});
        body.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
        app.api.post("/rollouts", body).await.expect_problem(status, cause);
    }
    assert_eq!(app.api.list("", "rollouts").await.len(), 0);
}
