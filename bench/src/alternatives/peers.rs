//! What users would run otherwise.

use std::{fs, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use muster_testbed::{PASSWORD, Service, USER, free_port};
use serde_json::{Value, json};

use super::Run;
use crate::{
    Plan, load,
    process::{Server, Usage, wait_for},
};

const FILTER: &str = "iot/+/+/data/report";
/// It keeps each device's latest values, as a shadow does.
const FUNCTION: &str = "const { deviceId, timestamp, properties } = msg.payload;
flow.set(deviceId, properties);
return { payload: { measurement: 'thermo', tags: { deviceId }, fields: properties, timestamp } };";

/// With no accounts, whose checks would slow every side alike and so flatter the ratios.
pub fn mosquitto(plan: &Plan) -> Result<Service> {
    Service::plain_mosquitto(&format!(
        "max_queued_messages {}\nmax_inflight_messages 1000\nlog_dest stderr\nlog_type subscribe",
        plan.total_reports()
    ))
}

pub fn usage(service: &Service) -> Result<Usage> {
    Usage::of(service.id().context("a service has ended")?)
}

pub fn mosquitto_alone(plan: &Plan) -> Result<Run> {
    let broker = mosquitto(plan)?;
    let rate =
        plan.rate_since(load::send(broker.address.port(), &plan.unchecked_logins(), plan.reports)?);
    Ok(Run::of(rate, usage(&broker)?, plan.total_reports()))
}

pub fn influx_post(influx: &Service, path: &str, body: String) -> Result<String> {
    let url = format!(
        "http://{}/{path}&db=peer&u={USER}&p={}",
        influx.address,
        PASSWORD.replace('/', "%2F")
    );
    let request = ureq::post(url)
        .config()
        .proxy(None)
        .build()
        .content_type("application/x-www-form-urlencoded");
    Ok(request.send(body)?.body_mut().read_to_string()?)
}

/// The named column of the answer's first row, or 0.
pub fn influx_number(influx: &Service, statement: &str, column: &str) -> Result<u64> {
    let answer: Value =
        serde_json::from_str(&influx_post(influx, "query?epoch=ms", format!("q={statement}"))?)?;
    let series = &answer["results"][0]["series"][0];
    let place = series["columns"]
        .as_array()
        .and_then(|columns| columns.iter().position(|name| name == column));
    Ok(place.and_then(|place| series["values"][0][place].as_u64()).unwrap_or(0))
}

/// Its processor time is Node-RED's alone, and its memory that of all three.
pub fn node_red_stack(plan: &Plan) -> Result<Run> {
    let (broker, influx, folder) =
        (mosquitto(plan)?, Service::influx_in(&plan.folder, "")?, tempfile::tempdir()?);
    influx_number(&influx, "CREATE DATABASE peer", "")?;
    let node_red = start_node_red(folder.path(), &broker, &influx)?;
    wait_for("Node-RED's subscription", || Ok(broker.log().contains(FILTER)))?;
    let before = node_red.usage()?;
    let started: Instant =
        load::send(broker.address.port(), &plan.unchecked_logins(), plan.reports)?;
    wait_for("Node-RED's last write", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        Ok(influx_number(&influx, "SHOW STATS FOR 'httpd'", "pointsWrittenOK")?
            >= plan.total_reports())
    })?;
    let (rate, mut used) = (plan.rate_since(started), node_red.usage()?.since(before));
    used.peak_mib += usage(&broker)?.peak_mib + usage(&influx)?.peak_mib;
    let stored = influx_number(&influx, "SELECT count(temperature) FROM thermo", "count")?;
    ensure!(
        stored == plan.total_reports(),
        "the Node-RED stack has stored {stored} of {} reports",
        plan.total_reports()
    );
    Ok(Run::of(rate, used, plan.total_reports()))
}

/// A persistent session, no editor, and writes of 2,000 points.
fn start_node_red(folder: &Path, broker: &Service, influx: &Service) -> Result<Server> {
    let in_flow = |mut node: Value, next: &[&str]| {
        (node["z"], node["wires"]) = (json!("flow"), json!([next]));
        node
    };
    let flows = json!([
        {"id": "flow", "type": "tab"},
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker.address.port(), "clientid": "node-red", "cleansession": false, "protocolVersion": 4, "keepalive": 60},
        {"id": "store", "type": "influxdb", "influxdbVersion": "1.x", "protocol": "http", "hostname": "127.0.0.1", "port": influx.address.port(), "database": "peer"},
        in_flow(json!({"id": "reports", "type": "mqtt in", "broker": "broker", "topic": FILTER, "qos": "1", "datatype": "json", "inputs": 0}), &["point"]),
        in_flow(json!({"id": "point", "type": "function", "func": FUNCTION, "outputs": 1}), &["gather"]),
        in_flow(json!({"id": "gather", "type": "join", "mode": "custom", "build": "array", "property": "payload", "propertyType": "msg", "count": "2000", "timeout": "1"}), &["write"]),
        in_flow(json!({"id": "write", "type": "influxdb batch", "influxdb": "store", "precision": "ms"}), &[]),
    ]);
    let port = free_port();
    let settings = json!({"uiHost": "127.0.0.1", "uiPort": port, "httpAdminRoot": false, "flowFile": "flows.json", "credentialSecret": false, "telemetry": {"enabled": false}});
    fs::write(folder.join("settings.js"), format!("module.exports = {settings};"))?;
    fs::write(folder.join("flows.json"), flows.to_string())?;
    fs::write(
        folder.join("flows_cred.json"),
        json!({"store": {"username": USER, "password": PASSWORD}}).to_string(),
    )?;
    Server::node_red(folder, port)
}
