//! `muster doctor`: tries each service with the server's settings, and names the fix for what is wrong.

mod broker;
mod stores;

use std::{fmt::Display, io::Write};

use anyhow::{Result, ensure};
use muster_model::time::SECOND_MS;
use muster_platform::Clock;

use crate::Options;

/// InfluxDB gives its time in whole seconds.
const TOLERATED_SKEW_MS: i64 = 5 * SECOND_MS;

/// What was found of one service.
#[derive(Default)]
struct Findings {
    version: Option<String>,
    /// Each with its fix.
    faults: Vec<(String, String)>,
    notes: Vec<String>,
}

impl Findings {
    fn failed(fault: impl Display, fix: impl Display) -> Self {
        Self { faults: vec![(fault.to_string(), fix.to_string())], ..Self::default() }
    }

    fn require(&mut self, holds: bool, fault: impl Display, fix: impl Display) {
        if !holds {
            self.faults.push((fault.to_string(), fix.to_string()));
        }
    }

    fn compare_clock(&mut self, theirs_ms: Option<i64>, clock: &Clock) {
        let skew_ms = theirs_ms.map_or(0, |theirs_ms| theirs_ms - clock.now_ms());
        let fault = format!(
            "its clock is {} s {} this machine's",
            skew_ms.abs() / SECOND_MS,
            if skew_ms > 0 { "ahead of" } else { "behind" }
        );
        self.require(skew_ms.abs() <= TOLERATED_SKEW_MS, fault, "run NTP on both machines");
    }

    fn print(&self, out: &mut impl Write, name: &str, address: &str) -> Result<usize> {
        let version =
            self.version.as_ref().map(|version| format!(" ({version})")).unwrap_or_default();
        writeln!(
            out,
            "{:<6} {name} at {address}{version}",
            if self.faults.is_empty() { "ok" } else { "FAULT" }
        )?;
        for (fault, fix) in &self.faults {
            writeln!(out, "       {fault}\n       Fix: {fix}")?;
        }
        for note in &self.notes {
            writeln!(out, "       Note: {note}")?;
        }
        Ok(self.faults.len())
    }
}

/// Fails if there is a fault.
pub async fn examine(options: &Options, clock: &Clock, out: &mut impl Write) -> Result<()> {
    let (services, mut faults) = (options.services()?, 0);
    // Said aloud, because a mistyped variable would otherwise pass for a sound stack.
    let built_in = [
        (services.database_url.is_none(), "The database is SQLite: --database-url is not set"),
        (services.redis_url.is_none(), "Shadows are in memory only: --redis-url is not set"),
        (services.influx.is_none(), "History is in the data folder: --influx-url is not set"),
        (services.broker.is_none(), "The broker is embedded: --broker-url is not set"),
    ];
    faults += stores::folder(options.data_path()).print(
        out,
        "Data folder",
        &options.data_path().display().to_string(),
    )?;
    if let Some(url) = &services.database_url {
        faults += stores::postgres(url, clock).await.print(
            out,
            "PostgreSQL",
            &muster_platform::shown(url),
        )?;
    }
    if let Some(url) = &services.redis_url {
        faults +=
            stores::redis(url, clock).await.print(out, "Redis", &muster_platform::shown(url))?;
    }
    if let Some(settings) = services.influx {
        let client = muster_store::history::influx::Client::new(settings)?;
        faults += stores::influx(&client, clock).await.print(out, "InfluxDB", &client.base())?;
    }
    if let Some(settings) = &services.broker {
        faults += broker::examine(settings).await.print(out, "Broker", &settings.address())?;
    }
    if let Some(settings) = &services.kafka {
        let fix = "check that it runs, and the host, scheme, login and sasl in --kafka-url";
        let findings =
            muster_kafka::examine(settings).await.err().map(|fault| Findings::failed(fault, fix));
        faults += findings.unwrap_or_default().print(out, "Kafka", &settings.address())?;
    }
    if let Some(bucket) = &services.bucket {
        let fix =
            "check that it runs, that the bucket exists, and the host, key and region in --s3-url";
        let findings = bucket.examine().await.err().map(|fault| Findings::failed(fault, fix));
        faults += findings.unwrap_or_default().print(out, "S3", &bucket.address)?;
    }
    let built_in = built_in.into_iter().filter(|(is_built_in, _)| *is_built_in);
    for (_, part) in built_in {
        writeln!(out, "-      {part}")?;
    }
    ensure!(faults == 0, "{faults} {} to fix", if faults == 1 { "thing" } else { "things" });
    Ok(())
}
