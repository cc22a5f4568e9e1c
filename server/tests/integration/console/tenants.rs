use muster_model::time::{DAY_MS, MINUTE_MS};

use super::*;

async fn a_tenant_has_its_own_fleet_within_its_quotas(on: On) {
    let app = on.start().await;
    let settings = json!({"name": "Acme", "deviceQuota": 2, "messagesPerMinute": 3});
    let acme = app.tenant(settings.clone()).await;
    app.api.post("/tenants", settings).await.expect_problem(409, "Acme");
    acme.post("/products", thermostat()).await.expect(201);
    let login =
        Login::from(acme.post("/products/thermo/devices", json!({"name": "d1"})).await.expect(201));
    let import = acme.request(reqwest::Method::POST, "/products/thermo/devices/import");
    Reply::to(import.body("name\na\nb")).await.expect_problem(409, "quota of 2");
    acme.post("/products/thermo/devices", json!({"name": "a"})).await.expect(201);
    acme.post("/products/thermo/devices", json!({"name": "b"}))
        .await
        .expect_problem(409, "quota of 2");
    app.api.get(D1).await.expect(404);

    let (mut device, reading) =
        (app.try_connect(&login).await.unwrap(), json!({"id": 1, "properties": {"temp": 1}}));
    assert!(device.subscribe(&login.topic("data/reply")).await);
    app.api.put("/tenants/2", json!({"name": "Acme", "messagesPerMinute": 1})).await.expect(200);
    report(&acme, "d1", reading.clone()).await.expect(200);
    report(&acme, "d1", reading.clone()).await.expect_problem(429, "quota of 1");
    match on {
        On::Embedded => assert!(!device.publish("data/report", &reading).await),
        // The broker has acknowledged it, so it is kept and answered.
        On::Stack => {
            assert!(device.publish("data/report", &reading).await);
            let reply = device.try_next_on("data/reply").await.unwrap();
            assert_eq!((&reply["id"], &reply["error"]["retryable"]), (&json!(1), &json!(true)));
            assert_mentions(&acme.list(D1, "rejections").await[0]["reason"], "quota");
        }
    }
    assert_eq!(app.api.list("", "tenants").await[1]["overQuota"], 2);
    app.clock.advance(MINUTE_MS);
    report(&acme, "d1", reading).await.expect(200);

    app.api.delete("/tenants/2").await.expect_problem(409, "still has devices");
    app.api.delete("/tenants/1").await.expect(409);
    for name in ["d1", "a"] {
        acme.delete(&path_of(name)).await.expect(204);
    }
    app.api.delete("/tenants/2").await.expect(204);
    acme.get("/devices").await.expect(401);
    app.api.post("/products", thermostat()).await.expect_problem(409, "never reused");
}

async fn an_invitation_works_once_and_for_a_week(on: On) {
    let (app, _) = on.with_device().await;
    app.add_device(json!({"name": "other"})).await;
    let flat = new_group(&app.api, "Flat 1", &["d1"]).await;
    let invite = async |role| {
        app.api
            .post("/invitations", json!({"note": "Flat 1", "role": role, "groups": [flat]}))
            .await
    };
    invite("admin").await.expect_problem(400, "cannot be limited");
    let mut links = Vec::new();
    for _ in 0..3 {
        links.push(invite("operator").await.expect(201));
    }
    let join = async |link: &Json, name: &str| {
        let (mut browser, token) = (Browser::new(&app), link["token"].as_str().unwrap());
        (
            browser
                .call("join", &format!("token={token}&username={name}&password=long+enough"))
                .await
                .status,
            browser,
        )
    };
    let (status, resident) = join(&links[0], "resident").await;
    assert_eq!(
        (status, join(&links[0], "second").await.0, join(&links[1], "resident").await.0),
        (200, 403, 409)
    );
    assert_eq!(resident.open("/devices/thermo/d1").await.status, 200);
    assert_eq!(resident.open("/devices/thermo/other").await.status, 404);
    app.api.delete(&format!("/groups/{flat}")).await.expect(204);
    assert_eq!(resident.open("/devices/thermo/d1").await.status, 404);

    app.api.delete(&format!("/invitations/{}", links[1]["id"])).await.expect(204);
    assert_eq!(join(&links[1], "third").await.0, 403);
    assert_eq!(app.api.list("", "invitations").await[0]["token"], Json::Null);
    app.clock.advance(7 * DAY_MS);
    assert_eq!(join(&links[2], "fourth").await.0, 403);
}

async fn the_audit_log_says_who_did_what_and_holds_no_secret(on: On) {
    let (app, login) = on.with_device().await;
    let mut browser = Browser::signed_in(&app, muster_model::people::Role::Operator).await;
    browser.call("set-desired", "device=thermo.d1&property=target&value=21").await.expect(200);
    browser.call("set-desired", "device=thermo.d1&property=temp&value=21").await.expect(400);
    app.api.patch(D1, json!({"label": "Hall", "tags": []})).await.expect(200);
    app.api.patch(D1, json!({"label": "Hall"})).await.expect(200);
    app.api.post(&format!("{D1}/commands"), json!({"method": "reboot"})).await.expect(201);
    let entries = app.api.list("", "audit?search=THERMO.d1").await.into_iter().rev();
    assert_eq!(
        Json::from_iter(entries.map(|entry| json!([
            entry["actor"],
            entry["action"],
            entry["details"]
        ]))),
        json!([
            ["key test", "device.create", {}],
            ["operator", "device.desire", {"target": "21"}],
            ["key test", "device.change", {"label": {"from": "", "to": "Hall"}}],
            ["key test", "device.call", {"method": "reboot", "params": {}}],
        ])
    );
    let all = app.api.get("/audit").await.text;
    for secret in [&login.password, &login.secret, Browser::PASSWORD, app.api.key.as_ref().unwrap()]
    {
        assert!(!all.contains(secret));
    }
}

on_both_stacks!(
    a_tenant_has_its_own_fleet_within_its_quotas,
    an_invitation_works_once_and_for_a_week,
    the_audit_log_says_who_did_what_and_holds_no_secret,
);
