//! Nothing acknowledged is lost, and nothing is acknowledged before it is safe.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use muster::Options;
use rmqtt_codec::types::QoS;
use sqlx::Executor;

use crate::harness::*;

const KILLS: usize = 10;
const DEVICES: usize = 24;
const RETURN_AFTER: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Progress {
    messages: AtomicUsize,
    is_killed: AtomicBool,
}

/// A device that numbers its readings, and after a crash starts with the first that was not acknowledged.
struct Sender {
    login: Login,
    style: usize,
    first_ms: i64,
    acknowledged: i64,
}

impl Sender {
    /// Its next message, and how many readings that holds.
    fn next_message(&self) -> (Json, i64) {
        // The padding fills the journal, so that kills also land in flushes, checkpoints and trims.
        let properties = |count: i64| json!({"count": count, "note": "x".repeat(200)});
        let identified =
            |count: i64| json!({"generation": "g", "seq": count, "properties": properties(count)});
        let next = self.acknowledged + 1;
        match self.style {
            0 => (identified(next), 1),
            1 => (json!({"timestamp": self.first_ms + next, "properties": properties(next)}), 1),
            _ => (json!({"records": (next..next + 10).map(identified).collect::<Json>()}), 10),
        }
    }

    /// A server whose small journal is full also ends connections, so the device keeps coming back.
    async fn send_until_killed(mut self, broker: SocketAddr, progress: Arc<Progress>) -> Self {
        while !progress.is_killed.load(Ordering::Relaxed) {
            self.send_until_cut_off(broker, &progress.messages).await;
            tokio::time::sleep(RETURN_AFTER).await;
        }
        self
    }

    async fn send_until_cut_off(&mut self, broker: SocketAddr, total: &AtomicUsize) {
        let Some(mut device) = Device::connect(broker, &self.login).await else { return };
        loop {
            let (message, readings) = self.next_message();
            if !device.publish("data/report", message).await {
                return;
            }
            self.acknowledged += readings;
            total.fetch_add(1, Ordering::Relaxed);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_acknowledged_record_is_in_history_once_after_ten_kills() {
    let folder = tempfile::tempdir().unwrap();
    let key = Process::create_key(folder.path()).await;
    let start = async || {
        Process::start(Process::serving(folder.path()).args(["--journal-quota-mib", "4"]), &key)
            .await
    };
    let mut server = start().await;
    server.api.post("/products", thermostat()).await.expect(201);
    let mut senders = Vec::new();
    for number in 0..DEVICES {
        let login = server
            .api
            .post("/products/thermo/devices", json!({"name": format!("d{number}")}))
            .await
            .expect(201)
            .into();
        senders.push(Sender {
            login,
            style: number % 3,
            first_ms: muster_platform::Clock::default().now_ms(),
            acknowledged: 0,
        });
    }

    for kill in 0..KILLS {
        let progress = Arc::new(Progress::default());
        let sending: Vec<_> = senders
            .drain(..)
            .map(|sender| tokio::spawn(sender.send_until_killed(server.mqtt, progress.clone())))
            .collect();
        until(true, async || progress.messages.load(Ordering::Relaxed) > 300 + 170 * kill).await;
        let version = server.api.shadow(D1).await["version"].as_u64().unwrap();
        progress.is_killed.store(true, Ordering::Relaxed);
        server.child.kill().await.unwrap();
        for sender in sending {
            senders.push(sender.await.unwrap());
        }
        server = start().await;
        assert!(server.api.shadow(D1).await["version"].as_u64().unwrap() >= version);
    }
    for (number, sender) in senders.iter().enumerate() {
        let device = format!("/products/thermo/devices/d{number}");
        let stored: Vec<i64> =
            serde_json::from_value(server.api.values(&device, "count").await).unwrap();
        let distinct: BTreeSet<i64> = stored.iter().copied().collect();
        assert_eq!(stored.len(), distinct.len(), "d{number} has a record twice");
        assert!(
            sender.acknowledged > 0
                && (1..=sender.acknowledged).all(|count| distinct.contains(&count)),
            "d{number} lost a record"
        );
        assert_eq!(
            server.api.shadow(&device).await["reported"]["count"],
            *distinct.last().unwrap()
        );
    }
}

fn first_record() -> Json {
    json!({"id": "m", "generation": "g", "seq": 1, "properties": {"temp": 20}})
}

#[tokio::test]
async fn no_acknowledgement_leaves_while_the_commit_is_held_back() {
    let (app, login) = TestApp::with_device().await;
    let mut device = app.connect(&login).await;
    let mut listener = app.connect(&Login { client_id: "listener".into(), ..login.clone() }).await;
    let mut database = app.database().await;
    database.execute("BEGIN IMMEDIATE").await.unwrap();

    assert!(
        device.send(&login.topic("data/report"), first_record(), QoS::AtLeastOnce, false).await
    );
    let reports = format!("{D1}/reports");
    let (over_mqtt, over_http) =
        tokio::join!(device.closed(), app.api.post(&reports, first_record()));
    assert_eq!(over_mqtt, Vec::<Json>::new());
    assert_eq!(over_http.status, 503);
    until(503, async || app.api.root("/readyz").await.status).await;
    assert!(listener.ping().await);
    assert_eq!(listener.received(), 0);

    database.execute("ROLLBACK").await.unwrap();
    until(200, async || app.api.root("/readyz").await.status).await;
    assert_eq!(
        app.connect(&login).await.ask(first_record()).await["acks"][0]["committed"],
        json!([[1, 1]])
    );
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));
}

#[tokio::test]
async fn no_acknowledgement_leaves_when_the_commit_itself_fails() {
    let (app, login) = TestApp::with_device().await;
    let mut database = app.database().await;
    // A deferred foreign key lets every statement succeed, and fails only the COMMIT.
    let trap = "CREATE TABLE trap (tenant INTEGER REFERENCES tenants DEFERRABLE INITIALLY DEFERRED);
                CREATE TRIGGER spring AFTER INSERT ON journal BEGIN INSERT INTO trap VALUES (-1); END";
    database.execute(trap).await.unwrap();

    let mut device = app.connect(&login).await;
    assert!(
        device.send(&login.topic("data/report"), first_record(), QoS::AtLeastOnce, false).await
    );
    assert_eq!(device.closed().await, Vec::<Json>::new());
    app.api
        .post(&format!("{D1}/reports"), first_record())
        .await
        .expect_problem(503, "storage failed");
    assert_eq!(app.api.metric("muster_messages_unacknowledged_total").await, 2);
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
    assert!(app.api.list(D1, "streams").await.is_empty());

    database.execute("DROP TRIGGER spring").await.unwrap();
    app.connect(&login).await.report(first_record()).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));
    assert_eq!(app.api.list(D1, "streams").await[0]["duplicates"], 0);
}

