//! What a mapping's login may do on the broker, and what it may not.

use super::*;

on_both_stacks!(
    a_login_reaches_only_its_own_topics,
    retained_messages_outlast_a_restart,
    many_devices_share_a_login_and_several_mappings_a_broker,
);

async fn a_login_reaches_only_its_own_topics(on: On) {
    let (app, d1) = on.with_device().await;
    let site = Site::on(app, json!({"preset": "tasmota", "prefix": "one"})).await;
    let (_, other) =
        add(&site.app.api, json!({"preset": "tasmota", "name": "Two", "prefix": "two"})).await;
    let mut other =
        site.app.try_connect(&Login { client_id: "other".into(), ..other }).await.unwrap();
    assert!(other.subscribe("two/cmnd/#").await);
    let mut plug = site.connect("plug", None, "one/cmnd/#").await;
    for filter in
        ["#", "two/cmnd/#", "+/cmnd/#", "iot/#", "$SYS/#", &d1.topic("#"), &site.login.topic("#")]
    {
        assert!(!plug.subscribe(filter).await, "{filter}");
    }
    plug.retain("two/cmnd/x/POWER", "ON").await;
    plug.say(&d1.topic("data/report"), json!({"properties": {"temp": 1}})).await;
    plug.say("one/cmnd/x/POWER", "still here").await;
    assert_eq!(plug.next_message().await, ("one/cmnd/x/POWER".into(), json!("still here")));
    other.say("two/cmnd/x/end", 1).await;
    assert_eq!(other.next_message().await.0, "two/cmnd/x/end");
    site.app.connect(&d1).await.report(json!({"properties": {"temp": 2}})).await;
    assert_eq!(site.app.api.values(D1, "temp").await, json!([2.0]));
    if on == On::Embedded {
        let refusals = site.app.api.list("/products/mappings/devices/tasmota", "rejections").await;
        assert_mentions(&refusals[1]["reason"], "two/cmnd/x/POWER");
    }
}

async fn retained_messages_outlast_a_restart(on: On) {
    let site = Site::with_preset(on, "tasmota").await;
    let mut first = site.connect("first", None, "cmnd/none").await;
    for (topic, payload) in [
        ("cmnd/a/POWER", "OFF"),
        ("cmnd/a/POWER", &"ON".repeat(99)),
        ("cmnd/a/POWER", "ON"),
        ("cmnd/a/CT", "200"),
        ("cmnd/a/CT", ""),
        ("cmnd/ab/POWER", "ON"),
    ] {
        first.retain(topic, payload).await;
    }
    let site = site.restart().await;
    let mut second = site.connect("second", None, "cmnd/a/#").await;
    second.say("cmnd/a/end", 1).await;
    assert_eq!(second.next_message().await, ("cmnd/a/POWER".into(), json!("ON")));
    assert_eq!(second.next_message().await.0, "cmnd/a/end");
    assert_eq!(second.retained, ["cmnd/a/POWER"]);
}

async fn many_devices_share_a_login_and_several_mappings_a_broker(on: On) {
    let site = Site::with_preset(on, "tasmota").await;
    // Its first level is a wildcard, so its topics overlap Tasmota's.
    add(&site.app.api, json!({"preset": "shelly"})).await;
    let mut plugs = Vec::new();
    for number in 0..40 {
        let mut plug =
            site.connect(&format!("DVES_{number}"), None, &format!("cmnd/p{number}/#")).await;
        plug.say(&format!("stat/p{number}/POWER"), "OFF").await;
        plugs.push(plug);
    }
    site.adopt(40).await;
    for (number, plug) in plugs.iter_mut().enumerate() {
        site.app
            .api
            .desire(&format!("/products/tasmota/devices/p{number}"), json!({"POWER": true}))
            .await;
        assert_eq!(plug.hears(&format!("cmnd/p{number}/POWER")).await, "ON");
    }
}

