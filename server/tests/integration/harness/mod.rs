//! A real server on free ports with a folder of its own, and clients for it.

mod api;
mod browser;
mod device;
mod kafka;
mod process;
mod receivers;

use std::{fmt::Debug, net::SocketAddr, time::Duration};

pub use api::{Api, Reply};
pub use browser::Browser;
pub use device::{Device, Login};
pub use kafka::{Cluster, Kafka};
use muster::{BrokerAccounts, Options, Server};
use muster_model::people::{NewApiKey, Role};
use muster_platform::{Actor, Clock};
pub use muster_testbed::{Link, Proxy, Service, Stack};
pub use process::{Process, muster};
pub use receivers::{Call, Hook, Mailbox};
pub use serde_json::{Value as Json, json};
use tempfile::TempDir;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The path of the device that [`TestApp::with_device`] makes.
pub const D1: &str = "/products/thermo/devices/d1";

pub struct TestApp {
    pub server: Server,
    pub clock: Clock,
    /// Has an admin's key.
    pub api: Api,
    pub options: Options,
    pub folder: TempDir,
    /// Where devices connect.
    pub mqtt: SocketAddr,
    pub stack: Option<Stack>,
}

/// What a server runs on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum On {
    Embedded,
    /// Real Mosquitto, PostgreSQL, Redis and InfluxDB.
    Stack,
}

/// Makes two tests of each function that takes an [`On`].
macro_rules! on_both_stacks {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test] async fn $test() { super::$test(super::On::Embedded).await })*
        }
        mod on_stack {
            $(#[tokio::test] async fn $test() { super::$test(super::On::Stack).await })*
        }
    };
}
pub(crate) use on_both_stacks;

impl On {
    pub fn services(self) -> Option<Stack> {
        (self == Self::Stack).then(|| Stack::start().unwrap())
    }

    pub async fn start(self) -> TestApp {
        self.start_with(Options::default()).await
    }

    pub async fn start_with(self, options: Options) -> TestApp {
        let Some(stack) = self.services() else { return TestApp::with_options(options).await };
        let options = on_stack(&stack, options);
        TestApp::with_options(options).await.keeping(Some(stack))
    }

    pub async fn with_device(self) -> (TestApp, Login) {
        self.with_product(json!({})).await
    }

    pub async fn with_product(self, settings: Json) -> (TestApp, Login) {
        self.start().await.furnished(settings).await
    }
}

pub fn on_stack(stack: &Stack, options: Options) -> Options {
    Options {
        database_url: Some(stack.postgres.url.clone()),
        redis_url: Some(stack.redis.url.clone()),
        influx_url: Some(stack.influx.url.clone()),
        broker_url: Some(stack.mosquitto.url.clone()),
        broker_accounts: Some(BrokerAccounts::Mosquitto),
        ..options
    }
}

pub fn thermostat() -> Json {
    json!({"key": "thermo", "name": "Thermostat", "properties": {
        "temp": {"type": "float", "unit": "°C", "min": -40, "max": 125},
        "hum": {"type": "float", "aliases": ["humidity"]},
        "count": {"type": "int"},
        "note": {"type": "string"},
        "config": {"type": "json"},
        "target": {"type": "float", "writable": true},
        "valve": {"type": "enum", "values": ["open", "closed"], "writable": true},
        "limit": {"type": "int", "writable": true, "persistent": true},
    }})
}

impl TestApp {
    pub async fn start() -> Self {
        Self::with_options(Options::default()).await
    }

    pub async fn with_options(options: Options) -> Self {
        Self::in_folder(TempDir::new().unwrap(), options, Clock::default()).await
    }

    pub async fn in_folder(folder: TempDir, options: Options, clock: Clock) -> Self {
        let options = Options {
            data: Some(folder.path().into()),
            http: Some("0".into()),
            mqtt: Some("0".into()),
            jq_worker: Some(env!("CARGO_BIN_EXE_muster").into()),
            ..options
        };
        Self::open(options, folder, clock).await
    }

    /// With the thermostat, and its device `d1`.
    pub async fn with_device() -> (Self, Login) {
        Self::with_product(json!({})).await
    }

    /// The same, with `settings` laid over the thermostat's.
    pub async fn with_product(settings: Json) -> (Self, Login) {
        Self::start().await.furnished(settings).await
    }

    pub async fn furnished(self, settings: Json) -> (Self, Login) {
        let (app, mut model) = (self, thermostat());
        model.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        app.api.post("/products", model).await.expect(201);
        let login = app.add_device(json!({"name": "d1"})).await;
        (app, login)
    }

