//! Rules about what does not come: devices that go quiet, and Muster's own figures.

use super::*;

on_both_stacks!(
    a_thousand_devices_going_dark_make_one_message_for_each_recipient,
    the_first_rules_watch_a_gateway
);

async fn a_thousand_devices_going_dark_make_one_message_for_each_recipient(on: On) {
    let (mut mailbox, hook) = (Mailbox::start().await, Hook::start().await);
    // The children need no logins, and a thousand would keep the broker busy.
    let app = on
        .start_with(mailing(&mailbox))
        .await
        .restart_after(async |options| options.broker_accounts = None)
        .await;
    app.api.post("/products", thermostat()).await.expect(201);
    app.api.post("/products", json!({"key": "site"})).await.expect(201);
    app.api
        .post("/products/site/devices", json!({"name": "gw", "gateway": true}))
        .await
        .expect(201);
    let rows = String::from_iter((0..1_000).map(|number| format!("\nd{number},site.gw")));
    Reply::to(
        app.api
            .request(reqwest::Method::POST, "/products/thermo/devices/import")
            .body(format!("name,via{rows}")),
    )
    .await
    .expect(200);
    let recipients = ["day@example.org", "night@example.org"];
    app.api
        .post(
            "/channels",
            json!({"name": "Crew", "type": "email", "recipients": recipients, "gatherSeconds": 60}),
        )
        .await
        .expect(201);
    app.api
        .post(
            "/channels",
            json!({"name": "Hook", "type": "webhook", "url": hook.url, "gatherSeconds": 60}),
        )
        .await
        .expect(201);
    app.api
        .add_rule(json!({"name": "Offline", "conditions": [{"offline": true}], "notify": [1, 2]}))
        .await;

    // They were last heard over half a minute, and so are missed over as long.
    for half in [0..500, 500..1_000] {
        let record = |number| json!({"productKey": "thermo", "deviceId": format!("d{number}"), "properties": {"temp": 20}});
        app.api
            .send(
                "/products/site/devices/gw",
                json!({"records": Json::from_iter(half.map(record))}),
            )
            .await;
        app.skip(30);
    }
    app.skip(241);
    until(true, async || app.api.alerts("").await.len() >= 500).await;
    app.skip(30);
    until(1_000, async || app.api.alerts("").await.len()).await;
    app.skip(60);
    app.api.until_sent(3).await;

    let mut mails = [mailbox.next().await, mailbox.next().await];
    mails.sort_by_key(|mail| mail["to"].to_string());
    for (mail, recipient) in mails.iter().zip(recipients) {
        assert_eq!(
            (&mail["to"], &mail["headers"]["subject"]),
            (&json!([recipient]), &json!("Warning: Offline on 1000 devices"))
        );
        assert_mentions(&mail["text"], "and 980 more");
    }
    assert_eq!(
        (hook.calls().len(), hook.notices().len(), app.api.list("", "deliveries").await.len()),
        (1, 1_000, 3)
    );
    let all = json!({"filter": {"product": "thermo"}});
    assert_eq!(
        app.api.post("/alerts/acknowledge", all).await.expect(200),
        json!({"changed": 1_000})
    );
}

#[tokio::test]
async fn a_restart_of_muster_is_not_its_devices_going_offline() {
    let (app, login) = TestApp::with_device().await;
    app.api.add_rule(json!({"conditions": [{"offline": true}]})).await;
    let _connected = app.connect(&login).await;
    let clock = app.clock.clone();
    let app = app.restart_after(async |_| clock.advance(3_600 * SECOND_MS)).await;
    app.until_timers_ran().await;
    let device = app.connect(&login).await;
    assert_eq!(app.api.of_alerts("state").await, json!([]));
    drop(device);
    until(json!(["open"]), async || app.api.of_alerts("state").await).await;
    app.api.patch(D1, json!({"disabled": true})).await.expect(200);
    until(json!(["cleared"]), async || app.api.of_alerts("state").await).await;
}

#[tokio::test]
async fn a_connected_device_can_be_silent_and_stays_so_across_a_restart() {
    let (app, login) = TestApp::with_device().await;
    app.api.add_rule(json!({"conditions": [{"silentSeconds": 120}]})).await;
    let _connected = app.connect(&login).await;
    app.skip(121);
    until(json!(["nothing has been heard for 2 minutes"]), async || {
        app.api.of_alerts("message").await
    })
    .await;
    let app = app.restart().await;
    app.until_timers_ran().await;
    assert_eq!(app.api.of_alerts("state").await, json!(["open"]));
    app.api.temp(1.0).await;
    until(json!(["cleared"]), async || app.api.of_alerts("state").await).await;
}

