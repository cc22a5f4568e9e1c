//! Muster beside what users would run otherwise, on the same load.

mod peers;
mod report;
mod scale;
mod size;

use std::time::Duration;

use anyhow::Result;
use muster_testbed::{Service, free_port};
pub use peers::mosquitto;

use self::report::Figures;
use crate::{
    Plan,
    load::{self, BATCH_RECORDS},
    muster::{Expected, Muster},
    process::Usage,
};

/// Of each connection, in the measurement of latency.
const PACED_REPORTS: u16 = 8;
/// Until its background work has had a turn.
const IDLE_FOR: Duration = Duration::from_secs(15);

pub struct Run {
    rate: f64,
    peak_mib: f64,
    processor_us: f64,
}

impl Run {
    fn of(rate: f64, used: Usage, messages: u64) -> Self {
        Self {
            rate,
            peak_mib: used.peak_mib as f64,
            processor_us: used.processor.as_secs_f64() * 1e6 / messages as f64,
        }
    }
}

pub fn compare(plan: &Plan, is_embedded: bool, is_stack: bool) -> Result<()> {
    println!(
        "\nMuster and its alternatives. Each but Mosquitto is timed until the reports are stored."
    );
    let mut figures = Figures::default();
    for round in 1..=plan.rounds {
        println!("\nRound {round}");
        figures.add_run(report::NODE_RED, &peers::node_red_stack(plan)?);
        if is_stack {
            figures.add_run(report::STACK, &on_stack(plan)?);
        }
        if is_embedded {
            by_itself(plan, &mut figures)?;
        }
    }
    if is_embedded {
        size::measure(plan, &mut figures)?;
    }
    figures.write(&plan.out)
}

fn by_itself(plan: &Plan, figures: &mut Figures) -> Result<()> {
    figures.add_run(report::MOSQUITTO, &peers::mosquitto_alone(plan)?);
    let port = free_port();
    let start = |more: &[(&str, &str)]| {
        Muster::start(plan, &[&[("MUSTER_MQTT", port.to_string().as_str())], more].concat())
    };
    let usual = measure(plan, &start(&[])?, port)?;
    figures.add_run(report::EMBEDDED, &usual);
    let idle = Muster::start_empty(plan, &[("MUSTER_MQTT", &port.to_string())])?;
    std::thread::sleep(IDLE_FOR);
    figures.add("idle MiB", idle.server.resident_mib()? as f64);
    drop(idle);

    let library = plan.muster.with_file_name("deps/libmuster_faults.so");
    anyhow::ensure!(library.exists(), "{} has not been built", library.display());
    let mut slowed = start(&[])?;
    slowed.restart_with(&[
        ("LD_PRELOAD", &library.to_string_lossy()),
        ("MUSTER_SYNC_DELAY_MS", "5"),
    ])?;
    figures.add_run(report::SLOW_DISK, &measure(plan, &slowed, port)?);
    drop(slowed);

    let muster = start(&[])?;
    let expected = Expected { each: BATCH_RECORDS, ..Expected::default() };
    figures
        .add(report::BATCHES, muster.rate_of(load::send_batches(port, &muster.logins)?, expected)?);
    drop(muster);

    let (broker, rate) = (mosquitto(plan)?, usual.rate / 10.0);
    let peer = load::send_paced(
        broker.address.port(),
        &plan.unchecked_logins(),
        PACED_REPORTS,
        rate,
        |_| Ok(()),
    )?;
    figures.add("Mosquitto p99 ms", peer.as_secs_f64() * 1e3);
    drop(broker);
    let (muster, started) = (start(&[])?, std::time::Instant::now());
    figures.add(
        "p99 ms",
        load::send_paced(port, &muster.logins, PACED_REPORTS, rate, |_| Ok(()))?.as_secs_f64()
            * 1e3,
    );
    muster.rate_of(started, Expected { each: PACED_REPORTS, ..Expected::default() })?;
    drop(muster);
    scale::measure(plan, figures)
}

/// Its usage is read before history is checked.
fn measure(plan: &Plan, muster: &Muster, port: u16) -> Result<Run> {
    let (before, expected) =
        (muster.server.usage()?, Expected { each: plan.reports, ..Expected::default() });
    let rate = muster.await_history(load::send(port, &muster.logins, plan.reports)?, expected)?;
    let used = muster.server.usage()?.since(before);
    muster.check_history(expected)?;
    Ok(Run::of(rate, used, plan.total_reports()))
}

fn on_stack(plan: &Plan) -> Result<Run> {
    let (broker, redis) = (mosquitto(plan)?, Service::redis()?);
    let (postgres, influx) =
        (Service::postgres_in(&plan.folder)?, Service::influx_in(&plan.folder, "")?);
    let urls = [
        ("MUSTER_BROKER_URL", &broker),
        ("MUSTER_REDIS_URL", &redis),
        ("MUSTER_DATABASE_URL", &postgres),
        ("MUSTER_INFLUX_URL", &influx),
    ];
    measure(
        plan,
        &Muster::start(plan, &urls.map(|(name, service)| (name, service.url.as_str())))?,
        broker.address.port(),
    )
}
