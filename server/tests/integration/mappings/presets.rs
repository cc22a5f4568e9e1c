//! Each preset, with messages in the shapes that its makers document.

use jiff::Timestamp;

use super::*;

on_both_stacks!(tasmota, tasmota_gets_what_it_missed, shelly, zigbee2mqtt);

const PLUG: &str = "/products/tasmota/devices/plug";

async fn tasmota(on: On) {
    let site =
        Site::on(on.start().await, json!({"preset": "tasmota", "timeZone": "Asia/Tokyo"})).await;
    let api = &site.app.api;
    let mut plug =
        site.connect("DVES_1A2B3C", Some(["tele/plug/LWT", "Offline"]), "cmnd/plug/#").await;
    assert!(plug.subscribe("cmnd/tasmotas/#").await);
    let measured_ms = (site.app.now() / 1000 - 20) * 1000;
    let time = Timestamp::from_millisecond(measured_ms)
        .unwrap()
        .in_tz("Asia/Tokyo")
        .unwrap()
        .datetime()
        .to_string();
    plug.retain("tele/plug/LWT", "Online").await;
    plug.retain("tasmota/discovery/1A2B3C/config", json!({"t": "plug"})).await;
    plug.say("tele/plug/INFO1", json!({"Info1": {"Module": "Sonoff"}})).await;
    plug.say("tele/plug/STATE", json!({"Time": time, "Uptime": "0T00:10:11", "POWER": "OFF", "Wifi": {"SSId": "home", "Signal": -78}})).await;
    site.adopt(1).await;
    site.until_reported(PLUG, json!({"POWER": false, "Wifi.Signal": -78})).await;
    site.until_online(PLUG, true).await;

    let sensors = json!({"Time": time, "DS18B20": {"Id": "0316A2", "Temperature": 21.5}, "TempUnit": "C",
        "ENERGY": {"TotalStartTime": "2024-01-01T00:00:00", "Total": 3.25, "Power": [40, 0]}});
    plug.say("tele/plug/SENSOR", sensors).await;
    let mut reported = json!({"POWER": false, "Wifi.Signal": -78, "DS18B20.Temperature": 21.5, "ENERGY.Total": 3.25, "ENERGY.Power.1": 40.0, "ENERGY.Power.2": 0.0});
    site.until_reported(PLUG, reported.clone()).await;
    assert_eq!(api.points(PLUG, "DS18B20.Temperature").await, [(measured_ms, json!(21.5))]);
    // As the answers to commands are, which a device's own clock could otherwise seem older than.
    assert!(api.points(PLUG, "POWER").await[0].0 > measured_ms + 10_000);
    assert_eq!(
        api.get("/products/tasmota").await.expect(200)["properties"]["ENERGY.Power.1"]["unit"],
        "W"
    );

    api.desire(PLUG, json!({"POWER": true})).await;
    assert_eq!(plug.hears("cmnd/plug/POWER").await, "ON");
    site.until_statuses(PLUG, json!(["sent"])).await;
    plug.say("stat/plug/POWER", "ON").await;
    site.until_statuses(PLUG, json!(["confirmed"])).await;
    plug.say("stat/plug/STATUS", json!({"Status": {"Power": 1}})).await;
    plug.say("stat/plug/RESULT", json!({"POWER": "OFF", "Dimmer": 30})).await;
    reported["Dimmer"] = json!(30);
    site.until_reported(PLUG, reported).await;

    drop(plug);
    site.until_online(PLUG, false).await;
    assert_eq!(api.list(PLUG, "rejections").await, [Json::Null; 0]);
    assert_eq!(api.list("/products/mappings/devices/tasmota", "rejections").await, [Json::Null; 0]);
}

async fn tasmota_gets_what_it_missed(on: On) {
    let site = Site::with_preset(on, "tasmota").await;
    let will = Some(["tele/plug/LWT", "Offline"]);
    let mut plug = site.connect("a", will, "cmnd/plug/#").await;
    plug.say("stat/plug/RESULT", json!({"POWER1": "OFF", "POWER2": "OFF"})).await;
    site.adopt(1).await;
    assert_eq!(plug.hears("cmnd/plug/STATE").await, "");
    drop(plug);
    site.until_online(PLUG, false).await;

    for desired in [json!({"POWER2": false}), json!({"POWER2": true})] {
        site.app.api.desire(PLUG, desired).await;
    }
    site.app
        .api
        .post(&format!("{PLUG}/commands"), json!({"method": "Restart", "params": 1}))
        .await
        .expect(201);
    let site = site.restart().await;
    assert_eq!(site.app.api.statuses(PLUG).await, json!(["superseded", "queued", "queued"]));
    let mut plug = site.connect("a", will, "cmnd/tasmotas/#").await;
    plug.retain("tele/plug/LWT", "Online").await;
    assert!(plug.subscribe("cmnd/plug/#").await);
    assert_eq!(plug.hears("cmnd/plug/POWER2").await, "ON");
    assert_eq!(plug.hears("cmnd/plug/Restart").await, 1);
    plug.say("stat/plug/POWER2", "ON").await;
    site.until_statuses(PLUG, json!(["superseded", "confirmed", "sent"])).await;
    assert!(site.app.api.list(PLUG, "commands").await[0]["finishedAt"].is_i64());
}

