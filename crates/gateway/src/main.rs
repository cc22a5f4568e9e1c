//! `muster-gateway`: takes readings on site, keeps them on disk, and forwards them to Muster.

mod backoff;
mod clock;
mod commands;
mod firmware;
mod mqtt;
mod queue;
mod reading;
mod run;
mod settings;
mod sources;
mod status;
mod uplink;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use clap::{Args, Parser};
use muster_model::capacity::Demand;

use crate::settings::Settings;

/// A store-and-forward gateway for Muster
#[derive(Parser)]
#[command(name = "muster-gateway", version)]
enum Cli {
    /// Collect and forward until stopped
    Run(Config),
    /// Check the settings, and say what they mean
    Check(Config),
    /// Show the queue, the link and each source. Fails if there is a fault
    Status {
        #[command(flatten)]
        config: Config,
        /// As JSON
        #[arg(long)]
        json: bool,
    },
    /// Work out the quota and the recovery time for an outage
    Plan {
        /// Records collected a second
        #[arg(long)]
        rate: f64,
        /// Bytes of one record
        #[arg(long)]
        record_bytes: f64,
        #[arg(long)]
        outage_hours: f64,
        /// The quota as a multiple of the backlog
        #[arg(long, default_value_t = 2.0)]
        headroom: f64,
        /// Records that the server acknowledges a second, live ones included
        #[arg(long)]
        acknowledged_rate: f64,
    },
}

#[derive(Args)]
struct Config {
    /// The settings, as TOML
    #[arg(long, env = "MUSTER_GATEWAY_CONFIG", value_name = "FILE")]
    config: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match obey(Cli::parse()).await {
        // Without waiting for a read of standard input that may never end.
        Ok(()) => std::process::exit(0),
        Err(error) => {
            eprintln!("muster-gateway: {error:#}");
            std::process::exit(1)
        }
    }
}

async fn obey(cli: Cli) -> Result<()> {
    let out = &mut std::io::stdout();
    match cli {
        Cli::Run(Config { config }) => run::until_stopped(Settings::read(&config)?).await,
        Cli::Check(Config { config }) => Ok(write!(out, "{}", Settings::read(&config)?)?),
        Cli::Status { config, json } => {
            let status = status::ask(&Settings::read(&config.config)?).await?;
            if json {
                writeln!(out, "{}", serde_json::to_string(&status)?)
            } else {
                write!(out, "{status}")
            }?;
            status.queue.fault.map_or(Ok(()), |fault| bail!("the queue has a fault: {fault}"))
        }
        Cli::Plan { rate, record_bytes, outage_hours, headroom, acknowledged_rate } => {
            let plan = Demand {
                records_per_second: rate,
                record_bytes,
                outage_hours,
                headroom,
                acknowledged_per_second: acknowledged_rate,
            }
            .plan()?;
            writeln!(
                out,
                "Backlog   {} records, {} bytes",
                plan.backlog_records, plan.backlog_bytes
            )?;
            writeln!(
                out,
                "Quota     {} bytes: set quota-mib = {}",
                plan.quota_bytes,
                plan.quota_mib()
            )?;
            match plan.recovery_seconds {
                Some(seconds) => Ok(writeln!(out, "Recovery  {seconds} s")?),
                None => bail!(
                    "the queue never drains: the acknowledged rate must be above {rate} a second"
                ),
            }
        }
    }
}
