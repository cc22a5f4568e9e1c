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