async fn shelly(on: On) {
    const RELAY: &str = "/products/shelly-gen2/devices/shellypro2pm-a8";
    let site = Site::with_preset(on, "shelly").await;
    let mut relay = site
        .connect(
            "shellypro2pm-a8",
            Some(["shellypro2pm-a8/online", "false"]),
            "shellypro2pm-a8/rpc",
        )
        .await;
    relay.retain("shellypro2pm-a8/online", true).await;
    site.adopt(1).await;
    site.until_online(RELAY, true).await;
    let asked = relay.next_message().await.1;
    assert_eq!(asked["method"], "Shelly.GetStatus");
    let status = json!({"sys": {"uptime": 5}, "wifi": {"ssid": "home", "rssi": -60}, "switch:0": {"id": 0, "output": false}, "switch:1": {"id": 1, "source": "init", "output": false}});
    relay
        .say(&format!("{}/rpc", asked["src"].as_str().unwrap()), json!({"id": 1, "result": status}))
        .await;
    site.until_reported(
        RELAY,
        json!({"switch:0.output": false, "switch:1.output": false, "wifi.rssi": -60}),
    )
    .await;

    site.app.api.desire(RELAY, json!({"switch:1.output": true})).await;
    let command = json!({"id": 1, "src": "shellypro2pm-a8/rpc", "method": "Switch.Set", "params": {"id": 1, "on": true}});
    assert_eq!(relay.hears("shellypro2pm-a8/rpc").await, command);
    let seconds = site.app.now() / 1000 + 1;
    let notice = |method: &str, component: Json| json!({"src": "shellypro2pm-a8", "dst": "shellypro2pm-a8/events", "method": method, "params": {"ts": seconds as f64 + 0.25, "switch:1": component}});
    relay.say("shellypro2pm-a8/rpc/rpc", json!({"id": 1, "result": {"was_on": false}})).await;
    relay.say("shellypro2pm-a8/events/rpc", notice("NotifyEvent", json!({"apower": 1}))).await;
    relay
        .say(
            "shellypro2pm-a8/events/rpc",
            notice("NotifyStatus", json!({"id": 1, "output": true, "source": "MQTT"})),
        )
        .await;
    let energy = json!({"id": 1, "apower": 12.5, "aenergy": {"total": 6.5, "by_minute": [1, 2, 3], "minute_ts": seconds}});
    relay.say("shellypro2pm-a8/events/rpc", notice("NotifyStatus", energy)).await;
    let reported = json!({"switch:0.output": false, "switch:1.output": true, "switch:1.apower": 12.5, "switch:1.aenergy.total": 6.5, "wifi.rssi": -60});
    site.until_reported(RELAY, reported).await;
    assert_eq!(
        site.app.api.points(RELAY, &format!("switch:1.apower&to={}", seconds * 1000 + 1000)).await,
        [(seconds * 1000 + 250, json!(12.5))]
    );
    site.until_statuses(RELAY, json!(["confirmed"])).await;
    assert_eq!(
        site.app.api.get("/products/shelly-gen2").await.expect(200)["properties"]["switch:1.output"]
            ["label"],
        "Switch 1"
    );

    relay
        .say(
            "shellypro2pm-a8/rpc/rpc",
            json!({"id": 1, "error": {"code": -109, "message": "Overpower"}}),
        )
        .await;
    until(1, async || site.app.api.list(RELAY, "rejections").await.len()).await;
    drop(relay);
    site.until_online(RELAY, false).await;
    let refusals = site.app.api.list(RELAY, "rejections").await;
    assert_eq!(refusals.len(), 1);
    assert_mentions(&refusals[0]["reason"], "Overpower");
}

