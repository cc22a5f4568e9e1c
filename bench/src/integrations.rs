//! An endpoint that reads and reshapes a shadow, beside the plain shadow route and the same flow in Node-RED.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use muster_testbed::free_port;
use serde_json::{Map, Value, json};

use crate::{
    Plan,
    http_load::{self, CONNECTIONS, Question},
    load::PRODUCT,
    muster::Muster,
    process::{Server, wait_for},
};

const DEVICES: usize = 1_000;
/// Long enough for Node.js to compile its hot code.
const WARM_UP: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(10);
const PROGRAM: &str =
    "{device: .deviceId, celsius: .reported.temperature, isDamp: (.reported.humidity > 60)}";
/// The same in a function node, which is faster than a JSONata one.
const FUNCTION: &str = "
    if (msg.req.headers.authorization !== 'Bearer key') return { ...msg, statusCode: 401 };
    const shadow = global.get('shadows')[msg.req.params.name];
    if (!shadow) return { ...msg, statusCode: 404 };
    msg.payload = { device: shadow.deviceId, celsius: shadow.reported.temperature, isDamp: shadow.reported.humidity > 60 };
    return msg;";

fn name(number: usize) -> String {
    format!("dev-{number:05}")
}

fn reshaped(prefix: &str) -> Vec<Question> {
    let answer = |number| {
        format!(
            r#"{{"device":"{}","celsius":{}.5,"isDamp":{}}}"#,
            name(number),
            number % 40,
            number % 100 > 60
        )
    };
    (0..DEVICES)
        .map(|number| (format!("{prefix}/devices/{}", name(number)), answer(number)))
        .collect()
}

fn measure(port: u16, key: &str, questions: &[Question]) -> Result<f64> {
    http_load::rate(port, key, questions, WARM_UP)?;
    http_load::rate(port, key, questions, MEASURED)
}

pub fn compare(plan: &Plan) -> Result<()> {
    println!("\nAn endpoint that reads and reshapes a shadow, on {CONNECTIONS} connections.\n");
    println!("round  endpoint/s  MiB  shadow route/s  ratio  Node-RED/s  MiB  ratio");
    let to_plain = std::cell::RefCell::new(Vec::new());
    plan.run_rounds("The endpoint", "Node-RED", |round| {
        let (muster, key, shadows) = furnished(plan)?;
        let shadow = |number| (format!("/api/v1/products/{PRODUCT}/devices/{}/shadow", name(number)), name(number));
        let plain = measure(muster.http, &muster.key, &Vec::from_iter((0..DEVICES).map(shadow)))?;
        let rate = measure(muster.http, &key, &reshaped("/x/bench"))?;
        let mib = muster.server.peak_mib()? + muster.server.children_mib()?;
        drop(muster);
        let (peer, peer_mib) = node_red(plan, shadows)?;
        println!("{round:5}  {rate:10.0}  {mib:3}  {plain:14.0}  {:5.2}  {peer:10.0}  {peer_mib:3}  {:5.2}", rate / plain, rate / peer);
        to_plain.borrow_mut().push(rate / plain);
        Ok((rate / peer, mib))
    })?;
    let mut ratios = to_plain.into_inner();
    ratios.sort_by(f64::total_cmp);
    println!(
        "The endpoint: {:.2}x the plain shadow route (median)",
        ratios[(ratios.len() - 1) / 2]
    );
    Ok(())
}

/// With the consumer's key, and the shadows by name.
fn furnished(plan: &Plan) -> Result<(Muster, String, Map<String, Value>)> {
    let (muster, mut shadows) = (Muster::start_empty(plan, &[("MUSTER_MQTT", "0")])?, Map::new());
    for number in 0..DEVICES {
        let device = format!(
            "/products/{PRODUCT}/devices/{}",
            muster.add_device(json!({"name": name(number)}))?.name
        );
        let properties =
            json!({"temperature": (number % 40) as f64 + 0.5, "humidity": number % 100});
        muster.post(&format!("{device}/reports"), json!({"properties": properties}))?;
        shadows.insert(name(number), muster.get(&format!("/api/v1{device}/shadow"))?.parse()?);
    }
    muster.post("/consumers", json!({"name": "bench", "limits": {"requestsPerMinute": 100_000_000, "concurrency": 1_000}}))?;
    let steps = json!([
        {"name": "shadow", "type": "shadow", "device": format!("{PRODUCT}.{{$params.name}}")},
        {"name": "brief", "type": "reshape", "program": PROGRAM},
    ]);
    muster.put(
        "/consumers/bench/endpoints/brief",
        json!({"path": "/devices/{name}", "steps": steps}),
    )?;
    muster.post("/consumers/bench/endpoints/brief/publication", json!({}))?;
    let key = muster.post("/consumers/bench/keys", json!({"name": "bench"}))?["key"]
        .as_str()
        .context("no key was made")?
        .into();
    Ok((muster, key, shadows))
}

fn node_red(plan: &Plan, shadows: Map<String, Value>) -> Result<(f64, u64)> {
    let (folder, port) = (tempfile::tempdir_in(&plan.folder)?, free_port());
    let flows = json!([
        {"id": "tab", "type": "tab"},
        {"id": "in", "z": "tab", "type": "http in", "method": "get", "url": "/devices/:name", "wires": [["reshape"]]},
        {"id": "reshape", "z": "tab", "type": "function", "func": FUNCTION, "outputs": 1, "wires": [["out"]]},
        {"id": "out", "z": "tab", "type": "http response"},
    ]);
    let settings = json!({
        "uiHost": "127.0.0.1", "uiPort": port, "httpAdminRoot": false, "telemetry": {"enabled": false},
        "flowFile": "flows.json", "functionGlobalContext": {"shadows": shadows},
    });
    fs::write(folder.path().join("flows.json"), flows.to_string())?;
    fs::write(folder.path().join("settings.js"), format!("module.exports = {settings};"))?;
    let (server, questions) = (Server::node_red(folder.path(), port)?, reshaped(""));
    wait_for("Node-RED's flow", || {
        Ok(http_load::rate(port, "key", &questions, Duration::from_millis(100)).is_ok())
    })?;
    Ok((measure(port, "key", &questions)?, server.peak_mib()?))
}
