//! Ten times the registered devices and ten times the history, beside once.

use std::time::Instant;

use anyhow::Result;
use muster_testbed::free_port;

use super::report::Figures;
use crate::{
    Plan,
    load::{self, PRODUCT, SPACING_MS, now_ms, values},
    muster::{Expected, Muster},
};

/// Of each connected device, in the small case.
const EARLIER_RECORDS: usize = 100;
const STARTS: usize = 5;

pub fn measure(plan: &Plan, figures: &mut Figures) -> Result<()> {
    for (times, name) in [(1, "small"), (10, "large")] {
        let port = free_port();
        let mut muster = Muster::start(plan, &[("MUSTER_MQTT", &port.to_string())])?;
        for numbers in Vec::from_iter(0..(times - 1) * muster.logins.len()).chunks(10_000) {
            let rows =
                String::from_iter(numbers.iter().map(|number| format!("\nidle-{number:06}")));
            muster.upload(&format!("/products/{PRODUCT}/devices/import"), format!("name{rows}"))?;
        }
        let from_ms = now_ms()? - (u128::from(plan.reports) + 1) * SPACING_MS;
        let record = |number: usize| {
            format!(
                r#"{{"timestamp":{},"properties":{}}}"#,
                from_ms - (number as u128 + 1) * SPACING_MS,
                values(37 * number)
            )
        };
        let earlier = format!(
            r#"{{"records":[{}]}}"#,
            Vec::from_iter((0..times * EARLIER_RECORDS).rev().map(record)).join(",")
        );
        for login in &muster.logins {
            muster.upload(
                &format!("/products/{PRODUCT}/devices/{}/reports", login.name),
                earlier.clone(),
            )?;
        }
        muster.settle()?;
        let mut starts = Vec::new();
        for _ in 0..STARTS {
            muster.server.stop()?;
            let started = Instant::now();
            muster.start_again()?;
            starts.push(started.elapsed());
        }
        starts.sort();
        figures.add(&format!("{name} start ms"), starts[STARTS / 2].as_secs_f64() * 1e3);
        let expected = Expected {
            each: plan.reports,
            after_position: muster.metric("muster_journal_position")?,
            from_ms,
        };
        figures.add(
            &format!("{name} rate"),
            muster.rate_of(load::send(port, &muster.logins, plan.reports)?, expected)?,
        );
    }
    Ok(())
}
