//! Runs Muster and its peers in turn on the same load, all on loopback.

mod alternatives;
mod console;
mod endurance;
mod firmware;
mod gateway;
mod http_load;
mod integrations;
mod load;
mod muster;
mod process;
mod rules;
mod simulator;
mod thingsboard;

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use clap::Parser;

use crate::load::Login;

#[derive(Parser)]
#[command(about = "Runs Muster and its peers on the same load")]
pub struct Plan {
    /// The release binary
    #[arg(long)]
    muster: PathBuf,
    /// Where data goes. It must be on a disk, since an fsync to memory is free
    #[arg(long, default_value = "/var/tmp")]
    folder: PathBuf,
    /// Where the table and the plot go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    /// Muster by itself. With no part named, all but the soak are run
    #[arg(long)]
    embedded: bool,
    /// Muster on the production stack
    #[arg(long)]
    stack: bool,
    /// The gateway's drain
    #[arg(long)]
    gateway: bool,
    /// Muster with 1,000 rules, beside Muster with none
    #[arg(long)]
    rules: bool,
    /// 50,000 twins for a day, beside only writing their events
    #[arg(long)]
    simulator: bool,
    /// An integration endpoint, beside the plain shadow route and Node-RED
    #[arg(long)]
    integrations: bool,
    /// 200 downloads of an image at once, beside Node-RED serving it
    #[arg(long)]
    firmware: bool,
    /// ThingsBoard's telemetry, beside Muster's own reports
    #[arg(long)]
    thingsboard: bool,
    /// Lists, charts and exports, each small beside large, and the wasm's size
    #[arg(long)]
    console: bool,
    /// 15,000 connections that return at once, beside Mosquitto
    #[arg(long)]
    storm: bool,
    /// A steady load for so long, with the memory that it takes
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u16).range(1..=1_440))]
    soak: Option<u16>,
    #[arg(long, default_value_t = 5_000, value_parser = clap::value_parser!(u32).range(1..=18_000))]
    connections: u32,
    /// How many reports each connection sends
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    reports: u16,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

impl Plan {
    fn total_reports(&self) -> u64 {
        u64::from(self.connections) * u64::from(self.reports)
    }

    fn rate_since(&self, started: Instant) -> f64 {
        self.total_reports() as f64 / started.elapsed().as_secs_f64()
    }

    fn names(&self) -> impl Iterator<Item = String> {
        (0..self.connections).map(|number| format!("dev-{number:05}"))
    }

    fn unchecked_logins(&self) -> Vec<Login> {
        self.names().map(|name| Login { name, password: "unchecked".into() }).collect()
    }

    /// A round gives its ratio and Muster's peak memory.
    fn run_rounds(
        &self,
        subject: &str,
        peer: &str,
        round: impl Fn(u8) -> Result<(f64, u64)>,
    ) -> Result<()> {
        let mut rounds = (1..=self.rounds).map(round).collect::<Result<Vec<_>>>()?;
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (median, peak_mib) = (
            rounds[(rounds.len() - 1) / 2].0,
            rounds.iter().map(|(_, mib)| *mib).max().unwrap_or(0),
        );
        println!("\n{subject}: {median:.2}x {peer} (median), in at most {peak_mib} MiB");
        Ok(())
    }
}

fn main() -> Result<()> {
    let plan = Plan::parse();
    rlimit::increase_nofile_limit(u64::MAX)?;
    let all = !(plan.embedded
        || plan.stack
        || plan.gateway
        || plan.rules
        || plan.simulator
        || plan.integrations
        || plan.firmware
        || plan.thingsboard
        || plan.storm
        || plan.soak.is_some()
        || plan.console);
    if all || plan.embedded || plan.stack || plan.rules || plan.thingsboard {
        println!(
            "{} connections, {} QoS 1 reports each, one in flight on each",
            plan.connections, plan.reports
        );
    }
    if all || plan.embedded || plan.stack {
        alternatives::compare(&plan, all || plan.embedded, all || plan.stack)?;
    }
    if all || plan.storm {
        endurance::storm(&plan)?;
    }
    if let Some(minutes) = plan.soak {
        endurance::soak(&plan, minutes)?;
    }
    if all || plan.gateway {
        gateway::compare(&plan)?;
    }
    if all || plan.rules {
        rules::compare(&plan)?;
    }
    if all || plan.simulator {
        simulator::compare(&plan)?;
    }
    if all || plan.integrations {
        integrations::compare(&plan)?;
    }
    if all || plan.firmware {
        firmware::compare(&plan)?;
    }
    if all || plan.thingsboard {
        thingsboard::compare(&plan)?;
    }
    if all || plan.console {
        console::compare(&plan)?;
    }
    Ok(())
}
