//! No outage of any one part loses a record.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rmqtt_codec::types::QoS;
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::shadow_in_redis;
use crate::harness::*;

const DEVICES: usize = 12;
/// Sets the load, and how soon a sender tries again.
const PACE: Duration = Duration::from_millis(10);
const RESEND_AFTER: Duration = Duration::from_secs(2);

/// The real binary on a stack, with devices that number their readings.
struct Plant {
    stack: Stack,
    folder: TempDir,
    key: String,
    muster: Process,
    logins: Vec<Login>,
    sent: Arc<AtomicU64>,
    enough: CancellationToken,
    /// The highest that the API or Redis has shown of the first device.
    versions: [u64; 2],
}

impl Plant {
    async fn start() -> Self {
        let (stack, folder) = (Stack::start().unwrap(), TempDir::new().unwrap());
        let key = Process::create_key_on(folder.path(), Some(&stack)).await;
        let muster = Self::serve(&stack, &folder, &key).await;
        muster.api.post("/products", thermostat()).await.expect(201);
        let mut logins = Vec::new();
        for number in 0..DEVICES {
            logins.push(
                muster
                    .api
                    .post("/products/thermo/devices", json!({"name": format!("d{number}")}))
                    .await
                    .expect(201)
                    .into(),
            );
        }
        Self {
            stack,
            folder,
            key,
            muster,
            logins,
            sent: Arc::default(),
            enough: CancellationToken::new(),
            versions: [0; 2],
        }
    }

    async fn serve(stack: &Stack, folder: &TempDir, key: &str) -> Process {
        let muster =
            Process::start(Process::serving(folder.path()).envs(stack.variables()), key).await;
        muster.api.until_ready().await;
        muster
    }

    fn sender(&self, login: &Login) -> Sender {
        Sender {
            broker: self.stack.mosquitto.address,
            login: login.clone(),
            sent: self.sent.clone(),
            enough: self.enough.clone(),
        }
    }

    /// Lets the load run, and sees that no version falls meanwhile.
    async fn run_for(&mut self, messages: u64) {
        let target = self.sent.load(Ordering::Relaxed) + messages;
        until(true, async || {
            let in_redis = shadow_in_redis(&self.stack.redis.url, "thermo.d0");
            self.see(1, in_redis);
            self.sent.load(Ordering::Relaxed) >= target
        })
        .await;
    }

    async fn check_version(&mut self) {
        let shadow = self.muster.api.shadow("/products/thermo/devices/d0").await;
        self.see(0, Some(shadow));
    }

    fn see(&mut self, source: usize, shadow: Option<Json>) {
        let Some(version) = shadow.and_then(|shadow| shadow["version"].as_u64()) else { return };
        assert!(
            version >= self.versions[source],
            "a version fell from {} to {version}",
            self.versions[source]
        );
        self.versions[source] = version;
    }

    async fn kill_muster(&mut self) {
        self.check_version().await;
        self.muster.child.kill().await.unwrap();
        self.run_for(self.while_down()).await;
        self.muster = Self::serve(&self.stack, &self.folder, &self.key).await;
        self.check_version().await;
    }

    async fn kill(&mut self, part: &str, service: fn(&mut Stack) -> &mut Service) {
        self.check_version().await;
        service(&mut self.stack).kill();
        until(false, async || self.muster.api.is_up(part).await).await;
        if ["shadows", "history"].contains(&part) {
            // Ingest goes on, and shadows stay right.
            self.run_for(200).await;
            let before = self.versions[0];
            // What has been sent is so far only with the broker.
            until(true, async || {
                self.check_version().await;
                self.versions[0] > before
            })
            .await;
            assert_eq!(self.muster.api.root("/readyz").await.status, 200);
        } else {
            assert_eq!(self.muster.api.root("/readyz").await.status, 503);
        }
        service(&mut self.stack).start().unwrap();
        until(true, async || self.muster.api.is_up(part).await).await;
        self.muster.api.until_ready().await;
        self.run_for(300).await;
    }

    /// Senders that wait for `data/reply` send nothing new while Muster is away.
    fn while_down(&self) -> u64 {
        if self.logins[0].keeps_session { 0 } else { 300 }
    }

    async fn upset_everything_but_the_broker(&mut self) {
        self.run_for(500).await;
        self.kill_muster().await;
        self.run_for(300).await;
        self.kill("database", |stack| &mut stack.postgres).await;
        self.kill("history", |stack| &mut stack.influx).await;
        self.kill("shadows", |stack| &mut stack.redis).await;
        let mut redis =
            redis::Client::open(self.stack.redis.url.as_str()).unwrap().get_connection().unwrap();
        redis::cmd("FLUSHALL").exec(&mut redis).unwrap();
        self.run_for(300).await;
        self.kill_muster().await;
        self.run_for(300).await;
    }

