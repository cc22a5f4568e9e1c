use crate::harness::*;

async fn names(app: &TestApp, query: &str) -> Vec<String> {
    let (mut names, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = app.api.get(&format!("/devices?limit=2&{query}{cursor}")).await.expect(200);
        names.extend(
            page["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|device| device["name"].as_str().unwrap().to_owned()),
        );
        let Some(next) = page["next"].as_str() else { return names };
        cursor = format!("&cursor={next}");
    }
}

async fn devices_are_searched_filtered_and_paged(on: On) {
    let (app, login) = on.with_device().await;
    for device in [
        json!({"name": "a_1", "label": "Kühlraum 100%"}),
        json!({"name": "b", "tags": ["Roof"]}),
        json!({"name": "c"}),
    ] {
        app.add_device(device).await;
    }
    app.api.patch("/products/thermo/devices/c", json!({"disabled": true})).await.expect(200);
    let _device = app.connect(&login).await;
    assert_eq!(names(&app, "").await, ["a_1", "b", "c", "d1"]);
    assert_eq!(names(&app, "status=offline&product=thermo").await, ["a_1", "b"]);
    for (query, only) in [
        ("search=KÜHL", "a_1"),
        ("search=%25", "a_1"),
        ("search=_", "a_1"),
        ("search=roof", "b"),
        ("status=disabled", "c"),
        ("status=online", "d1"),
    ] {
        assert_eq!(names(&app, query).await, [only], "{query}");
    }
}

async fn credentials_are_shown_once(on: On) {
    let (app, login) = on.with_device().await;
    for path in [D1, "/devices", "/products/thermo/devices"] {
        let text = app.api.get(path).await.text;
        assert!(
            text.contains("d1") && !text.contains(&login.secret) && !text.contains(&login.password)
        );
    }
}

async fn a_device_made_again_under_an_old_name_starts_empty(on: On) {
    let (app, login) = on.with_device().await;
    let record = |temp: i64| json!({"generation": "g", "seq": 1, "properties": {"temp": temp}});
    app.connect(&login).await.report(record(1)).await;
    app.api.delete(D1).await.expect(204);
    app.api.get(D1).await.expect_problem(404, "thermo.d1");

    let login = app.add_device(json!({"name": "d1"})).await;
    assert_eq!(app.api.shadow(D1).await["reported"], json!({}));
    app.connect(&login).await.report(record(2)).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([2.0]));
}

async fn a_product_key_is_never_reused(on: On) {
    let (app, _) = on.with_device().await;
    app.api.delete("/products/thermo").await.expect_problem(409, "still has devices");
    app.api.delete(D1).await.expect(204);
    app.api.delete("/products/thermo").await.expect(204);
    app.api.post("/products", thermostat()).await.expect_problem(409, "never reused");
}

async fn a_changed_model_applies_at_once_and_a_stored_property_keeps_its_type(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    device.report(json!({"properties": {"temp": 20}})).await;
    device.report(json!({"replayed": true, "properties": {"count": 1}})).await;
    let history_only = json!({"properties": {"count": {"type": "string"}}});
    app.api.put("/products/thermo", history_only).await.expect_problem(409, "stored readings");
    app.api
        .put("/products/thermo", json!({"properties": {"hum": {"type": "string"}}}))
        .await
        .expect(200);
    device.report(json!({"properties": {"hum": "damp"}})).await;
    assert_eq!(
        (app.api.values(D1, "hum").await, app.api.values(D1, "temp").await),
        (json!(["damp"]), json!([20.0]))
    );
    app.api
        .put("/products/thermo", json!({"properties": {"temp": {"type": "string"}}}))
        .await
        .expect_problem(409, "stored readings");
}

async fn a_bad_request_gets_a_problem_document_that_names_the_cause(on: On) {
    let (app, _) = on.with_device().await;
    let with = |property: Json| json!({"key": "p", "properties": {"x": property}});
    for (path, body, status, cause) in [
        ("/products", with(json!({"type": "double"})), 400, "properties.x.type"),
        ("/products", with(json!({"type": "float", "writeable": true})), 400, "writeable"),
        ("/products", with(json!({"type": "enum"})), 400, "needs values"),
        ("/products", json!({"key": "p", "timeZone": "Mars"}), 400, "IANA"),
        ("/products", json!({"key": "p", "name": "x".repeat(1 << 20)}), 413, "limit"),
        ("/products/thermo/devices", json!({"name": "d1"}), 409, "already exists"),
        (
            "/products/thermo/devices",
            json!({"name": "x", "via": "thermo.d1"}),
            400,
            "not a gateway",
        ),
        ("/products/none/devices", json!({"name": "x"}), 404, "no product"),
        ("/overview", json!({}), 405, "method"),
        ("/nothing", json!({}), 404, "no route"),
    ] {
        app.api.post(path, body).await.expect_problem(status, cause);
    }
}

on_both_stacks!(
    devices_are_searched_filtered_and_paged,
    credentials_are_shown_once,
    a_device_made_again_under_an_old_name_starts_empty,
    a_product_key_is_never_reused,
    a_changed_model_applies_at_once_and_a_stored_property_keeps_its_type,
    a_bad_request_gets_a_problem_document_that_names_the_cause,
);
