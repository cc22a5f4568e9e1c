use muster_model::time::MINUTE_MS;

use super::{downloads::fetch, *};

on_both_stacks!(
    failures_halt_a_rollout_take_its_offers_back_and_can_be_retried,
    a_device_that_does_not_come_back_halts_it,
    an_alert_from_an_updated_device_halts_it,
);

async fn failures_halt_a_rollout_take_its_offers_back_and_can_be_retried(on: On) {
    let options =
        muster::Options { allow_networks: Some("127.0.0.1".into()), ..Default::default() };
    let ((app, _), hook) =
        (on.start_with(options).await.furnished(json!({})).await, Hook::start().await);
    app.api.delete(D1).await.expect(204);
    app.api.upload("version=2", image(2, 10)).await.expect(201);
    let channel = json!({"name": "Chat", "type": "slack", "url": hook.url, "gatherSeconds": 0});
    app.api.post("/channels", channel).await.expect(201);
    let (mut fleet, api) = (Fleet::of(&app, 4).await, &app.api);
    fleet.roll_out(&app, json!({"waves": [3], "atOnce": 2, "notify": [1]})).await;
    let link = fleet.0[1].next_offer().await["url"].clone();
    fleet.0[0].fail("<b>no room</b>").await;
    assert_eq!(
        api.until_state(1, "halted").await["reason"],
        "in wave 1, 1 of 3 failed, which is over 10%"
    );
    assert_eq!(fleet.0[1].next_offer().await["cancel"], true);
    assert_eq!(fetch(&link).await.0, 404);
    fleet.0[1].reach("failed").await;
    api.until_states(1, &["failed", "waiting", "waiting", "waiting"]).await;
    assert_eq!(api.updates(1).await[0]["reason"], "<b>no room</b>");
    let told = hook.until_calls(1).await.remove(0).json()["text"].clone();
    ["Rollout 1 (thermo 2) has halted", "/firmware/rollouts/1"]
        .iter()
        .for_each(|part| assert_mentions(&told, part));

    api.control(1, "retry").await.expect(200);
    for puppet in &mut fleet.0 {
        puppet.succeed().await;
    }
    api.until_state(1, "finished").await;
    assert_eq!(api.updates(1).await[0]["attempts"], 2);
    api.control(1, "retry").await.expect_problem(409, "no device has failed");
}

async fn a_device_that_does_not_come_back_halts_it(on: On) {
    let app = furnished(on).await;
    let (mut fleet, api) = (Fleet::of(&app, 2).await, &app.api);
    fleet.roll_out(&app, json!({"waves": [1], "timeoutSeconds": 120})).await;
    fleet.0[0].next_offer().await;
    fleet.0[0].reach("succeeded").await;
    api.until_states(1, &["restarting", "waiting"]).await;
    let login = fleet.0.remove(0).login;
    app.clock.advance(2 * MINUTE_MS);
    assert_mentions(&api.until_state(1, "halted").await["reason"], "1 of 1 did not come back");
    api.until_states(1, &["missing", "waiting"]).await;

    api.control(1, "resume").await.expect(200);
    fleet.0[0].succeed().await;
    api.until_state(1, "finished").await;
    let _late = Puppet::connect(&app, login, "2").await;
    api.until_states(1, &["succeeded", "succeeded"]).await;
}

async fn an_alert_from_an_updated_device_halts_it(on: On) {
    let app = furnished(on).await;
    let (mut fleet, api) = (Fleet::of(&app, 2).await, &app.api);
    for (property, severity) in [("hum", "warning"), ("count", "info"), ("temp", "warning")] {
        let rule = json!({"name": property, "productKey": "thermo", "property": property, "above": 30, "severity": severity});
        api.post("/rules", rule).await.expect(201);
    }
    let until_alerts =
        async |count| until(count, async || api.list("", "alerts").await.len()).await;
    for puppet in &mut fleet.0 {
        puppet.link.report(json!({"properties": {"hum": 99}})).await;
    }
    until_alerts(2).await;
    fleet.roll_out(&app, json!({"waves": [1], "approval": "manual"})).await;
    fleet.0[0].next_offer().await;
    fleet.0[0].link.report(json!({"properties": {"count": 99}})).await;
    fleet.0[1].link.report(json!({"properties": {"temp": 99}})).await;
    until_alerts(4).await;
    fleet.0[0].say(json!({"version": "2"})).await;
    // None of those counts: they are from before, too mild, or of a device that has not been updated.
    api.until_state(1, "awaitingApproval").await;

    fleet.0[0].link.report(json!({"properties": {"temp": 99}})).await;
    assert_mentions(&api.until_state(1, "halted").await["reason"], "1 of 1 raised an alert");
    api.control(1, "resume").await.expect(200);
    api.until_state(1, "awaitingApproval").await;
}

