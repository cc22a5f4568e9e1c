//! The bridge by itself, on a Mosquitto that Muster does not manage.

use muster::Options;
use muster_testbed::free_port;

use crate::harness::*;

async fn bridged(broker: &Service, options: Options) -> (TestApp, Login) {
    TestApp::with_options(Options { broker_url: Some(broker.url.clone()), ..options })
        .await
        .furnished(json!({}))
        .await
}

#[tokio::test]
async fn a_change_between_shared_and_plain_subscriptions_neither_loses_nor_doubles_a_report() {
    let broker = Service::plain_mosquitto("log_type subscribe").unwrap();
    let (mut app, login) =
        bridged(&broker, Options { broker_shared: Some(true), ..Options::default() }).await;
    let mut device = Device::connect(broker.address, &login).await.unwrap();
    for (count, shared) in [(1, None), (2, Some(true)), (3, Some(true))] {
        app = app
            .restart_after(async |options| {
                options.broker_shared = shared;
                device.report(json!({"properties": {"count": count}})).await;
            })
            .await;
        app.connect(&Login { client_id: "other".into(), ..login.clone() })
            .await
            .report(json!({"properties": {"count": -count}}))
            .await;
    }
    assert_eq!(app.api.values(D1, "count").await, json!([1, -1, 2, -2, 3, -3]));
    assert!(broker.log().contains(" 1 $share/muster-"));
}

#[tokio::test]
async fn what_the_broker_dropped_is_shown() {
    let broker = Service::plain_mosquitto("max_queued_messages 10\nsys_interval 1").unwrap();
    let (app, login) = bridged(&broker, Options::default()).await;
    let mut device = Device::connect(broker.address, &login).await.unwrap();
    let app = app
        .restart_after(async |_| {
            for count in 0..25 {
                device.report(json!({"properties": {"count": count}})).await;
            }
        })
        .await;
    until(json!(15), async || app.api.system().await["brokerDropped"].clone()).await;
    assert_eq!(app.api.metric("muster_broker_dropped_messages_total").await, 15);
    until((0..10).collect::<Json>(), async || app.api.values(D1, "count").await).await;
}

#[tokio::test]
async fn with_no_events_from_the_broker_messages_and_wills_stand_in_for_them() {
    let broker = Service::plain_mosquitto("").unwrap();
    let (app, login) = bridged(&broker, Options::default()).await;
    let login = Login { will: Some((login.topic("event/offline"), String::new())), ..login };
    app.api.desire(D1, json!({"target": 21})).await;
    app.api.post(&format!("{D1}/commands"), json!({"method": "reboot"})).await.expect(201);
    assert_eq!(app.api.statuses(D1).await, json!(["queued", "queued"]));

    let mut device = app.try_connect(&login).await.unwrap();
    assert!(
        device.subscribe(&login.topic("cmd/set")).await && device.publish("event/online", "").await
    );
    let commands = [device.command().await, device.command().await];
    assert!(
        commands.iter().any(|command| command["desired"] == json!({"target": 21.0}))
            && commands.iter().any(|command| command["method"] == "reboot")
    );
    assert!(app.api.is_online(D1).await);
    drop(device);
    until(false, async || app.api.is_online(D1).await).await;
}

#[tokio::test]
async fn what_a_disabled_device_sends_is_kept_as_refused() {
    let broker = Service::plain_mosquitto("").unwrap();
    let (app, login) = bridged(&broker, Options::default()).await;
    app.api.patch(D1, json!({"disabled": true})).await.expect(200);
    app.try_connect(&login).await.unwrap().report(json!({"properties": {"temp": 20}})).await;
    assert_mentions(&app.api.list(D1, "rejections").await[0]["reason"], "disabled");
    assert_eq!(app.api.values(D1, "temp").await, json!([]));
}

#[tokio::test]
async fn tls_works_with_the_brokers_authority_and_not_without() {
    let (files, port) = (tempfile::tempdir().unwrap(), free_port());
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| files.path().join(name));
    std::fs::write(&chain, issued.cert.pem()).unwrap();
    std::fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
    let broker = Service::plain_mosquitto(&format!(
        "listener {port} 127.0.0.1\ncertfile {}\nkeyfile {}",
        chain.display(),
        key.display()
    ))
    .unwrap();
    let untrusting =
        Options { broker_url: Some(format!("mqtts://localhost:{port}")), ..Options::default() };
    assert_mentions(&super::doctor::examine(&untrusting).await.into(), "--broker-ca");

    let (app, login) = TestApp::with_options(Options { broker_ca: Some(chain), ..untrusting })
        .await
        .furnished(json!({}))
        .await;
    Device::connect(broker.address, &login)
        .await
        .unwrap()
        .report(json!({"properties": {"temp": 20}}))
        .await;
    until(json!([20.0]), async || app.api.values(D1, "temp").await).await;
}
#[tokio::test]
async fn a_call_to_a_device_that_is_away_does_not_also_wait_in_its_stored_session() {
    let broker = Service::plain_mosquitto("").unwrap();
    let (app, login) = bridged(&broker, Options::default()).await;
    let login = Login { keeps_session: true, ..login };
    assert!(app.try_connect(&login).await.unwrap().subscribe(&login.topic("+/set")).await);
    let onlooker = Login { client_id: "onlooker".into(), keeps_session: false, ..login.clone() };
    let mut onlooker = Device::connect(broker.address, &onlooker).await.unwrap();
    assert!(onlooker.subscribe(&login.topic("cmd/set")).await);
    app.api.post(&format!("{D1}/commands"), json!({"method": "reboot"})).await.expect(201);
    assert_eq!(onlooker.command().await["method"], "reboot");
    // A server that starts tries each outstanding command, and the device must be away for that too.
    let app = app.restart().await;
    assert_eq!(onlooker.command().await["method"], "reboot");
    let mut device = app.connect(&login).await;
    assert_eq!(device.command().await["method"], "reboot");
    until(json!(["sent"]), async || app.api.statuses(D1).await).await;
    assert!(device.unread().await.iter().all(|message| message["method"].is_null()));
}
