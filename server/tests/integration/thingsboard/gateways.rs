use super::*;

const CHILDREN: &str = "v1/gateway/telemetry";

#[tokio::test]
async fn a_gateway_creates_its_children_and_speaks_for_no_other_device() {
    let app = start().await;
    app.api.post("/products", json!({"key": "meter", "learn": true})).await.expect(201);
    let mut gateway = add(&app, "g", true).await;
    say(&mut gateway, "v1/gateway/connect", json!({"device": "m1", "type": "meter"})).await;
    let reading = json!([{"ts": app.now(), "values": {"temp": 5}}]);
    say(&mut gateway, CHILDREN, json!({"m1": reading, "Küche/2": reading, "d1": reading})).await;
    assert_eq!(
        app.api.shadow("/products/meter/devices/m1").await["reported"],
        json!({"temp": 5.0})
    );
    assert_eq!(app.api.shadow(D1).await["reported"], json!({}));
    assert_mentions(&last_refusal(&app, "g").await, "not a device assigned to this gateway");

    let devices = app.api.list("/products/thermo", "devices").await;
    let child = devices.iter().find(|device| device["label"] == "Küche/2").unwrap();
    assert_eq!(child["via"], "thermo.g");
    let child = path(child["name"].as_str().unwrap());
    app.api.patch(&child, json!({"label": "Kitchen"})).await.expect(200);
    app.api.desire(&child, json!({"fan": 2})).await;
    assert_eq!(
        gateway.next_message().await,
        ("v1/gateway/attributes".into(), json!({"device": "Küche/2", "data": {"fan": 2}}))
    );
    let request = json!({"id": 3, "device": "Küche/2", "client": false, "keys": ["fan", "other"]});
    say(&mut gateway, "v1/gateway/attributes/request", request).await;
    assert_eq!(
        gateway.next_message().await.1,
        json!({"id": 3, "device": "Küche/2", "values": {"fan": 2}})
    );
    say(
        &mut gateway,
        "v1/gateway/attributes/request",
        json!({"id": 4, "device": "d1", "client": true}),
    )
    .await;
    assert_eq!(gateway.next_message().await.1, json!({"id": 4, "device": "d1", "values": {}}));

    assert!(app.api.is_online(&child).await);
    say(&mut gateway, "v1/gateway/disconnect", json!({"device": "Küche/2"})).await;
    assert!(!app.api.is_online(&child).await);

    // Its answer brings the child back, which must not bring the call again.
    app.api.desire(&child, json!({"fan": null})).await;
    assert_eq!(gateway.next_message().await.1["data"], json!({"deleted": ["fan"]}));
    assert!(
        app.api.post(&format!("{child}/commands"), json!({"method": "dispense"})).await.status
            < 300
    );
    let id = gateway.next_message().await.1["data"]["id"].clone();
    say(
        &mut gateway,
        "v1/gateway/rpc",
        json!({"device": "Küche/2", "id": id, "data": {"error": false}}),
    )
    .await;
    assert_eq!(ask(&mut gateway, json!({})).await, json!({}));
    assert_eq!(app.api.list(&child, "commands").await[0]["status"], "confirmed");
}

#[tokio::test]
async fn a_backlog_is_stored_whole_however_it_grows_and_whatever_is_beside_it() {
    let app = start().await;
    let (mut gateway, name) = (add(&app, "g", true).await, "n".repeat(64));
    let reading = |number: i64| json!({"ts": app.now() - 20_000 + number, "values": {"temp": 1}});
    let backlog = Json::from_iter((0..9_000).map(reading));
    say(
        &mut gateway,
        CHILDREN,
        json!({&name: backlog, "odd": 5, "x".repeat(30_000): [{"temp": 1}]}),
    )
    .await;
    assert_eq!(app.api.points(&path(&name), "temp").await.len(), 9_000);
    assert_mentions(&last_refusal(&app, "g").await, "a part was left out");
    say(&mut gateway, "v1/gateway/connect", json!({"device": "x".repeat(201)})).await;
    assert_mentions(&last_refusal(&app, "g").await, "longer than 200");
}

#[tokio::test]
async fn children_are_created_in_the_gateways_tenant_and_within_its_quota() {
    let app = start().await;
    let tenant = app.tenant(json!({"name": "Other", "deviceQuota": 2})).await;
    tenant.post("/products", json!({"key": "own", "learn": true})).await.expect(201);
    tenant
        .post("/products/own/devices", json!({"name": "g", "gateway": true, "accessToken": "G"}))
        .await
        .expect(201);
    let mut gateway = listen(&app, &login("G")).await;
    say(&mut gateway, "v1/gateway/connect", json!({"device": "first", "type": "thermo"})).await;
    say(&mut gateway, CHILDREN, json!({"first": [{"v": 1}], "second": [{"v": 2}]})).await;
    assert_eq!(tenant.shadow("/products/own/devices/first").await["reported"], json!({"v": 1.0}));
    tenant.get("/products/own/devices/second").await.expect(404);
    let refusals = tenant.list("/products/own/devices/g", "rejections").await;
    assert_mentions(&refusals[0]["payload"], "second");
    assert_mentions(&refusals[1]["reason"], "quota of 2 devices");
}
