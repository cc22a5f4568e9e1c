//! Firmware updates, and the devices that their tests play.

mod downloads;
mod example;
mod gateway;
mod halts;
mod images;
mod kill;
mod rollouts;
mod s3;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Method;

use crate::harness::*;

/// A device that says only what its test tells it to.
pub struct Puppet {
    pub login: Login,
    pub link: Device,
    pub offer: Json,
}

/// Devices named `u0`, `u1` and so on, that are connected and run version 1.
pub struct Fleet(pub Vec<Puppet>);

pub fn image(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    StdRng::seed_from_u64(seed).fill(&mut bytes[..]);
    bytes
}

/// The thermostat, with the images 1 and 2 and no device.
async fn furnished(on: On) -> TestApp {
    let (app, _) = on.with_device().await;
    app.api.delete(D1).await.expect(204);
    for version in 1..=2 {
        app.api.upload(&format!("version={version}"), image(version, 100_000)).await.expect(201);
    }
    app
}

impl Api {
    pub async fn upload(&self, query: &str, image: Vec<u8>) -> Reply {
        Reply::to(
            self.request(Method::POST, &format!("/firmware?product=thermo&{query}")).body(image),
        )
        .await
    }

    /// With no soak and one wave, unless `plan` says otherwise.
    pub async fn roll_out(&self, version: &str, plan: Json) -> Json {
        let mut whole = json!({"waves": [], "soakSeconds": 0});
        whole.as_object_mut().unwrap().extend(plan.as_object().unwrap().clone());
        self.post("/rollouts", json!({"product": "thermo", "version": version, "plan": whole}))
            .await
            .expect(201)
    }

    pub async fn rollout(&self, id: i64) -> Json {
        self.get(&format!("/rollouts/{id}")).await.expect(200)
    }

    pub async fn control(&self, id: i64, what: &str) -> Reply {
        self.post(&format!("/rollouts/{id}/{what}"), Json::Null).await
    }

    pub async fn until_state(&self, id: i64, state: &str) -> Json {
        until(state, async || self.rollout(id).await["state"].clone()).await;
        self.rollout(id).await
    }

    pub async fn until_reason(&self, id: i64, part: &str) {
        until(true, async || {
            self.rollout(id).await["reason"].as_str().is_some_and(|reason| reason.contains(part))
        })
        .await;
    }

    /// In the order in which they are updated.
    pub async fn updates(&self, id: i64) -> Vec<Json> {
        self.list(&format!("/rollouts/{id}"), "devices?limit=1000").await
    }

    pub async fn until_states(&self, id: i64, states: &[&str]) {
        until(states, async || {
            Vec::from_iter(self.updates(id).await.iter().map(|update| update["state"].clone()))
        })
        .await;
    }

    /// Waits until the device's newest update is in `state`.
    pub async fn until_update(&self, name: &str, state: &str) -> Json {
        let newest = async || {
            self.get(&format!("/products/thermo/devices/{name}/updates")).await.expect(200)["items"]
                [0]
            .clone()
        };
        until(state, async || newest().await["state"].clone()).await;
        newest().await
    }

    pub async fn until_running(&self, name: &str, version: &str) {
        let path = format!("/products/thermo/devices/{name}/firmware");
        until(version, async || self.get(&path).await.expect(200)["version"].clone()).await;
    }
}

impl Puppet {
    pub async fn connect(app: &TestApp, login: Login, version: &str) -> Self {
        let mut puppet = Self { link: app.connect(&login).await, login, offer: Json::Null };
        puppet.say(json!({"version": version})).await;
        puppet
    }

    pub async fn say(&mut self, status: Json) {
        assert!(self.link.publish("ota/status", status).await);
    }

    pub async fn reach(&mut self, state: &str) {
        self.say(json!({"id": self.offer["id"], "state": state})).await;
    }

    /// Passes over repeats of the last one.
    pub async fn next_offer(&mut self) -> Json {
        loop {
            let offer = self.link.next_on("ota/offer").await;
            if (&offer["id"], &offer["cancel"]) != (&self.offer["id"], &self.offer["cancel"]) {
                self.offer = offer.clone();
                return offer;
            }
        }
    }

    /// Each takes the next offer.
    pub async fn succeed(&mut self) {
        let offer = self.next_offer().await;
        self.reach("installing").await;
        self.say(json!({"version": offer["version"]})).await;
    }

    pub async fn fail(&mut self, reason: &str) {
        let offer = self.next_offer().await;
        self.say(json!({"id": offer["id"], "state": "failed", "reason": reason})).await;
    }
}

impl Fleet {
    pub async fn of(app: &TestApp, count: usize) -> Self {
        let mut puppets = Vec::new();
        for name in (0..count).map(|number| format!("u{number}")) {
            puppets
                .push(Puppet::connect(app, app.add_device(json!({"name": name})).await, "1").await);
            app.api.until_running(&name, "1").await;
        }
        Self(puppets)
    }

    /// Starts a rollout of version 2, and puts the devices in its order.
    pub async fn roll_out(&mut self, app: &TestApp, plan: Json) -> Json {
        let rollout = app.api.roll_out("2", plan).await;
        let order = app.api.updates(rollout["id"].as_i64().unwrap()).await;
        self.0.sort_by_key(|puppet| {
            order.iter().position(|update| update["device"] == puppet.login.username)
        });
        rollout
    }
}
