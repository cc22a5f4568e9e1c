//! `--demo`: a small run of the `fleet` process, whose devices are MQTT clients like any other.

mod fleet;
mod gateway;

use std::{convert::Infallible, fs, net::SocketAddr, path::Path};

use anyhow::{Result, ensure};
use futures_util::stream;
use muster_integrations::Integrations;
use muster_model::{
    DeviceAddress, ProblemKind,
    firmware::NewFirmware,
    fleet::NewDevice,
    people::{NewUser, Role},
    simulation::TwinLogin,
    time::{DAY_MS, HOUR_MS},
};
use muster_platform::{Actor, Platform};
use muster_simulator::Workers;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::fleet::{CHILD, DEAD, LIVING, Member, Team};
use crate::server::endpoint_at;

const USERNAME: &str = "demo";
const REPORT_SECONDS: u32 = 5;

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
    integrations: &Integrations,
    broker: SocketAddr,
    stopping: &CancellationToken,
) -> Result<(String, String)> {
    let actor = Actor::local(USERNAME);
    for model in fleet::products()? {
        if platform.product(&actor, &model.key).await.is_err() {
            platform.create_product(&actor, model).await?;
        }
    }
    let (is_new, workers) = (platform.dashboards(&actor).await?.is_empty(), Workers::new(1)?);
    let (living, living_since_ms) = muster(platform, &actor, &LIVING, broker, &workers).await?;
    let (dead, dead_since_ms) = muster(platform, &actor, &[DEAD], broker, &workers).await?;
    // Before any device reports, so that the day which they catch up on leaves historical alerts.
    if is_new {
        for rule in serde_json::from_str::<Vec<_>>(include_str!("rules.json"))? {
            platform.create_rule(&actor, rule).await?;
        }
    }
    let (clock, now_ms) = (platform.clock.clone(), platform.clock.now_ms());
    let died_ms = now_ms - 2 * HOUR_MS;
    if is_new {
        // A sensor's usual last word, which shows what a refusal looks like.
        let last_word = json!({"timestamp": died_ms, "properties": {"temperature": -127}});
        let reporter = platform.reporter_for(&actor, &dead.logins[0].username).await?;
        platform.report(&reporter, last_word.to_string().into()).await?;
    }
    let running = async move {
        tokio::try_join!(
            dead.catch_up(dead_since_ms, died_ms, &clock),
            living.catch_up(living_since_ms, now_ms, &clock)
        )?;
        let now_ms = clock.now_ms();
        living.run(fleet::setup(now_ms, now_ms + 366 * DAY_MS, REPORT_SECONDS, &clock)?).await
    };
    spawn(stopping, running);
    start_gateway(platform, &actor, broker, stopping).await?;
    if is_new {
        for dashboard in serde_json::from_str::<Vec<_>>(include_str!("dashboards.json"))? {
            platform.create_dashboard(&actor, dashboard).await?;
        }
    }
    if is_new {
        publish_images(platform, &actor).await?;
        let file = include_bytes!("consumer.json");
        let consumer = integrations.import_consumer(&actor, file, None).await?.name;
        for endpoint in integrations.endpoints(&actor, &consumer).await? {
            integrations.publish(&actor, &consumer, &endpoint.draft.name, None).await?;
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

/// The version that the devices run, and one to roll out.
async fn publish_images(platform: &Platform, actor: &Actor) -> Result<()> {
    for version in ["1.0.0", "1.1.0"] {
        let new = NewFirmware {
            product: LIVING[0].product_key.into(),
            version: version.into(),
            notes: Some("Filler, for the simulated devices.".into()),
            ..NewFirmware::default()
        };
        let image = stream::iter([Ok::<_, Infallible>(version.repeat(100_000).into())]);
        platform.publish_firmware(actor, new, None, image).await?;
    }
    Ok(())
}

async fn start_gateway(
    platform: &Platform,
    actor: &Actor,
    broker: SocketAddr,
    stopping: &CancellationToken,
) -> Result<()> {
    let (address, child) = (
        DeviceAddress::new("site", "gateway-01")?,
        DeviceAddress::new(CHILD.product_key, CHILD.name)?,
    );
    let new = NewDevice {
        name: address.name().into(),
        label: Some("Orchard gateway".into()),
        gateway: Some(true),
        ..CHILD.device()
    };
    let login = enrol(platform, actor, &address, new).await?;
    enrol(platform, actor, &child, NewDevice { via: Some(address.clone()), ..CHILD.device() })
        .await?;
    let since_ms = platform.device(actor, &address).await?.last_seen.unwrap_or(0);
    spawn(stopping, gateway::run(login, broker, platform.clock.clone(), since_ms));
    Ok(())
}

fn spawn(stopping: &CancellationToken, running: impl Future<Output = Result<()>> + Send + 'static) {
    let running = stopping.clone().run_until_cancelled_owned(running);
    tokio::spawn(async {
        if let Some(Err(reason)) = running.await {
            tracing::error!(%reason, "the demo's devices have stopped");
        }
    });
}

/// With the time of their last report, or of a day ago.
async fn muster(
    platform: &Platform,
    actor: &Actor,
    members: &[Member],
    broker: SocketAddr,
    workers: &Workers,
) -> Result<(Team, i64)> {
    let (mut logins, mut since_ms) = (Vec::new(), platform.clock.now_ms() - DAY_MS);
    for member in members {
        let address = DeviceAddress::new(member.product_key, member.name)?;
        logins.push(enrol(platform, actor, &address, member.device()).await?);
        since_ms = since_ms.max(platform.shadow(actor, &address).await?.timestamp.unwrap_or(0));
    }
    let (twins, broker) = (members.iter().map(Member::twin).collect(), endpoint_at(broker));
    Ok((Team { twins, logins, broker, workers: workers.clone() }, since_ms))
}

async fn enrol(
    platform: &Platform,
    actor: &Actor,
    address: &DeviceAddress,
    new: NewDevice,
) -> Result<TwinLogin> {
    let issued = match platform.device(actor, address).await {
        Ok(_) => platform.rotate_credentials(actor, address).await?,
        Err(_) => platform.create_device(actor, address.product_key(), new).await?,
    };
    platform.mark_simulated(actor, address, fleet::MARK).await?;
    Ok(TwinLogin {
        username: address.clone(),
        password: issued.password,
        secret: None,
        devices: vec![address.clone()],
    })
}
