//! Many devices downloading one image at once, beside Node-RED serving it as a static file.

use std::{
    fs,
    io::Read,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use muster_testbed::{Service, free_port};
use rumqttc::{Client, Connection, Event, MqttOptions, Packet, QoS};
use serde_json::{Value, json};

use crate::{
    Plan,
    load::{Login, PRODUCT},
    muster::Muster,
    process::{Server, wait_for},
};

const DEVICES: usize = 200;
const IMAGE_BYTES: usize = 100_000_000;
/// Every download is left unread this long, which fills each buffer on the way, as slow devices would.
const STALL: Duration = Duration::from_secs(2);

struct Figures {
    mb_per_second: f64,
    added_mib: u64,
}

pub fn compare(plan: &Plan) -> Result<()> {
    println!("\n{DEVICES} downloads of {} MB at once.\n", IMAGE_BYTES / 1_000_000);
    println!("round  MB/s  added MiB  from S3, MB/s  added MiB  Node-RED, MB/s  added MiB  ratio");
    let image = String::from_iter((0..IMAGE_BYTES / 10).map(|number| format!("{number:010}")));
    plan.run_rounds("Downloads", "Node-RED", |round| {
        let local = muster(plan, &image, "")?;
        let store = Service::s3()?;
        let from_s3 = muster(plan, &image, &store.url)?;
        drop(store);
        let peer = node_red(plan, &image)?;
        let ratio = local.mb_per_second / peer.mb_per_second;
        println!(
            "{round:5}  {:4.0}  {:9}  {:13.0}  {:9}  {:14.0}  {:9}  {ratio:5.2}",
            local.mb_per_second,
            local.added_mib,
            from_s3.mb_per_second,
            from_s3.added_mib,
            peer.mb_per_second,
            peer.added_mib
        );
        Ok((ratio, local.added_mib.max(from_s3.added_mib)))
    })
}

fn muster(plan: &Plan, image: &str, s3_url: &str) -> Result<Figures> {
    let port = free_port();
    let mut muster = Muster::start_empty(
        plan,
        &[("MUSTER_MQTT", &port.to_string()), ("MUSTER_S3_URL", s3_url)],
    )?;
    muster.upload(&format!("/firmware?product={PRODUCT}&version=2"), image.into())?;
    // So that no memory is left over from the upload, and the image must be fetched from the bucket.
    muster.restart()?;
    let connect =
        |number| connect(port, muster.add_device(json!({"name": format!("dev-{number}")}))?);
    let mut devices = (0..DEVICES).map(connect).collect::<Result<Vec<_>>>()?;
    let before_mib = muster.server.begin_measuring()?;
    muster.post(
        "/rollouts",
        json!({"product": PRODUCT, "version": "2", "plan": {"waves": [], "atOnce": DEVICES}}),
    )?;
    let links = devices
        .iter_mut()
        .map(|(_, connection)| link_of(connection))
        .collect::<Result<Vec<_>>>()?;
    download(&muster.server, before_mib, &links, image)
}

fn connect(port: u16, Login { name, password }: Login) -> Result<(Client, Connection)> {
    let username = format!("{PRODUCT}.{name}");
    let mut options = MqttOptions::new(&username, "127.0.0.1", port);
    options.set_credentials(username, password).set_keep_alive(Duration::from_secs(600));
    let (client, mut connection) = Client::new(options, 4);
    client.subscribe(format!("iot/{PRODUCT}/{name}/ota/offer"), QoS::AtLeastOnce)?;
    client.publish(
        format!("iot/{PRODUCT}/{name}/ota/status"),
        QoS::AtLeastOnce,
        false,
        r#"{"version": "1"}"#,
    )?;
    while !matches!(next(&mut connection)?, Event::Incoming(Packet::PubAck(_))) {}
    Ok((client, connection))
}

fn next(connection: &mut Connection) -> Result<Event> {
    Ok(connection
        .recv_timeout(Duration::from_secs(60))
        .map_err(|_| anyhow!("Muster sends nothing"))??)
}

fn link_of(connection: &mut Connection) -> Result<String> {
    loop {
        if let Event::Incoming(Packet::Publish(offer)) = next(connection)? {
            let offer: Value = serde_json::from_slice(&offer.payload)?;
            return Ok(offer["url"].as_str().context("the offer has no link")?.into());
        }
    }
}

fn node_red(plan: &Plan, image: &str) -> Result<Figures> {
    let (folder, port) = (tempfile::tempdir_in(&plan.folder)?, free_port());
    let settings = json!({
        "uiHost": "127.0.0.1", "uiPort": port, "httpAdminRoot": false, "telemetry": {"enabled": false}, "httpStatic": folder.path(),
    });
    fs::write(folder.path().join("image.bin"), image)?;
    fs::write(folder.path().join("settings.js"), format!("module.exports = {settings};"))?;
    let (server, link) =
        (Server::node_red(folder.path(), port)?, format!("http://127.0.0.1:{port}/image.bin"));
    wait_for("Node-RED", || Ok(ureq::head(&link).config().proxy(None).build().call().is_ok()))?;
    download(&server, server.begin_measuring()?, &vec![link; DEVICES], image)
}

fn download(server: &Server, before_mib: u64, links: &[String], image: &str) -> Result<Figures> {
    let open = |link: &String| Ok(ureq::get(link).config().proxy(None).build().call()?.into_body());
    let bodies = links.iter().map(open).collect::<Result<Vec<_>>>()?;
    thread::sleep(STALL);
    let started = Instant::now();
    thread::scope(|scope| {
        let readers = Vec::from_iter(
            bodies.into_iter().map(|body| scope.spawn(|| check(body, image.as_bytes()))),
        );
        readers
            .into_iter()
            .try_for_each(|reader| reader.join().map_err(|_| anyhow!("a reader has panicked"))?)
    })?;
    let mb_per_second = (links.len() * image.len()) as f64 / 1e6 / started.elapsed().as_secs_f64();
    Ok(Figures { mb_per_second, added_mib: server.peak_mib()?.saturating_sub(before_mib) })
}

fn check(body: ureq::Body, mut left: &[u8]) -> Result<()> {
    let (mut reader, mut block) = (body.into_reader(), vec![0; 1 << 16]);
    while let length @ 1.. = reader.read(&mut block)? {
        left = left.strip_prefix(&block[..length]).context("a download differs from the image")?;
    }
    ensure!(left.is_empty(), "a download was cut short");
    Ok(())
}
