//! ThingsBoard's telemetry, beside the same readings as Muster's own reports.

use anyhow::Result;
use muster_testbed::free_port;
use serde_json::json;

use crate::{Plan, load, muster::Muster};

pub fn compare(plan: &Plan) -> Result<()> {
    println!(
        "\nThingsBoard's device API. Both are timed until the reports are readable from history.\n"
    );
    println!("round  native/s  peak MiB  ThingsBoard/s  peak MiB  ratio");
    plan.run_rounds("ThingsBoard telemetry", "the native rate", |round| {
        let ((native, native_mib), (rate, mib)) = (run(plan, false)?, run(plan, true)?);
        println!(
            "{round:5}  {native:8.0}  {native_mib:8}  {rate:13.0}  {mib:8}  {:5.2}",
            rate / native
        );
        Ok((rate / native, mib))
    })
}

fn run(plan: &Plan, uses_tokens: bool) -> Result<(f64, u64)> {
    let port = free_port();
    let mut muster = Muster::start_empty(plan, &[("MUSTER_MQTT", &port.to_string())])?;
    let add = |name: String| {
        muster.add_device(json!({"name": name, "accessToken": uses_tokens.then_some(&name)}))
    };
    muster.logins = plan.names().map(add).collect::<Result<_>>()?;
    if uses_tokens {
        muster.logins.iter_mut().for_each(|login| login.password.clear());
    }
    let rate = muster.rate_since(load::send(port, &muster.logins, plan.reports)?, plan)?;
    Ok((rate, muster.server.peak_mib()?))
}
