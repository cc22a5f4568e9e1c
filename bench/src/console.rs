//! What the console's work costs as a fleet and its history grow: each large case beside a small one.

use std::{
    io::{self, BufRead, BufReader},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Plan, load::PRODUCT, muster::Muster, process::wait_for};

const DAY_MS: i64 = 86_400_000;
const RECORDS_PER_MESSAGE: usize = 4_000;
const REQUESTS: usize = 101;
const EXPORT_PROPERTIES: [&str; 5] = ["a", "b", "c", "d", "e"];

pub fn compare(plan: &Plan) -> Result<()> {
    wasm(plan)?;
    lists(plan)?;
    charts(plan)?;
    exports(plan)
}

fn start(plan: &Plan) -> Result<Muster> {
    Muster::start_empty(plan, &[("MUSTER_MQTT", "0"), ("MUSTER_RETENTION_DAYS", "400")])
}

fn send(muster: &Muster, device: &str, records: impl Iterator<Item = Value>) -> Result<()> {
    let mut records = records.peekable();
    while records.peek().is_some() {
        let batch = json!({"records": Vec::from_iter(records.by_ref().take(RECORDS_PER_MESSAGE))});
        let answer = muster.post(&format!("{device}/reports"), batch)?;
        ensure!(answer["acks"] == json!([]), "records were refused: {answer}");
    }
    wait_for("rollups", || {
        let system: Value = serde_json::from_str(&muster.get("/api/v1/system")?)?;
        Ok(muster.metric("muster_history_lag_entries")? == 0 && system["hoursToRollUp"] == 0)
    })
}

/// The median times of two requests, made in turn. Each must answer with at least `least` items in `list`.
fn medians_ms(requests: [(&Muster, &str); 2], list: &str, least: usize) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..REQUESTS {
        for ((muster, path), times) in requests.iter().zip(&mut times) {
            let started = Instant::now();
            let text = muster.get(path)?;
            times.push(started.elapsed().as_secs_f64() * 1_000.0);
            let found = serde_json::from_str::<Value>(&text)?[list].as_array().map_or(0, Vec::len);
            ensure!(found >= least, "{path} gave {found} {list}");
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[REQUESTS / 2]
    }))
}

fn wasm(plan: &Plan) -> Result<()> {
    let muster = start(plan)?;
    let page = muster.get("/login")?;
    let build = page.split("/assets/").nth(1).and_then(|rest| rest.split('/').next());
    let mut body =
        muster.open(&format!("/assets/{}/muster_bg.wasm", build.context("no assets")?))?;
    println!(
        "\nThe wasm: {} bytes, as it is sent",
        io::copy(&mut body.as_reader(), &mut io::sink())?
    );
    Ok(())
}

/// Only the last by name is rare, so that every filter goes through the whole fleet.
fn fleet(plan: &Plan, size: usize) -> Result<Muster> {
    let (muster, devices) = (start(plan)?, format!("/products/{PRODUCT}/devices"));
    muster.add_device(json!({"name": "a-gateway", "gateway": true}))?;
    let kind = |number: usize| if number + 1 == size { "rare" } else { "usual" };
    for numbers in Vec::from_iter(0..size).chunks(10_000) {
        let row = |&number: &usize| {
            format!("\ndev-{number:06},Room {number} {0},{0},{PRODUCT}.a-gateway", kind(number))
        };
        muster.upload(
            &format!("{devices}/import"),
            format!("name,label,tags,via{}", String::from_iter(numbers.iter().map(row))),
        )?;
    }
    let record = |number: usize| {
        let temperature =
            if kind(number) == "rare" { 99.0 } else { (number * 7_919 % 3_000) as f64 / 100.0 };
        json!({"deviceId": format!("dev-{number:06}"), "properties": {"temperature": temperature, "humidity": 50}})
    };
    send(&muster, &format!("{devices}/a-gateway"), (0..size).map(record))?;
    Ok(muster)
}

