//! ThingsBoard's device API. The browser tests run its makers' client.

mod devices;
mod gateways;
mod tokens;

use rmqtt_codec::types::QoS;

use crate::harness::*;

const TELEMETRY: &str = "v1/devices/me/telemetry";
const ATTRIBUTES: &str = "v1/devices/me/attributes";

fn login(token: &str) -> Login {
    Login { username: token.into(), client_id: format!("client of {token}"), ..Login::default() }
}

fn path(name: &str) -> String {
    format!("/products/thermo/devices/{name}")
}

/// The thermostat, which learns and has a writable `fan`.
async fn start() -> TestApp {
    let (app, _) = TestApp::with_product(json!({"learn": true})).await;
    let fan = json!({"type": "int", "writable": true});
    assert!(app.api.put("/products/thermo/properties/fan", fan).await.status < 300);
    app
}

/// A device whose token is its name in capitals, listening to everything.
async fn add(app: &TestApp, name: &str, is_gateway: bool) -> Device {
    let token = name.to_uppercase();
    app.add_device(json!({"name": name, "accessToken": token, "gateway": is_gateway})).await;
    listen(app, &login(&token)).await
}

async fn listen(app: &TestApp, login: &Login) -> Device {
    let mut device = Device::connect(app.mqtt, login).await.unwrap();
    assert!(device.subscribe("v1/#").await);
    device
}

async fn say(device: &mut Device, topic: &str, payload: impl ToString) {
    assert!(
        device.send(topic, payload, QoS::AtLeastOnce, false).await
            && device.is_acknowledged().await
    );
}

/// The answer queues behind whatever else was sent, so that a test sees that first.
async fn ask(device: &mut Device, request: Json) -> Json {
    say(device, &format!("{ATTRIBUTES}/request/7"), request).await;
    let (topic, answer) = device.next_message().await;
    assert_eq!(topic, format!("{ATTRIBUTES}/response/7"), "{answer}");
    answer
}

async fn last_refusal(app: &TestApp, name: &str) -> Json {
    app.api.list(&path(name), "rejections").await[0]["reason"].clone()
}
