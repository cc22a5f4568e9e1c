use std::{cell::Cell, fs};

use muster_model::time::HOUR_MS;
use muster_platform::Clock;

use super::*;

on_both_stacks!(a_backup_under_load_restores_whole_as_either_kind_of_server);

const BATCH: i64 = 50;

fn batch(first: i64, start_ms: i64) -> Json {
    let record = |seq| json!({"generation": "g", "seq": seq, "timestamp": start_ms + seq, "properties": {"count": seq, "note": "é\n"}});
    json!({"records": Json::from_iter((first..first + BATCH).map(record))})
}

async fn a_backup_under_load_restores_whole_as_either_kind_of_server(on: On) {
    let (app, login) = on.with_device().await;
    let (start_ms, reports) = (app.now() - 3 * HOUR_MS, format!("{D1}/reports"));
    app.api.post(&reports, batch(1, start_ms)).await.expect(200);
    app.api.post("/firmware?product=thermo&version=1", json!("image")).await.expect(201);
    let app = app.restart().await;
    until(0, async || app.api.system().await["hoursToRollUp"].clone()).await;
    let (acknowledged, is_done) = (Cell::new(BATCH), Cell::new(false));
    let load = async {
        while !is_done.get() {
            app.api
                .post(&reports, batch(acknowledged.get() + 1, start_ms + HOUR_MS))
                .await
                .expect(200);
            acknowledged.set(acknowledged.get() + BATCH);
        }
    };
    let backing_up = async {
        until(true, async || acknowledged.get() > 10 * BATCH).await;
        let taken = (acknowledged.get(), Backup::of(&app).await);
        is_done.set(true);
        taken
    };
    let ((), (before, backup)) = tokio::join!(load, backing_up);
    app.add_device(json!({"name": "later"})).await;

    for target in [On::Embedded, On::Stack] {
        let restored = backup.restored(target, Clock::default()).await;
        let committed = restored.api.list(D1, "streams").await[0]["committed"].clone();
        let last = committed[0][1].as_i64().unwrap();
        assert!(committed == json!([[1, last]]) && last >= before, "{committed}");
        until(0, async || restored.api.metric("muster_history_lag_entries").await).await;
        // InfluxDB is read a moment later, and may have gone further.
        let counts = restored.api.values(D1, "count&limit=100000").await;
        let stored = counts.as_array().unwrap().len() as i64;
        assert!(
            counts == Json::from_iter(1..=stored)
                && (stored == last || on == On::Stack && stored > last),
            "{stored} for {last}"
        );
        assert_eq!(
            restored.api.shadow(D1).await["reported"],
            json!({"count": last, "note": "é\n"})
        );
        assert_eq!(restored.api.get("/firmware/1/image").await.expect(200), "image");
        restored.api.get("/products/thermo/devices/later").await.expect(404);
        until(true, async || restored.try_connect(&login).await.is_some()).await;
    }
}

#[tokio::test]
async fn no_report_of_the_lost_span_is_complete_until_a_register_says_so() {
    let (app, _) = TestApp::with_device().await;
    app.add_gateway().await;
    let start_ms = app.now();
    let record = |seq: i64| json!({"deviceId": "a", "generation": "g", "seq": seq, "timestamp": start_ms + seq, "properties": {"count": seq}});
    app.api.tell(json!({"records": [record(1), record(2)]})).await;
    let backup = Backup::of(&app).await;

    let app = backup.restored(On::Embedded, Clock::default()).await;
    let report = app.api.report("").await;
    assert_eq!(
        (&report["verdict"], &report["totals"]["unexplained"]),
        (&json!("unexplained_gaps"), &json!(0))
    );
    assert!(
        report["restores"][0][0].as_i64() >= Some(start_ms)
            && report["restores"][0][1].as_i64() <= Some(app.now())
    );
    assert_eq!(app.api.report(&format!("to={}", start_ms - HOUR_MS)).await["verdict"], "complete");
    assert_eq!(app.api.verify("", "").await.expect(200)["verdict"], "unexplained_gaps");
    assert_mentions(&app.api.report("format=csv").await, "server was restored");

    let now_ms = app.now();
    let with_time = |mut record: Json| {
        record["timestamp"] = now_ms.into();
        record
    };
    app.api.tell(json!({"records": [with_time(record(3))]})).await;
    let register = format!(
        "device,generation,seq,time\na,g,1,{}\na,g,2,{}\na,g,3,{now_ms}",
        start_ms + 1,
        start_ms + 2
    );
    assert_eq!(app.api.verify("", register).await.expect(200)["verdict"], "complete");

    app.api
        .tell(
            json!({"streams": [{"deviceId": "a", "generation": "g", "accepted": 7, "queued": []}]}),
        )
        .await;
    assert_eq!(app.api.report("").await["streams"][0]["unexplained"], json!([[4, 7]]));
}

