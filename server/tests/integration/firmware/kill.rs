//! The real binary, killed in mid-wave again and again. The devices themselves count how many are updating.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use muster_testbed::free_port;
use tempfile::TempDir;
use tokio::{sync::Semaphore, task::JoinSet};

use super::*;

const DEVICES: usize = 24;
const AT_ONCE: usize = 3;

on_both_stacks!(sigkill_in_mid_wave_loses_no_state_and_breaks_no_limit);

#[derive(Default)]
struct Register {
    /// In order, each device with the id of each offer that it had.
    offers: Vec<(String, Json)>,
    updating: usize,
    most_updating: usize,
}

/// Takes a permit to finish its update, so that the test decides when that happens.
async fn play(
    broker: SocketAddr,
    login: Login,
    register: Arc<Mutex<Register>>,
    permits: Arc<Semaphore>,
) {
    let mut version = "1";
    loop {
        let session = async {
            let mut link = Device::connect(broker, &login).await?;
            link.try_subscribe(&login.topic("ota/offer")).await?;
            loop {
                link.publish("ota/status", json!({"version": version})).await.then_some(())?;
                // Behind an external broker, a restarted server knows a device to be online once it speaks.
                let Ok(offer) =
                    tokio::time::timeout(Duration::from_secs(1), link.try_next_on("ota/offer"))
                        .await
                else {
                    continue;
                };
                let id = offer?["id"].clone();
                let offer = (login.username.clone(), id.clone());
                if register.lock().unwrap().offers.contains(&offer) {
                    continue;
                }
                let begin = |register: &mut Register| {
                    register.offers.push(offer);
                    register.updating += 1;
                    register.most_updating = register.most_updating.max(register.updating);
                };
                begin(&mut register.lock().unwrap());
                link.publish(
                    "ota/status",
                    json!({"id": id, "state": "downloading", "percent": 40}),
                )
                .await;
                permits.acquire().await.unwrap().forget();
                register.lock().unwrap().updating -= 1;
                version = "2";
            }
        };
        let _: Option<()> = session.await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn sigkill_in_mid_wave_loses_no_state_and_breaks_no_limit(on: On) {
    let (folder, stack) = (TempDir::new().unwrap(), on.services());
    let key = Process::create_key_on(folder.path(), stack.as_ref()).await;
    let mut serve = muster(&["serve", "--http", "0"], folder.path());
    match &stack {
        Some(stack) => serve.envs(stack.variables()),
        None => serve.args(["--mqtt", &free_port().to_string()]),
    };
    let mut server = Process::start(serve.stderr(std::process::Stdio::null()), &key).await;
    server.api.until_ready().await;
    server.api.post("/products", thermostat()).await.expect(201);
    server.api.upload("version=2", image(2, 10)).await.expect(201);
    let broker = stack.as_ref().map_or(server.mqtt, |stack| stack.mosquitto.address);
    let (register, permits, mut devices) =
        (Arc::<Mutex<Register>>::default(), Arc::new(Semaphore::new(0)), JoinSet::new());
    for name in (0..DEVICES).map(|number| format!("u{number}")) {
        let login =
            server.api.post("/products/thermo/devices", json!({"name": name})).await.expect(201);
        devices.spawn(play(broker, login.into(), register.clone(), permits.clone()));
        server.api.until_running(&name, "1").await;
    }
    // With a lower quorum, a wave need not wait for a device that a restarted server has yet to hear.
    server
        .api
        .roll_out("2", json!({"waves": [6, 8], "atOnce": AT_ONCE, "quorumPercent": 100}))
        .await;
    let waves =
        BTreeMap::from_iter(server.api.updates(1).await.iter().map(|update| {
            (update["device"].as_str().unwrap().to_owned(), update["wave"].as_i64())
        }));
    let count = async |api: &Api, state: &str| {
        api.updates(1).await.iter().filter(|update| update["state"] == state).count()
    };
    let mut finished = 0;
    for (while_up, while_down) in [(1, 2), (3, 1), (4, 3), (2, 0)] {
        until((finished, AT_ONCE), async || {
            (count(&server.api, "succeeded").await, count(&server.api, "downloading").await)
        })
        .await;
        let before = server.api.updates(1).await;
        // These are heard of just as the server dies, or not at all.
        permits.add_permits(while_up);
        until(true, async || permits.available_permits() == 0).await;
        server.child.kill().await.unwrap();
        permits.add_permits(while_down);
        finished += while_up + while_down;
        server = Process::start(&mut serve, &key).await;
        // An external broker repeats the last statuses, so a device may pass through its old version again.
        until(None, async || {
            let mut pairs = before.iter().zip(server.api.updates(1).await);
            pairs.find(|(before, after)| {
                let has_succeeded =
                    after["state"] == "succeeded" && before["offeredAt"] == after["offeredAt"];
                before["state"] != "waiting" && *before != after && !has_succeeded
            })
        })
        .await;
    }
    permits.add_permits(DEVICES);
    server.api.until_state(1, "finished").await;

    assert_eq!(count(&server.api, "succeeded").await, DEVICES);
    let Register { offers, most_updating, .. } = &*register.lock().unwrap();
    assert_eq!((offers.len(), *most_updating), (DEVICES, AT_ONCE));
    assert!(offers.is_sorted_by_key(|(device, _)| waves[device]), "a wave began early: {offers:?}");
}
