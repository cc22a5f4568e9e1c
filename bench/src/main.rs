//! Runs Muster and Mosquitto in turn on the same load, all on loopback.

mod load;
mod peers;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::peers::Run;

#[derive(Parser)]
#[command(about = "Runs Muster and Mosquitto on the same load")]
pub struct Plan {
    /// The release binary
    #[arg(long)]
    muster: PathBuf,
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
}

fn main() -> Result<()> {
    let plan = Plan::parse();
    rlimit::increase_nofile_limit(u64::MAX)?;
    println!(
        "{} connections, {} QoS 1 reports each, one in flight on each",
        plan.connections, plan.reports
    );
    println!(
        "Mosquitto only acknowledges. Muster is timed until the reports are readable from history.\n"
    );
    println!("round  Mosquitto/s  peak MiB  Muster/s  peak MiB  ratio  bytes written/report");
    let (mut ratios, mut peak_mib) = (Vec::new(), 0);
    for round in 1..=plan.rounds {
        let Run { per_second: peer_rate, peak_mib: peer_mib } = peers::mosquitto(&plan)?;
        let (Run { per_second: rate, peak_mib: mib }, written) = peers::muster(&plan)?;
        let ratio = rate / peer_rate;
        println!(
            "{round:5}  {peer_rate:11.0}  {peer_mib:8}  {rate:8.0}  {mib:8}  {ratio:5.2}  {written:20}"
        );
        ratios.push(ratio);
        peak_mib = peak_mib.max(mib);
    }
    ratios.sort_by(f64::total_cmp);
    println!(
        "\nMuster: {:.2}x Mosquitto's rate (median), in at most {peak_mib} MiB",
        ratios[(ratios.len() - 1) / 2]
    );
    Ok(())
}