async fn zigbee2mqtt(on: On) {
    let site = Site::with_preset(on, "zigbee2mqtt").await;
    let api = &site.app.api;
    let mut bridge = site
        .connect(
            "mqttjs_1",
            Some(["zigbee2mqtt/bridge/state", r#"{"state":"offline"}"#]),
            "zigbee2mqtt/#",
        )
        .await;
    let light = json!({"type": "light", "features": [
        {"type": "binary", "name": "state", "property": "state", "label": "State", "access": 7, "value_on": "ON", "value_off": "OFF", "value_toggle": "TOGGLE"},
        {"type": "numeric", "name": "brightness", "property": "brightness", "access": 7, "value_min": 0, "value_max": 254},
    ]});
    let cover = json!({"type": "cover", "features": [
        {"type": "enum", "name": "state", "property": "state_left", "access": 3, "values": ["OPEN", "CLOSE", "STOP"]},
        {"type": "numeric", "name": "position", "property": "position_left", "access": 7},
    ]});
    let effect = json!({"type": "enum", "property": "effect", "access": 2, "values": ["blink"]});
    let climate = json!([
        {"type": "numeric", "property": "temperature", "access": 1, "unit": "°C"},
        {"type": "binary", "property": "contact", "access": 1, "value_on": false, "value_off": true},
    ]);
    bridge.retain("zigbee2mqtt/bridge/state", json!({"state": "online"})).await;
    bridge.retain("zigbee2mqtt/bridge/info", json!({"version": "2.4.0"})).await;
    let devices = json!([
        {"friendly_name": "Coordinator", "type": "Coordinator", "definition": null},
        {"friendly_name": "hall/Floor lamp", "definition": {"model": "LED1545G12", "vendor": "IKEA", "exposes": [light, effect, cover]}},
        {"friendly_name": "door", "definition": {"model": "MCCGQ11LM", "vendor": "Aqara", "exposes": climate}},
    ]);
    bridge.retain("zigbee2mqtt/bridge/devices", devices).await;
    site.adopt(2).await;
    let model = api.get("/products/zigbee2mqtt-led1545g12").await.expect(200);
    assert_eq!(model["name"], "IKEA LED1545G12");
    assert_eq!(
        model["properties"],
        json!({
            "state": {"type": "enum", "label": "State", "values": ["ON", "OFF"], "writable": true},
            "brightness": {"type": "float", "min": 0.0, "max": 254.0, "writable": true},
            "state_left": {"type": "string"},
            "position_left": {"type": "float", "writable": true},
        })
    );
    let lamp = api.list("/products/zigbee2mqtt-led1545g12", "devices").await.remove(0);
    assert_eq!(lamp["label"], "hall/Floor lamp");
    let lamp =
        &format!("/products/zigbee2mqtt-led1545g12/devices/{}", lamp["name"].as_str().unwrap());
    let door = "/products/zigbee2mqtt-mccgq11lm/devices/door";

    let (before_ms, seen_ms) = (site.app.now(), site.app.now() - 30_000);
    bridge.say("zigbee2mqtt/hall/Floor lamp", json!({"state": "OFF", "brightness": 215, "update": {"state": "idle"}, "color_mode": null})).await;
    bridge.say("zigbee2mqtt/door", json!({"temperature": 19, "contact": true, "last_seen": muster_model::time::rfc3339(seen_ms)})).await;
    site.until_reported(lamp, json!({"state": "OFF", "brightness": 215.0})).await;
    site.until_reported(door, json!({"temperature": 19.0, "contact": true})).await;
    assert!((before_ms..=site.app.now()).contains(&api.points(lamp, "state").await[0].0));
    assert_eq!(api.points(door, "contact").await, [(seen_ms, json!(true))]);

    for (desired, sent) in [
        (json!({"state": "on"}), json!({"state": "ON"})),
        (json!({"brightness": 100.0}), json!({"brightness": 100})),
    ] {
        api.desire(lamp, desired).await;
        assert_eq!(bridge.hears("zigbee2mqtt/hall/Floor lamp/set").await, sent);
        bridge.say("zigbee2mqtt/hall/Floor lamp", sent).await;
        until("confirmed", async || api.list(lamp, "commands").await[0]["status"].clone()).await;
    }
    bridge.retain("zigbee2mqtt/door/availability", json!({"state": "offline"})).await;
    site.until_online(door, false).await;
    assert!(api.is_online(lamp).await);
    drop(bridge);
    site.until_online(lamp, false).await;
    let mut bridge = site.connect("mqttjs_2", None, "zigbee2mqtt/+/set").await;
    bridge.retain("zigbee2mqtt/bridge/state", json!({"state": "online"})).await;
    site.until_online(lamp, true).await;
    assert!(!api.is_online(door).await);
    assert_eq!(api.list("", "inbox").await, [Json::Null; 0]);
}