fn lists(plan: &Plan) -> Result<()> {
    let (small, large) = (fleet(plan, 1_000)?, fleet(plan, 100_000)?);
    println!("\nA list of 50, at 1,000 and at 100,000 devices");
    for (what, query, least) in [
        ("a page", "", 50),
        ("a search", "search=RARE", 1),
        ("a tag", "tag=rare", 1),
        ("presence", "status=offline", 0),
        ("a current value", "where=temperature%3E90", 1),
        ("sorted by a value", "sort=-value.temperature", 50),
    ] {
        let path = format!("/api/v1/devices?limit=50&columns=temperature&{query}");
        let [small_ms, large_ms] = medians_ms([(&small, &path), (&large, &path)], "items", least)?;
        println!("  {what}: {small_ms:.2} ms and {large_ms:.2} ms, {:.1}x", large_ms / small_ms);
    }
    Ok(())
}

/// The server's own time, from a device that it has just made.
fn new_device(muster: &Muster, product: &str) -> Result<(String, i64)> {
    let made = muster.post(&format!("/products/{product}/devices"), json!({"name": "d1"}))?;
    Ok((format!("/products/{product}/devices/d1"), made["createdAt"].as_i64().context("no time")?))
}

fn charts(plan: &Plan) -> Result<()> {
    let muster = start(plan)?;
    let (device, now_ms) = new_device(&muster, PRODUCT)?;
    let record = |time_ms: i64| json!({"timestamp": time_ms, "properties": {"temperature": (time_ms / 60_000 * 7_919 % 3_000) as f64 / 100.0}});
    send(&muster, &device, (now_ms - 365 * DAY_MS..now_ms).step_by(60_000).map(record))?;
    let [day, year] = [1, 365].map(|days| {
        format!("/api/v1{device}/chart?property=temperature&from={}", now_ms - days * DAY_MS)
    });
    let [day_ms, year_ms] = medians_ms([(&muster, &day), (&muster, &year)], "points", 350)?;
    println!(
        "\nA chart of a day and of a year: {day_ms:.2} ms and {year_ms:.2} ms, {:.2}x",
        year_ms / day_ms
    );
    Ok(())
}

fn exports(plan: &Plan) -> Result<()> {
    let mut muster = start(plan)?;
    let of_each =
        |value: Value| Value::from_iter(EXPORT_PROPERTIES.map(|name| (name, value.clone())));
    muster.post(
        "/products",
        json!({"key": "wide", "properties": of_each(json!({"type": "float"}))}),
    )?;
    let (device, now_ms) = new_device(&muster, "wide")?;
    let time_of = |records_back: usize| now_ms - 100 * records_back as i64;
    let record = |back: usize| json!({"timestamp": time_of(back), "properties": of_each(json!((back * 7_919 % 3_000) as f64 / 100.0))});
    let [few, many] = [1_000_000, 10_000_000].map(|points| points / EXPORT_PROPERTIES.len());
    send(&muster, &device, (1..=many).rev().map(record))?;

    let mut peak_of = |records: usize, repeats: usize| {
        muster.restart()?;
        for _ in 0..repeats {
            let mut file =
                muster.open(&format!("/api/v1{device}/history.csv?from={}", time_of(records)))?;
            let rows = BufReader::new(file.as_reader())
                .lines()
                .try_fold(0, |rows, line| line.map(|_| rows + 1))?;
            ensure!(rows == records + 1, "the export has {rows} lines for {records} records");
        }
        muster.server.peak_mib()
    };
    println!("\nPeak memory of an export");
    // A short export may end before every thread's allocator has warmed up. Ten of them do not.
    for (what, records, repeats) in [
        ("a million points", few, 1),
        ("a million points, ten times", few, 10),
        ("ten million points", many, 1),
    ] {
        println!("  {what}: {} MiB", peak_of(records, repeats)?);
    }
    Ok(())
}
