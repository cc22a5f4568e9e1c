use muster::{Options, Server};
use muster_platform::Clock;
use tempfile::TempDir;

use super::shadow_in_redis;
use crate::harness::*;

async fn refusal(flags: &[&str]) -> String {
    let folder = TempDir::new().unwrap();
    let output = Process::serving(folder.path())
        .args(flags)
        .stderr(std::process::Stdio::piped())
        .output()
        .await
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_with_the_cause_and_never_the_password() {
    for (flags, cause) in [
        ("--database-url mysql://u:hush@127.0.0.1/db", "--database-url must be like postgres://"),
        ("--redis-url redis://:hush/hush@127.0.0.1", "percent-encoded"),
        ("--influx-url 127.0.0.1:8086", "--influx-url must be like http://"),
        ("--influx-token hush", "need --influx-url"),
        ("--influx-url http://127.0.0.1:9 --influx-database a\"b", "--influx-database is"),
        ("--broker-accounts mosquitto", "need --broker-url"),
        ("--broker-url mqtt://127.0.0.1:9 --broker-accounts mosquitto", "needs one of its own"),
        (
            "--broker-url mqtt://u:hush@127.0.0.1:9 --broker-accounts emqx --emqx-secret hush",
            "at least 16",
        ),
        ("--demo --redis-url redis://127.0.0.1:9", "--demo runs by itself"),
        ("--public-mqtt http://x", "--public-mqtt is"),
    ] {
        let said = refusal(&Vec::from_iter(flags.split(' '))).await;
        assert!(said.contains(cause) && !said.contains("hush"), "{flags}: {said}");
    }
}

#[tokio::test]
async fn postgresql_works_by_itself_for_one_server_and_needs_that_servers_history() {
    let postgres = Service::postgres().unwrap();
    let (app, login) = TestApp::with_options(Options {
        database_url: Some(postgres.url.clone()),
        ..Options::default()
    })
    .await
    .furnished(json!({}))
    .await;
    app.connect(&login).await.report(json!({"properties": {"temp": 20}})).await;
    assert!(
        refusal(&["--database-url", &postgres.url])
            .await
            .contains("another Muster server is using this database")
    );
    let app = app.restart().await;
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));

    app.server.stop().await.unwrap();
    let forgotten = Options { database_url: None, ..app.options.clone() };
    let forgotten = Server::start(&forgotten, Clock::default()).await;
    assert!(forgotten.is_err_and(|cause| cause.to_string().contains("give --database-url")));
    let elsewhere = TempDir::new().unwrap();
    let moved = Server::start(
        &Options { data: Some(elsewhere.path().into()), ..app.options },
        Clock::default(),
    )
    .await;
    assert!(moved.is_err_and(|cause| cause.to_string().contains("the whole data folder")));
}

#[tokio::test]
async fn redis_works_by_itself() {
    let redis = Service::redis().unwrap();
    let (app, _) =
        TestApp::with_options(Options { redis_url: Some(redis.url.clone()), ..Options::default() })
            .await
            .furnished(json!({}))
            .await;
    let shadow = app.api.desire(D1, json!({"target": 21})).await;
    until(Some(shadow), async || shadow_in_redis(&redis.url, "thermo.d1")).await;
    until(true, async || {
        app.api.system().await["services"][2]["name"].as_str().unwrap().starts_with("Redis ")
    })
    .await;
}
