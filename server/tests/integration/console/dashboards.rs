use super::*;

async fn a_products_dashboard_serves_each_device_and_a_link_shows_only_its_own(on: On) {
    let (app, _) = on.with_device().await;
    let (api, anyone) = (&app.api, Api::new(app.server.http, None));
    app.add_device(json!({"name": "d2", "label": "Private", "tags": ["private"]})).await;
    for (name, temp) in [("d1", 20), ("d2", 77)] {
        report(
            api,
            name,
            json!({"properties": {"temp": temp, "note": "private", "valve": "open"}}),
        )
        .await
        .expect(200);
    }
    let widgets = json!([
        {"type": "gauge", "property": "temp"}, {"type": "chart", "property": "temp"},
        {"type": "switch", "property": "valve"}, {"type": "summary"}, {"type": "table", "property": "temp"},
    ]);
    api.post("/dashboards", json!({"name": "Room", "product": "thermo", "widgets": widgets}))
        .await
        .expect(201);
    let shown = api.get("/dashboards/1/data?device=d2").await.expect(200);
    assert_eq!(shown["widgets"][0]["content"]["reading"]["value"], 77.0);
    assert_eq!(shown["widgets"][1]["content"]["chart"]["series"]["points"][0]["max"], 77.0);
    assert_eq!(shown["widgets"][3]["content"]["summary"]["online"], 2);

    api.post("/dashboards/1/links", json!({})).await.expect(400);
    let link = api.post("/dashboards/1/links", json!({"device": "d1"})).await.expect(201);
    let token = link["token"].as_str().unwrap();
    let shared = anyone.get(&format!("/shared/{token}?device=d2")).await;
    let page = Browser::new(&app).open(&format!("/shared/{token}?device=d2")).await;
    for text in [&shared.text, &page.text] {
        assert!(text.contains("Room") && !text.to_lowercase().contains("private"), "{text}");
    }
    assert_eq!(shared.expect(200)["widgets"][0]["content"]["reading"]["value"], 20.0);
    Api::new(app.server.http, Some(token.into())).get("/devices").await.expect(401);
    assert_eq!(api.list("/dashboards/1", "links").await[0]["token"], Json::Null);

    let stream = Browser::new(&app)
        .request(reqwest::Method::GET, &format!("/ui/live?link={token}"))
        .send()
        .await
        .unwrap();
    api.delete("/dashboards/1/links/1").await.expect(204);
    anyone.get(&format!("/shared/{token}")).await.expect_problem(404, "revoked");
    assert!(
        tokio::time::timeout(PATIENCE, stream.text()).await.unwrap().unwrap().contains("data:")
    );
}

#[tokio::test]
async fn a_widget_must_suit_its_property_and_outlives_its_device() {
    let (app, _) = TestApp::with_device().await;
    let board = |widget: Json| json!({"name": "Hall", "widgets": [widget]});
    for (kind, property, cause) in [
        ("gauge", "hum", "minimum"),
        ("switch", "target", "writable bool"),
        ("slider", "temp", "writable number"),
        ("chart", "note", "a chart needs"),
    ] {
        app.api
            .post(
                "/dashboards",
                board(json!({"type": kind, "device": "thermo.d1", "property": property})),
            )
            .await
            .expect_problem(400, cause);
    }
    app.api
        .post("/dashboards", board(json!({"property": "temp"})))
        .await
        .expect_problem(400, "needs a device");
    app.api
        .post("/dashboards", board(json!({"type": "summary", "width": 5})))
        .await
        .expect_problem(400, "width");
    let widget = |width| board(json!({"device": "thermo.d1", "property": "temp", "width": width}));
    app.api.post("/dashboards", widget(1)).await.expect(201);
    app.api.delete(D1).await.expect(204);
    app.api.put("/dashboards/1", widget(2)).await.expect(200);
    assert_mentions(
        &app.api.get("/dashboards/1/data").await.expect(200)["widgets"][0]["content"]["problem"],
        "no device",
    );
}

on_both_stacks!(a_products_dashboard_serves_each_device_and_a_link_shows_only_its_own);
