use muster_model::time::HOUR_MS;

use super::*;

async fn declare(api: &Api, name: &str) {
    api.put(&format!("/products/thermo/properties/{name}"), json!({"type": "float"}))
        .await
        .expect(200);
}

async fn again(api: &Api) -> [u64; 2] {
    let done = api.post("/products/thermo/reprocess", json!({})).await.expect(200);
    ["recovered", "unchanged"].map(|count| done[count].as_u64().unwrap())
}

async fn kept_input_is_stored_once_at_its_own_times(on: On) {
    let (app, _) = on.with_device().await;
    let (api, start) = (&app.api, app.now() - 3 * HOUR_MS);
    report(api, "d1", json!({"timestamp": start, "properties": {"bar": 1}})).await.expect(400);
    let partly = json!({"timestamp": start + 1, "properties": {"temp": 2, "bar": 2, "lux": 2}, "events": [{"type": "knock"}]});
    report(api, "d1", partly).await.expect(200);
    let record = |seq: i64, properties| json!({"generation": "g", "seq": seq, "timestamp": start + 1 + seq, "properties": properties});
    let records = [
        record(1, json!({"bar": 3})),
        record(2, json!({"temp": 4, "bar": 4})),
        record(3, json!({"temp": 5})),
    ];
    report(api, "d1", json!({"records": records})).await.expect(200);
    report(api, "d1", record(3, json!({"temp": 5, "bar": 99}))).await.expect(200);
    report(api, "d1", json!({"properties": {"temp": 6, "bar": 6}})).await.expect(200);
    assert_eq!(
        api.list(D1, "rejections").await[3]["undeclared"],
        json!({"bar": "float", "lux": "float"})
    );
    assert_eq!(again(api).await, [0, 5]);

    let temperatures = api.points(D1, "temp").await;
    declare(api, "bar").await;
    app.clock.advance(HOUR_MS);
    again(api).await;
    let received = temperatures[3].0;
    let expected =
        [(start, 1.0), (start + 1, 2.0), (start + 2, 3.0), (start + 3, 4.0), (received, 6.0)];
    assert_eq!(api.points(D1, "bar").await, expected.map(|(time, value)| (time, json!(value))));
    assert_eq!(api.shadow(D1).await["reported"], json!({"temp": 6.0, "bar": 6.0}));
    let stream = &api.list(D1, "streams").await[0];
    let account = ["committed", "rejected", "partial", "duplicates", "conflicts"]
        .map(|key| stream[key].clone());
    assert_eq!(account, [json!([[1, 3]]), json!([]), json!(0), json!(0), json!(1)]);

    declare(api, "lux").await;
    again(api).await;
    assert_eq!(api.values(D1, "lux").await, json!([2.0]));
    assert_eq!(
        api.values(D1, "bar&every=1000d&agg=count")
            .await
            .as_array()
            .unwrap()
            .iter()
            .map(|count| count.as_u64().unwrap())
            .sum::<u64>(),
        5
    );
    assert_eq!(
        (api.points(D1, "temp").await, api.list(D1, "events").await.len()),
        (temperatures, 1)
    );
    assert_eq!(api.get(&format!("{D1}/history.csv")).await.text.lines().count(), 1 + 6);
    // What is left is the conflict.
    assert_eq!(again(api).await, [0, 1]);
}

async fn a_gateways_children_get_their_own_back(on: On) {
    let (app, _) = on.with_device().await;
    app.add_gateway().await;
    let record = |name, value| json!({"deviceId": name, "generation": "g", "seq": 1, "timestamp": app.now(), "properties": {"bar": value}});
    report(&app.api, "gw", json!({"records": [record("gw", 1), record("a", 2), record("b", 3)]}))
        .await
        .expect(200);
    assert_eq!(
        app.api.list(&path_of("a"), "rejections").await[0]["undeclared"],
        json!({"bar": "float"})
    );
    declare(&app.api, "bar").await;
    assert_eq!(again(&app.api).await, [3, 0]);
    for (name, value) in [("gw", 1.0), ("a", 2.0), ("b", 3.0)] {
        assert_eq!(app.api.values(&path_of(name), "bar").await, json!([value]));
    }
    assert_eq!(again(&app.api).await, [0, 0]);
    assert!(!app.api.is_online(&path_of("a")).await);
}

async fn a_correction_that_changes_times_or_values_stores_nothing_twice(on: On) {
    let (app, _) = on.with_device().await;
    let (api, mut model) = (&app.api, thermostat());
    let local = jiff::Timestamp::from_millisecond(app.now() - HOUR_MS)
        .unwrap()
        .strftime("%FT%T")
        .to_string();
    for message in [
        json!({"timestamp": local, "properties": {"count": 1}}),
        json!({"records": [{"properties": {"temp": 200}}, {"properties": {"temp": 20}}]}),
        json!({"properties": {"hum": 0.5, "bar": 7}}),
    ] {
        report(api, "d1", message).await.expect(200);
        app.clock.advance(10);
    }
    (model["timeZone"], model["properties"]["temp"]["max"]) = (json!("UTC"), json!(300));
    (model["properties"]["hum"]["scale"], model["properties"]["bar"]) =
        (json!(100), json!({"type": "int"}));
    api.put("/products/thermo", model).await.expect(200);
    assert_eq!(again(api).await, [2, 1]);
    for (property, expected) in [
        ("count", json!([1])),
        ("temp&every=1000d&agg=sum", json!([220.0])),
        ("hum", json!([0.5])),
        ("bar", json!([7])),
    ] {
        assert_eq!(api.values(D1, property).await, expected, "{property}");
    }
}

on_both_stacks!(
    a_correction_that_changes_times_or_values_stores_nothing_twice,
    kept_input_is_stored_once_at_its_own_times,
    a_gateways_children_get_their_own_back
);
