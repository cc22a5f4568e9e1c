use muster::Options;
use muster_model::people::Role;

use super::*;

on_both_stacks!(a_run_finishes_and_gives_its_events_plots_and_stories);

async fn a_run_finishes_and_gives_its_events_plots_and_stories(on: On) {
    let app = on.start().await;
    let request = json!({"hours": 24, "seed": 5, "start": "2031-05-01T00:00:00+02:00"});
    assert_eq!(try_start(&app.api, request.clone()).await.expect(202)["twins"], 100);
    let run = ended(&app.api).await;
    let figures =
        json!([run["state"], run["progress"], run["events"], run["virtual_time"], run["states"]]);
    let states = json!({"cache": 2_300, "warmer": 0, "default": 100, "warmer_failures": 0});
    assert_eq!(figures, json!(["finished", 1.0, 2_400, "2031-05-02T00:00:00+02:00", states]));
    let (events, intents) = (history(&app.api).await, download(&app.api, "agent-intents").await);
    let acts = events.iter().filter(|event| event["action"] != "IDLE").count();
    assert_eq!((events.len(), intents.len()), (2_400, acts));
    assert_eq!(run["intents"], json!({"made": acts, "executed": acts, "failed": 0}));

    let app = app.restart().await;
    assert_eq!(app.api.list("", "simulations").await, [run]);
    assert_eq!(app.api.list("/simulations/run", "plots").await.len(), 24);
    // The first is followed, and the second is found in the file.
    for twin in [3, 77] {
        let story =
            app.api.list("/simulations/run", &format!("story?user_id=twin-{twin:05}")).await;
        assert_eq!(story, Vec::from_iter(events.iter().skip(twin - 1).step_by(100).cloned()));
    }
    app.api.get("/simulations/run/story?user_id=twin-0007").await.expect_problem(404, "no twin");
    finish(&app.api, request).await;
    assert_eq!(history(&app.api).await, events);

    app.api.delete("/simulations/run").await.expect(204);
    app.api.get("/simulations/run").await.expect_problem(404, "no simulation");
    assert_eq!(app.folder.path().join("simulations").read_dir().unwrap().count(), 0);
    if let Some(stack) = &app.stack {
        let mut redis = redis::Client::open(stack.redis.url.as_str()).unwrap();
        let stats: String = redis::cmd("INFO").arg("commandstats").query(&mut redis).unwrap();
        assert!(stats.contains("cmdstat_hmget:calls=48,"), "{stats}");
        assert_eq!(
            redis::cmd("KEYS").arg("muster:twins:*").query(&mut redis),
            Ok(Vec::<String>::new())
        );
    }
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause_and_leaves_the_last_run() {
    let app = TestApp::start().await;
    let kept = finish(&app.api, json!({})).await;
    try_start(&app.api, json!({"process_type": "fleet"}))
        .await
        .expect_problem(400, "a product that has properties");
    let (app, _) = app.furnished(json!({})).await;
    let fleet = |settings: Json| json!({"process_type": "fleet", "settings": settings});
    for (request, cause) in [
        (json!({"process_type": "zoo"}), "use one of household, fleet"),
        (json!({"process_id": "a/b"}), "may hold only letters"),
        (json!({"process_id": ""}), "needs 1 to 64"),
        (json!({"process_id": "stop"}), "reserved"),
        (json!({"hours": 0}), "hours must be above 0"),
        (json!({"hours": 1e300}), "at most 8784"),
        (json!({"twins": 0}), "1 to 200000 twins"),
        (json!({"twins": 200_001}), "1 to 200000 twins"),
        (json!({"tick_seconds": 0}), "tick_seconds"),
        (json!({"speed": 1e-300}), "speed"),
        (json!({"concurrency": 0}), "concurrency"),
        (json!({"start": "01/02/2030"}), "start is"),
        (json!({"tickSeconds": 5}), "tick_seconds"),
        (json!({"follow": ["nobody"]}), "no such twin"),
        (json!({"settings": {"pets": 1}}), "pets"),
        (json!({"sink": "kafka"}), "--kafka-url"),
        (json!({"sink": "mqtt"}), "only a fleet"),
        (json!({"cache": "redis"}), "--redis-url"),
        (json!({"profiles": {"from": "table", "table": "people"}}), "--profile-database"),
        (
            json!({"profiles": {"from": "devices"}, "twins": 2}),
            "profiles is 1, and twins asks for 2",
        ),
        (json!({"warmer": "ftp://localhost/"}), "not an http or https URL"),
        (json!({"executor": [app.api.origin]}), "--allow-networks"),
        (
            json!({"process_type": "fleet", "sink": "history", "hours": 800}),
            "keeps readings only from",
        ),
        (json!({"process_type": "fleet", "sink": "history", "start": "2100-01-01"}), "future"),
        (fleet(json!({"faults": {"repeats": 5}})), "repeats is a share"),
        (fleet(json!({"properties": {"note": {}}})), "no number of that name"),
        (
            fleet(json!({"properties": {"temp": {"switch": "hum"}}})),
            "not a writable switch: its product has valve",
        ),
        (fleet(json!({"properties": {"temp": {"mean": 300}}})), "outside the bounds"),
        (
            fleet(json!({"faults": {"gateway_outage": {"after_hours": 2, "hours": 1}}})),
            "before the run ends",
        ),
        (
            json!({"process_type": "fleet", "sink": "history", "settings": {"faults": {"bad_clocks": 0.1}}}),
            "has no past",
        ),
        (json!({"profiles": "devices"}), "seed, devices or table"),
    ] {
        try_start(&app.api, request).await.expect_problem(400, cause);
    }
    try_start(&app.api_as(Role::Operator).await, json!({"warmer": app.api.origin}))
        .await
        .expect_problem(403, "only an admin");
    assert_eq!(read(&app.api).await, kept);
    app.api
        .post("/simulations/stop", json!({"process_id": "other\0"}))
        .await
        .expect_problem(404, "no simulation");
}

#[tokio::test]
async fn a_running_id_is_taken_until_it_is_stopped_with_whole_ticks_in_its_file() {
    let app = TestApp::start().await;
    let long = json!({"hours": 8_000, "twins": 1_000});
    try_start(&app.api, long.clone()).await.expect(202);
    try_start(&app.api, json!({})).await.expect_problem(409, "is running");
    until(true, async || read(&app.api).await["ticks_done"].as_u64() > Some(0)).await;
    let run = app.api.post("/simulations/stop", json!({"process_id": "run"})).await.expect(200);
    let ticks = run["ticks_done"].as_u64().unwrap();
    assert!(run["state"] == "stopped" && ticks < 8_000, "{run}");
    assert_eq!((history(&app.api).await.len() as u64, read(&app.api).await), (1_000 * ticks, run));

    for id in ["run", "b", "c", "d"] {
        try_start(&app.api, json!({"process_id": id, "speed": 1})).await.expect(202);
    }
    try_start(&app.api, json!({"process_id": "e"}))
        .await
        .expect_problem(429, "4 simulations are running");
    let app = app.restart().await;
    assert_mentions(&read(&app.api).await["error"], "cut off");
}

#[tokio::test]
async fn a_run_that_was_killed_with_the_server_says_so_and_keeps_what_it_had() {
    let folder = tempfile::tempdir().unwrap();
    let key = Process::create_key(folder.path()).await;
    let mut server = Process::start(&mut Process::serving(folder.path()), &key).await;
    let largest = json!({"twins": 50_000, "hours": 744, "speed": 1});
    assert_eq!(try_start(&server.api, largest).await.expect(202)["twins"], 50_000);
    let saved = sqlx::sqlite::SqliteConnectOptions::new().filename(folder.path().join("muster.db"));
    let mut database = sqlx::ConnectOptions::connect(&saved).await.unwrap();
    let ticks = "SELECT run ->> 'ticks_done' FROM simulations";
    until(1, async || sqlx::query_scalar::<_, i64>(ticks).fetch_one(&mut database).await.unwrap())
        .await;
    server.child.kill().await.unwrap();

    let server = Process::start(&mut Process::serving(folder.path()), &key).await;
    let run = read(&server.api).await;
    assert_eq!((&run["state"], &run["events"]), (&json!("failed"), &json!(50_000)));
    assert_mentions(&run["error"], "cut off when the server stopped");
    assert_eq!(server.api.list("/simulations/run", "story?user_id=twin-50000").await.len(), 1);
    // Of 24 such ticks, with events a fifth longer and an intent for each.
    assert!(run["file_bytes"][0].as_u64().unwrap() * 24 * 2 < 2_048 << 20);
}

#[tokio::test]
async fn a_run_that_fills_the_quota_fails_with_that_cause_until_room_is_made() {
    let app = TestApp::with_options(Options {
        simulation_quota_mib: Some(1.try_into().unwrap()),
        ..Options::default()
    })
    .await;
    try_start(&app.api, json!({"hours": 744})).await.expect(202);
    let run = ended(&app.api).await;
    assert_eq!(
        (&run["state"], json!(history(&app.api).await.len())),
        (&json!("failed"), run["events"].clone())
    );
    assert_mentions(&run["error"], "quota of 1 MiB");

    let app = app.restart().await;
    try_start(&app.api, json!({"process_id": "other"})).await.expect(202);
    until("failed", async || app.api.get("/simulations/other").await.expect(200)["state"].clone())
        .await;
    finish(&app.api, json!({"hours": 24})).await;
}

#[tokio::test]
async fn a_warmer_and_an_executor_are_called_through_the_guard() {
    let app = TestApp::with_options(Options {
        allow_networks: Some("127.0.0.1".into()),
        ..Options::default()
    })
    .await;
    let (hook, listener) =
        (Hook::start().await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let warmer = format!("http://{}/", listener.local_addr().unwrap());
    let starving =
        json!({"hunger": 90, "stress": 0, "fridge": [{"name": "rice", "portions": 500}]});
    tokio::spawn(
        axum::serve(listener, axum::Router::new().fallback(async || axum::Json(starving)))
            .into_future(),
    );
    let executor = ["shop", "pay"].map(|path| format!("{}/{path}", hook.url));
    let run = finish(&app.api, json!({"twins": 1, "hours": 1, "start": "2030-01-01T12:00Z", "warmer": warmer, "executor": executor})).await;
    assert_eq!((&run["states"]["warmer"], &run["intents"]["executed"]), (&json!(1), &json!(1)));
    let mut intent = download(&app.api, "agent-intents").await.remove(0);
    assert_eq!((&intent["action_type"], hook.calls()[0].json()), (&json!("COOK"), intent.clone()));
    intent["previous"] = "/shop".into();
    assert_eq!(hook.calls()[1].json(), intent);

    let app = app.restart_after(async |options| options.allow_networks = None).await;
    let run =
        finish(&app.api, json!({"twins": 1, "warmer": hook.url.replace("127.0.0.1", "localhost")}))
            .await;
    assert_mentions(&run["last_fault"], "--allow-networks");
    assert_eq!(hook.calls().len(), 2);
}