async fn the_first_rules_watch_a_gateway(on: On) {
    let (app, _) = on.with_device().await;
    app.add_gateway().await;
    let open = async || {
        let alerts = app.api.alerts("active=true&device=thermo.gw").await;
        std::collections::BTreeSet::from_iter(
            alerts.iter().map(|alert| alert["ruleName"].as_str().unwrap().to_owned()),
        )
        .into_iter()
        .collect::<Vec<_>>()
    };
    let (gateway, queue) = (
        "/products/thermo/devices/gw",
        |records: u64, bytes: u64| json!({"records": records, "bytes": bytes, "quotaBytes": 100}),
    );
    let loss =
        json!({"deviceId": "a", "generation": "g", "from": 1, "to": 5, "reason": "overflow"});
    let stream = json!({"deviceId": "a", "generation": "g", "accepted": 9, "queued": []});
    app.api.send(gateway, json!({"records": [], "losses": [loss], "streams": [stream], "queue": queue(20_000, 90)})).await;
    until(["Gateway queue nearly full", "Records declared lost"], &open).await;
    app.skip(901);
    until(
        [
            "Gateway backlog",
            "Gateway queue nearly full",
            "Records declared lost",
            "Records unexplained",
        ],
        &open,
    )
    .await;

    let record = |seq: u64| json!({"deviceId": "a", "generation": "g", "seq": seq, "properties": {"temp": 1}});
    app.api
        .send(
            gateway,
            json!({"records": Json::from_iter((6..=9).map(record)), "queue": queue(0, 0)}),
        )
        .await;
    until(["Records declared lost"], &open).await;
    app.skip(3_600);
    until([""; 0], &open).await;
}

#[tokio::test]
async fn a_service_that_is_down_raises_an_alert_and_the_database_does_when_it_is_back() {
    let mut app = On::Stack.start().await;
    app.api.add_rule(json!({"name": "At once", "productKey": null, "conditions": [{"watch": "servicesDown", "above": 0}]})).await;
    let named = async |api: &Api, name: &str| {
        let alerts = api.alerts("").await.into_iter().filter(|alert| alert["ruleName"] == name);
        Json::from_iter(alerts.map(|alert| alert["state"].clone()))
    };
    app.stack.as_mut().unwrap().redis.kill();
    until(json!(["open"]), async || named(&app.api, "At once").await).await;
    app.skip(60);
    until(json!(["open"]), async || named(&app.api, "Service down").await).await;
    app.stack.as_mut().unwrap().redis.start().unwrap();
    until(json!(["cleared"]), async || named(&app.api, "At once").await).await;

    app.stack.as_mut().unwrap().postgres.stop();
    until(false, async || app.api.is_up("database").await).await;
    app.stack.as_mut().unwrap().postgres.start().unwrap();
    until(200, async || app.api.get("/alerts").await.status).await;
    until("cleared", async || named(&app.api, "At once").await[1].clone()).await;
}

#[tokio::test]
async fn each_tenant_starts_with_its_rules_and_deleted_ones_stay_deleted() {
    let app = TestApp::start().await;
    let tenant = app.tenant(json!({"name": "Other"})).await;
    assert_eq!(
        (app.api.list("", "rules").await.len(), tenant.list("", "rules").await.len()),
        (7, 4)
    );
    let of_server = json!({"name": "x", "conditions": [{"watch": "lag", "above": 1}]});
    tenant.post("/rules", of_server).await.expect_problem(403, "whole server");
    for rule in app.api.list("", "rules").await {
        app.api.put(&format!("/rules/{}", rule["id"]), rule.clone()).await.expect(200);
        app.api.delete(&format!("/rules/{}", rule["id"])).await.expect(204);
    }
    assert_eq!(app.restart().await.api.list("", "rules").await, [Json::Null; 0]);
}

#[tokio::test]
async fn an_outage_of_muster_does_not_run_out_an_offline_hold() {
    let (app, login) = TestApp::with_device().await;
    app.api.add_rule(json!({"conditions": [{"offline": true}], "forSeconds": 300})).await;
    let away = app.add_device(json!({"name": "fan"})).await;
    drop([app.connect(&login).await, app.connect(&away).await]);
    until(false, async || app.api.is_online(D1).await || app.api.is_online(FAN).await).await;
    app.until_timers_ran().await;
    let clock = app.clock.clone();
    let app = app.restart_after(async |_| clock.advance(600 * SECOND_MS)).await;
    let _back = app.connect(&login).await;
    app.until_timers_ran().await;
    assert_eq!(app.api.of_alerts("deviceId").await, json!([]));
    app.skip(60);
    until(json!(["fan"]), async || app.api.of_alerts("deviceId").await).await;
}
