//! Muster with 1,000 rules, ten of them for each device, beside Muster with none.

use anyhow::{Result, ensure};
use muster_testbed::free_port;
use serde_json::{Value, json};

use crate::{
    Plan,
    load::{self, PRODUCT},
    muster::Muster,
    process::wait_for,
};

const GROUPS: usize = 100;
/// So that every report is current. Late ones would command nothing.
const SPACING_MS: u128 = 10;

/// The load meets none of them. The last report of `check_rules_ran` meets all.
fn ten_rules() -> [Value; 10] {
    let hot = json!({"property": "temperature", "above": 60});
    [
        json!({"conditions": [hot]}),
        json!({"property": "temperature", "above": 70, "clearBelow": 65}),
        json!({"property": "temperature", "below": 0, "above": 50}),
        json!({"property": "temperature", "equals": 120}),
        json!({"property": "humidity", "below": 5}),
        json!({"property": "humidity", "below": 10, "forSeconds": 1}),
        json!({"conditions": [hot, {"property": "humidity", "below": 20}]}),
        json!({"conditions": [hot, {"property": "humidity", "above": 90}], "match": "any"}),
        json!({"conditions": [{"property": "temperature", "measure": "max", "windowSeconds": 300, "above": 80}]}),
        json!({"conditions": [{"property": "humidity", "measure": "min", "windowSeconds": 600, "below": 2}]}),
    ]
}

pub fn compare(plan: &Plan) -> Result<()> {
    println!("\nRules. Muster is timed until history and the rules have every report.\n");
    println!("round  no rules/s  peak MiB  1,000 rules/s  peak MiB  ratio");
    plan.run_rounds("With 1,000 rules", "the rate with none", |round| {
        // In turn, so that neither always has the fresher machine.
        let is_odd = round % 2 == 1;
        let (first, second) = (run(plan, is_odd)?, run(plan, !is_odd)?);
        let ((rate, mib), (bare_rate, bare_mib)) =
            if is_odd { (first, second) } else { (second, first) };
        let ratio = rate / bare_rate;
        println!("{round:5}  {bare_rate:10.0}  {bare_mib:8}  {rate:13.0}  {mib:8}  {ratio:5.2}");
        Ok((ratio, mib))
    })
}

fn run(plan: &Plan, has_rules: bool) -> Result<(f64, u64)> {
    let port = free_port();
    let muster = Muster::start(plan, &[("MUSTER_MQTT", &port.to_string())])?;
    for number in 0..GROUPS {
        let group = muster.post("/groups", json!({"name": format!("site {number}")}))?["id"].take();
        for name in plan.names().skip(number).step_by(GROUPS) {
            muster.put(&format!("/products/{PRODUCT}/devices/{name}/groups/{group}"), json!({}))?;
        }
        for (place, mut rule) in ten_rules().into_iter().enumerate().filter(|_| has_rules) {
            (rule["name"], rule["group"]) =
                (format!("rule {number}.{place}").into(), group.clone());
            muster.post("/rules", rule)?;
        }
    }
    let started = load::send_spaced(port, &muster.logins, plan.reports, SPACING_MS)?;
    wait_for("the rules", || Ok(muster.metric("muster_rules_lag_entries")? == 0))?;
    let (rate, mib) = (muster.rate_since(started, plan)?, muster.server.peak_mib()?);
    if has_rules {
        check_rules_ran(&muster)?;
    }
    Ok((rate, mib))
}

fn check_rules_ran(muster: &Muster) -> Result<()> {
    let alerts = || -> Result<usize> {
        let page: Value = muster.get("/api/v1/alerts")?.parse()?;
        Ok(page["items"].as_array().map_or(0, Vec::len))
    };
    ensure!(alerts()? == 0, "the load raised an alert");
    let report = json!({"properties": {"temperature": 120, "humidity": 1}});
    muster.post(&format!("/products/{PRODUCT}/devices/dev-00000/reports"), report)?;
    wait_for("ten alerts", || Ok(alerts()? == 10))
}
