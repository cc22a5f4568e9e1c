use std::fs;

use sqlx::Connection;

use super::*;

const HOUR_MS: i64 = 3_600_000;

on_both_stacks!(a_file_is_written_each_night_and_once_after_downtime);

async fn listing(app: &TestApp) -> Consumer {
    let erp = Consumer::new(app, "old-dms", json!({"timeZone": "Asia/Tokyo"})).await;
    let brief = r#"map({name, label, "it's \"in\"": $params.site, online, reported: {temp: .reported.temp}})"#;
    let steps = json!([{"name": "all", "type": "devices"}, {"name": "brief", "type": "reshape", "program": brief}]);
    erp.publish(
        "devices",
        json!({"parameters": [{"name": "site", "required": true}], "steps": steps}),
    )
    .await;
    app.api.patch(D1, json!({"label": "'); DROP TABLE x; --"})).await.expect(200);
    erp
}

/// Newest first, once there are so many and all have ended.
async fn runs(erp: &Consumer, count: usize) -> Vec<Json> {
    let list = async || erp.admin.list(&format!("{}/exports/1", erp.path), "runs").await;
    until(count, async || list().await.iter().filter(|run| run["durationMs"].is_number()).count())
        .await;
    list().await
}

/// When it runs next, once that is no longer the lease of a run.
async fn until_planned(erp: &Consumer, is_planned: impl Fn(i64) -> bool) -> i64 {
    let next = async || erp.admin.list(&erp.path, "exports").await[0]["nextAt"].as_i64().unwrap();
    until(true, async || is_planned(next().await)).await;
    next().await
}

async fn a_file_is_written_each_night_and_once_after_downtime(on: On) {
    let folder = tempfile::tempdir().unwrap();
    let (app, _) = on
        .start_with(Options { export_folder: Some(folder.path().into()), ..local() })
        .await
        .furnished(json!({}))
        .await;
    let erp = listing(&app).await;
    let mut export =
        json!({"endpoint": "devices", "parameters": {"site": "Kobe"}, "schedule": {"at": "02:00"}});
    for name in ["../up.csv", "/etc/up.csv", "sub/down.csv", ".hidden.csv", "devices.sh"] {
        export["file"] = name.into();
        app.api
            .post(&format!("{}/exports", erp.path), export.clone())
            .await
            .expect_problem(400, "cannot name the file");
    }
    export["file"] = "devices-{date}.csv".into();
    let due_ms = app.api.post(&format!("{}/exports", erp.path), export).await.expect(201)["nextAt"]
        .as_i64()
        .unwrap();
    assert_eq!(due_ms % (24 * HOUR_MS), 17 * HOUR_MS, "02:00 in Tokyo");
    app.clock.advance(due_ms - app.now());
    let run = runs(&erp, 1).await.remove(0);
    let name =
        format!("old-dms/devices-{}.csv", &muster_model::time::rfc3339(due_ms + 9 * HOUR_MS)[..10]);
    assert_eq!(json!([run["target"], run["rows"], run["error"]]), json!([name, 1, null]));
    let expected = "name,label,\"it's \"\"in\"\"\",online,reported.temp\r\nd1,'); DROP TABLE x;' --,Kobe,false,\r\n";
    assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), expected);
    until_planned(&erp, |next_ms| next_ms == due_ms + 24 * HOUR_MS).await;

    let clock = app.clock.clone();
    let app = app.restart_after(async |_| clock.advance(75 * HOUR_MS)).await;
    let erp = erp.on(&app);
    until_planned(&erp, |next_ms| next_ms == due_ms + 96 * HOUR_MS).await;
    assert_eq!(
        (runs(&erp, 2).await.len(), fs::read_dir(folder.path().join("old-dms")).unwrap().count()),
        (2, 2)
    );
    app.api
        .delete(&format!("{}/endpoints/devices/publication", erp.path))
        .await
        .expect_problem(409, "a scheduled export reads devices");
}