#[tokio::test]
async fn at_the_journals_quota_ingest_stops_acknowledging_and_says_so() {
    let app = TestApp::with_options(Options {
        journal_quota_mib: NonZeroU32::new(1),
        ..Options::default()
    })
    .await;
    app.api.post("/products", thermostat()).await.expect(201);
    let login = app.add_device(json!({"name": "d1"})).await;
    let mut database = app.database().await;
    database
        .execute(
            "CREATE TRIGGER stuck BEFORE INSERT ON shadows BEGIN SELECT RAISE(FAIL, 'stuck'); END",
        )
        .await
        .unwrap();

    let (mut device, mut acknowledged) = (app.connect(&login).await, 0);
    while device
        .publish(
            "data/report",
            json!({"properties": {"count": acknowledged, "note": "x".repeat(60_000)}}),
        )
        .await
    {
        acknowledged += 1;
        assert!(acknowledged < 20, "the quota was not kept");
    }
    app.api.root("/readyz").await.expect_problem(503, "quota");
    assert_mentions(&app.api.get("/overview").await.expect(200)["fault"], "quota");

    database.execute("DROP TRIGGER stuck").await.unwrap();
    until(200, async || app.api.root("/readyz").await.status).await;
    assert_eq!(app.api.values(D1, "count").await, (0..acknowledged).collect::<Json>());
}

#[tokio::test]
async fn a_clean_stop_keeps_everything_and_leaves_nothing_to_replay() {
    let (app, login) = TestApp::with_device().await;
    app.connect(&login).await.report(first_record()).await;
    let shadow = app.api.desire(D1, json!({"target": 21})).await;
    let last_seen = app.api.get(D1).await.expect(200)["lastSeen"].clone();

    let app = app.restart().await;
    assert_eq!(app.api.metric("muster_journal_bytes").await, 0);
    assert_eq!(app.api.shadow(D1).await, shadow);
    assert_eq!(app.api.get(D1).await.expect(200)["lastSeen"], last_seen);
    let mut device = app.connect(&login).await;
    assert_eq!(device.command().await["desired"], json!({"target": 21.0}));
    device.report(first_record()).await;
    assert_eq!(app.api.values(D1, "temp").await, json!([20.0]));
}
