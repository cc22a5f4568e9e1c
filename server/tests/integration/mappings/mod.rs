//! Devices with topics and payloads of their own.

mod broker;
mod own;
mod presets;

use rmqtt_codec::types::QoS;

use crate::harness::*;

/// A mapping, and the way in for its devices.
struct Site {
    app: TestApp,
    path: String,
    login: Login,
}

impl Site {
    async fn with_preset(on: On, preset: &str) -> Self {
        Self::on(on.start().await, json!({"preset": preset})).await
    }

    async fn on(mut app: TestApp, mapping: Json) -> Self {
        use_mappings_port(&mut app);
        let (path, login) = add(&app.api, mapping).await;
        Self { app, path, login }
    }

    async fn restart(self) -> Self {
        let mut app = self.app.restart().await;
        use_mappings_port(&mut app);
        Self { app, ..self }
    }

    async fn connect(&self, client_id: &str, will: Option<[&str; 2]>, filter: &str) -> Device {
        let will = will.map(|[topic, payload]| (topic.into(), payload.into()));
        let login = Login { client_id: client_id.into(), will, ..self.login.clone() };
        let mut device = self.app.try_connect(&login).await.unwrap();
        assert!(device.subscribe(filter).await, "{filter}");
        device
    }

    async fn adopt(&self, waiting: u64) {
        let api = &self.app.api;
        until(json!(waiting), async || api.get(&self.path).await.expect(200)["waiting"].clone())
            .await;
        let adopted = api.post(&format!("{}/adopt", self.path), json!({})).await.expect(200);
        assert_eq!(adopted, json!({"adopted": waiting}));
    }

    async fn until_reported(&self, device: &str, expected: Json) {
        until(expected, async || self.app.api.shadow(device).await["reported"].clone()).await;
    }

    async fn until_online(&self, device: &str, expected: bool) {
        until(expected, async || self.app.api.is_online(device).await).await;
    }

    async fn until_statuses(&self, device: &str, expected: Json) {
        until(expected, async || self.app.api.statuses(device).await).await;
    }
}

fn use_mappings_port(app: &mut TestApp) {
    app.mqtt.set_port(app.stack.as_ref().map_or(app.mqtt.port(), |stack| stack.mappings_port));
}

/// Returns its path and its login.
async fn add(api: &Api, mapping: Json) -> (String, Login) {
    let made = api.post("/mappings", mapping).await.expect(201);
    let [username, password] = ["login", "password"].map(|key| made[key].as_str().unwrap().into());
    (format!("/mappings/{}", made["id"]), Login { username, password, ..Login::default() })
}

impl Device {
    async fn say(&mut self, topic: &str, payload: impl ToString) {
        assert!(
            self.send(topic, payload, QoS::AtLeastOnce, false).await
                && self.is_acknowledged().await,
            "{topic}"
        );
    }

    async fn retain(&mut self, topic: &str, payload: impl ToString) {
        assert!(
            self.send(topic, payload, QoS::AtLeastOnce, true).await && self.is_acknowledged().await,
            "{topic}"
        );
    }

    /// Passes over what comes on other topics, and over Shelly's requests for the state.
    async fn hears(&mut self, wanted: &str) -> Json {
        loop {
            match self.next_message().await {
                (topic, payload) if topic == wanted && payload["method"] != "Shelly.GetStatus" => {
                    return payload;
                }
                _ => {}
            }
        }
    }
}
