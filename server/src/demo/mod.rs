//! `--demo`: a small fleet whose devices are MQTT clients like any other.

mod client;
mod fleet;
mod gateway;

use std::{fs, net::SocketAddr, path::Path};

use anyhow::{Result, ensure};
use muster_model::{
    DeviceAddress, ProblemKind,
    fleet::NewDevice,
    people::{NewUser, Role},
    time::DAY_MS,
};
use muster_platform::{Actor, Platform};
use rand::distr::{Alphanumeric, SampleString};
use rumqttc::MqttOptions;
use tokio_util::sync::CancellationToken;

use self::fleet::CHILD;

const USERNAME: &str = "demo";

/// A demo takes only a folder with no fleet and no users, and marks it so that no real server does.
pub async fn keep_apart(platform: &Platform, folder: &Path, is_demo: bool) -> Result<()> {
    let (marker, name) = (folder.join("DEMO"), folder.display());
    if marker.exists() {
        ensure!(is_demo, "{name} holds a demo: add --demo, or choose another folder");
    } else if is_demo {
        let is_unused = platform.overview(&Actor::local(USERNAME)).await?.products == 0
            && platform.people.needs_setup().await?;
        ensure!(
            is_unused,
            "{name} holds real data, which a demo must not mix with: leave out --data"
        );
        fs::write(marker, "")?;
    }
    Ok(())
}

/// Returns the demo's username and password.
pub async fn start(
    platform: &Platform,
    broker: SocketAddr,
    stopping: &CancellationToken,
) -> Result<(String, String)> {
    let actor = Actor::local(USERNAME);
    for model in fleet::products()? {
        if platform.product(&actor, &model.key).await.is_err() {
            platform.create_product(&actor, model).await?;
        }
    }
    let (is_new, mut enrolled) = (platform.dashboards(&actor).await?.is_empty(), Vec::new());
    for member in fleet::MEMBERS {
        let address = DeviceAddress::new(member.kind.product_key(), member.name)?;
        enrolled.push((
            enrol(platform, &actor, &address, member.device(), broker).await?,
            address,
            member,
        ));
    }
    // Before any device reports, so that the day which they catch up on leaves historical alerts.
    if is_new {
        for rule in serde_json::from_str::<Vec<_>>(include_str!("rules.json"))? {
            platform.create_rule(&actor, rule).await?;
        }
    }
    for (options, address, member) in enrolled {
        let last_report_ms = platform.shadow(&actor, &address).await?.timestamp;
        let since_ms = last_report_ms.unwrap_or(0).max(platform.clock.now_ms() - DAY_MS);
        let running = client::run(member, address, options, platform.clock.clone(), since_ms);
        tokio::spawn(stopping.clone().run_until_cancelled_owned(running));
    }
    start_gateway(platform, &actor, broker, stopping).await?;
    if is_new {
        for dashboard in serde_json::from_str::<Vec<_>>(include_str!("dashboards.json"))? {
            platform.create_dashboard(&actor, dashboard).await?;
        }
    }
    let password = match platform.people.reset_password(&actor, USERNAME).await {
        Err(problem) if problem.kind == ProblemKind::NotFound => {
            let password = Alphanumeric.sample_string(&mut rand::rng(), 20);
            platform
                .people
                .create_user(
                    &actor,
                    NewUser {
                        username: USERNAME.into(),
                        password: password.clone(),
                        role: Role::Admin,
                        groups: None,
                    },
                )
                .await?;
            password
        }
        reset => reset?,
    };
    Ok((USERNAME.into(), password))
}

async fn start_gateway(
    platform: &Platform,
    actor: &Actor,
    broker: SocketAddr,
    stopping: &CancellationToken,
) -> Result<()> {
    let (address, child) = (
        DeviceAddress::new("site", "gateway-01")?,
        DeviceAddress::new(CHILD.kind.product_key(), CHILD.name)?,
    );
    let new = NewDevice {
        name: address.name().into(),
        label: Some("Orchard gateway".into()),
        gateway: Some(true),
        ..CHILD.device()
    };
    let options = enrol(platform, actor, &address, new, broker).await?;
    enrol(
        platform,
        actor,
        &child,
        NewDevice { via: Some(address.clone()), ..CHILD.device() },
        broker,
    )
    .await?;
    let since_ms = platform.device(actor, &address).await?.last_seen.unwrap_or(0);
    let running = gateway::run(options, address, platform.clock.clone(), since_ms);
    tokio::spawn(stopping.clone().run_until_cancelled_owned(running));
    Ok(())
}

/// Returns how the device connects.
async fn enrol(
    platform: &Platform,
    actor: &Actor,
    address: &DeviceAddress,
    new: NewDevice,
    broker: SocketAddr,
) -> Result<MqttOptions> {
    let issued = match platform.device(actor, address).await {
        Ok(_) => platform.rotate_credentials(actor, address).await?,
        Err(_) => platform.create_device(actor, address.product_key(), new).await?,
    };
    let mut options = MqttOptions::new(&issued.username, broker.ip().to_string(), broker.port());
    options
        .set_credentials(&issued.username, &issued.password)
        .set_max_packet_size(1 << 20, 1 << 20);
    Ok(options)
}