    async fn open(options: Options, folder: TempDir, clock: Clock) -> Self {
        // Boxed, or a test that starts several would overflow its stack.
        let server = Box::pin(Server::start(&options, clock.clone())).await.unwrap();
        let api = Api::new(server.http, Some(new_key(&server, Role::Admin).await));
        let mqtt = match &options.broker_url {
            Some(url) => url::Url::parse(url).unwrap().socket_addrs(|| None).unwrap()[0],
            None => server.mqtt[0].1,
        };
        if options.broker_url.is_some() {
            api.until_ready().await;
        }
        Self { server, clock, api, options, folder, mqtt, stack: None }
    }

    pub fn keeping(self, stack: Option<Stack>) -> Self {
        Self {
            mqtt: stack.as_ref().map_or(self.mqtt, |stack| stack.mosquitto.address),
            stack,
            ..self
        }
    }

    pub async fn restart(self) -> Self {
        self.restart_after(async |_| {}).await
    }

    /// `meanwhile` runs while the server is stopped, and may change its settings.
    pub async fn restart_after(mut self, meanwhile: impl AsyncFnOnce(&mut Options)) -> Self {
        self.server.stop().await.unwrap();
        meanwhile(&mut self.options).await;
        Self::open(self.options, self.folder, self.clock).await.keeping(self.stack)
    }

    pub async fn api_as(&self, role: Role) -> Api {
        Api::new(self.server.http, Some(new_key(&self.server, role).await))
    }

    /// Makes the tenant, and returns a client with a key of its admin.
    pub async fn tenant(&self, settings: Json) -> Api {
        let id = self.api.post("/tenants", settings).await.expect(201)["id"].to_string();
        let request = self.api.request(reqwest::Method::POST, "/keys").header("muster-tenant", id);
        let key =
            Reply::to(request.json(&json!({"name": "own", "role": "admin"}))).await.expect(201);
        Api::new(self.server.http, key["key"].as_str().map(String::from))
    }

    pub async fn add_device(&self, device: Json) -> Login {
        Login::from(self.api.post("/products/thermo/devices", device).await.expect(201))
    }

    /// A gateway named `gw`, and children named `a` and `b`.
    pub async fn add_gateway(&self) -> Login {
        let gateway = self.add_device(json!({"name": "gw", "gateway": true})).await;
        for name in ["a", "b"] {
            self.add_device(json!({"name": name, "via": "thermo.gw"})).await;
        }
        gateway
    }

    /// Connected, and subscribed to both of its topics.
    pub async fn connect(&self, login: &Login) -> Device {
        let mut device = self.try_connect(login).await.unwrap();
        assert!(device.subscribe(&login.topic("#")).await);
        if self.options.broker_url.is_some() {
            // The broker's news of the connection has reached Muster before this has.
            device.ask(json!({"id": "hello", "records": []})).await;
        }
        device
    }

    pub async fn try_connect(&self, login: &Login) -> Option<Device> {
        let mut device = Device::connect(self.mqtt, login).await?;
        device.muster = self.options.broker_url.as_ref().map(|_| self.api.clone());
        Some(device)
    }

    pub fn now(&self) -> i64 {
        self.clock.now_ms()
    }

    /// A connection to the server's own database, to get in its way.
    pub async fn database(&self) -> sqlx::SqliteConnection {
        sqlx::ConnectOptions::connect(
            &sqlx::sqlite::SqliteConnectOptions::new()
                .filename(self.folder.path().join("muster.db")),
        )
        .await
        .unwrap()
    }
}

async fn new_key(server: &Server, role: Role) -> String {
    server
        .platform
        .people
        .create_key(&Actor::local("test"), NewApiKey { name: "test".into(), role, groups: None })
        .await
        .unwrap()
        .key
}

/// Asks until the answer is `expected`.
pub async fn until<T: PartialEq<E> + Debug, E: Debug>(
    expected: E,
    mut ask: impl AsyncFnMut() -> T,
) {
    let started = std::time::Instant::now();
    loop {
        let answer = ask().await;
        if answer == expected {
            return;
        }
        assert!(started.elapsed() < PATIENCE, "waited for {expected:?}, and it stayed {answer:?}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn assert_mentions(text: &Json, part: &str) {
    assert!(
        text.as_str().is_some_and(|text| text.contains(part)),
        "{text} does not mention {part:?}"
    );
}