    /// Each sender's list is 1, 2, 3 and so on, up to the number that it returns.
    async fn assert_equal_to_lists(mut self, senders: Vec<JoinHandle<i64>>) {
        self.enough.cancel();
        for (number, sender) in senders.into_iter().enumerate() {
            let (last, device, api) = (
                sender.await.unwrap(),
                format!("/products/thermo/devices/d{number}"),
                &self.muster.api,
            );
            assert!(last > 50);
            until(json!(last), async || api.shadow(&device).await["reported"]["count"].clone())
                .await;
            until(0, async || api.metric("muster_history_lag_entries").await).await;
            assert_eq!(
                api.values(&device, "count").await,
                (1..=last).collect::<Json>(),
                "d{number}"
            );
            until(Some(api.shadow(&device).await), async || {
                shadow_in_redis(&self.stack.redis.url, &format!("thermo.d{number}"))
            })
            .await;
        }
        self.check_version().await;
    }
}

struct Sender {
    broker: SocketAddr,
    login: Login,
    sent: Arc<AtomicU64>,
    enough: CancellationToken,
}

impl Sender {
    /// Takes the broker's PUBACK for an answer.
    async fn trust_the_broker(self, has_identity: bool) -> i64 {
        let (mut device, mut count) = (Device::connect(self.broker, &self.login).await.unwrap(), 0);
        let first_ms = muster_platform::Clock::default().now_ms();
        while !self.enough.is_cancelled() {
            count += 1;
            let mut report = json!({"timestamp": first_ms + count, "properties": {"count": count}});
            if has_identity {
                report = json!({"generation": "g", "seq": count, "properties": {"count": count}});
            }
            assert!(device.publish("data/report", report).await);
            self.sent.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(PACE).await;
        }
        count
    }

