use muster_model::time::{DAY_MS, HOUR_MS};

use crate::harness::*;

async fn a_wish_goes_from_queued_to_sent_to_confirmed_and_then_clears(on: On) {
    let (app, login) = on.with_device().await;
    let shadow = app.api.desire(D1, json!({"target": 21.3, "valve": "open"})).await;
    assert_eq!(shadow["delta"], json!({"target": 21.3, "valve": "open"}));
    let mut device = app.connect(&login).await;
    let command = device.command().await;
    assert_eq!(
        (&command["version"], &command["desired"]),
        (&shadow["version"], &shadow["desired"])
    );
    assert!(command["expiresAt"].as_i64().unwrap() > app.now() + 23 * HOUR_MS);
    until(json!(["sent"]), async || app.api.statuses(D1).await).await;

    device.report(json!({"properties": {"target": f64::from(21.3_f32)}})).await;
    device.report(json!({"timestamp": app.now() - HOUR_MS, "properties": {"valve": "open"}})).await;
    assert_eq!(
        (app.api.shadow(D1).await["desired"].clone(), app.api.statuses(D1).await),
        (json!({"valve": "open"}), json!(["sent"]))
    );
    device.report(json!({"properties": {"valve": "open"}})).await;
    assert_eq!(
        (app.api.shadow(D1).await["desired"].clone(), app.api.statuses(D1).await),
        (json!({}), json!(["confirmed"]))
    );
}

async fn the_whole_outstanding_set_is_sent_and_can_be_asked_for(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    assert!(device.publish("cmd/get", "").await);
    assert_eq!(device.command().await["desired"], json!({}));
    app.api.desire(D1, json!({"target": 20})).await;
    device.command().await;
    app.api.desire(D1, json!({"valve": "open"})).await;
    assert_eq!(device.command().await["desired"], json!({"target": 20.0, "valve": "open"}));
    app.api.desire(D1, json!({"target": null})).await;
    device.command().await;
    assert!(device.publish("cmd/get", "anything").await);
    assert_eq!(device.command().await["desired"], json!({"valve": "open"}));
    until(json!(["superseded", "sent"]), async || app.api.statuses(D1).await).await;
}

async fn a_version_conflicts_with_other_people_and_never_with_reports(on: On) {
    let (app, login) = on.with_device().await;
    let (path, version) = (
        format!("{D1}/shadow"),
        app.api.desire(D1, json!({"target": 20})).await["version"].clone(),
    );
    app.connect(&login).await.report(json!({"properties": {"target": 20}})).await;
    app.api.patch(&path, json!({"desired": {"target": 21}, "version": version})).await.expect(200);
    app.api
        .patch(&path, json!({"desired": {"target": 22}, "version": version}))
        .await
        .expect_problem(409, "changed after");
    assert_eq!(app.api.shadow(D1).await["desired"], json!({"target": 21.0}));
}

async fn a_patch_with_one_bad_value_changes_nothing(on: On) {
    let (app, _) = on.with_device().await;
    for (name, value, cause) in [
        ("temp", json!(1), "not writable"),
        ("valve", json!("ajar"), "one of"),
        ("colour", json!(1), "not in the product's model"),
    ] {
        app.api
            .patch(&format!("{D1}/shadow"), json!({"desired": {"target": 20, name: value}}))
            .await
            .expect_problem(400, cause);
    }
    assert_eq!(
        (app.api.shadow(D1).await["desired"].clone(), app.api.statuses(D1).await),
        (json!({}), json!([]))
    );
}

async fn a_persistent_value_and_one_with_no_ttl_outlast_the_rest(on: On) {
    let (app, login) = on.with_device().await;
    app.api.desire(D1, json!({"limit": 5})).await;
    app.api.desire(D1, json!({"valve": "open"})).await;
    app.api
        .patch(&format!("{D1}/shadow"), json!({"desired": {"target": 20}, "ttlSeconds": null}))
        .await
        .expect(200);
    app.api.post(&format!("{D1}/reports"), json!({"properties": {"limit": 5}})).await.expect(200);
    app.clock.advance(2 * DAY_MS);
    until(json!(["confirmed", "expired", "queued"]), async || app.api.statuses(D1).await).await;
    let command = app.connect(&login).await.command().await;
    assert_eq!(
        (&command["desired"], &command["expiresAt"]),
        (&json!({"limit": 5, "target": 20.0}), &Json::Null)
    );
}

async fn a_method_call_ends_with_the_devices_reply(on: On) {
    let (app, login) = on.with_product(json!({"methods": ["measure"]})).await;
    let (mut device, path) = (app.connect(&login).await, format!("{D1}/commands"));
    app.api.post(&path, json!({"method": "melt"})).await.expect_problem(400, "measure");
    for (ok, member, status) in [(true, "result", "confirmed"), (false, "error", "failed")] {
        let id = app
            .api
            .post(&path, json!({"method": "measure", "params": {"times": 2}}))
            .await
            .expect(201)["id"]
            .clone();
        let call = device.command().await;
        assert_eq!(
            [&call["id"], &call["method"], &call["params"]],
            [&id, &json!("measure"), &json!({"times": 2})]
        );
        device.reply(json!({"id": id, "ok": ok, member: "said"})).await;
        let command = app.api.get(&format!("{path}/{}", id.as_str().unwrap())).await.expect(200);
        assert_eq!([&command["status"], &command[member]], [status, "said"]);
    }
    device.reply(json!({"id": "made-up", "ok": true})).await;
    assert_mentions(&app.api.list(D1, "rejections").await[0]["reason"], "no command \"made-up\"");
}

