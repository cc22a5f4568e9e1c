use super::*;

/// Returns the finished job, and each device's result.
async fn run(api: &Api, request: Json) -> (Json, Vec<Json>) {
    let job = format!("/bulk/{}", api.post("/bulk", request).await.expect(202)["id"]);
    until("finished", async || api.get(&job).await.expect(200)["state"].clone()).await;
    (api.get(&job).await.expect(200), api.list(&job, "results").await)
}

async fn each_device_gets_its_own_result(on: On) {
    let (app, login) = on.with_device().await;
    let (api, mut device) = (&app.api, app.connect(&login).await);
    for number in 10..30 {
        app.add_device(json!({"name": format!("n{number}"), "tags": ["old"]})).await;
    }
    let some = json!({"search": "n1"});
    let disable = json!({"action": {"type": "disable"}, "filter": some});
    assert_eq!(api.post("/bulk/preview", disable.clone()).await.expect(200)["devices"], 10);
    run(api, disable).await;
    assert_eq!(names(api, "status=disabled").await.len(), 10);

    let desire = json!({"type": "setDesired", "desired": {"target": 21}});
    let (job, results) = run(api, json!({"action": desire, "filter": {}, "expect": 21})).await;
    assert_eq!((&job["succeeded"], &job["failed"]), (&json!(11), &json!(10)));
    assert_eq!(results[0], json!({"device": "thermo.d1", "ok": true, "error": null}));
    assert_mentions(&results[1]["error"], "disabled");
    assert_eq!(
        api.list(&format!("/bulk/{}", job["id"]), "results?unsuccessful=true").await.len(),
        10
    );
    assert_eq!(device.command().await["desired"], json!({"target": 21.0}));

    let group = new_group(api, "Hall", &[]).await;
    let chosen = json!(["thermo.n20", "thermo.d1", "thermo.gone", "thermo.d1"]);
    for action in [
        json!({"type": "tag", "tag": "new"}),
        json!({"type": "untag", "tag": "OLD"}),
        json!({"type": "addToGroup", "group": group}),
    ] {
        let (job, _) = run(api, json!({"action": action, "devices": chosen})).await;
        assert_eq!((&job["total"], &job["failed"]), (&json!(3), &json!(1)));
    }
    assert_eq!(api.get(&path_of("n20")).await.expect(200)["tags"], json!(["new"]));
    assert_eq!(names(api, &format!("group={group}&tag=new")).await, ["d1", "n20"]);
    run(api, json!({"action": {"type": "delete"}, "filter": {"tag": "old"}})).await;
    assert_eq!(names(api, "").await, ["d1", "n20"]);
    assert_eq!(api.list("", "audit?search=device.delete").await.len(), 19);
}

#[tokio::test]
async fn nothing_is_done_to_a_set_that_was_not_meant() {
    let (app, _) = TestApp::with_device().await;
    for (mut request, status, cause) in [
        (json!({"filter": {}, "expect": 2}), 409, "now 1 match"),
        (json!({"filter": {"tags": "old"}}), 400, "no key \"tags\""),
        (json!({}), 400, "either devices or a filter"),
        (json!({"filter": {}, "devices": []}), 400, "either devices or a filter"),
    ] {
        request["action"] = json!({"type": "delete"});
        app.api.post("/bulk", request).await.expect_problem(status, cause);
    }
    assert_eq!(names(&app.api, "").await, ["d1"]);
}

#[tokio::test]
async fn a_job_that_a_stop_cuts_short_says_which_devices_it_reached() {
    let (app, _) = TestApp::with_device().await;
    let file = String::from_iter((0..3_000).map(|number| format!("\nn{number}")));
    let import = app.api.request(reqwest::Method::POST, "/products/thermo/devices/import");
    Reply::to(import.body(format!("name{file}"))).await.expect(200);
    app.api.post("/bulk", json!({"action": {"type": "disable"}, "filter": {}})).await.expect(202);
    until(true, async || app.api.get("/bulk/1").await.expect(200)["succeeded"] != 0).await;
    let app = app.restart().await;
    let job = app.api.get("/bulk/1").await.expect(200);
    assert_eq!(job["state"], "interrupted");
    assert_eq!(app.api.get("/presence").await.expect(200)["disabled"], job["succeeded"]);
    assert_eq!(app.api.list("/bulk/1", "results?unsuccessful=true").await[0]["ok"], Json::Null);
}

on_both_stacks!(each_device_gets_its_own_result);
