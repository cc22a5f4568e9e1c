//! Muster by itself, beside a Mosquitto that only acknowledges.

use std::{fs, process::Command};

use anyhow::Result;
use muster_testbed::free_port;

use crate::{Plan, load, muster::Muster, process::Server};

pub fn compare(plan: &Plan) -> Result<()> {
    println!(
        "\nEmbedded. Mosquitto only acknowledges. Muster is timed until the reports are readable from history.\n"
    );
    println!("round  Mosquitto/s  peak MiB  Muster/s  peak MiB  ratio  bytes written/report");
    plan.run_rounds("Muster", "Mosquitto's rate", |round| {
        let (peer_rate, peer_mib) = mosquitto(plan)?;
        let port = free_port();
        let muster = Muster::start(plan, &[("MUSTER_MQTT", &port.to_string())])?;
        let written_before = muster.server.bytes_written()?;
        let rate = muster.rate_since(load::send(port, &muster.logins, plan.reports)?, plan)?;
        let written = (muster.server.bytes_written()? - written_before) / plan.total_reports();
        let (mib, ratio) = (muster.server.peak_mib()?, rate / peer_rate);
        println!("{round:5}  {peer_rate:11.0}  {peer_mib:8}  {rate:8.0}  {mib:8}  {ratio:5.2}  {written:20}");
        Ok((ratio, mib))
    })
}

fn mosquitto(plan: &Plan) -> Result<(f64, u64)> {
    let (folder, port) = (tempfile::tempdir()?, free_port());
    let settings = folder.path().join("mosquitto.conf");
    fs::write(
        &settings,
        format!(
            "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
        ),
    )?;
    let server = Server::start(Command::new("mosquitto").arg("-c").arg(settings), port)?;
    let started = load::send(port, &plan.unchecked_logins(), plan.reports)?;
    Ok((plan.rate_since(started), server.peak_mib()?))
}