async fn a_set_that_the_device_refuses_fails_whole_and_is_not_sent_again(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    app.api.desire(D1, json!({"target": 999})).await;
    device.command().await;
    app.api.desire(D1, json!({"valve": "open"})).await;
    let id = device.command().await["id"].clone();
    device.reply(json!({"id": id, "ok": false, "error": "jammed"})).await;
    assert_eq!(
        (app.api.shadow(D1).await["desired"].clone(), app.api.statuses(D1).await),
        (json!({}), json!(["failed", "failed"]))
    );
    assert!(app.connect(&login).await.unread().await.is_empty());
}

async fn a_childs_commands_go_through_its_gateway_and_stay_queued_until_it_is_back(on: On) {
    let (app, other) = on.with_device().await;
    // Until Muster has seen a broker tell of a subscription, it sends on connecting too, which can make a repeat.
    let _other = app.connect(&other).await;
    let (login, child) = (app.add_gateway().await, "/products/thermo/devices/a");
    app.api.desire(child, json!({"valve": "open"})).await;
    let mut gateway = app.connect(&login).await;
    let command = gateway.command().await;
    assert_eq!(
        [&command["productKey"], &command["deviceId"], &command["desired"]["valve"]],
        ["thermo", "a", "open"]
    );

    app.api.post(&format!("{child}/commands"), json!({"method": "reboot"})).await.expect(201);
    let id = gateway.command().await["id"].clone();
    assert!(gateway.unread().await.is_empty());
    assert_eq!(app.api.statuses(child).await, json!(["queued", "queued"]));

    gateway.report(json!({"records": [{"deviceId": "a", "properties": {"temp": 20}}]})).await;
    assert_eq!(
        [&gateway.command().await["id"], &gateway.command().await["id"]],
        [&command["id"], &id]
    );
    gateway.reply(json!({"id": id, "productKey": "thermo", "deviceId": "a", "ok": true})).await;
    assert_eq!(app.api.statuses(child).await, json!(["sent", "confirmed"]));
}

async fn a_set_that_has_shrunk_has_a_new_id_and_its_command_is_not_called_confirmed(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    app.api.desire(D1, json!({"target": 20, "valve": "open"})).await;
    let whole = device.command().await;
    app.api.desire(D1, json!({"valve": null})).await;
    assert_ne!(device.command().await["id"], whole["id"]);
    device.report(json!({"properties": {"target": 20}})).await;
    assert_eq!(app.api.statuses(D1).await, json!(["superseded"]));
}

async fn neither_a_resent_older_reading_nor_a_former_gateway_meets_a_wish(on: On) {
    let (app, _) = on.with_device().await;
    let (mut gateway, child, now) =
        (app.connect(&app.add_gateway().await).await, "/products/thermo/devices/a", app.now());
    let valve = |position: &str, time_ms: i64| json!({"records": [{"deviceId": "a", "timestamp": time_ms, "properties": {"valve": position}}]});
    gateway.report(valve("closed", now - 5_000)).await;
    app.api.desire(child, json!({"valve": "open"})).await;
    gateway.report(valve("open", now - 60_000)).await;
    app.api.patch(child, json!({"via": null})).await.expect(200);
    gateway.report(valve("open", now)).await;
    assert_eq!(app.api.shadow(child).await["desired"], json!({"valve": "open"}));
}

async fn a_child_that_is_enabled_again_gets_its_commands(on: On) {
    let (app, _) = on.with_device().await;
    let (login, child) = (app.add_gateway().await, "/products/thermo/devices/a");
    app.api.post(&format!("{child}/commands"), json!({"method": "reboot"})).await.expect(201);
    app.api.patch(child, json!({"disabled": true})).await.expect(200);
    let mut gateway = app.connect(&login).await;
    assert!(gateway.unread().await.is_empty());
    app.api.patch(child, json!({"disabled": false})).await.expect(200);
    assert_eq!(gateway.command().await["method"], "reboot");
}

on_both_stacks!(
    a_wish_goes_from_queued_to_sent_to_confirmed_and_then_clears,
    the_whole_outstanding_set_is_sent_and_can_be_asked_for,
    a_version_conflicts_with_other_people_and_never_with_reports,
    a_patch_with_one_bad_value_changes_nothing,
    a_persistent_value_and_one_with_no_ttl_outlast_the_rest,
    a_method_call_ends_with_the_devices_reply,
    a_set_that_the_device_refuses_fails_whole_and_is_not_sent_again,
    a_childs_commands_go_through_its_gateway_and_stay_queued_until_it_is_back,
    a_set_that_has_shrunk_has_a_new_id_and_its_command_is_not_called_confirmed,
    neither_a_resent_older_reading_nor_a_former_gateway_meets_a_wish,
    a_child_that_is_enabled_again_gets_its_commands,
);