#[tokio::test]
async fn time_in_which_the_server_was_down_is_no_devices_fault() {
    let app = furnished(On::Embedded).await;
    let mut fleet = Fleet::of(&app, 2).await;
    fleet.roll_out(&app, json!({"timeoutSeconds": 120})).await;
    for puppet in &mut fleet.0 {
        puppet.next_offer().await;
        puppet.reach("installing").await;
    }
    let clock = app.clock.clone();
    let app = app.restart_after(async |_| clock.advance(60 * MINUTE_MS)).await;
    // By the time it has halted for the first, the engine has looked at the second.
    let _fell_back = Puppet::connect(&app, fleet.0[0].login.clone(), "1").await;
    assert_mentions(&app.api.until_state(1, "halted").await["reason"], "1 of 2 failed");
    app.api.until_states(1, &["failed", "installing"]).await;
    assert_eq!(app.api.updates(1).await[0]["reason"], "it came back with 1");
}

#[tokio::test]
async fn a_device_that_fetches_and_dies_without_a_word_halts_it() {
    let app = furnished(On::Embedded).await;
    let (mut fleet, api) = (Fleet::of(&app, 2).await, &app.api);
    fleet.roll_out(&app, json!({"atOnce": 1, "timeoutSeconds": 120})).await;
    assert_eq!(fetch(&fleet.0[0].next_offer().await["url"]).await.0, 200);
    api.until_states(1, &["downloading", "waiting"]).await;
    let dead = fleet.0.remove(0).login.username.replace('.', "/devices/");
    until(false, async || api.is_online(&format!("/products/{dead}")).await).await;
    app.clock.advance(2 * MINUTE_MS);
    assert_mentions(&api.until_state(1, "halted").await["reason"], "1 of 2 did not come back");
}

#[tokio::test]
async fn a_device_that_runs_out_of_time_is_told_to_stop_and_rolled_back_if_it_does_not() {
    let app = furnished(On::Embedded).await;
    let (mut fleet, api) = (Fleet::of(&app, 1).await, &app.api);
    fleet.roll_out(&app, json!({"timeoutSeconds": 120})).await;
    let device = &mut fleet.0[0];
    device.next_offer().await;
    device.reach("downloading").await;
    app.clock.advance(2 * MINUTE_MS);
    assert_eq!(device.next_offer().await["cancel"], true);
    api.until_state(1, "halted").await;
    device.reach("verifying").await;
    assert_eq!(device.link.next_on("ota/offer").await["cancel"], true);
    device.reach("installing").await;
    api.control(1, "rollback").await.expect(201);
    device.say(json!({"version": "2"})).await;
    assert_eq!(device.next_offer().await["version"], "1");
}

#[tokio::test]
async fn a_device_that_was_away_for_the_withdrawal_gets_it_on_its_return() {
    let app = furnished(On::Embedded).await;
    let mut device = Fleet::of(&app, 1).await.0.remove(0);
    app.api.roll_out("2", json!({})).await;
    device.next_offer().await;
    device.reach("downloading").await;
    drop(device.link);
    until(false, async || app.api.is_online("/products/thermo/devices/u0").await).await;
    app.api.control(1, "cancel").await.expect(200);
    let mut back = Puppet::connect(&app, device.login, "1").await;
    assert_eq!(back.next_offer().await, json!({"id": "1-1", "cancel": true}));
    app.api.until_states(1, &["withdrawn"]).await;
}

#[tokio::test]
async fn a_soak_begins_anew_after_a_restart_and_waits_for_updated_devices_that_are_gone() {
    let app = furnished(On::Embedded).await;
    let mut fleet = Fleet::of(&app, 2).await;
    fleet.roll_out(&app, json!({"waves": [1], "soakSeconds": 600})).await;
    fleet.0[0].succeed().await;
    until(true, async || app.api.rollout(1).await["soakEndsAt"].is_i64()).await;
    let clock = app.clock.clone();
    let app = app.restart_after(async |_| clock.advance(60 * MINUTE_MS)).await;
    until(true, async || app.api.rollout(1).await["soakEndsAt"].as_i64() > Some(app.now())).await;
    app.clock.advance(10 * MINUTE_MS);
    app.api.until_reason(1, "waits for 1 that went offline after the update").await;
    let _back = Puppet::connect(&app, fleet.0[0].login.clone(), "2").await;
    until(2, async || app.api.rollout(1).await["wave"].clone()).await;
}
