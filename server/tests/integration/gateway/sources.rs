//! Standard input, a Mosquitto on site, and a `pymodbus` unit.

use std::process::Stdio;

use muster_model::time::HOUR_MS;
use muster_testbed::free_port;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use super::site::*;
use crate::harness::*;

#[tokio::test]
async fn each_line_of_standard_input_is_answered_and_a_bad_one_spoils_no_other() {
    let mut site =
        Site::with(On::Embedded, "", "", "[[source]]\ntype = 'stdin'\ndevice = 'thermo.a'").await;
    let gateway = site.gateway.as_mut().unwrap();
    let (mut input, mut answers) =
        (gateway.stdin.take().unwrap(), BufReader::new(gateway.stdout.take().unwrap()).lines());
    let line = |count: i64| json!({"properties": {"count": count}});
    let lines =
        format!("{}\r\n\nnot JSON\n{}\n{}\n{}", line(1), line(2), "x".repeat(2 << 20), line(3));
    input.write_all(lines.as_bytes()).await.unwrap();
    drop(input);
    for expected in [r#""seq":1"#, "not valid JSON", r#""seq":2"#, "at most", r#""seq":3"#] {
        assert_mentions(&answers.next_line().await.unwrap().into(), expected);
    }
    site.drain().await;
    assert_eq!(site.history().await, [1, 2, 3]);
}

#[tokio::test]
async fn the_http_source_names_what_is_wrong() {
    let site = Site::start(On::Embedded).await;
    let deep = (0..70).fold(json!(1), |inner, _| json!([inner]));
    for (device, body, cause) in [
        ("a", json!({"temp": 1}), "neither properties nor events"),
        ("a%20b", json!({"properties": {}}), "use only letters"),
        ("a", json!({"records": [{"properties": {}}, 5]}), "records[1]"),
        ("a", json!({"properties": {"config": deep}}), "nested"),
        ("a", json!({"properties": {"note": "x".repeat(200_000)}}), "the limit is"),
    ] {
        let (status, answer) = site.door.post(device, body).await.unwrap();
        assert_eq!(status, 400);
        assert_mentions(&answer["error"], cause);
    }
    assert_eq!(site.status().await["queue"]["records"], 0);
}

async fn children_on_a_local_broker_report_and_obey_and_get_no_old_command(on: On) {
    let broker = Service::plain_mosquitto("log_type subscribe").unwrap();
    let mut site =
        Site::with(on, "", "", &format!("[[source]]\ntype = 'mqtt'\nurl = '{}'", broker.url)).await;
    until(true, async || broker.log().contains("event/offline")).await;
    let login = Login { client_id: "a".into(), username: "thermo.a".into(), ..Login::default() };
    let mut child = Device::connect(broker.address, &login).await.unwrap();
    assert!(child.subscribe(&login.topic("cmd/set")).await);
    // What the gateway has not committed stays with the broker.
    site.set_fault("hold-sync");
    child.report(json!({"properties": {"count": 1}})).await;
    child.report("not JSON").await;
    site.kill().await;
    site.set_fault("");
    site.boot().await;
    site.proxy.set(Link::Up);
    until(1, async || site.app.api.list(A, "events").await.len()).await;
    assert_eq!(site.app.api.values(A, "count").await[0], 1);

    site.app.api.desire(A, json!({"valve": "open"})).await;
    assert_eq!(child.command().await["desired"], json!({"valve": "open"}));
    child.report(json!({"properties": {"valve": "open"}})).await;
    until(json!(["confirmed"]), async || site.app.api.statuses(A).await).await;
    // By the gateway's clock the first has run out, as if the link had held it up.
    site.set_fault(&(HOUR_MS / 1_000).to_string());
    for (method, seconds) in [("unlock", 60), ("blink", 7_200)] {
        site.app
            .api
            .post(&format!("{A}/commands"), json!({"method": method, "ttlSeconds": seconds}))
            .await
            .expect(201);
    }
    let call = loop {
        match child.command().await {
            command if command["method"].is_string() => break command,
            _ => {}
        }
    };
    assert_eq!(call["method"], "blink");
    assert!(child.publish("cmd/reply", json!({"id": call["id"], "ok": true})).await);
    until(json!("confirmed"), async || site.app.api.statuses(A).await[2].clone()).await;
}

async fn modbus_registers_are_read_and_written(on: On) {
    let port = free_port();
    let register = |property: &str, rest: &str| {
        format!("[[source.register]]\nproperty = '{property}'\n{}\n", rest.replace(", ", "\n"))
    };
    let registers = [
        register("temp", "table = 'input', address = 0, format = 'i16', scale = 0.1"),
        register("hum", "address = 1, format = 'f32'"),
        register("count", "address = 3, format = 'u32', word-order = 'low-first'"),
        register(
            "target",
            "address = 5, format = 'i32', word-order = 'low-first', scale = 0.01, writable = true",
        ),
        register("limit", "address = 7, writable = true"),
        register("pump", "table = 'coil', address = 2, writable = true"),
        register("door", "table = 'discrete', address = 1"),
        register("absent", "address = 900"),
    ];
    let source = format!(
        "[[source]]\ntype = 'modbus'\ndevice = 'thermo.a'\naddress = '127.0.0.1:{port}'\nevery-seconds = 0.2\n{}",
        registers.concat()
    );
    let site = Site::with(on, "", "", &source).await;
    let mut model = thermostat();
    (model["properties"]["pump"], model["properties"]["door"]) =
        (json!({"type": "bool", "writable": true}), json!({"type": "bool"}));
    site.app.api.put("/products/thermo", model).await.expect(200);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/gateway/modbus_unit.py");
    let mut unit = Command::new("/usr/bin/python3")
        .arg(script)
        .arg(port.to_string())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut writes = BufReader::new(unit.stdout.take().unwrap()).lines();
    site.proxy.set(Link::Up);
    let read = json!({"temp": -25.3, "hum": 21.1, "count": 0x0002_0001, "target": 0.0, "limit": 0, "pump": false, "door": true});
    until(read, async || site.app.api.shadow(A).await["reported"].clone()).await;
    assert_mentions(&site.status().await["sources"]["thermo.a"], "absent: Illegal data address");

    site.app.api.desire(A, json!({"limit": 40_000, "pump": true, "target": -1.5})).await;
    for expected in ["7 [40000]", "2 [True]", "5 [65386, 65535]"] {
        assert_eq!(
            tokio::time::timeout(PATIENCE, writes.next_line()).await.unwrap().unwrap().unwrap(),
            expected
        );
    }
    until(json!(["confirmed"]), async || site.app.api.statuses(A).await).await;
    site.app.api.desire(A, json!({"limit": 70_000})).await;
    until(json!("failed"), async || site.app.api.statuses(A).await[1].clone()).await;
    assert_mentions(&site.app.api.list(A, "commands").await[0]["error"], "does not fit");
}

on_both_stacks!(
    children_on_a_local_broker_report_and_obey_and_get_no_old_command,
    modbus_registers_are_read_and_written
);
