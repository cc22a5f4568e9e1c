//! The table and the plot.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

use anyhow::Result;
use plotters::prelude::*;

use super::Run;

pub const MOSQUITTO: &str = "Mosquitto, storing nothing";
pub const NODE_RED: &str = "Mosquitto + Node-RED + InfluxDB";
pub const EMBEDDED: &str = "Muster";
pub const SLOW_DISK: &str = "Muster, 5 ms slower disk";
pub const STACK: &str = "Muster on the stack";
pub const BATCHES: &str = "Muster, batches of 500";

/// What is measured, the two figures, and what the first must be of the second.
const ROWS: [(&str, &str, &str, Target); 13] = [
    ("Reports a second, to Mosquitto", EMBEDDED, MOSQUITTO, Target::AtLeast(0.45)),
    ("Reports a second, to the Node-RED stack", EMBEDDED, NODE_RED, Target::AtLeast(2.0)),
    ("With 5 ms added to each commit, to without", SLOW_DISK, EMBEDDED, Target::AtLeast(0.8)),
    ("On the stack, to the Node-RED stack", STACK, NODE_RED, Target::AtLeast(2.0)),
    (
        "On the stack, µs of processor a report, to Node-RED",
        "Muster on the stack µs",
        "Mosquitto + Node-RED + InfluxDB µs",
        Target::AtMost(1.0 / 3.0),
    ),
    (
        "Records a second in batches, to the Node-RED stack",
        BATCHES,
        NODE_RED,
        Target::AtLeast(10.0),
    ),
    (
        "Peak MiB, to the Node-RED stack",
        "Muster MiB",
        "Mosquitto + Node-RED + InfluxDB MiB",
        Target::AtMost(0.5),
    ),
    ("Idle MiB", "idle MiB", "", Target::Under(40.0)),
    (
        "ms to a PUBACK at a tenth of the rate, p99, to Mosquitto",
        "p99 ms",
        "Mosquitto p99 ms",
        Target::Within(10.0),
    ),
    ("Bytes a value", "bytes a value", "", Target::Under(4.0)),
    ("Bytes a value, to InfluxDB", "bytes a value", "InfluxDB bytes a value", Target::AtMost(1.0)),
    (
        "Reports a second at ten times the devices and history",
        "large rate",
        "small rate",
        Target::AtLeast(0.8),
    ),
    (
        "ms to start at ten times the devices and history",
        "large start ms",
        "small start ms",
        Target::AtMost(3.0),
    ),
];

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// Of the difference.
    Within(f64),
    Under(f64),
}

/// Each with its value in every round.
#[derive(Default)]
pub struct Figures(BTreeMap<String, Vec<f64>>);

fn shown(figure: f64) -> String {
    format!("{figure:.*}", if figure.abs() < 10.0 { 2 } else { 0 })
}

impl Figures {
    pub fn add(&mut self, name: &str, figure: f64) {
        println!("{:>10}  {name}", shown(figure));
        self.0.entry(name.into()).or_default().push(figure);
    }

    pub fn add_run(&mut self, name: &str, run: &Run) {
        self.add(name, run.rate);
        self.add(&format!("{name} MiB"), run.peak_mib);
        self.add(&format!("{name} µs"), run.processor_us);
    }

    fn median(&self, name: &str) -> Option<f64> {
        let mut figures = self.0.get(name)?.clone();
        figures.sort_by(f64::total_cmp);
        figures.get((figures.len() - 1) / 2).copied()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut table =
            "| | Muster | Beside it | Result | Target | |\n|---|---|---|---|---|---|\n".to_owned();
        for (label, own, other, target) in ROWS {
            let Some(own) = self.median(own) else { continue };
            let other = self.median(other);
            let (ratio, difference) = (own / other.unwrap_or(1.0), own - other.unwrap_or(0.0));
            let (result, target, is_met) = match target {
                Target::AtLeast(least) => {
                    (format!("{ratio:.2}×"), format!("{least}× or more"), ratio >= least)
                }
                Target::AtMost(most) => {
                    (format!("{ratio:.2}×"), format!("{most:.2}× or less"), ratio <= most)
                }
                Target::Within(most) => {
                    (format!("{difference:+.1}"), format!("within {most}"), difference <= most)
                }
                Target::Under(most) => (shown(own), format!("under {most}"), own < most),
            };
            let (other, verdict) =
                (other.map(shown).unwrap_or_default(), if is_met { "met" } else { "**missed**" });
            writeln!(
                table,
                "| {label} | {} | {other} | **{result}** | {target} | {verdict} |",
                shown(own)
            )?;
        }
        fs::create_dir_all(folder)?;
        fs::write(folder.join("benchmark.md"), &table)?;
        self.plot(&folder.join("benchmark.svg"))?;
        println!("\nMedians\n\n{table}\nThe table and a plot are in {}", folder.display());
        Ok(())
    }

    fn plot(&self, path: &Path) -> Result<()> {
        const LEFT: i32 = 250;
        const LONGEST: f64 = 400.0;
        const PITCH: i32 = 32;
        let bars = [NODE_RED, STACK, SLOW_DISK, EMBEDDED, MOSQUITTO, BATCHES]
            .map(|name| Some((name, self.median(name)?)));
        let bars = Vec::from_iter(bars.into_iter().flatten());
        let most = bars.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
        let area = SVGBackend::new(path, (740, (PITCH * (bars.len() as i32 + 2)) as u32))
            .into_drawing_area();
        let write = |text: String, at| area.draw(&Text::new(text, at, ("sans-serif", 16)));
        area.fill(&WHITE)?;
        write("Records a second".into(), (10, 12))?;
        for (top, (name, rate)) in (1..).map(|row| row * PITCH + 12).zip(bars) {
            let colour = if name.starts_with(EMBEDDED) {
                RGBColor(0x1f, 0x6f, 0xc4)
            } else {
                RGBColor(0x8a, 0x93, 0x9e)
            };
            let right = LEFT + (LONGEST * rate / most) as i32;
            area.draw(&Rectangle::new([(LEFT, top), (right, top + 22)], colour.filled()))?;
            write(name.into(), (10, top + 5))?;
            write(shown(rate), (right + 8, top + 5))?;
        }
        Ok(area.present()?)
    }
}
