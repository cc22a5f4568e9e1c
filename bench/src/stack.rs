//! Muster on the production stack, beside the same broker delivering to `mosquitto_sub`.

use std::process::Command;

use anyhow::{Result, ensure};
use muster_testbed::Service;

use crate::{
    Plan, load,
    muster::Muster,
    process::{Server, wait_for},
};

pub fn compare(plan: &Plan) -> Result<()> {
    println!(
        "\nProduction stack. Mosquitto is timed until mosquitto_sub has the reports, and Muster until InfluxDB has.\n"
    );
    println!("round  mosquitto_sub/s  Muster/s  peak MiB  ratio");
    plan.run_rounds(
        "Muster on the stack",
        "the rate of Mosquitto delivering to mosquitto_sub",
        |round| {
            let peer_rate = subscriber(plan)?;
            let (broker, redis) = (broker(plan)?, Service::redis()?);
            let (postgres, influx) =
                (Service::postgres_in(&plan.folder)?, Service::influx_in(&plan.folder, "")?);
            let urls = [
                ("MUSTER_BROKER_URL", &broker),
                ("MUSTER_REDIS_URL", &redis),
                ("MUSTER_DATABASE_URL", &postgres),
                ("MUSTER_INFLUX_URL", &influx),
            ];
            let muster =
                Muster::start(plan, &urls.map(|(name, service)| (name, service.url.as_str())))?;
            let rate = muster.rate_since(
                load::send(broker.address.port(), &muster.logins, plan.reports)?,
                plan,
            )?;
            let (mib, ratio) = (muster.server.peak_mib()?, rate / peer_rate);
            println!("{round:5}  {peer_rate:15.0}  {rate:8.0}  {mib:8}  {ratio:5.2}");
            Ok((ratio, mib))
        },
    )
}

/// With no accounts, whose checks would slow both sides alike and so flatter the ratio.
fn broker(plan: &Plan) -> Result<Service> {
    Service::plain_mosquitto(&format!(
        "max_queued_messages {}\nmax_inflight_messages 1000\nlog_dest none",
        plan.total_reports()
    ))
}

fn subscriber(plan: &Plan) -> Result<f64> {
    let broker = broker(plan)?;
    let command = |more: &[&str]| {
        let mut command = Command::new("mosquitto_sub");
        command.args([
            "-h",
            "127.0.0.1",
            "-p",
            &broker.address.port().to_string(),
            "-t",
            "iot/+/+/data/report",
            "-q",
            "1",
        ]);
        // A persistent session and a window as large as Muster's.
        command
            .args(["-V", "5", "-c", "-i", "peer", "-D", "connect", "receive-maximum", "4096"])
            .args(more);
        command
    };
    ensure!(command(&["-E"]).status()?.success(), "mosquitto_sub could not subscribe");
    let mut subscriber = Server::spawn(&mut command(&["-C", &plan.total_reports().to_string()]))?;
    let started = load::send(broker.address.port(), &plan.unchecked_logins(), plan.reports)?;
    wait_for("mosquitto_sub", || subscriber.has_ended())?;
    Ok(plan.rate_since(started))
}