#[tokio::test]
async fn a_failed_run_leaves_the_last_file_and_is_tried_again() {
    let (folder, upstream) = (tempfile::tempdir().unwrap(), Hook::start().await);
    let app =
        TestApp::with_options(Options { export_folder: Some(folder.path().into()), ..local() })
            .await;
    let erp = Consumer::new(
        &app,
        "erp",
        json!({"upstreams": [{"name": "wms", "url": upstream.url, "retries": 0}]}),
    )
    .await;
    let steps = json!([{"name": "ask", "type": "call", "upstream": "wms"}, {"name": "stock", "type": "reshape", "program": "{at: now}"}]);
    erp.publish("stock", json!({"steps": steps})).await;
    let export = json!({"endpoint": "stock", "everyMinutes": 1440, "file": "stock.xml"});
    let due_ms = app.api.post("/consumers/erp/exports", export).await.expect(201)["nextAt"]
        .as_i64()
        .unwrap();
    upstream.status.send_replace(Some(204));
    assert_eq!(
        app.api.post("/consumers/erp/exports/1/runs", json!({})).await.expect(201)["error"],
        Json::Null
    );
    let read = || fs::read_to_string(folder.path().join("erp/stock.xml")).unwrap();
    let first = read();

    upstream.status.send_replace(Some(500));
    app.clock.advance(due_ms - app.now());
    assert_mentions(
        &runs(&erp, 2).await[0]["error"],
        "in the step ask: the upstream wms answered 500",
    );
    let again_ms = until_planned(&erp, |next_ms| next_ms < due_ms + 600_000).await;
    assert_eq!(read(), first);
    upstream.status.send_replace(Some(204));
    app.clock.advance(again_ms - app.now());
    assert_eq!(runs(&erp, 3).await[0]["error"], Json::Null);
    assert_ne!(read(), first);
}

#[tokio::test]
async fn a_table_is_made_replaced_and_added_to() {
    let postgres = Service::postgres().unwrap();
    let (app, _) =
        TestApp::with_options(Options { export_database: Some(postgres.url.clone()), ..local() })
            .await
            .furnished(json!({}))
            .await;
    let (erp, exports) = (listing(&app).await, "/consumers/old-dms/exports");
    app.api.post(&format!("{D1}/reports"), json!({"properties": {"temp": 21.5}})).await.expect(200);
    let mut export = json!({"endpoint": "devices", "everyMinutes": 1440, "table": "state"});
    app.api
        .post(exports, export.clone())
        .await
        .expect_problem(400, "the parameter site is required");
    export["parameters"] = json!({"site": "a\0b"});
    let to_file = json!({"endpoint": "devices", "parameters": {"site": "x"}, "everyMinutes": 1, "file": "a.csv"});
    app.api.post(exports, to_file).await.expect_problem(400, "--export-folder");
    let due_ms =
        app.api.post(exports, export.clone()).await.expect(201)["nextAt"].as_i64().unwrap();
    app.clock.advance(due_ms - app.now());
    let run = runs(&erp, 1).await.remove(0);
    assert_eq!(json!([run["target"], run["error"]]), json!(["x_old_dms.state", null]));

    let mut database = sqlx::PgConnection::connect(&postgres.url).await.unwrap();
    let mut table = async || {
        let text: String = sqlx::query_scalar("SELECT json_agg(state)::text FROM x_old_dms.state")
            .fetch_one(&mut database)
            .await
            .unwrap();
        text.parse::<Json>().unwrap()
    };
    let row = json!({"name": "d1", "label": "'); DROP TABLE x; --", "it's \"in\"": "a\u{FFFD}b", "online": table().await[0]["online"].as_bool().unwrap(), "reported.temp": 21.5});
    assert_eq!(table().await, json!([row]));
    until_planned(&erp, |next_ms| next_ms == due_ms + 24 * HOUR_MS).await;
    for (append, rows) in [(false, 1), (true, 2)] {
        export["append"] = append.into();
        app.api.put(&format!("{exports}/1"), export.clone()).await.expect(200);
        until(201, async || app.api.post(&format!("{exports}/1/runs"), json!({})).await.status)
            .await;
        assert_eq!(table().await.as_array().unwrap().len(), rows);
    }
    erp.publish("devices", json!({"parameters": [{"name": "site"}], "steps": program("{online: \"perhaps\", more: 1}")["steps"]})).await;
    assert_mentions(
        &app.api.post(&format!("{exports}/1/runs"), json!({})).await.expect(201)["error"],
        "type boolean",
    );
    assert_eq!(table().await[1].as_object().unwrap().len(), 5, "a failed run changes nothing");
}
