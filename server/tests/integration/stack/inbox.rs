use muster::Options;
use rmqtt_codec::types::QoS;

use crate::harness::*;

async fn start() -> (Service, TestApp, Device) {
    let broker = Service::plain_mosquitto("max_queued_messages 5000").unwrap();
    let app = TestApp::with_options(Options {
        broker_url: Some(broker.url.clone()),
        ..Options::default()
    })
    .await;
    let stranger = Device::connect(
        broker.address,
        &Login { client_id: "any".into(), username: "meter.m1".into(), ..Login::default() },
    )
    .await
    .unwrap();
    (broker, app, stranger)
}

#[tokio::test]
async fn an_unknown_device_appears_and_once_adopted_is_stored() {
    let (_broker, app, mut stranger) = start().await;
    for watts in [5, 6] {
        stranger.report(json!({"properties": {"watts": watts}})).await;
    }
    until(2, async || app.api.metric("muster_messages_unknown_total").await).await;
    let seen = &app.api.list("", "inbox").await[0];
    assert_eq!(
        [&seen["productKey"], &seen["name"], &seen["messages"]],
        [&json!("meter"), &json!("m1"), &json!(2)]
    );
    assert_mentions(&seen["sample"], r#""watts":6"#);

    assert_eq!(app.api.post("/inbox/meter/m1/adopt", json!({})).await.expect(201)["name"], "m1");
    stranger.report(json!({"properties": {"watts": 7}})).await;
    let device = "/products/meter/devices/m1";
    until(json!({"watts": 7.0}), async || app.api.shadow(device).await["reported"].clone()).await;
    assert_eq!(app.api.list("", "inbox").await, Vec::<Json>::new());
    app.api.post("/inbox/meter/m2/adopt", json!({})).await.expect_problem(404, "inbox");
}

#[tokio::test]
async fn a_flood_of_names_fills_the_inbox_only_to_its_limit_and_all_are_counted() {
    let (_broker, app, mut stranger) = start().await;
    for name in (0..1_200).map(|number| format!("m{number}")).chain(["not a name".into()]) {
        assert!(
            stranger
                .send(
                    &format!("iot/meter/{name}/data/report"),
                    "\0".repeat(5_000),
                    QoS::AtLeastOnce,
                    false
                )
                .await
                && stranger.is_acknowledged().await
        );
    }
    until(1_201, async || app.api.metric("muster_messages_unknown_total").await).await;
    let page = app.api.get("/inbox?limit=1000").await.expect(200);
    assert_eq!((page["items"].as_array().unwrap().len(), &page["next"]), (1_000, &Json::Null));
    assert_eq!(page["items"][0]["sample"].as_str().unwrap().len(), 4_096);
    app.api.delete("/inbox/meter/m1199").await.expect(204);
    assert_eq!(app.api.list("", "inbox?limit=1000").await.len(), 999);
}
