//! Load on thousands of connections, from one thread.

pub mod storm;
mod wire;

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
pub use wire::values;
use wire::{Fleet, LONGEST_STALL};

pub const PRODUCT: &str = "thermo";
pub const SPACING_MS: u128 = 10_000;
pub const BATCH_RECORDS: u16 = 500;
/// Gateways that are back from an outage, while the other connections wait their turn.
const BATCHES_AT_ONCE: usize = 32;

pub struct Login {
    pub name: String,
    /// With none, the name is an access token, and reports are ThingsBoard's telemetry.
    pub password: String,
}

pub fn now_ms() -> Result<u128> {
    Ok(UNIX_EPOCH.elapsed()?.as_millis())
}

/// Keeps one report in flight on every connection. Returns when the first left.
pub fn send(port: u16, logins: &[Login], reports_each: u16) -> Result<Instant> {
    send_spaced(port, logins, reports_each, SPACING_MS)
}

/// The same, with each device's timestamps this far apart.
pub fn send_spaced(
    port: u16,
    logins: &[Login],
    reports_each: u16,
    spacing_ms: u128,
) -> Result<Instant> {
    let mut fleet = Fleet::open(port, logins)?;
    let first_ms = now_ms()? - u128::from(reports_each) * spacing_ms;
    let (started, mut unfinished) = (Instant::now(), logins.len());
    for (place, connection) in fleet.connections.iter_mut().enumerate() {
        connection.report(place, first_ms)?;
    }
    while unfinished > 0 {
        let has_come = fleet.acknowledged(LONGEST_STALL, |place, connection| {
            if connection.sent < reports_each {
                return connection
                    .report(place, first_ms + u128::from(connection.sent) * spacing_ms);
            }
            unfinished -= 1;
            Ok(())
        })?;
        ensure!(has_come, "no acknowledgement for {LONGEST_STALL:?}");
    }
    Ok(started)
}

/// One batch with identities on each connection. Returns when the first left.
pub fn send_batches(port: u16, logins: &[Login]) -> Result<Instant> {
    let (mut fleet, first_ms) =
        (Fleet::open(port, logins)?, now_ms()? - u128::from(BATCH_RECORDS) * SPACING_MS);
    let record = |seq: u16| {
        let (time_ms, values) =
            (first_ms + u128::from(seq) * SPACING_MS, values(37 * usize::from(seq)));
        format!(
            r#"{{"generation":"k3v9x0q2m7ab-0","seq":{seq},"timestamp":{time_ms},"properties":{values}}}"#
        )
    };
    let batch = format!(
        r#"{{"id":1,"records":[{}]}}"#,
        Vec::from_iter((1..=BATCH_RECORDS).map(record)).join(",")
    );
    let (started, mut sent, mut acknowledged) = (Instant::now(), 0, 0);
    while acknowledged < logins.len() {
        while sent < logins.len().min(acknowledged + BATCHES_AT_ONCE) {
            fleet.connections[sent].publish(&batch)?;
            sent += 1;
        }
        let has_come = fleet.acknowledged(LONGEST_STALL, |_, _| {
            acknowledged += 1;
            Ok(())
        })?;
        ensure!(has_come, "no acknowledgement for {LONGEST_STALL:?}");
    }
    Ok(started)
}

/// At a fixed rate, whatever the server does. Returns the 99th percentile of the time to a PUBACK, which is
/// counted from when the report was due. `look` is called now and then.
pub fn send_paced(
    port: u16,
    logins: &[Login],
    reports_each: u16,
    rate: f64,
    mut look: impl FnMut(Duration) -> Result<()>,
) -> Result<Duration> {
    let (mut fleet, total) = (Fleet::open(port, logins)?, logins.len() * usize::from(reports_each));
    let (started, first_ms) = (Instant::now(), now_ms()?);
    let due = |number: usize| Duration::from_secs_f64(number as f64 / rate);
    let (mut in_flight, mut waits, mut next) =
        (vec![None; logins.len()], Vec::with_capacity(total), 0);
    let mut answered = started;
    while waits.len() < total {
        while next < total
            && due(next) <= started.elapsed()
            && in_flight[next % logins.len()].is_none()
        {
            let place = next % logins.len();
            fleet.connections[place].report(place, first_ms + due(next).as_millis())?;
            (in_flight[place], next) = (Some(due(next)), next + 1);
        }
        fleet.acknowledged(Duration::from_millis(1), |place, _| {
            waits.extend(in_flight[place].take().map(|due| started.elapsed() - due));
            answered = Instant::now();
            Ok(())
        })?;
        ensure!(answered.elapsed() < LONGEST_STALL, "no acknowledgement for {LONGEST_STALL:?}");
        look(started.elapsed())?;
    }
    waits.sort();
    Ok(waits[(total - 1) * 99 / 100])
}
