//! What one client does to the server, another does not notice.

use rmqtt_codec::types::QoS;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::harness::*;

const D2: &str = "/products/thermo/devices/d2";

async fn neighbour_is_served(app: &TestApp) {
    let mut neighbour = app.connect(&app.add_device(json!({"name": "d2"})).await).await;
    for count in 1..=5 {
        neighbour.report(json!({"properties": {"count": count}})).await;
    }
    app.api.desire(D2, json!({"target": 21})).await;
    neighbour.command().await;
    assert_eq!(app.api.values(D2, "count").await, json!([1, 2, 3, 4, 5]));
}

#[tokio::test]
async fn a_device_that_floods_is_slowed_and_loses_nothing() {
    let (app, login) = TestApp::with_device().await;
    let (mut flooder, topic) = (app.connect(&login).await, login.topic("data/report"));
    let report = json!({"properties": {"count": 0}, "padding": "x".repeat(3_000)}).to_string();
    let (is_over, mut sent) = (std::cell::Cell::new(false), 0);
    let flood = async {
        while !is_over.get() {
            assert!(flooder.send(&topic, &report, QoS::AtMostOnce, false).await);
            sent += 1;
        }
    };
    tokio::join!(flood, async {
        until(true, async || app.api.metric("muster_messages_total").await > 500).await;
        neighbour_is_served(&app).await;
        is_over.set(true);
    });
    until(sent + 5, async || app.api.metric("muster_messages_total").await).await;
}

#[tokio::test]
async fn a_device_that_never_takes_its_replies_is_disconnected_and_holds_little() {
    let (app, login) = TestApp::with_device().await;
    let (mut slow, topic) = (app.connect(&login).await, login.topic("data/report"));
    // Each reply repeats the id.
    let (report, mut sent) = (json!({"id": "x".repeat(500_000), "records": []}).to_string(), 0);
    while slow.send(&topic, &report, QoS::AtMostOnce, false).await {
        sent += 1;
        assert!(sent < 200, "100 MB of replies wait for it");
    }
    neighbour_is_served(&app).await;
}

#[tokio::test]
async fn a_gateway_with_more_commands_waiting_than_may_be_unread_gets_them_all() {
    let (app, _) = TestApp::with_device().await;
    let login = app.add_gateway().await;
    let call = json!({"method": "load", "params": {"table": "x".repeat(60_000)}});
    let names = ["gw", "a", "b"].repeat(100);
    assert!(names.len() * 60_000 > muster_model::limits::UNREAD_BYTES);
    for name in &names {
        let commands = format!("/products/thermo/devices/{name}/commands");
        app.api.post(&commands, call.clone()).await.expect(201);
    }
    let mut gateway = app.connect(&login).await;
    for _ in names {
        assert_eq!(gateway.command().await["method"], "load");
    }
    assert!(gateway.ping().await);
}

#[tokio::test]
async fn callers_that_never_read_their_answers_hold_up_nobody() {
    let (app, _) = TestApp::with_device().await;
    let request = "GET /api/v1/openapi.json HTTP/1.1\r\nhost: muster\r\n\r\n".repeat(100);
    let mut callers = Vec::new();
    for _ in 0..20 {
        let mut caller = TcpStream::connect(app.server.http).await.unwrap();
        caller.write_all(request.as_bytes()).await.unwrap();
        callers.push(caller);
    }
    neighbour_is_served(&app).await;
}
