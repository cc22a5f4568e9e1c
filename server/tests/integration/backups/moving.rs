use std::collections::BTreeMap;

use muster_model::time::HOUR_MS;

use super::*;
use crate::roles::{furnished, read_everything};

/// With some of everything, history in both of its forms, and rollups.
pub async fn lived_in() -> TestApp {
    let app = furnished().await;
    let start_ms = app.now() - 5 * HOUR_MS;
    let record = |seq: i64| {
        let properties =
            json!({"hum": seq as f64 / 8.0, "count": seq, "valve": "open", "config": {"a": [seq]}});
        json!({"generation": "g", "seq": seq, "timestamp": start_ms + seq * 5_000, "properties": properties})
    };
    app.api
        .post(
            &format!("{D1}/reports"),
            json!({"records": Json::from_iter((1..=1_100).map(record))}),
        )
        .await
        .expect(200);
    app.add_device(json!({"name": "gone"})).await;
    app.api.delete("/products/thermo/devices/gone").await.expect(204);
    let app = app.restart().await;
    until(0, async || app.api.system().await["hoursToRollUp"].clone()).await;
    app
}

/// All but what tells of the running process or its port, of the present moment, or of the key that each start in a test makes.
pub async fn answers(app: &TestApp, made_ms: i64) -> BTreeMap<String, Json> {
    let mut answers = read_everything(app).await;
    for passing in [
        "/overview",
        "/system",
        "/keys",
        "/audit",
        "{d}/qr.svg",
        "{d}/connections",
        "{gw}/reconciliation",
        "{d}/chart?property=temp",
    ] {
        answers.remove(&format!("GET {passing}")).unwrap();
    }
    let range = format!("from={}&to={}", made_ms - 6 * HOUR_MS, made_ms - 2 * HOUR_MS);
    for query in
        ["hum&limit=20", "config&limit=5", "hum&every=1h&agg=twa", "count&every=10m&agg=max"]
    {
        answers.insert(
            query.into(),
            app.api.get(&format!("{D1}/history?property={query}&{range}")).await.expect(200),
        );
    }
    answers.insert("count".into(), app.api.points(D1, "count").await.len().into());
    answers
}

async fn assert_same(app: &TestApp, made_ms: i64, before: &BTreeMap<String, Json>) {
    let after = answers(app, made_ms).await;
    let differing = Vec::from_iter(
        before
            .iter()
            .filter(|(route, answer)| after[*route] != **answer)
            .map(|(route, was)| format!("{route}\n{was}\n{}", after[route])),
    );
    assert!(differing.is_empty(), "{}", differing.join("\n\n"));
}

#[tokio::test]
async fn a_moved_server_gives_the_same_answers_also_after_a_move_that_was_cut_short() {
    let (app, mut stack) = (lived_in().await, Stack::start().unwrap());
    let (made_ms, data) = (app.now(), app.folder.path().to_owned());
    assert_refused(run(&["migrate"], &data, Some(&stack)).await, "another Muster server");
    stack.influx.stop();
    // The server runs again between two tries, so the second must not keep what the first has copied.
    let app = app
        .restart_after(async |_| {
            assert_refused(run(&["migrate"], &data, Some(&stack)).await, "has not finished")
        })
        .await;
    app.api.patch(D1, json!({"label": "Changed between tries"})).await.expect(200);
    let app = app.restart().await;
    let before = answers(&app, made_ms).await;
    let moving = async |options: &mut muster::Options| {
        assert_refused(run(&["migrate"], &data, Some(&stack)).await, "has not finished");
        assert_refused(
            run(&["serve", "--http", "0"], &data, Some(&stack)).await,
            "run muster migrate again",
        );
        stack.influx.start().unwrap();
        run(&["migrate"], &data, Some(&stack)).await.unwrap();
        assert_refused(run(&["migrate"], &data, Some(&stack)).await, "moved already");
        assert_refused(
            run(&["serve", "--http", "0", "--mqtt", "0"], &data, None).await,
            "give --database-url",
        );
        *options = on_stack(&stack, options.clone());
    };
    let app = app.restart_after(moving).await.keeping(Some(stack));
    assert_same(&app, made_ms, &before).await;

    // Ids go on from where they were, and foreign keys are back.
    app.add_device(json!({"name": "new"})).await;
    app.api.delete("/groups/1").await.expect(204);
    assert_eq!(app.api.list(D1, "groups").await, [Json::Null; 0]);
    assert_eq!(app.api.post("/groups", json!({"name": "New"})).await.expect(201)["id"], 2);
}

#[tokio::test]
async fn history_can_stay_in_the_folder_and_a_database_in_use_is_refused() {
    let (app, postgres) = (lived_in().await, Service::postgres().unwrap());
    let (made_ms, data) = (app.now(), app.folder.path().to_owned());
    let (before, migrate) =
        (answers(&app, made_ms).await, ["migrate", "--database-url", &postgres.url]);
    let moving = async |options: &mut muster::Options| {
        run(&migrate, &data, None).await.unwrap();
        options.database_url = Some(postgres.url.clone());
    };
    let app = app.restart_after(moving).await;
    assert_same(&app, made_ms, &before).await;
    assert_same(
        &Backup::of_postgres(&app, &postgres).await.restored(On::Embedded, app.clock.clone()).await,
        made_ms,
        &before,
    )
    .await;

    let other = TestApp::start().await;
    other.server.stop().await.unwrap();
    app.server.stop().await.unwrap();
    assert_refused(run(&migrate, other.folder.path(), None).await, "users or products already");
}

impl Backup {
    async fn of_postgres(app: &TestApp, postgres: &Service) -> Self {
        let backup = Self::planned();
        run(&["backup", &backup.path, "--database-url", &postgres.url], app.folder.path(), None)
            .await
            .unwrap();
        backup
    }
}