    async fn resend_until_replied(self) -> i64 {
        let (mut device, mut committed) = (None::<Device>, 0);
        let mut is_settled = true;
        while !(self.enough.is_cancelled() && is_settled) {
            let seq = committed + 1;
            let exchange = async {
                if device.is_none() {
                    let mut fresh = Device::connect(self.broker, &self.login).await?;
                    fresh.try_subscribe(&self.login.topic("data/reply")).await?;
                    device = Some(fresh);
                }
                let device = device.as_mut()?;
                device
                    .publish(
                        "data/report",
                        json!({"generation": "g", "seq": seq, "properties": {"count": seq}}),
                    )
                    .await
                    .then_some(())?;
                while device.try_next_on("data/reply").await?["acks"][0]["committed"]
                    != json!([[seq, seq]])
                {}
                Some(())
            };
            is_settled = tokio::time::timeout(RESEND_AFTER, exchange).await == Ok(Some(()));
            if is_settled {
                committed = seq;
                self.sent.fetch_add(1, Ordering::Relaxed);
            } else {
                device = None;
            }
            tokio::time::sleep(PACE).await;
        }
        committed
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn history_equals_the_senders_list_after_each_store_and_muster_is_killed() {
    let mut plant = Plant::start().await;
    let senders =
        plant.logins.iter().enumerate().map(|(number, login)| {
            tokio::spawn(plant.sender(login).trust_the_broker(number % 2 == 1))
        });
    let senders = senders.collect();
    plant.upset_everything_but_the_broker().await;
    plant.assert_equal_to_lists(senders).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sender_that_resends_until_the_reply_also_survives_the_broker() {
    let mut plant = Plant::start().await;
    plant.logins.iter_mut().for_each(|login| login.keeps_session = true);
    let senders = plant
        .logins
        .iter()
        .map(|login| tokio::spawn(plant.sender(login).resend_until_replied()))
        .collect();
    plant.run_for(300).await;
    plant.kill("broker", |stack| &mut stack.mosquitto).await;
    plant.upset_everything_but_the_broker().await;
    plant.kill("broker", |stack| &mut stack.mosquitto).await;
    plant.assert_equal_to_lists(senders).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reports_wait_in_the_broker_while_muster_is_stopped_even_if_the_broker_restarts() {
    const EACH: i64 = 120_000 / DEVICES as i64;
    let mut plant = Plant::start().await;
    plant.muster.child.kill().await.unwrap();
    let first_ms = muster_platform::Clock::default().now_ms() - EACH;
    for (number, login) in plant.logins.iter().enumerate() {
        if number == DEVICES / 2 {
            plant.stack.mosquitto.stop();
            plant.stack.mosquitto.start().unwrap();
        }
        let mut device = Device::connect(plant.stack.mosquitto.address, login).await.unwrap();
        for burst in Vec::from_iter(1..=EACH).chunks(500) {
            for count in burst {
                let report = json!({"timestamp": first_ms + count, "properties": {"count": count}});
                assert!(
                    device.send(&login.topic("data/report"), report, QoS::AtLeastOnce, false).await
                );
            }
            for _ in burst {
                assert!(device.is_acknowledged().await);
            }
        }
    }
    plant.muster = Plant::serve(&plant.stack, &plant.folder, &plant.key).await;
    for number in 0..DEVICES {
        let (api, device) = (&plant.muster.api, format!("/products/thermo/devices/d{number}"));
        until(json!(EACH), async || api.shadow(&device).await["reported"]["count"].clone()).await;
    }
    until(json!(0), async || plant.muster.api.system().await["brokerDropped"].clone()).await;
    // None came twice, which history would not show.
    assert_eq!(plant.muster.api.metric("muster_messages_total").await, 120_000);
    plant.assert_equal_to_lists((0..DEVICES).map(|_| tokio::spawn(async { EACH })).collect()).await;
}

#[tokio::test]
async fn muster_starts_and_stops_while_influxdb_and_redis_are_down_and_they_catch_up() {
    let (mut app, login) = On::Stack.with_device().await;
    let stack = app.stack.as_mut().unwrap();
    [&mut stack.influx, &mut stack.redis].into_iter().for_each(Service::kill);
    app.connect(&login).await.report(json!({"properties": {"temp": 20}})).await;
    let mut app = app.restart().await;
    assert_eq!(app.api.shadow(D1).await["reported"], json!({"temp": 20.0}));
    app.api
        .get(&format!("{D1}/history?property=temp"))
        .await
        .expect_problem(503, "InfluxDB does not answer");
    assert_mentions(&app.api.get("/overview").await.expect(200)["historyFault"], "InfluxDB");
    assert!(
        app.api.metric("muster_history_lag_entries").await > 0
            && app.api.metric("muster_redis_lag_entries").await > 0
    );

    let stack = app.stack.as_mut().unwrap();
    [&mut stack.influx, &mut stack.redis].into_iter().for_each(|service| service.start().unwrap());
    until(json!([20.0]), async || app.api.values(D1, "temp").await).await;
    until(Some(app.api.shadow(D1).await), async || shadow_in_redis(&stack.redis.url, "thermo.d1"))
        .await;
}

#[tokio::test]
async fn after_a_failed_commit_reports_with_no_time_are_stored_once_and_in_order() {
    let (app, login) = On::Stack.with_device().await;
    let mut database = <sqlx::PgConnection as sqlx::Connection>::connect(
        &app.stack.as_ref().unwrap().postgres.url,
    )
    .await
    .unwrap();
    // A sequence does not roll back, so every third commit fails and the next would succeed.
    let trap = "CREATE SEQUENCE tries; ALTER TABLE journal ADD CHECK (nextval('tries') % 3 <> 0 OR currval('tries') > 9)";
    sqlx::raw_sql(trap).execute(&mut database).await.unwrap();
    let mut device = app.connect(&login).await;
    for count in 1..=3_000 {
        assert!(device.publish("data/report", json!({"properties": {"count": count}})).await);
    }
    until(json!(3_000), async || app.api.shadow(D1).await["reported"]["count"].clone()).await;
    until((1..=3_000).collect::<Json>(), async || app.api.values(D1, "count").await).await;
    assert!(app.api.metric("muster_messages_unacknowledged_total").await > 0);
}
#[tokio::test]
async fn a_database_that_falls_silent_is_a_fault_and_is_used_again_when_it_is_back() {
    let postgres = Service::postgres().unwrap();
    let proxy = Proxy::to(postgres.address, Link::Up).await.unwrap();
    let database_url =
        Some(postgres.url.replace(&postgres.address.to_string(), &proxy.address.to_string()));
    let (app, _) = TestApp::with_options(muster::Options { database_url, ..Default::default() })
        .await
        .furnished(json!({}))
        .await;
    let mut device = app.connect(&app.add_device(json!({"name": "d2"})).await).await;
    proxy.set(Link::Deaf);
    assert!(!device.publish("data/report", json!({"properties": {"temp": 1}})).await);
    until(1, async || app.api.metric("muster_messages_unacknowledged_total").await.min(1)).await;
    // The connections that lost an answer stay open, and would wait for ever.
    proxy.set(Link::Up);
    app.api.until_ready().await;
    app.api.post(&format!("{D1}/reports"), json!({"properties": {"temp": 2}})).await.expect(200);
    assert_eq!(app.api.values(D1, "temp").await, json!([2.0]));
}