#[tokio::test]
async fn mappings_of_different_tenants_cannot_overlap() {
    let site = Site::with_preset(On::Embedded, "zigbee2mqtt").await;
    let outsider = site.app.tenant(json!({"name": "Other"})).await;
    for preset in ["zigbee2mqtt", "shelly"] {
        outsider
            .post("/mappings", json!({"preset": preset}))
            .await
            .expect_problem(409, "another tenant's");
    }
    site.app
        .api
        .post("/mappings", json!({"preset": "zigbee2mqtt", "name": "Again"}))
        .await
        .expect_problem(409, "reads zigbee2mqtt/");
    let (path, login) = add(&outsider, json!({"preset": "zigbee2mqtt", "prefix": "flat"})).await;
    let wider = json!({"readings": [{"topic": "+/{device}", "take": ["*"]}]});
    outsider
        .put(&format!("{path}/definition"), wider)
        .await
        .expect_problem(409, "another tenant's");

    site.app
        .try_connect(&login)
        .await
        .unwrap()
        .say("flat/zigbee2mqtt/lamp", json!({"state": "ON"}))
        .await;
    assert_eq!(site.app.api.list("", "inbox").await, [Json::Null; 0]);
    assert_eq!(outsider.list("", "inbox").await[0]["productKey"], "zigbee2mqtt-2");
    outsider.delete("/products/zigbee2mqtt-2").await.expect_problem(409, "mapping");
}

#[tokio::test]
async fn a_device_with_a_token_cannot_reach_a_mappings_subscribers() {
    let site = Site::on(TestApp::with_device().await.0, json!({"preset": "tasmota"})).await;
    site.app.api.patch(D1, json!({"accessToken": "token"})).await.expect(200);
    let mut plug = site.connect("plug", None, "cmnd/#").await;
    let mut stranger = site
        .app
        .try_connect(&Login { username: "token".into(), ..Login::default() })
        .await
        .unwrap();
    stranger.retain("cmnd/plug/POWER", "ON").await;
    assert!(plug.subscribe("cmnd/plug/#").await);
    plug.say("cmnd/plug/end", 1).await;
    assert_eq!(plug.next_message().await.0, "cmnd/plug/end");
}

#[tokio::test]
async fn what_cannot_be_retained_is_still_read_and_is_told_of() {
    let site = Site::with_preset(On::Embedded, "tasmota").await;
    let full = "INSERT INTO retained SELECT login_id, 'cmnd/big', 64 << 20, x'31' FROM mappings";
    sqlx::Executor::execute(&mut site.app.database().await, full).await.unwrap();
    site.connect("plug", None, "cmnd/plug/#").await.retain("stat/plug/POWER", "ON").await;
    assert_mentions(
        &site.app.api.list("/products/mappings/devices/tasmota", "rejections").await[0]["reason"],
        "not retained",
    );
    site.adopt(1).await;
    site.until_reported("/products/tasmota/devices/plug", json!({"POWER": true})).await;
}

#[tokio::test]
async fn on_a_broker_that_is_in_use_a_new_mapping_finds_the_devices_and_stores_nothing_old() {
    let site = Site::with_preset(On::Stack, "tasmota").await;
    let mut plug = site.connect("plug", None, "cmnd/plug/#").await;
    site.app.api.delete(&site.path).await.expect(204);
    plug.ping().await;
    // The broker's owner, who may publish anywhere.
    let owner = Login {
        username: muster_testbed::USER.into(),
        password: muster_testbed::PASSWORD.into(),
        client_id: "owner".into(),
        ..Login::default()
    };
    plug = site.app.try_connect(&owner).await.unwrap();
    plug.retain("old/tele/plug/LWT", "Online").await;
    plug.retain("old/stat/plug/POWER", "ON").await;

    let outsider = site.app.tenant(json!({"name": "Other"})).await;
    let mapping = json!({"preset": "tasmota", "prefix": "old"});
    outsider
        .post("/mappings", mapping.clone())
        .await
        .expect_problem(403, "admin of the whole server");
    let site = Site::on(site.app, mapping).await;
    until(json!(2), async || {
        site.app
            .api
            .list("", "inbox")
            .await
            .first()
            .map_or(Json::Null, |seen| seen["messages"].clone())
    })
    .await;
    site.adopt(1).await;
    site.until_online("/products/tasmota/devices/plug", true).await;
    assert_eq!(site.app.api.shadow("/products/tasmota/devices/plug").await["reported"], json!({}));
}
