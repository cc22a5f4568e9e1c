use super::*;

on_both_stacks!(a_post_creates_devices_that_can_connect_report_and_obey);

async fn writer(app: &TestApp) -> Consumer {
    let erp = Consumer::new(app, "erp", json!({"scope": {"write": true}})).await;
    for name in ["createDevices", "submitReadings", "setTarget"] {
        erp.publish(name, template(name)).await;
    }
    erp
}

async fn a_post_creates_devices_that_can_connect_report_and_obey(on: On) {
    let (app, _) = on.with_device().await;
    let erp = writer(&app).await;
    let created = erp
        .send("/devices/thermo", "text/csv", "Name;Label;Tags\noven-1;Oven, left;a|b\noven-2;;\n")
        .await
        .expect(201);
    assert_eq!(
        json!([created[0]["effect"], created[1]["username"], created[2]]),
        json!(["created", "thermo.oven-2", null])
    );
    let (oven, mut issued) = ("/products/thermo/devices/oven-1", created[0].clone());
    let device = app.api.get(oven).await.expect(200);
    assert_eq!(json!([device["label"], device["tags"]]), json!(["Oven, left", ["a", "b"]]));
    issued["productKey"] = "thermo".into();
    app.connect(&Login::from(issued)).await;

    let time_ms = app.now() - 1_000;
    let readings = format!(
        "<r><x name='oven-1' property='temp' value='21.5' time='{time_ms}'/><x name='oven-2' property='hum' value='40'/></r>"
    );
    assert_eq!(
        erp.send("/readings/thermo", "text/xml", readings).await.expect(200),
        json!({"stored": 2, "warnings": []})
    );
    until(vec![(time_ms, json!(21.5))], async || app.api.points(oven, "temp").await).await;
    Reply::to(
        erp.request(Method::PUT, "/devices/thermo/oven-1/target").body(r#"{"target": "180"}"#),
    )
    .await
    .expect(200);
    assert_eq!(app.api.shadow(oven).await["desired"], json!({"target": 180.0}));
    let audit = app.api.get("/audit?limit=1").await.expect(200)["items"][0].take();
    assert_eq!(json!([audit["actor"], audit["action"]]), json!(["consumer erp", "device.desire"]));
}

#[tokio::test]
async fn a_write_that_is_refused_says_what_was_and_was_not_written() {
    let app = started().await;
    let erp = writer(&app).await;
    erp.post("/devices/thermo", json!([{"name": "new"}, {"name": "d1"}]))
        .await
        .expect_problem(409, "no device was saved: item 2: the device thermo.d1 already exists");
    erp.post("/devices/thermo", json!([{"name": "new"}, {"name": "a b"}, {"name": "new"}]))
        .await
        .expect_problem(400, "item 3: new is listed twice");
    app.api.get("/products/thermo/devices/new").await.expect(404);
    erp.post("/devices/nothing", json!([{"name": "new"}])).await.expect_problem(404, "no product");

    let reading =
        |name: &str, value: i64| json!({"name": name, "property": "temp", "value": value});
    erp.post("/readings/thermo", json!([reading("d1", 1), reading("d2", 1)]))
        .await
        .expect_problem(404, "thermo.d2");
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
    erp.post("/readings/thermo", json!([reading("d1", 2), reading("d1", 999)]))
        .await
        .expect_problem(400, "1 of 2 records were refused, and 1 stored: thermo.d1: ");
    assert_eq!(app.api.values(D1, "temp").await, json!([2.0]));

    app.add_device(json!({"name": "d3"})).await;
    app.api.put("/tenants/1", json!({"name": "Plant", "messagesPerMinute": 1})).await.expect(200);
    erp.post("/readings/thermo", json!([reading("d1", 3), reading("d3", 3)]))
        .await
        .expect_problem(429, "1 of 2 records were refused, and 1 stored");

    let update =
        json!({"name": "saved", "type": "saveDevices", "product": "thermo", "mode": "update"});
    erp.publish("update", json!({"method": "POST", "steps": [update]})).await;
    assert_eq!(
        erp.post("/update", json!({"name": "d1", "label": "Oven"})).await.expect(200)["effect"],
        "updated"
    );
    erp.post("/update", json!({"name": "d2"})).await.expect_problem(400, "there is no device");
    app.api.put(&erp.path, json!({})).await.expect(200);
    erp.post("/update", json!({"name": "d1"})).await.expect_problem(403, "may only read");
}

#[tokio::test]
async fn a_record_cannot_speak_for_another_device_and_a_long_list_is_stored_whole() {
    let app = started().await;
    app.add_gateway().await;
    let erp = Consumer::new(
        &app,
        "erp",
        json!({"scope": {"write": true}, "limits": {"timeoutSeconds": 120}}),
    )
    .await;
    erp.publish("raw", json!({"method": "POST", "steps": [{"name": "stored", "type": "report"}]}))
        .await;
    let answer = erp
        .post("/raw", json!({"device": "thermo.gw", "deviceId": "a", "temp": 5}))
        .await
        .expect(200);
    assert_mentions(&answer["warnings"][0], "deviceId");
    assert_eq!(app.api.shadow("/products/thermo/devices/a").await["reported"], json!({}));
    let many = (0..6_000).map(|count| json!({"device": "thermo.d1", "timestamp": app.now() - 10_000 + count, "count": count}));
    assert_eq!(erp.post("/raw", many.collect()).await.expect(200)["stored"], 6_000);
    assert_eq!(app.api.points(D1, "count").await.len(), 6_000);
}

#[tokio::test]
async fn a_record_has_its_own_time_and_values_or_nothing_is_stored() {
    let app = started().await;
    let erp =
        Consumer::new(&app, "erp", json!({"scope": {"write": true}, "timeZone": "Asia/Tokyo"}))
            .await;
    erp.publish("raw", json!({"method": "POST", "steps": [{"name": "stored", "type": "report", "device": "thermo.d1"}]})).await;
    for (record, mentions) in [
        (json!({"properties": [{"temp": 1}]}), "properties in item 2 must be an object"),
        (json!({"temp": null}), "item 2 has no property"),
        (json!({"temp": 1, "timestamp": 20260105}), "not in this century"),
        (json!({"temp": 1, "timestamp": app.now() + 3_600_000}), "in the future"),
    ] {
        erp.post("/raw", json!([{"temp": 1}, record])).await.expect_problem(400, mentions);
    }
    let time_ms = app.now() / 1_000 * 1_000;
    let in_tokyo = muster_model::time::rfc3339(time_ms + 9 * 3_600_000).replace('Z', "");
    erp.post("/raw", json!({"temp": 2, "timestamp": in_tokyo})).await.expect(200);
    assert_eq!(app.api.points(D1, "temp").await, [(time_ms, json!(2.0))]);
}
