//! `muster simulate`: runs twins in this process, into files or against a server.

mod load;

use std::{
    fs,
    io::Write,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use muster_model::{
    JsonObject,
    simulation::{SimulationRequest, SinkKind},
    thing::ThingModel,
};
use muster_platform::Clock;
use muster_simulator::{
    Helpers, Plan, Prepared, Progress, Registry, Setup, Surroundings, Workers,
    sinks::{FileSink, Quota, Sink},
};
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

const REDRAW_EVERY: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Request {
    /// household or fleet
    process_type: String,
    /// Hours of virtual time
    #[arg(long, env = "MUSTER_HOURS", default_value_t = 24.0)]
    hours: f64,
    #[arg(long, env = "MUSTER_TWINS", default_value_t = 100)]
    twins: usize,
    /// The same seed gives the same events [default: 1]
    #[arg(long, env = "MUSTER_SEED")]
    seed: Option<u64>,
    /// The run's name [default: the process type]
    #[arg(long, env = "MUSTER_ID")]
    id: Option<String>,
    /// The first virtual time, as RFC 3339 [default: midnight UTC, or now against a server]
    #[arg(long, env = "MUSTER_START", value_name = "TIME")]
    start: Option<String>,
    /// [default: 3600, or 10 against a server]
    #[arg(long, env = "MUSTER_TICK_SECONDS", value_name = "SECONDS")]
    tick_seconds: Option<u32>,
    /// Virtual seconds in a real one, or 0 for flat out [default: 0, or 1 against a server]
    #[arg(long, env = "MUSTER_SPEED")]
    speed: Option<f64>,
    /// The process's own settings
    #[arg(long, env = "MUSTER_SETTINGS", value_name = "JSON")]
    settings: Option<String>,
    /// [default: one for each core]
    #[arg(long, env = "MUSTER_THREADS", value_parser = clap::value_parser!(u16).range(1..=1_024))]
    threads: Option<u16>,
    /// Write a JSON Lines file for each topic into this folder, in place of any earlier run's
    #[arg(long, env = "MUSTER_OUT", value_name = "DIR", conflicts_with = "product")]
    out: Option<PathBuf>,
    /// A fleet's thing model, as JSON, for a run into files
    #[arg(long, env = "MUSTER_MODEL", value_name = "FILE", conflicts_with = "product")]
    model: Option<PathBuf>,
    /// Run a fleet of this product against a server, over MQTT
    #[arg(long, env = "MUSTER_PRODUCT", value_name = "KEY", requires = "key")]
    product: Option<String>,
    /// The server's web address
    #[arg(long, env = "MUSTER_URL", default_value = "http://127.0.0.1:8080")]
    url: Url,
    /// An operator's API key
    #[arg(long, env = "MUSTER_KEY", hide_env_values = true)]
    key: Option<String>,
    /// Where its devices connect: mqtt://HOST:PORT or mqtts:// [default: port 1883 of the server]
    #[arg(long, env = "MUSTER_BROKER", value_name = "URL")]
    broker: Option<Url>,
    /// Leave the devices on the server afterwards
    #[arg(long, env = "MUSTER_KEEP")]
    keep: bool,
}

pub async fn run(request: Request, out: &mut impl Write) -> Result<()> {
    Registry::built_in().check(&request.process_type)?;
    match (&request.product, &request.out) {
        (Some(product), _) => load::generate(&request, product, out).await,
        (None, Some(folder)) => {
            let read = |path: &PathBuf| -> Result<ThingModel> {
                let model: ThingModel = serde_json::from_slice(&fs::read(path)?)?;
                Ok(model.validate().map(|()| model)?)
            };
            let model = request
                .model
                .as_ref()
                .map(|path| read(path).with_context(|| format!("the model {}", path.display())));
            ensure!(
                model.is_some() || request.process_type != "fleet",
                "a fleet needs --model FILE, or --product with a server"
            );
            let (prepared, progress) = (
                request.prepare(SinkKind::File, Vec::from_iter(model.transpose()?)).await?,
                Arc::<Progress>::default(),
            );
            let sink = FileSink::create(folder, Quota::new(u64::MAX).into(), progress.clone())?;
            let (ran, seconds) = request.watch(prepared, Box::new(sink), &progress).await;
            let (figures, folder) = (progress.figures(), folder.display());
            let [events, intents] = [figures.events, figures.intents.made].map(HumanCount);
            writeln!(
                out,
                "{events} events and {intents} intents in {seconds:.2} s, written to {folder}"
            )?;
            ran
        }
        (None, None) => bail!("give --out DIR to write files, or --product KEY to load a server"),
    }
}

impl Request {
    fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.process_type)
    }

    fn setup(&self, sink: SinkKind, products: Vec<ThingModel>) -> Result<Setup> {
        let settings: Option<JsonObject> = self
            .settings
            .as_deref()
            .map(serde_json::from_str)
            .transpose()
            .context("--settings is not a JSON object")?;
        let request = SimulationRequest {
            process_id: self.id().into(),
            hours: self.hours,
            twins: Some(self.twins),
            seed: self.seed,
            start: self.start.clone(),
            tick_seconds: self.tick_seconds,
            speed: self.speed,
            ..SimulationRequest::default()
        };
        let plan = Plan::new(&request, sink, Clock::default().now_ms())?;
        Ok(Setup { plan, settings: settings.unwrap_or_default(), products })
    }

    async fn prepare(&self, sink: SinkKind, products: Vec<ThingModel>) -> Result<Prepared> {
        Ok(Registry::built_in()
            .prepare(&self.process_type, self.setup(sink, products)?, Helpers::default())
            .await?)
    }

    /// Runs it under a progress bar, until it ends or is interrupted. Also returns the seconds that it took.
    async fn watch(
        &self,
        prepared: Prepared,
        sink: Box<dyn Sink>,
        progress: &Arc<Progress>,
    ) -> (Result<()>, f64) {
        let (bar, started) = (ProgressBar::new(prepared.plan.ticks), Instant::now());
        let watched = async {
            bar.set_style(ProgressStyle::with_template(
                "{bar:30} {percent:>3}%  {elapsed}  {wide_msg}",
            )?);
            let (mut interrupt, mut terminate) =
                (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            let workers = Workers::new(self.threads.unwrap_or(0).into())?;
            let mut running = prepared
                .run(sink, Surroundings { workers, redis: None, progress: progress.clone() });
            let (mut redraw, mut has_waited) = (tokio::time::interval(REDRAW_EVERY), false);
            loop {
                tokio::select! {
                    ran = &mut running => return Ok(ran?),
                    _ = interrupt.recv() => bail!("interrupted"),
                    _ = terminate.recv() => bail!("interrupted"),
                    _ = redraw.tick() => {}
                }
                let figures = progress.figures();
                // With no terminal there is no bar to say why nothing moves.
                if let Some(cause) =
                    figures.waiting.as_ref().filter(|_| bar.is_hidden() && !has_waited)
                {
                    eprintln!("muster: waiting for {cause}");
                    has_waited = true;
                }
                bar.set_position(figures.ticks_done);
                let made = match figures.records.stored {
                    0 => format!("{} events", HumanCount(figures.events)),
                    stored => format!("{} records stored", HumanCount(stored)),
                };
                bar.set_message(
                    figures.waiting.map_or(format!("{}  {made}", figures.virtual_time), |cause| {
                        format!("waiting for {cause}")
                    }),
                );
            }
        };
        let ran = watched.await;
        bar.finish_and_clear();
        (ran, started.elapsed().as_secs_f64())
    }
}
