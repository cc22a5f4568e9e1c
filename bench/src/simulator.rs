//! `muster simulate household` into files, beside serialising and writing the very same events.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Plan, process::Server};

const TWINS: u32 = 50_000;
const HOURS: u32 = 24;
const FILES: [&str; 2] = ["twin-history-events.jsonl", "agent-intents.jsonl"];

#[derive(Serialize, Deserialize)]
struct Event<'a> {
    user_id: &'a str,
    process_id: &'a str,
    virtual_time: &'a str,
    action: &'a str,
    metrics: Metrics,
}

#[derive(Serialize, Deserialize)]
struct Metrics {
    hunger: f64,
    stress: f64,
    fridge_items: u32,
    fridge_portions: u32,
    spoiled_portions: u32,
}

#[derive(Serialize, Deserialize)]
struct Intent<'a> {
    user_id: &'a str,
    process_id: &'a str,
    action_type: &'a str,
    virtual_time: &'a str,
}

pub fn compare(plan: &Plan) -> Result<()> {
    println!(
        "\nSimulator. {TWINS} households for {HOURS} hours, from the start of the process until its files are on disk.\n"
    );
    println!(
        "round  writing only s  simulating s  peak MiB  ratio  a tenth of the twins s  cost of ten times"
    );
    let folder = || tempfile::tempdir_in(&plan.folder);
    plan.run_rounds("The simulator", "the rate of only writing", |round| {
        let (whole, tenth) = (folder()?, folder()?);
        let (seconds, mib) = simulate(plan, whole.path(), TWINS, HOURS)?;
        let (small, writing) = (simulate(plan, tenth.path(), TWINS / 10, HOURS)?.0, write_again(whole.path())?);
        let (ratio, cost) = (writing / seconds, seconds / small);
        println!("{round:5}  {writing:14.3}  {seconds:12.3}  {mib:8}  {ratio:5.2}  {small:22.3}  {cost:17.1}");
        Ok((ratio, mib))
    })?;
    let (short, long) = (
        simulate(plan, folder()?.path(), TWINS, HOURS)?.1,
        simulate(plan, folder()?.path(), TWINS, 10 * HOURS)?.1,
    );
    println!("Peak memory: {short} MiB for {HOURS} hours, and {long} MiB for ten times as many");
    Ok(())
}

/// The seconds, and the peak memory.
fn simulate(plan: &Plan, folder: &Path, twins: u32, hours: u32) -> Result<(f64, u64)> {
    let mut command = Command::new(&plan.muster);
    command.args([
        "simulate",
        "household",
        "--twins",
        &twins.to_string(),
        "--hours",
        &hours.to_string(),
        "--out",
    ]);
    let (started, mut peak_mib) = (Instant::now(), 0);
    let mut process =
        Server::spawn(command.arg(folder).stderr(File::create(folder.join("errors"))?))?;
    while !process.has_ended()? {
        // A process that is ending has no figures any more.
        peak_mib = process.peak_mib().unwrap_or(peak_mib);
        std::thread::sleep(Duration::from_millis(1));
    }
    let (seconds, errors) =
        (started.elapsed().as_secs_f64(), fs::read_to_string(folder.join("errors"))?);
    ensure!(errors.is_empty(), "{errors}");
    Ok((seconds, peak_mib))
}

/// The seconds that serde takes, from structs that are all in memory.
fn write_again(folder: &Path) -> Result<f64> {
    let [history, intents] = FILES.map(|name| fs::read_to_string(folder.join(name)));
    let (history, intents) = (history?, intents?);
    let events: Vec<Event> = history.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let acts: Vec<Intent> = intents.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    ensure!(events.len() as u32 == TWINS * HOURS, "events are missing");
    let (copies, started) =
        (FILES.map(|name| folder.join(format!("again-{name}"))), Instant::now());
    write_lines(&copies[0], &events)?;
    write_lines(&copies[1], &acts)?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(
        fs::read_to_string(&copies[0])? == history && fs::read_to_string(&copies[1])? == intents,
        "the copies differ"
    );
    Ok(seconds)
}

fn write_lines(path: &Path, items: &[impl Serialize]) -> Result<()> {
    let mut file = BufWriter::with_capacity(64 * 1024, File::create(path)?);
    for item in items {
        serde_json::to_writer(&mut file, item)?;
        file.write_all(b"\n")?;
    }
    Ok(file.into_inner()?.sync_all()?)
}
