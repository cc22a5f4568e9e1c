//! The gateway draining eight hours' backlog, beside a bare client that sends the same batches.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    process::Command,
    time::{Instant, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use muster_testbed::free_port;
use rumqttc::{Client, Event, MqttOptions, Packet, QoS};
use serde_json::{Value, json};

use crate::{
    Plan,
    load::{Login, PRODUCT},
    muster::Muster,
    process::{Server, wait_for},
};

const RECORDS: u64 = 8 * 3_600 * 20;
const BATCH: usize = 500;
const CHILD: &str = "child";

pub fn compare(plan: &Plan) -> Result<()> {
    println!(
        "\nGateway. {RECORDS} records of 256 bytes in batches of {BATCH}, timed until the server has committed the last.\n"
    );
    println!("round  bare client/s  gateway/s  peak MiB  ratio  queue MiB");
    plan.run_rounds("The gateway", "a bare client's rate", |round| {
        let peer_rate = bare_client(plan)?;
        let (rate, mib, queue_mib) = gateway(plan)?;
        let ratio = rate / peer_rate;
        println!("{round:5}  {peer_rate:13.0}  {rate:9.0}  {mib:8}  {ratio:5.2}  {queue_mib:9}");
        Ok((ratio, mib))
    })
}

/// Also gives its port, and the gateway's login.
fn server(plan: &Plan) -> Result<(Muster, u16, Login)> {
    let port = free_port();
    let muster = Muster::start_empty(plan, &[("MUSTER_MQTT", &port.to_string())])?;
    let login = muster.add_device(json!({"name": "gw", "gateway": true}))?;
    muster.add_device(json!({"name": CHILD, "via": format!("{PRODUCT}.gw")}))?;
    Ok((muster, port, login))
}

fn reports() -> Result<impl Iterator<Item = Value>> {
    let first_ms = UNIX_EPOCH.elapsed()?.as_millis() as u64 - 50 * RECORDS;
    Ok((0..RECORDS).map(move |number| json!({"timestamp": first_ms + 50 * number, "properties": {"temperature": 18.5 + (number % 9) as f64, "note": format!("{number:0185}")}})))
}

fn bare_client(plan: &Plan) -> Result<f64> {
    let (muster, port, Login { name, password }) = server(plan)?;
    let mut records = reports()?.zip(1_u64..).map(|(mut record, seq)| {
        (record["productKey"], record["deviceId"], record["generation"], record["seq"]) =
            (PRODUCT.into(), CHILD.into(), "g0123456789ab-0".into(), seq.into());
        (record["receivedAt"], record["timeQuality"], record["replayed"]) =
            (record["timestamp"].clone(), "source".into(), true.into());
        record
    });
    let batches = Vec::from_iter(
        (0..RECORDS)
            .step_by(BATCH)
            .map(|_| json!({"records": Vec::from_iter(records.by_ref().take(BATCH))}).to_string()),
    );
    let mut options = MqttOptions::new("bare", "127.0.0.1", port);
    options
        .set_credentials(format!("{PRODUCT}.{name}"), password)
        .set_max_packet_size(1 << 20, 1 << 20);
    let (client, mut connection) = Client::new(options, batches.len());
    let started = Instant::now();
    let mut unacknowledged = batches.len();
    for batch in batches {
        client.publish(
            format!("iot/{PRODUCT}/{name}/data/report"),
            QoS::AtLeastOnce,
            false,
            batch,
        )?;
    }
    while unacknowledged > 0 {
        unacknowledged -= usize::from(matches!(
            connection.iter().next().context("the connection ended")??,
            Event::Incoming(Packet::PubAck(_))
        ));
    }
    ensure!(
        muster.metric("muster_journal_position")? == RECORDS,
        "the server lacks some of the bare client's records"
    );
    Ok(RECORDS as f64 / started.elapsed().as_secs_f64())
}

/// The rate from its start, its peak memory in filling or draining, and the size of the full queue.
fn gateway(plan: &Plan) -> Result<(f64, u64, u64)> {
    let ((muster, port, Login { name, password }), folder) =
        (server(plan)?, tempfile::tempdir_in(&plan.folder)?);
    let [settings, lines] = ["gateway.toml", "lines"].map(|name| folder.path().join(name));
    let command = |word: &str, port: u16| -> Result<Command> {
        let server = format!(
            "url = 'mqtt://127.0.0.1:{port}'\nusername = '{PRODUCT}.{name}'\npassword = '{password}'"
        );
        fs::write(
            &settings,
            format!(
                "data = 'queue'\n[server]\n{server}\n[[source]]\ntype = 'stdin'\ndevice = '{PRODUCT}.{CHILD}'\n"
            ),
        )?;
        let mut command = Command::new(plan.muster.with_file_name("muster-gateway"));
        command
            .arg(word)
            .arg("--config")
            .arg(&settings)
            .stdin(File::open("/dev/null")?)
            .stderr(File::create(folder.path().join("log"))?);
        Ok(command)
    };
    let mut file = BufWriter::new(File::create(&lines)?);
    reports()?.try_for_each(|report| writeln!(file, "{report}"))?;
    file.flush()?;

    let nobody = free_port();
    let mut status = command("status", nobody)?;
    status.arg("--json");
    let filling = Server::spawn(command("run", nobody)?.stdin(File::open(&lines)?))?;
    // `status` opens the queue itself if no gateway runs, and would then be in the way.
    wait_for("the queue", || Ok(folder.path().join("queue/queue.db").exists()))?;
    wait_for("the queue", || {
        Ok(serde_json::from_slice::<Value>(&status.output()?.stdout)?["queue"]["records"]
            == RECORDS)
    })?;
    let (filling_mib, queue_mib) =
        (filling.peak_mib()?, fs::metadata(folder.path().join("queue/queue.db"))?.len() >> 20);
    drop(filling);

    let started = Instant::now();
    let draining = Server::spawn(&mut command("run", port)?)?;
    wait_for("the drain", || Ok(muster.metric("muster_journal_position")? == RECORDS))?;
    Ok((
        RECORDS as f64 / started.elapsed().as_secs_f64(),
        draining.peak_mib()?.max(filling_mib),
        queue_mib,
    ))
}
