use super::*;

async fn a_list_is_filtered_and_sorted_by_what_is_true_now(on: On) {
    let (app, _) = on.with_device().await;
    let api = &app.api;
    assert_eq!(names(api, "").await, ["d1"]);
    for (name, tags, temp, valve) in [
        ("b", vec!["Roof"], 31, "open"),
        ("a_1", vec!["roof garden"], -5, "closed"),
        ("B", vec![], 31, "closed"),
        ("a-1", vec![], 9, "open"),
    ] {
        app.add_device(json!({"name": name, "tags": tags})).await;
        report(api, name, json!({"properties": {"temp": temp, "valve": valve}})).await.expect(200);
    }
    let group = new_group(api, "Hall", &["b", "a-1", "d1"]).await;
    api.put(&format!("{}/favourite", path_of("B")), json!({})).await.expect(204);
    for (query, expected) in [
        ("", vec!["B", "a-1", "a_1", "b", "d1"]),
        ("search=A_", vec!["a_1"]),
        ("tag=ROOF", vec!["b"]),
        ("status=offline", vec!["d1"]),
        ("favourite=true", vec!["B"]),
        ("where=temp>=9", vec!["B", "a-1", "b"]),
        ("where=temp>30,valve=OPEN", vec!["b"]),
        (&format!("group={group}&where=temp<30"), vec!["a-1"]),
        ("sort=value.temp", vec!["a_1", "a-1", "B", "b", "d1"]),
        ("sort=-value.temp", vec!["B", "b", "a-1", "a_1", "d1"]),
        ("sort=-name&status=online", vec!["b", "a_1", "a-1", "B"]),
    ] {
        assert_eq!(names(api, query).await, expected, "{query}");
    }
    let listed = api.get("/devices?tag=roof&columns=temp,hum").await.expect(200);
    assert_eq!(listed["items"][0]["values"], json!({"temp": 31.0}));
    assert_eq!(
        api.get("/presence").await.expect(200),
        json!({"online": 4, "offline": 1, "disabled": 0})
    );
    assert_eq!(api.get("/devices.csv?where=temp<0&sort=-name").await.text.lines().count(), 2);
    assert_eq!(
        names(&app.api_as(muster_model::people::Role::Viewer).await, "favourite=true").await,
        [""; 0]
    );

    api.patch(D1, json!({"tags": ["roof"]})).await.expect(200);
    api.delete(&path_of("b")).await.expect(204);
    app.add_device(json!({"name": "b", "tags": ["roof"]})).await;
    assert_eq!(names(api, "tag=roof").await, ["b", "d1"]);
    assert_eq!(names(api, &format!("group={group}")).await, ["a-1", "d1"]);
}

async fn a_view_keeps_its_filter_and_a_bad_one_names_its_cause(on: On) {
    let (app, _) = on.with_device().await;
    for status in ["online", "offline"] {
        app.api
            .post("/views", json!({"name": "Quiet", "filter": {"status": status}}))
            .await
            .expect(201);
    }
    let views = app.api.list("", "views").await;
    assert_eq!((views.len(), &views[0]["filter"]["status"]), (1, &json!("offline")));
    app.api
        .post("/views", json!({"name": "x", "filter": {"where": "temp"}}))
        .await
        .expect_problem(400, "a sign");
    for (query, status, cause) in [
        ("where=temp>30C", 400, "no unit"),
        ("where=tmp>1&product=thermo", 404, "no property \"tmp\""),
        ("sort=colour", 400, "value.PROPERTY"),
        ("group=9", 404, "no group"),
        ("sort=-name&cursor=x", 400, "cursor"),
    ] {
        app.api.get(&format!("/devices?{query}")).await.expect_problem(status, cause);
    }
    new_group(&app.api, "Hall", &[]).await;
    app.api.post("/groups", json!({"name": " Hall "})).await.expect_problem(409, "Hall");
}

on_both_stacks!(
    a_list_is_filtered_and_sorted_by_what_is_true_now,
    a_view_keeps_its_filter_and_a_bad_one_names_its_cause
);
