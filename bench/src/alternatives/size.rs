//! What a value takes on disk, here and in InfluxDB.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use muster_testbed::Service;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{
    peers::{influx_number, influx_post},
    report::Figures,
};
use crate::{
    Plan,
    load::{PRODUCT, SPACING_MS, now_ms},
    muster::Muster,
    process::wait_for,
};

const DEVICES: u64 = 20;
const RECORDS: usize = 50_000;
const MESSAGE_RECORDS: usize = 5_000;
const VALUES: f64 = 2.0 * DEVICES as f64 * RECORDS as f64;
/// Until then its points are in a log, which is not compressed.
const COMPACT_AT_ONCE: &str =
    "cache-snapshot-write-cold-duration = '2s'\ncompact-full-write-cold-duration = '3s'";

/// Times, each up to half a second off, with two values that take steps of up to 0.1.
fn walk(seed: u64, first_ms: u128) -> Vec<(u128, f64, f64)> {
    let (mut dice, mut hundredths) = (StdRng::seed_from_u64(seed), [2_100_i32, 5_000]);
    let step = |number| {
        hundredths
            .iter_mut()
            .for_each(|value| *value = (*value + dice.random_range(-10..=10)).clamp(0, 10_000));
        let [temperature, humidity] = hundredths.map(|value| f64::from(value) / 100.0);
        (first_ms + number * SPACING_MS + dice.random_range(0..1_000), temperature, humidity)
    };
    (0..RECORDS as u128).map(step).collect()
}

pub fn measure(plan: &Plan, figures: &mut Figures) -> Result<()> {
    let (mut muster, influx) = (
        Muster::start_empty(plan, &[("MUSTER_MQTT", "0")])?,
        Service::influx_with(&plan.folder, COMPACT_AT_ONCE, "")?,
    );
    influx_number(&influx, "CREATE DATABASE peer", "")?;
    let first_ms = now_ms()? - (RECORDS as u128 + 1) * SPACING_MS;
    for seed in 0..DEVICES {
        let name = muster.add_device(json!({"name": format!("dev-{seed:05}")}))?.name;
        for readings in walk(seed, first_ms).chunks(MESSAGE_RECORDS) {
            let record = |(time_ms, temperature, humidity): &(u128, f64, f64)| json!({"timestamp": time_ms, "properties": {"temperature": temperature, "humidity": humidity}});
            muster.post(
                &format!("/products/{PRODUCT}/devices/{name}/reports"),
                json!({"records": Vec::from_iter(readings.iter().map(record))}),
            )?;
            let line = |(time_ms, temperature, humidity): &(u128, f64, f64)| {
                format!(
                    "thermo,deviceId={name} temperature={temperature},humidity={humidity} {time_ms}\n"
                )
            };
            influx_post(&influx, "write?precision=ms", readings.iter().map(line).collect())?;
        }
    }
    muster.settle()?;
    muster.server.stop()?;
    let history = rusqlite::Connection::open(muster.folder.path().join("history.db"))?;
    let number = |query: &str| history.query_row(query, [], |row| row.get::<_, f64>(0));
    ensure!(2.0 * number("SELECT total(records) FROM chunks")? == VALUES, "history lacks records");
    for (table, name) in [("chunks", "bytes a value"), ("rollups", "rollups' bytes a value")] {
        figures.add(name, number(&format!("SELECT total(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name = '{table}'"))? / VALUES);
    }
    wait_for("InfluxDB's compaction", || Ok(bytes_of(&influx.folder().join("wal"), "wal")? == 0))?;
    ensure!(
        2.0 * influx_number(&influx, "SELECT count(temperature) FROM thermo", "count")? as f64
            == VALUES,
        "InfluxDB lacks points"
    );
    figures.add(
        "InfluxDB bytes a value",
        bytes_of(&influx.folder().join("data"), "tsm")? as f64 / VALUES,
    );
    Ok(())
}

fn bytes_of(path: &Path, ending: &str) -> Result<u64> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| bytes_of(&entry?.path(), ending)).sum();
    }
    Ok(path
        .metadata()
        .ok()
        .filter(|_| path.extension().is_some_and(|own| own == ending))
        .map_or(0, |file| file.len()))
}
