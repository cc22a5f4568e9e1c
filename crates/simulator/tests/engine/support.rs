use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use muster_model::{
    JsonObject,
    simulation::{Figures, SimulationRequest, SinkKind},
    thing::ThingModel,
};
use muster_simulator::{sinks::Sink, *};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use serde_json::{Value as Json, json};
use tokio::{sync::watch, task::JoinHandle};

/// 2030-01-01T00:00:00Z.
pub const NOW_MS: i64 = 1_893_456_000_000;

/// Counts its ticks. Every other twin acts, up to two and a half hours later.
pub struct Counter;

#[derive(Serialize, Deserialize)]
pub struct Count {
    count: u64,
}

impl Process for Counter {
    const NAME: &'static str = "counter";
    const DESCRIPTION: &'static str = "";
    type Profile = bool;
    type State = Count;

    fn new(_: &Setup) -> Result<Self> {
        Ok(Self)
    }

    fn profile(&self, twin: &Twin, _: Dice) -> Result<bool> {
        Ok(twin.index.is_multiple_of(2))
    }

    fn default_state(&self, _: &bool) -> Count {
        Count { count: 0 }
    }

    fn step(&self, acts: &bool, state: &mut Count, turn: &mut Turn) -> Action {
        state.count = state.count.checked_add(1).unwrap();
        turn.metric("count", state.count);
        let after_ms = turn.dice.between("delay", 0.0, 6.0) as u32 * 1_800_000;
        if *acts { Action { name: "ACT", after_ms } } else { Action::IDLE }
    }
}

#[derive(Default)]
pub struct Output {
    pub history: Vec<u8>,
    pub intents: Vec<u8>,
    pub messages: Vec<Message>,
}

/// Ends a tick only when it is allowed to.
struct Collector {
    output: Arc<Mutex<Output>>,
    allowed: watch::Receiver<u64>,
    ticks: u64,
}

#[async_trait]
impl Sink for Collector {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        let mut output = self.output.lock();
        output.history.extend(batch.history.bytes);
        output.intents.extend(batch.intents.bytes);
        output.messages.extend(batch.messages.unwrap());
        Ok(())
    }

    async fn end_tick(&mut self) -> Result<()> {
        self.ticks += 1;
        self.allowed.wait_for(|allowed| *allowed >= self.ticks).await.unwrap();
        Ok(())
    }

    fn acts_for_twins(&self) -> bool {
        true
    }
}

pub struct Trial {
    request: SimulationRequest,
    pub helpers: Helpers,
    pub products: Vec<ThingModel>,
    pub threads: usize,
    pub redis: Option<Arc<RedisCache>>,
    pub allowed_ticks: u64,
}

pub struct Running {
    pub task: JoinHandle<Result<()>>,
    pub progress: Arc<Progress>,
    pub output: Arc<Mutex<Output>>,
    pub allowed_ticks: watch::Sender<u64>,
}

impl Trial {
    pub fn of(process_type: &str, mut request: Json) -> Self {
        (request["process_id"], request["process_type"]) = ("trial".into(), process_type.into());
        let request = serde_json::from_value(request).unwrap();
        Self {
            request,
            helpers: Helpers::default(),
            products: Vec::new(),
            threads: 2,
            redis: None,
            allowed_ticks: u64::MAX,
        }
    }

    pub async fn prepare(&self) -> Result<Prepared> {
        let plan = Plan::new(&self.request, SinkKind::File, NOW_MS)?;
        let setup = Setup {
            plan,
            settings: self.request.settings.clone(),
            products: self.products.clone(),
        };
        Registry::built_in()
            .with::<Counter>()
            .prepare(&self.request.process_type, setup, self.helpers.clone())
            .await
    }

    pub async fn start(self) -> Running {
        let (prepared, progress) = (self.prepare().await.unwrap(), Arc::<Progress>::default());
        let (output, (allowed_ticks, allowed)) =
            (Arc::<Mutex<Output>>::default(), watch::channel(self.allowed_ticks));
        let sink = Box::new(Collector { output: output.clone(), allowed, ticks: 0 });
        let surroundings = Surroundings {
            workers: Workers::new(self.threads).unwrap(),
            redis: self.redis,
            progress: progress.clone(),
        };
        Running {
            task: tokio::spawn(prepared.run(sink, surroundings)),
            progress,
            output,
            allowed_ticks,
        }
    }

    pub async fn run(self) -> Running {
        self.start().await.finished().await
    }
}

impl Running {
    pub async fn finished(mut self) -> Self {
        self.allowed_ticks.send_replace(u64::MAX);
        (&mut self.task).await.unwrap().unwrap();
        self
    }

    pub fn figures(&self) -> Figures {
        self.progress.figures()
    }

    /// How often a twin has been stepped.
    pub fn steps(&self) -> u64 {
        let states = self.figures().states;
        states.cache + states.warmer + states.default
    }

    pub fn history(&self) -> Vec<Json> {
        lines(&self.output.lock().history)
    }

    pub fn intents(&self) -> Vec<Json> {
        lines(&self.output.lock().intents)
    }
}

fn lines(bytes: &[u8]) -> Vec<Json> {
    str::from_utf8(bytes).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// A warmer and an executor whose calls wait until it is opened. It has the twins whose id ends in `only`.
pub struct Gate {
    only: &'static str,
    pub open: watch::Sender<bool>,
    inside: AtomicUsize,
    most: AtomicUsize,
}

struct Inside<'a>(&'a Gate);

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Gate {
    pub fn shut_for(only: &'static str) -> Arc<Self> {
        Arc::new(Self { only, open: watch::Sender::new(false), inside: 0.into(), most: 0.into() })
    }

    pub fn inside(&self) -> usize {
        self.inside.load(Ordering::SeqCst)
    }

    pub fn most(&self) -> usize {
        self.most.load(Ordering::SeqCst)
    }

    async fn pass(&self, user_id: &str) {
        self.most.fetch_max(self.inside.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        let _inside = Inside(self);
        self.open
            .subscribe()
            .wait_for(|is_open| *is_open || !user_id.ends_with(self.only))
            .await
            .unwrap();
        tokio::task::yield_now().await;
    }
}

#[async_trait]
impl Warmer for Gate {
    async fn fetch(&self, _: &str, user_id: &str) -> Result<JsonObject> {
        self.pass(user_id).await;
        Ok(JsonObject::from_iter([("count".into(), 0.into())]))
    }
}

#[async_trait]
impl Executor for Gate {
    async fn execute(&self, intent: &Intent<'_>) -> Result<()> {
        self.pass(intent.user_id).await;
        Ok(())
    }
}

/// Serves on loopback, and returns a client and the origin.
pub async fn serve(router: axum::Router) -> (reqwest::Client, url::Url) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    (reqwest::Client::builder().no_proxy().build().unwrap(), url)
}

pub async fn until<T: PartialEq + Debug>(expected: T, ask: impl Fn() -> T) {
    let started = Instant::now();
    while ask() != expected {
        assert!(
            started.elapsed().as_secs() < 60,
            "waited for {expected:?}, and it stayed {:?}",
            ask()
        );
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
