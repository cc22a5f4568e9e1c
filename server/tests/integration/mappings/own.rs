//! Definitions that people write, and the editor's trial of them.

use super::*;

const METER: &str = "/products/meters/devices/m1";

fn meters() -> Json {
    json!({"name": "Meters", "definition": {
        "timeZone": "UTC",
        "readings": [
            {"topic": "plant/m-{device}/data", "properties": {"kwh": "d.energy.1", "volts": "d.u"}, "time": "at", "timeFormat": "%d.%m.%Y %H:%M:%S"},
            {"topic": "plant/m-{device}/raw/{property}"},
        ],
        "commands": {"note": {"topic": "plant/m-{device}/set", "payload": {"text": "say {value}", "for": "{device}"}}},
    }})
}

async fn with_meter() -> (Site, Device) {
    let site = Site::on(TestApp::start().await, meters()).await;
    site.app
        .api
        .post("/products/meters/devices", json!({"name": "m1", "via": "mappings.meters"}))
        .await
        .expect(201);
    let meter = site.connect("any", None, "plant/m-m1/set").await;
    (site, meter)
}

#[tokio::test]
async fn paths_formats_and_plain_values_are_read_and_what_cannot_be_is_kept() {
    let (site, mut meter) = with_meter().await;
    let (api, time_ms) = (&site.app.api, (site.app.now() / 1000 - 3600) * 1000);
    let at = jiff::Timestamp::from_millisecond(time_ms)
        .unwrap()
        .strftime("%d.%m.%Y %H:%M:%S")
        .to_string();
    for _ in 0..2 {
        meter.say("plant/m-m1/data", json!({"at": at, "d": {"energy": [7.5, 1], "u": 230}})).await;
    }
    meter.say("plant/m-m1/raw/Door state", " open\n").await;
    meter.say("plant/m-m1/data", r#"{"d": "#).await;
    assert_eq!(api.points(METER, "kwh").await, [(time_ms, json!(7.5))]);
    let name = muster_model::allowed_property_name("Door state");
    assert_eq!(
        api.shadow(METER).await["reported"],
        json!({"kwh": 7.5, "volts": 230.0, &name: "open"})
    );
    assert_eq!(
        api.get("/products/meters").await.expect(200)["properties"][name]["label"],
        "Door state"
    );
    assert_mentions(&api.list(METER, "rejections").await[0]["reason"], "not valid JSON");
    meter.say("plant/m-m1/data", json!({"D": {"u": 230}})).await;
    assert_mentions(&api.list(METER, "rejections").await[0]["reason"], "none of the entry's paths");
}

#[tokio::test]
async fn a_value_stays_a_value_in_a_command_and_one_with_no_template_is_refused() {
    let (site, mut meter) = with_meter().await;
    let api = &site.app.api;
    for name in ["note", "other"] {
        api.put(
            &format!("/products/meters/properties/{name}"),
            json!({"type": "string", "writable": true}),
        )
        .await
        .expect(200);
    }
    api.desire(METER, json!({"note": r#"", "for": "{device}"#})).await;
    assert_eq!(
        meter.hears("plant/m-m1/set").await,
        json!({"text": r#"say ", "for": "{device}"#, "for": "m1"})
    );
    api.patch(&format!("{METER}/shadow"), json!({"desired": {"other": "x"}}))
        .await
        .expect_problem(400, "no entry in commands");
    api.post(&format!("{METER}/commands"), json!({"method": "reset"}))
        .await
        .expect_problem(400, "no entry in methods");
}

#[tokio::test]
async fn a_draft_is_tried_on_recent_messages_and_nothing_is_stored() {
    let (site, mut meter) = with_meter().await;
    let api = &site.app.api;
    meter.say("elsewhere/m1", json!({"t": 21, "at": "noon"})).await;
    let message = api.list(&site.path, "messages").await.remove(0);
    assert_eq!(
        (&message["topic"], &message["notes"]),
        (&json!("elsewhere/m1"), &json!(["the topic is not one of the mapping's"]))
    );

    let draft = json!({"readings": [{"topic": "elsewhere/{device}", "properties": {"temp": "t", "hum": "$.h"}, "time": "at"}]});
    let tried = api.post(&format!("{}/try", site.path), draft.clone()).await.expect(200)["items"]
        [0]
    .clone();
    assert_eq!(
        (&tried["adoptedAs"], &tried["properties"]),
        (&json!("meters.m1"), &json!({"temp": 21.0}))
    );
    assert_mentions(&tried["notes"][0], "no path \"$.h\"");
    assert_mentions(&tried["notes"][1], "noon");
    assert_eq!(api.get("/products/meters").await.expect(200)["properties"], json!({}));

    assert_eq!(
        api.put(&format!("{}/definition", site.path), draft).await.expect(200)["topics"],
        json!(["elsewhere/+"])
    );
    meter.closed().await;
    site.connect("any", None, "elsewhere/x").await.say("elsewhere/m1", json!({"t": 22})).await;
    site.until_reported(METER, json!({"temp": 22.0})).await;
}

#[tokio::test]
async fn a_mistake_in_a_definition_is_named_and_leaves_nothing_behind() {
    let api = TestApp::start().await;
    let (api, reading) = (&api.api, json!({"topic": "a/{device}", "take": ["*"]}));
    for (definition, cause) in [
        (json!({}), "at least one entry"),
        (json!({"readings": [{"topic": "a/b", "take": ["*"]}]}), "needs {device}"),
        (json!({"readings": [{"topic": "a/{device}"}]}), "reads nothing"),
        (json!({"readings": [{"topic": "iot/{device}/#", "take": ["*"]}]}), "Muster's own topics"),
        (
            json!({"readings": [{"topic": "a/{device}", "take": ["*"], "time": "t", "timeFormat": "%"}]}),
            "timeFormat",
        ),
        (
            json!({"readings": [{"topic": "a/{device}", "take": ["*"], "time": "t", "timeFormat": "%F %R"}]}),
            "needs a timeZone",
        ),
        (json!({"readings": [{"topic": "a/{device}", "take": ["*.*.t"]}]}), "more than one *"),
        (
            json!({"readings": [reading], "commands": {"x": {"topic": "a/{device}", "payload": ""}}}),
            "its own commands",
        ),
        (
            json!({"readings": [reading], "commands": {"x": {"topic": "b/{device}", "payload": {"v": "{vaule}"}}}}),
            "{vaule}",
        ),
        (json!({"readings": [reading], "timeZone": "Mars"}), "IANA"),
        (json!({"readings": [reading], "product": "none"}), "no product"),
        (
            json!({"readings": [reading], "commands": {"x": {"topic": "a/+/{device}", "payload": ""}}}),
            "no wildcard",
        ),
        (
            json!({"readings": [reading], "ignore": ["x".repeat(500)], "learn": {"y".repeat(17_000): {"type": "int"}}}),
            "16 KiB",
        ),
    ] {
        api.post("/mappings", json!({"name": "x", "definition": definition}))
            .await
            .expect_problem(400, cause);
    }
    api.post("/mappings", json!({"preset": "esphome"}))
        .await
        .expect_problem(400, "tasmota, shelly, zigbee2mqtt");
    assert_eq!(api.list("", "products").await, [Json::Null; 0]);
}

#[tokio::test]
async fn a_mapping_that_is_made_again_takes_its_old_devices_back() {
    let (site, mut meter) = with_meter().await;
    meter.say("plant/m-m1/raw/kwh", 1).await;
    site.app.api.delete(&site.path).await.expect(204);
    meter.closed().await;
    assert!(site.app.try_connect(&site.login).await.is_none());

    let site = Site::on(site.app, meters()).await;
    site.connect("any", None, "plant/m-m1/set").await.say("plant/m-m1/raw/kwh", 2).await;
    site.adopt(1).await;
    assert_eq!(site.app.api.values(METER, "kwh").await, json!([1.0, 2.0]));
}

#[tokio::test]
async fn a_device_has_controls_only_for_what_it_has_reported() {
    let site = Site::with_preset(On::Embedded, "tasmota").await;
    let mut devices = site.connect("a", None, "cmnd/#").await;
    devices.say("stat/plug/RESULT", json!({"POWER": "ON"})).await;
    devices.say("stat/lamp/RESULT", json!({"POWER": "ON", "Dimmer": 5})).await;
    site.adopt(2).await;
    let browser = Browser::signed_in(&site.app, muster_model::people::Role::Operator).await;
    for (name, has_dimmer) in [("plug", false), ("lamp", true)] {
        let page = browser.open(&format!("/devices/tasmota/{name}")).await.text;
        assert_eq!((page.contains("POWER"), page.contains("Dimmer")), (true, has_dimmer), "{name}");
    }
}
