use muster::Options;
use sqlx::{ConnectOptions, Connection, Executor};

use super::*;

const TABLE: &str = r#"
    CREATE TABLE "My people" (login TEXT, "People" INTEGER, appetite REAL, wake_hour TEXT, photo BYTEA);
    INSERT INTO "My people" VALUES ('b', 2, 0, '7', NULL), ('a', 90, 3.5, NULL, NULL);
    CREATE TABLE twice (user_id INTEGER); INSERT INTO twice VALUES (7), (7);"#;

#[tokio::test]
async fn a_table_in_postgresql_or_sqlite_gives_the_same_twins() {
    let (postgres, folder) = (Service::postgres().unwrap(), tempfile::tempdir().unwrap());
    let file = folder.path().join("people.db");
    sqlx::PgConnection::connect(&postgres.url).await.unwrap().execute(TABLE).await.unwrap();
    let mut sqlite = sqlx::sqlite::SqliteConnectOptions::new()
        .filename(&file)
        .create_if_missing(true)
        .connect()
        .await
        .unwrap();
    sqlite.execute(TABLE).await.unwrap();
    let mut outputs = Vec::new();
    for database in [postgres.url.clone(), file.display().to_string()] {
        let app = TestApp::with_options(Options {
            profile_database: Some(database),
            ..Options::default()
        })
        .await;
        let from = |table: &str, id_column: Option<&str>| json!({"start": "2030-01-01", "profiles": {"from": "table", "table": table, "id_column": id_column}});
        assert_eq!(finish(&app.api, from("My people", Some("login"))).await["twins"], 2);
        outputs.push(history(&app.api).await);
        for (request, cause) in [
            (from("My people", None), "user_id"),
            (from("absent", None), "absent"),
            (from("twice", None), "two twins have the id \"7\""),
            (from("twice\"; DROP TABLE twice; --", None), "cannot name a table"),
        ] {
            try_start(&app.api, request).await.expect_problem(400, cause);
        }
        try_start(&app.tenant(json!({"name": "Other"})).await, from("twice", None))
            .await
            .expect_problem(403, "whole server");
    }
    let [large, sated] = [0, 3].map(|place| &outputs[0][place]);
    assert!(
        large["user_id"] == "a" && large["metrics"]["fridge_portions"].as_u64() >= Some(180),
        "{large}"
    );
    assert!(sated["user_id"] == "b" && sated["metrics"]["hunger"] == 20.0, "{sated}");
    assert_eq!(outputs[0], outputs[1]);
}

#[tokio::test]
async fn twins_of_real_devices_start_from_their_readings_and_leave_them_alone() {
    let (app, _) = TestApp::with_device().await;
    app.api.put("/products/thermo/properties/product", json!({"type": "int"})).await.expect(200);
    app.add_device(json!({"name": "d2"})).await;
    app.api
        .post(&format!("{D1}/reports"), json!({"properties": {"temp": 100, "target": 7.5}}))
        .await
        .expect(200);
    let run = finish(&app.api, json!({"process_type": "fleet", "sink": "history"})).await;
    assert_eq!(run["follow"], json!(["thermo.d1", "thermo.d2"]));
    let twin = app.api.shadow("/products/thermo/devices/run-00001").await["reported"].take();
    assert!(twin["target"] == 7.5 && twin["temp"].as_f64() > Some(90.0), "{twin}");
    assert_eq!(app.api.values(D1, "temp").await, json!([100.0]));
    // Simulated devices get no twins of their own.
    assert_eq!(
        try_start(&app.api, json!({"process_id": "again", "process_type": "fleet"}))
            .await
            .expect(202)["twins"],
        2
    );
}
