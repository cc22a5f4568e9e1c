//! A fleet as load for a server: its devices are made through the API, and report over MQTT.

use std::{io::Write, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanCount;
use muster_model::{
    DeviceAddress, Page, limits,
    simulation::{SimulatedDevices, SinkKind, TwinLogin},
    thing::ThingModel,
};
use muster_simulator::{
    Process, Progress,
    processes::Fleet,
    sinks::{Endpoint, MqttSink},
};
use reqwest::Method;

use super::Request;
use crate::client::Api;

/// Mosquitto takes its time over thousands of new accounts.
const ACCOUNTS_GRACE: Duration = Duration::from_secs(600);

pub async fn generate(request: &Request, product: &str, out: &mut impl Write) -> Result<()> {
    ensure!(request.process_type == Fleet::NAME, "only a fleet runs against a server: give --out");
    DeviceAddress::new(product, "any")?;
    let (api, endpoint) =
        (Api::new(&request.url, request.key.as_deref().unwrap_or_default()), endpoint(request)?);
    let model: ThingModel =
        api.send(api.request(Method::GET, &format!("/products/{product}"))).await?.json().await?;
    ensure!(!model.properties.is_empty(), "the product {product} has no properties to report");
    // Before anything is made on the server.
    let setup = request.setup(SinkKind::Mqtt, Vec::new())?;
    let has_outage = Fleet::faults(&setup)?.gateway_outage.is_some();
    let endpoint = endpoint.updating(Fleet::firmware(&setup.settings)?);
    request.prepare(SinkKind::Mqtt, vec![model.clone()]).await?;
    rlimit::increase_nofile_limit(u64::MAX)?;

    let (path, twins) = (format!("/simulations/{}", request.id()), request.twins);
    let wanted = SimulatedDevices {
        product: product.into(),
        twins,
        gateways: has_outage || twins > limits::SIMULATED_CONNECTIONS,
    };
    let logins: Page<TwinLogin> = api
        .send(api.request(Method::POST, &format!("{path}/devices")).json(&wanted))
        .await?
        .json()
        .await?;
    let (prepared, progress) =
        (request.prepare(SinkKind::Mqtt, vec![model]).await?, Arc::<Progress>::default());
    let connections = HumanCount(logins.items.len() as u64);
    let sink = MqttSink::new(endpoint, logins.items, prepared.plan.clone(), progress.clone());
    let (ran, seconds) = request.watch(prepared, Box::new(sink), &progress).await;

    let figures = progress.figures();
    let (stored, rate) = (
        HumanCount(figures.records.stored),
        HumanCount((figures.records.stored as f64 / seconds) as u64),
    );
    let said = writeln!(
        out,
        "{stored} records stored in {seconds:.2} s, {rate} a second, over {connections} connections"
    );
    if request.keep {
        eprintln!("muster: its devices stay until DELETE /api/v1{path}");
    } else {
        api.send(api.request(Method::DELETE, &path))
            .await
            .with_context(|| format!("its devices are still there: DELETE /api/v1{path}"))?;
    }
    said?;
    let refused = figures.records.refused;
    ensure!(
        refused == 0,
        "{refused} records were refused: {}",
        figures.last_fault.unwrap_or_default()
    );
    ran
}

fn endpoint(request: &Request) -> Result<Endpoint> {
    let host = request
        .broker
        .as_ref()
        .unwrap_or(&request.url)
        .host_str()
        .context("--broker has no host")?;
    let mut endpoint = match request.broker.as_ref().map(|url| (url.scheme(), url.port())) {
        None => Endpoint::plain(host, 1883),
        Some(("mqtt", port)) => Endpoint::plain(host, port.unwrap_or(1883)),
        Some(("mqtts", port)) => Endpoint::plain(host, port.unwrap_or(8883)).secured(None),
        Some(_) => bail!("--broker must be like mqtt://HOST:PORT, or mqtts://"),
    };
    endpoint.grace = ACCOUNTS_GRACE;
    endpoint.records_in_flight = limits::SIMULATED_CONNECTIONS as u32;
    Ok(endpoint)
}
