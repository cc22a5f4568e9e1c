use muster_model::{
    signature,
    time::{MINUTE_MS, SECOND_MS},
};
use rumqttc::v5::{
    AsyncClient, Event, MqttOptions,
    mqttbytes::{QoS, v5::Packet},
};

use crate::harness::*;

fn signed(login: &Login, time_ms: i64) -> Login {
    Login { password: signature::sign(&login.secret, "d1", time_ms).unwrap(), ..login.clone() }
}

#[tokio::test]
async fn a_signed_password_works_for_fifteen_minutes_and_can_be_required() {
    let (app, login) = TestApp::with_product(json!({"requireSignature": true})).await;
    assert!(app.try_connect(&signed(&login, app.now() - 14 * MINUTE_MS)).await.is_some());
    for refused in [
        signed(&login, app.now() - 16 * MINUTE_MS),
        signed(&Login { secret: "other".into(), ..login.clone() }, app.now()),
        login,
    ] {
        assert!(app.try_connect(&refused).await.is_none());
    }
}

#[tokio::test]
async fn disabling_rotating_and_deleting_each_disconnect_the_device() {
    let (app, login) = TestApp::with_device().await;
    let device = app.connect(&login).await;
    app.api.patch(D1, json!({"disabled": true})).await.expect(200);
    device.closed().await;
    assert!(app.try_connect(&login).await.is_none());
    app.api.patch(D1, json!({"disabled": false})).await.expect(200);

    let device = app.connect(&login).await;
    let renewed =
        Login::from(app.api.post(&format!("{D1}/credentials"), json!({})).await.expect(200));
    device.closed().await;
    assert!(
        app.try_connect(&login).await.is_none()
            && app.try_connect(&signed(&login, app.now())).await.is_none()
    );

    let device = app.connect(&renewed).await;
    app.api.delete(D1).await.expect(204);
    device.closed().await;
    assert!(app.try_connect(&renewed).await.is_none());
}

#[tokio::test]
async fn presence_follows_connections_wills_and_silence() {
    let (app, login) = TestApp::with_device().await;
    let login = Login { will: Some((login.topic("event/offline"), "gone".into())), ..login };
    assert_eq!(app.api.get(D1).await.expect(200)["lastSeen"], Json::Null);
    let mut device = app.connect(&login).await;
    assert!(app.api.is_online(D1).await);

    app.clock.advance(301 * SECOND_MS);
    until(false, async || app.api.is_online(D1).await).await;
    assert!(device.ping().await);
    until(true, async || app.api.is_online(D1).await).await;

    assert!(device.publish("event/offline", "").await && !app.api.is_online(D1).await);
    assert!(device.publish("event/online", "").await && app.api.is_online(D1).await);
    drop(device);
    until(false, async || app.api.is_online(D1).await).await;
}

#[tokio::test]
async fn the_will_of_a_superseded_connection_is_ignored() {
    let (app, login) = TestApp::with_device().await;
    let login = Login { will: Some((login.topic("event/offline"), "gone".into())), ..login };
    let old = app.connect(&login).await;
    let _new = app.connect(&login).await;
    old.closed().await;
    assert!(app.api.is_online(D1).await);
    assert_eq!(app.api.metric("muster_connections").await, 1);
}

#[tokio::test]
async fn an_mqtt_5_client_reports_and_gets_commands_with_an_expiry() {
    let (app, login) = TestApp::with_device().await;
    app.api
        .patch(&format!("{D1}/shadow"), json!({"desired": {"valve": "open"}, "ttlSeconds": 600}))
        .await
        .expect(200);
    let mut options = MqttOptions::new(&login.client_id, "127.0.0.1", app.server.mqtt[0].1.port());
    options.set_credentials(&login.username, &login.password);
    let (client, mut connection) = AsyncClient::new(options, 8);
    client.subscribe(login.topic("cmd/set"), QoS::AtLeastOnce).await.unwrap();
    loop {
        match tokio::time::timeout(PATIENCE, connection.poll()).await.unwrap().unwrap() {
            Event::Incoming(Packet::Publish(command)) => {
                assert!(
                    (500..=600)
                        .contains(&command.properties.unwrap().message_expiry_interval.unwrap())
                );
                client
                    .publish(
                        login.topic("data/report"),
                        QoS::ExactlyOnce,
                        false,
                        r#"{"properties": {"valve": "open"}}"#,
                    )
                    .await
                    .unwrap();
            }
            Event::Incoming(Packet::PubComp(_)) => break,
            _ => {}
        }
    }
    assert_eq!(app.api.statuses(D1).await, json!(["confirmed"]));
}
