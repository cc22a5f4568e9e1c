//! EMQX, as a stand-in that keeps its documented contracts.

mod stand_in;

use muster::{BrokerAccounts, Options, Server};
use muster_model::{
    people::{NewApiKey, Role},
    signature,
};
use muster_platform::{Actor, Clock};
use stand_in::{Emqx, Rights, SECRET};
use tempfile::TempDir;

use super::client;
use crate::harness::*;

struct Plant {
    emqx: Emqx,
    api: Api,
    login: Login,
    _server: (Server, TempDir),
}

async fn start(database_url: Option<String>) -> Plant {
    let (emqx, folder) = (Emqx::start().await, TempDir::new().unwrap());
    let options = Options {
        data: Some(folder.path().into()),
        http: Some("0".into()),
        database_url,
        broker_url: Some(format!("mqtt://bridge:own-password@{}", emqx.mqtt)),
        broker_accounts: Some(BrokerAccounts::Emqx),
        emqx_secret: Some(SECRET.into()),
        emqx_api_url: Some(format!("http://key:key-secret@{}", emqx.api)),
        ..Options::default()
    };
    let server = Server::start(&options, Clock::default()).await.unwrap();
    emqx.call_hooks_at(server.http);
    let key = server
        .platform
        .people
        .create_key(
            &Actor::local("test"),
            NewApiKey { name: "test".into(), role: Role::Admin, groups: None },
        )
        .await
        .unwrap()
        .key;
    let api = Api::new(server.http, Some(key));
    api.until_ready().await;
    api.post("/products", thermostat()).await.expect(201);
    let login =
        api.post("/products/thermo/devices", json!({"name": "d1"})).await.expect(201).into();
    Plant { emqx, api, login, _server: (server, folder) }
}

#[tokio::test]
async fn a_device_gets_in_with_its_password_or_signature_and_reaches_only_its_own_topics() {
    let Plant { emqx, login, _server, .. } = start(None).await;
    let name = login.username.as_str();
    let signed = signature::sign(&login.secret, "d1", Clock::default().now_ms()).unwrap();
    assert!(emqx.log_in(name, name, &signed).await.is_some());
    for (id, username, password) in [
        (name, name, "wrong"),
        (name, name, ""),
        ("other", name, &login.password),
        ("p.d", "p.d", "x"),
        ("x", "bridge", "wrong"),
        ("", "", ""),
    ] {
        assert!(emqx.log_in(id, username, password).await.is_none(), "{id} {username} {password}");
    }
    let rights = emqx.log_in(name, name, &login.password).await.unwrap();
    // Before 5.8 the rights in the answer are ignored, and the second hook is asked.
    for rights in [&rights, &Rights { acl: Vec::new(), ..rights.clone() }] {
        for (action, topic) in [
            ("publish", "iot/thermo/d1/data/report"),
            ("subscribe", "iot/thermo/d1/cmd/set"),
            ("subscribe", "iot/thermo/d1/#"),
        ] {
            assert!(emqx.allows(rights, action, topic).await, "{action} {topic}");
        }
        for (action, topic) in [
            ("publish", "iot/thermo/d1/cmd/set"),
            ("publish", "iot/thermo/d10/data/report"),
            ("publish", "$SYS/brokers/n/clients/thermo.d2/connected"),
            ("subscribe", "iot/thermo/+/cmd/set"),
            ("subscribe", "#"),
            ("subscribe", "$SYS/#"),
            ("subscribe", "$events/#"),
        ] {
            assert!(!emqx.allows(rights, action, topic).await, "{action} {topic}");
        }
    }
}

#[tokio::test]
async fn the_hooks_deny_in_words_whatever_goes_wrong() {
    let mut postgres = Service::postgres().unwrap();
    let Plant { emqx, api, login, _server } = start(Some(postgres.url.clone())).await;
    let name = login.username.as_str();
    let sound = json!({"clientid": name, "username": name, "password": login.password, "action": "publish", "topic": login.topic("data/report")}).to_string();
    let unconfigured = TestApp::start().await;
    for hook in ["authenticate", "authorize"] {
        for (origin, secret, body) in [
            (&api.origin, "wrong", sound.as_str()),
            (&api.origin, "", &sound),
            (&api.origin, SECRET, "{"),
            (&api.origin, SECRET, &"x".repeat(300_000)),
            (&unconfigured.api.origin, "", &sound),
        ] {
            let request = client()
                .post(format!("{origin}/api/emqx/{hook}"))
                .bearer_auth(secret)
                .body(body.to_owned());
            assert_eq!(Reply::to(request).await.expect(200), json!({"result": "deny"}));
        }
    }
    let unseen: Login =
        api.post("/products/thermo/devices", json!({"name": "d2"})).await.expect(201).into();
    postgres.kill();
    assert!(emqx.log_in(&unseen.username, &unseen.username, &unseen.password).await.is_none());
}

