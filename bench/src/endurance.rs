//! A whole fleet that returns at once, and a long steady load.

use std::time::{Duration, Instant};

use anyhow::Result;
use muster_testbed::free_port;
use serde_json::json;

use crate::{
    Plan, alternatives,
    load::{self, Login, storm},
    muster::{Expected, Muster},
};

const RETURNING: u32 = 15_000;
const REPORT_SECONDS: u32 = 10;
const SAMPLES: u32 = 12;

pub fn storm(plan: &Plan) -> Result<()> {
    println!(
        "\n{RETURNING} connections return at once, and each is timed until its first report is acknowledged.\n"
    );
    println!("round  Mosquitto s  retries  Muster s  retries  peak MiB");
    plan.run_rounds("Muster", "Mosquitto's time", |round| {
        let (names, broker) = (
            (0..RETURNING).map(|number| format!("dev-{number:05}")),
            alternatives::mosquitto(plan)?,
        );
        let unchecked =
            Vec::from_iter(names.clone().map(|name| Login { name, password: "unchecked".into() }));
        let (peer, peer_retries) = storm::return_at_once(broker.address.port(), &unchecked)?;
        drop(broker);
        let port = free_port();
        let mut muster = Muster::start_empty(plan, &[("MUSTER_MQTT", &port.to_string())])?;
        muster.logins =
            names.map(|name| muster.add_device(json!({"name": name}))).collect::<Result<_>>()?;
        // So that it has no device in memory.
        muster.restart()?;
        let ((own, retries), mib) =
            (storm::return_at_once(port, &muster.logins)?, muster.server.peak_mib()?);
        muster.check_history(Expected { each: 1, ..Expected::default() })?;
        let [peer, own] = [peer, own].map(|time| time.as_secs_f64());
        println!("{round:5}  {peer:11.1}  {peer_retries:7}  {own:8.1}  {retries:7}  {mib:8}");
        Ok((own / peer, mib))
    })
}

pub fn soak(plan: &Plan, minutes: u16) -> Result<()> {
    println!(
        "\n{} devices report every {REPORT_SECONDS} s for {minutes} minutes.\n\nminute  resident MiB",
        plan.connections
    );
    let (port, each) = (free_port(), minutes * (60 / REPORT_SECONDS) as u16);
    let (muster, started) =
        (Muster::start(plan, &[("MUSTER_MQTT", &port.to_string())])?, Instant::now());
    let (every, mut samples) = (Duration::from_mins(minutes.into()) / SAMPLES, 0);
    let p99 = load::send_paced(
        port,
        &muster.logins,
        each,
        f64::from(plan.connections) / f64::from(REPORT_SECONDS),
        |elapsed| {
            // Just before each mark, so that the last is taken under load too.
            if elapsed + Duration::from_secs(1) >= every * (samples + 1) {
                samples += 1;
                println!(
                    "{:6.1}  {:12}",
                    (every * samples).as_secs_f64() / 60.0,
                    muster.server.resident_mib()?
                );
            }
            Ok(())
        },
    )?;
    muster.rate_of(started, Expected { each, ..Expected::default() })?;
    println!("\nEvery report is in history. 99% were acknowledged within {p99:.1?}.");
    Ok(())
}
