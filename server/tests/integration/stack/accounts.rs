//! Mosquitto's accounts follow the registry.

use std::collections::BTreeSet;

use muster_model::people::Role;
use muster_testbed::{PASSWORD, USER};
use rmqtt_codec::types::QoS;

use crate::harness::*;

async fn until_in_step(api: &Api) {
    until((json!(0), json!(true)), async || {
        let accounts = &api.system().await["accounts"];
        (accounts["waiting"].clone(), accounts["compared"].clone())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_thousand_devices_are_provisioned_with_progress_and_kept_apart() {
    let mut app = On::Stack.start().await;
    app.api.post("/products", thermostat()).await.expect(201);
    app.stack.as_mut().unwrap().mosquitto.stop();
    let mut logins = Vec::new();
    for number in 0..2_000 {
        logins.push(app.add_device(json!({"name": format!("d{number}")})).await);
    }
    assert_eq!(app.api.system().await["accounts"]["waiting"], 2_000);
    let admin = Browser::signed_in(&app, Role::Admin).await;
    assert_mentions(&admin.open("/system").await.expect(200), "0 of 2,000 changes made");

    app.stack.as_mut().unwrap().mosquitto.start().unwrap();
    // A revocation does not wait its turn.
    until(true, async || {
        app.api.is_up("broker").await && app.api.system().await["accounts"]["done"] != 0
    })
    .await;
    let renewed =
        app.api.post("/products/thermo/devices/d0/credentials", json!({})).await.expect(200).into();
    let old = std::mem::replace(&mut logins[0], renewed);
    until(true, async || Device::connect(app.mqtt, &old).await.is_none()).await;
    assert_ne!(app.api.system().await["accounts"]["waiting"], 0);

    let mut steps = BTreeSet::from([0]);
    while steps.last() < Some(&2_000) {
        let before = steps.len();
        until(true, async || {
            steps.insert(app.api.system().await["accounts"]["done"].as_u64().unwrap())
                || steps.len() > before
        })
        .await;
    }
    assert!(steps.len() > 20, "progress was shown only at {steps:?}");
    until_in_step(&app.api).await;
    for login in &logins {
        assert!(
            Device::connect(app.mqtt, login).await.is_some(),
            "{} cannot connect",
            login.username
        );
    }

    // The victim's name starts with the spy's.
    let (spy_login, victim_login) = (&logins[1], &logins[1_999]);
    let (mut spy, mut victim) = (app.connect(spy_login).await, app.connect(victim_login).await);
    for filter in [
        "#",
        "iot/#",
        "iot/thermo/+/cmd/set",
        "iot/thermo/d1999/#",
        "iot/thermo/d1999/cmd/set",
        "$SYS/#",
        "$share/g/iot/+/+/data/report",
        "$CONTROL/dynamic-security/v1/response",
    ] {
        assert!(!spy.subscribe(filter).await, "{filter}");
    }
    let forged = json!({"id": "forged", "properties": {"temp": 99}, "commands": [{"command": "deleteClient", "username": victim_login.username}]});
    for topic in [
        victim_login.topic("data/report"),
        victim_login.topic("cmd/set"),
        spy_login.topic("cmd/set"),
        "$CONTROL/dynamic-security/v1".into(),
    ] {
        assert!(
            spy.send(&topic, &forged, QoS::AtLeastOnce, false).await && spy.is_acknowledged().await
        );
    }
    let path = "/products/thermo/devices/d1999";
    app.api.desire(path, json!({"target": 5})).await;
    assert_eq!(victim.command().await["desired"], json!({"target": 5.0}));
    victim.ask(json!({"id": "own", "properties": {"temp": 20}})).await;
    assert_eq!((spy.unread().await, victim.unread().await), (vec![], vec![]));
    assert_eq!(app.api.values(path, "temp").await, json!([20.0]));

    // Nor can it end another's connection by taking its client id.
    assert!(
        app.try_connect(&Login { client_id: victim_login.username.clone(), ..spy_login.clone() })
            .await
            .is_some()
    );
    assert!(victim.ping().await);
}

#[tokio::test]
async fn disabling_rotating_and_deleting_end_the_connection_and_the_password() {
    let (app, login) = On::Stack.with_device().await;
    let device = app.connect(&login).await;
    app.api.patch(D1, json!({"disabled": true})).await.expect(200);
    device.closed().await;
    assert!(app.try_connect(&login).await.is_none());

    app.api.patch(D1, json!({"disabled": false})).await.expect(200);
    let device = app.connect(&login).await;
    let renewed: Login =
        app.api.post(&format!("{D1}/credentials"), json!({})).await.expect(200).into();
    device.closed().await;
    assert!(app.try_connect(&login).await.is_none());

    let device = app.connect(&renewed).await;
    app.api.delete(D1).await.expect(204);
    device.closed().await;
    assert!(app.try_connect(&renewed).await.is_none());
    app.api
        .post("/products", json!({"key": "signed", "requireSignature": true}))
        .await
        .expect_problem(400, "EMQX");
}

#[tokio::test]
async fn drift_is_repaired_at_start_and_other_peoples_accounts_stay() {
    let (app, deleted) = On::Stack.with_device().await;
    let [disabled, widened, sound, gone] = [
        app.add_device(json!({"name": "d2"})).await,
        app.add_device(json!({"name": "d3"})).await,
        app.add_device(json!({"name": "d4"})).await,
        app.add_device(json!({"name": "d5"})).await,
    ];
    let (mut untouched, port) = (
        app.connect(&sound).await,
        url::Url::parse(&app.stack.as_ref().unwrap().mosquitto.url).unwrap().port().unwrap(),
    );
    let change = |words: &str| {
        let mut command = std::process::Command::new("mosquitto_ctrl");
        command
            .args([
                "-h",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-u",
                USER,
                "-P",
                PASSWORD,
                "dynsec",
            ])
            .args(words.split(' '));
        assert!(command.output().unwrap().status.success());
    };
    // A device is deleted by a server that does not manage the broker.
    let app = app.restart_after(async |options| options.broker_accounts = None).await;
    app.api.delete("/products/thermo/devices/d5").await.expect(204);
    change("deleteClient thermo.d1");
    change("disableClient thermo.d2");
    change("addRoleACL muster-device-thermo.d3 subscribePattern # allow");
    change("createClient grafana.reader -p secret");
    assert!(app.try_connect(&deleted).await.is_none() && app.try_connect(&gone).await.is_some());
    assert!(app.try_connect(&widened).await.unwrap().subscribe("#").await);

    let app = app
        .restart_after(async |options| {
            options.broker_accounts = Some(muster::BrokerAccounts::Mosquitto)
        })
        .await;
    until_in_step(&app.api).await;
    assert!(
        app.try_connect(&deleted).await.is_some() && app.try_connect(&disabled).await.is_some()
    );
    assert!(!app.try_connect(&widened).await.unwrap().subscribe("#").await);
    assert!(app.try_connect(&gone).await.is_none());
    assert!(
        app.try_connect(&Login {
            username: "grafana.reader".into(),
            password: "secret".into(),
            ..sound.clone()
        })
        .await
        .is_some()
    );
    assert!(untouched.ping().await);
}