#[tokio::test]
async fn reports_come_by_a_shared_subscription_and_presence_follows_the_newest_connection() {
    let Plant { emqx, api, login, _server } = start(None).await;
    assert!(emqx.filters().iter().any(|filter| filter.starts_with("$share/") && filter.ends_with("/iot/+/+/data/report")));
    let event = |kind: &str, connected_at: i64| {
        let about = json!({"clientid": "thermo.d1", "username": "thermo.d1", "connected_at": connected_at, "clean_start": true, "ts": connected_at});
        emqx.publish(
            &format!("$SYS/brokers/emqx@node/clients/thermo.d1/{kind}"),
            &about.to_string(),
        );
    };
    event("connected", 100);
    until(true, async || api.is_online(D1).await).await;
    // On a takeover, the end of the old connection may be told after the start of the new one.
    event("connected", 200);
    event("disconnected", 100);
    emqx.publish("iot/thermo/unknown/data/report", "{}");
    until(1, async || api.metric("muster_messages_unknown_total").await).await;
    assert!(api.is_online(D1).await);

    emqx.publish(&login.topic("data/report"), r#"{"id": "m", "properties": {"temp": 20}}"#);
    api.desire(D1, json!({"target": 21})).await;
    until(true, async || {
        ["data/reply", "cmd/set"]
            .iter()
            .all(|suffix| emqx.received().contains(&login.topic(suffix)))
    })
    .await;
    event("disconnected", 200);
    until(false, async || api.is_online(D1).await).await;

    for (node, count) in [("a", "3"), ("b", "4")] {
        emqx.publish(&format!("$SYS/brokers/{node}/metrics/delivery/dropped/queue_full"), count);
    }
    until(json!(7), async || api.system().await["brokerDropped"].clone()).await;
}

#[tokio::test]
async fn a_revoked_device_is_kicked_even_if_the_api_is_down_at_first() {
    let Plant { emqx, api, login, _server } = start(None).await;
    let name = login.username.as_str();
    let renewed: Login = api.post(&format!("{D1}/credentials"), json!({})).await.expect(200).into();
    assert_eq!(emqx.kicked(), [name]);
    assert!(emqx.log_in(name, name, &login.password).await.is_none());

    emqx.set_api_down(true);
    api.patch(D1, json!({"disabled": true})).await.expect(200);
    assert!(emqx.log_in(name, name, &renewed.password).await.is_none());
    assert_mentions(&api.system().await["accounts"]["fault"], "503");
    emqx.set_api_down(false);
    until([name, name], async || emqx.kicked()).await;
}

#[tokio::test]
async fn a_mappings_devices_bring_their_own_client_ids_and_are_kicked_by_user_name() {
    let Plant { emqx, api, _server, .. } = start(None).await;
    let mapping = api.post("/mappings", json!({"preset": "tasmota"})).await.expect(201);
    let [name, password] = ["login", "password"].map(|key| mapping[key].as_str().unwrap());
    for taken in ["thermo.d1", "muster-1-in"] {
        assert!(emqx.log_in(taken, name, password).await.is_none());
    }
    assert!(emqx.log_in("DVES 1/a", name, "wrong").await.is_none());
    let rights = emqx.log_in("DVES 1/a", name, password).await.unwrap();
    for rights in [rights.clone(), Rights { acl: Vec::new(), ..rights }] {
        assert!(emqx.allows(&rights, "publish", "tele/plug/SENSOR").await);
        assert!(emqx.allows(&rights, "subscribe", "cmnd/plug/#").await);
        assert!(!emqx.allows(&rights, "subscribe", "#").await);
        assert!(!emqx.allows(&rights, "publish", "iot/thermo/d1/data/report").await);
    }
    emqx.publish("tele/plug/LWT", "Online");
    until(1, async || api.list("", "inbox").await.len()).await;
    api.delete("/mappings/1").await.expect(204);
    assert_eq!(emqx.kicked(), [name, "DVES 1/a"]);
}
