//! `muster backup`, `muster restore` and `muster migrate`.

use std::{
    io::{self, Write},
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use muster_model::time::rfc3339;
use muster_platform::{Clock, DataFolder, shown};
use muster_store::{
    backup::{self, Manifest, Source},
    moving,
};

use crate::{Options, config::Place};

/// With no terminal, as under systemd or cron.
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Those of the server's settings that say where its data is.
#[derive(Args)]
pub struct Stores {
    #[command(flatten)]
    place: Place,
    /// Its InfluxDB
    #[arg(long, env = "MUSTER_INFLUX_URL", hide_env_values = true, value_name = "URL")]
    influx_url: Option<String>,
    /// The token for InfluxDB 2.x or 3
    #[arg(long, env = "MUSTER_INFLUX_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    influx_token: Option<String>,
    /// The database or bucket [default: muster]
    #[arg(long, env = "MUSTER_INFLUX_DATABASE", value_name = "NAME")]
    influx_database: Option<String>,
    /// The organisation on InfluxDB 2.x
    #[arg(long, env = "MUSTER_INFLUX_ORG", value_name = "NAME")]
    influx_org: Option<String>,
    /// How long the server keeps history [default: 30]
    #[arg(long, env = "MUSTER_RETENTION_DAYS", value_name = "DAYS")]
    retention_days: Option<NonZeroU32>,
}

#[derive(Args)]
pub struct Backup {
    /// The folder to make
    folder: PathBuf,
    #[command(flatten)]
    stores: Stores,
}

#[derive(Args)]
pub struct Restore {
    /// The backup
    folder: PathBuf,
    /// Only check that its files are as they were taken
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    stores: Stores,
}

/// Shows progress on standard error, until it is dropped.
struct Meter {
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Meter {
    fn new() -> Result<Self> {
        let bar = ProgressBar::new(1).with_style(ProgressStyle::with_template(
            "{bar:30} {percent:>3}%  {elapsed}  {wide_msg}",
        )?);
        Ok(Self {
            bar: bar.with_finish(indicatif::ProgressFinish::AndClear),
            last_line: Instant::now().into(),
        })
    }

    fn show(&self, what: &str, done: u64, total: u64) {
        let text = format!("{what}: {} of {}", HumanCount(done), HumanCount(total));
        if self.bar.is_hidden()
            && let Ok(mut last_line) = self.last_line.lock()
            && last_line.elapsed() >= LINE_EVERY
        {
            *last_line = Instant::now();
            // Progress that cannot be shown is no reason to stop.
            let _ = writeln!(io::stderr(), "{text}");
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(text);
    }
}

fn say(text: String) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn described(manifest: &Manifest) -> String {
    let warnings =
        String::from_iter(manifest.warnings.iter().map(|warning| format!(", but {warning}")));
    format!("{}, as of {}{warnings}", HumanBytes(manifest.bytes()), rfc3339(manifest.taken_at))
}

impl Stores {
    fn options(self, config: Option<&Path>) -> Result<Options> {
        let Self { place, influx_url, influx_token, influx_database, influx_org, retention_days } =
            self;
        Options {
            influx_url,
            influx_token,
            influx_database,
            influx_org,
            retention_days,
            ..place.into_options()
        }
        .over_file(config)
    }

    pub async fn migrate(self, config: Option<&Path>) -> Result<()> {
        let options = self.options(config)?;
        migrate(&DataFolder::open_existing(options.data_path())?.lock()?, &options).await
    }
}

async fn migrate(folder: &DataFolder, options: &Options) -> Result<()> {
    let url = options.postgres_url()?.context("give --database-url: the PostgreSQL to move to")?;
    let (influx, meter, now_ms) = (options.influx()?, Meter::new()?, Clock::default().now_ms());
    let history = if influx.is_some() {
        "and history is in InfluxDB"
    } else {
        "and history stays in the data folder"
    };
    let moved = moving::to_postgres(folder, &url, influx, now_ms, &|what, done, total| {
        meter.show(what, done, total)
    })
    .await;
    drop(meter);
    let rows = moved.with_context(|| {
        format!(
            "the move to {} has not finished (mend the cause, and run muster migrate again)",
            shown(&url)
        )
    })?;
    say(format!(
        "{} rows have moved to {}, {history}. Start the server with the same settings.",
        HumanCount(rows),
        shown(&url)
    ))
}

impl Backup {
    pub async fn run(self, config: Option<&Path>) -> Result<()> {
        let options = self.stores.options(config)?;
        let (folder, database_url, influx) = (
            DataFolder::open_existing(options.data_path())?,
            options.postgres_url()?,
            options.influx()?,
        );
        let (source, meter) = (
            Source {
                folder: &folder,
                database_url: database_url.as_ref(),
                influx: influx.as_ref(),
            },
            Meter::new()?,
        );
        let taken = source
            .back_up(&self.folder, Clock::default().now_ms(), &|what, done, total| {
                meter.show(what, done, total)
            })
            .await?;
        drop(meter);
        say(format!("{} has the backup: {}.", self.folder.display(), described(&taken)))
    }
}

impl Restore {
    pub async fn run(self, config: Option<&Path>) -> Result<()> {
        if self.check {
            let manifest = Manifest::read(&self.folder)?;
            manifest.check(&self.folder)?;
            return say(format!("The backup is whole: {}.", described(&manifest)));
        }
        let (options, meter, now_ms) =
            (self.stores.options(config)?, Meter::new()?, Clock::default().now_ms());
        let (url, to) = (options.postgres_url()?, options.data_path());
        if let Some(url) = &url {
            moving::check_target(url)
                .await
                .with_context(|| format!("PostgreSQL at {}", shown(url)))?;
        }
        let (manifest, folder) = backup::restore(&self.folder, to, now_ms, &|what, done, total| {
            meter.show(what, done, total)
        })
        .await?;
        drop(meter);
        say(format!(
            "{} has been restored and verified: {}.\nWhat was stored since then is lost, and reconciliation reports of that time will say so.",
            to.display(),
            described(&manifest)
        ))?;
        if url.is_some() { migrate(&folder, &options).await } else { Ok(()) }
    }
}
