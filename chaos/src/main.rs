//! Drives gateways and devices through faults, and then compares its own register with what Muster has.
//! Everything runs on loopback, and ends with the run.

mod audit;
mod faults;
mod program;
mod senders;
mod site;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures_util::future::try_join_all;
use rand::{SeedableRng, rngs::StdRng};

use crate::{senders::Load, site::Site};

/// For the senders to finish and the queues to drain, after the last fault.
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Parser)]
#[command(about = "Drives Muster through faults, and checks that nothing is lost or stored twice")]
pub struct Plan {
    /// It fixes the faults, their order and their lengths. What each one interrupts is left to timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(100..=3_000_000))]
    records: u32,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    faults: u32,
    /// Muster by itself. With neither of these two, both are run
    #[arg(long)]
    embedded: bool,
    /// Two servers on the production stack
    #[arg(long)]
    stack: bool,
    /// Where data and logs go. They stay there after a run that fails
    #[arg(long, default_value = "/var/tmp")]
    folder: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let plan = Plan::parse();
    for (is_stack, name) in [(false, "By itself"), (true, "On the stack")] {
        if plan.embedded == plan.stack || plan.stack == is_stack {
            println!("{name}, with seed {}", plan.seed);
            let mut folder = tempfile::TempDir::with_prefix_in("muster-chaos-", &plan.folder)?;
            let outcome = run(&plan, is_stack, folder.path()).await;
            folder.disable_cleanup(outcome.is_err());
            outcome.with_context(|| format!("the logs are in {}", folder.path().display()))?;
        }
    }
    Ok(())
}

async fn run(plan: &Plan, is_stack: bool, folder: &std::path::Path) -> Result<()> {
    let (mut site, senders) = Site::start(folder, is_stack).await?;
    let load = Load {
        records: plan.records.div_ceil(senders.len() as u32),
        length: faults::USUAL_LENGTH * plan.faults,
    };
    let started = Instant::now();
    let sending = Vec::from_iter(senders.into_iter().map(|sender| tokio::spawn(sender.run(load))));
    faults::inflict(&mut site, plan.faults, &mut StdRng::seed_from_u64(plan.seed)).await?;
    let auditing = async {
        let registers: Vec<_> = try_join_all(sending).await?.into_iter().collect::<Result<_>>()?;
        audit::compare(&site, &registers).await
    };
    let mut findings = tokio::time::timeout(PATIENCE, auditing)
        .await
        .context("the records did not all arrive")??;
    findings.faults.extend(site.panics());
    println!(
        "{} records acknowledged through {} faults in {:.0} s: {} lost, {} stored twice. Of {} that got no answer, {} were stored.\n",
        findings.acknowledged,
        plan.faults,
        started.elapsed().as_secs_f64(),
        findings.lost,
        findings.doubled,
        findings.unanswered,
        findings.stored_unanswered
    );
    ensure!(findings.faults.is_empty(), "{}", findings.faults.join("\n"));
    Ok(())
}