#[tokio::test]
async fn what_cannot_be_restored_safely_is_refused_with_the_cause() {
    let (app, _) = TestApp::with_device().await;
    let (backup, empty) = (Backup::of(&app).await, TempDir::new().unwrap());
    let (path, restore) = (Path::new(&backup.path), ["restore", backup.path.as_str()]);
    assert_refused(run(&["backup", &backup.path], app.folder.path(), None).await, "exists already");
    assert_refused(
        run(&["backup", &Backup::planned().path], empty.path(), None).await,
        "no Muster data",
    );
    assert_refused(run(&["serve"], path, None).await, "muster restore");
    assert_refused(run(&restore, app.folder.path(), None).await, "another Muster server");
    app.server.stop().await.unwrap();
    assert_refused(run(&restore, app.folder.path(), None).await, "never overwrites");
    assert!(
        run(&["restore", "--check", &backup.path], empty.path(), None)
            .await
            .unwrap()
            .contains("whole")
    );

    let mut database = fs::read(path.join("muster.db")).unwrap();
    database[5_000] ^= 1;
    fs::write(path.join("muster.db"), database).unwrap();
    assert_refused(run(&restore, empty.path(), None).await, "muster.db is damaged");
    fs::write(path.join("BACKUP.json"), r#"{"format": 2}"#).unwrap();
    assert_refused(run(&restore, empty.path(), None).await, "newer Muster");
    fs::remove_file(path.join("BACKUP.json")).unwrap();
    assert_refused(run(&restore, empty.path(), None).await, "never finished");
    assert_eq!(fs::read_dir(empty.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_database_that_a_newer_release_has_written_is_refused_untouched() {
    let app = TestApp::start().await;
    let newer = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (9999, '', 1, x'', 0)";
    let mut database = app.database().await;
    sqlx::Executor::execute(&mut database, newer).await.unwrap();
    app.server.stop().await.unwrap();
    sqlx::Connection::close(database).await.unwrap();
    let before = fs::read(app.folder.path().join("muster.db")).unwrap();
    assert_refused(
        run(&["serve", "--http", "0", "--mqtt", "0"], app.folder.path(), None).await,
        "a newer Muster",
    );
    assert!(before == fs::read(app.folder.path().join("muster.db")).unwrap());
}

#[tokio::test]
async fn a_schedule_keeps_the_newest_few_and_tells_of_a_failure() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("backups");
    fs::create_dir(&folder).unwrap();
    let options = muster::Options {
        backup_folder: Some(folder.clone()),
        backup_keep: 2.try_into().ok(),
        ..Default::default()
    };
    let app = TestApp::with_options(options).await;
    let installation: String = sqlx::query_scalar("SELECT token FROM installation")
        .fetch_one(&mut app.database().await)
        .await
        .unwrap();
    let others = ["someone else's", "{}-newer/BACKUP.json", "{}-old.tar.gz"]
        .map(|name| folder.join(name.replace("{}", &format!("muster-{installation}"))));
    for path in &others {
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, r#"{"format": 2}"#))
            .unwrap();
    }
    let mut since_ms = app.now() - HOUR_MS;
    for _ in 0..3 {
        until(true, async || {
            app.api.system().await["backups"]["newestAt"].as_i64() >= Some(since_ms)
        })
        .await;
        app.clock.advance(24 * HOUR_MS);
        since_ms = app.now() - HOUR_MS;
    }
    until(true, async || app.api.system().await["backups"]["newestAt"].as_i64() >= Some(since_ms))
        .await;
    until(2 + others.len(), async || fs::read_dir(&folder).unwrap().count()).await;
    assert!(others.iter().all(|path| path.exists()));

    fs::remove_dir_all(&folder).and_then(|()| fs::write(&folder, "")).unwrap();
    app.clock.advance(24 * HOUR_MS);
    until(true, async || app.api.system().await["backups"]["fault"].is_string()).await;
}

#[tokio::test]
async fn a_backup_names_what_it_lacks_and_a_restore_to_a_database_in_use_touches_nothing() {
    let (app, _) = On::Stack.with_device().await;
    app.api.post("/firmware?product=thermo&version=1", json!("image")).await.expect(201);
    fs::remove_dir_all(app.folder.path().join("firmware")).unwrap();
    let (backup, stack) = (Backup::planned(), app.stack.as_ref());
    let said = run(&["backup", &backup.path], app.folder.path(), stack).await.unwrap();
    assert_mentions(&said.into(), "lacks 1 of the firmware images");
    app.server.stop().await.unwrap();
    assert_refused(
        run(&["restore", &backup.path], app.folder.path(), stack).await,
        "users or products already",
    );
    assert!(!app.folder.path().join("muster.db").exists());

    let folder = TempDir::new().unwrap();
    run(&["restore", &backup.path], folder.path(), None).await.unwrap();
    assert_refused(
        run(&["serve", "--http", "0"], folder.path(), stack).await,
        "not in PostgreSQL yet",
    );
}
