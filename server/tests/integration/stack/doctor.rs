use muster::Options;
use muster_model::time::MINUTE_MS;
use muster_platform::Clock;
use sqlx::Connection;

use super::influxql;
use crate::harness::*;

/// What it prints, which must name a fault.
pub async fn examine(options: &Options) -> String {
    examine_by(options, &Clock::default()).await
}

async fn examine_by(options: &Options, clock: &Clock) -> String {
    let mut printed = Vec::new();
    let outcome = muster::doctor::examine(options, clock, &mut printed).await;
    let printed = String::from_utf8(printed).unwrap();
    assert!(outcome.is_err() && !printed.contains("loop%2Fback"), "{printed}");
    printed
}

#[track_caller]
fn assert_names(printed: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(printed.contains(part), "{printed}\ndoes not mention {part:?}"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sound_stack_passes_beside_a_running_server_and_each_wrong_password_is_named() {
    let (app, login) = On::Stack.with_device().await;
    let output = muster(&["doctor"], app.folder.path())
        .envs(app.stack.as_ref().unwrap().variables())
        .output()
        .await
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success()
            && printed.lines().count() == 5
            && printed.lines().all(|line| line.starts_with("ok")),
        "{printed}"
    );
    app.connect(&login).await.report(json!({"properties": {"temp": 20}})).await;
    assert_eq!(app.api.list("", "inbox").await, Vec::<Json>::new());

    let mut wrong = app.options.clone();
    for url in [
        &mut wrong.database_url,
        &mut wrong.redis_url,
        &mut wrong.influx_url,
        &mut wrong.broker_url,
    ] {
        *url = url.as_ref().map(|url| url.replace("loop", "wrong"));
    }
    assert_names(
        &examine(&wrong).await,
        &[
            "password in --database-url",
            "password in --redis-url",
            "password in --influx-url",
            "password in --broker-url",
        ],
    );

    let clock = Clock::default();
    clock.advance(10 * MINUTE_MS);
    assert_eq!(
        examine_by(
            &Options { broker_url: None, broker_accounts: None, ..app.options.clone() },
            &clock
        )
        .await
        .matches("s behind this machine's")
        .count(),
        3
    );
}

#[tokio::test]
async fn missing_grants_are_named() {
    let (postgres, redis, influx) =
        (Service::postgres().unwrap(), Service::redis().unwrap(), Service::influx("").unwrap());
    let user = "CREATE USER guest PASSWORD 'loop/back'; REVOKE CREATE ON SCHEMA public FROM PUBLIC";
    sqlx::raw_sql(user)
        .execute(&mut sqlx::PgConnection::connect(&postgres.url).await.unwrap())
        .await
        .unwrap();
    let mut admin = redis::Client::open(redis.url.as_str()).unwrap().get_connection().unwrap();
    redis::cmd("ACL")
        .arg(&["SETUSER", "guest", "on", ">loop/back", "~*", "+@read"])
        .exec(&mut admin)
        .unwrap();
    influxql(&influx.url, "CREATE DATABASE muster; CREATE USER guest WITH PASSWORD 'loop/back'; GRANT READ ON muster TO guest").await;
    let rules = postgres.folder().join("rules");
    std::fs::write(&rules, "topic read iot/#\n").unwrap();
    let broker = Service::plain_mosquitto(&format!("acl_file {}", rules.display())).unwrap();
    let options = Options {
        database_url: Some(postgres.url.replace("muster", "guest")),
        redis_url: Some(redis.url.replace("//:", "//guest:")),
        influx_url: Some(influx.url.replace("muster", "guest")),
        broker_url: Some(broker.url.clone()),
        ..Options::default()
    };
    assert_names(
        &examine(&options).await,
        &[
            "CREATE ON SCHEMA public TO \"guest\"",
            "ACL SETUSER",
            "read and write on it",
            "let it publish to iot/+/+/data/reply",
            "queue was not measured",
        ],
    );

    // The grant that it names is enough.
    redis::cmd("ACL")
        .arg(&[
            "SETUSER",
            "guest",
            "resetkeys",
            "~device:shadow:*",
            "~muster:*",
            "+@read",
            "+@write",
            "+@scripting",
            "+scan",
            "+info",
            "+time",
        ])
        .exec(&mut admin)
        .unwrap();
    assert_names(&examine(&options).await, &["ok     Redis"]);
}

#[tokio::test]
async fn a_stock_brokers_queue_is_too_small_and_a_stopped_service_is_named() {
    let (broker, mut redis) = (Service::plain_mosquitto("").unwrap(), Service::redis().unwrap());
    redis.stop();
    let options = Options {
        broker_url: Some(broker.url.clone()),
        redis_url: Some(redis.url.clone()),
        ..Options::default()
    };
    assert_names(
        &examine(&options).await,
        &["it kept 1000 of 10000", "max_queued_messages", "start Redis", "--influx-url is not set"],
    );
}

#[tokio::test]
async fn slips_in_an_address_are_named() {
    let (redis, influx) = (Service::redis().unwrap(), Service::influx("").unwrap());
    let bare = format!("redis://{}", redis.address);
    for (url, fix) in [(bare, "password in --redis-url"), (format!("{}/99", redis.url), "0 to 15")]
    {
        let influx_url = Some(format!("{}/muster", influx.url));
        let options = Options { redis_url: Some(url), influx_url, ..Options::default() };
        assert_names(&examine(&options).await, &[fix, "with no path"]);
    }
}
