//! What rules tell devices to do, and when they must not.

use muster_model::time::{DAY_MS, HOUR_MS, MINUTE_MS};

use super::*;

on_both_stacks!(
    a_report_switches_another_device_on_and_off,
    eight_hours_of_backlog_command_nothing_and_page_nobody
);

fn cooling() -> Json {
    let fan = |state: &str, on_clear: bool| json!({"device": "thermo.fan", "desired": {"valve": state}, "onClear": on_clear});
    json!({"property": "temp", "above": 30, "notify": [1], "commands": [fan("open", false), fan("closed", true), {"method": "beep"}]})
}

async fn a_report_switches_another_device_on_and_off(on: On) {
    let (app, login, _hook) = hooked(on).await;
    let mut fan = app.connect(&app.add_device(json!({"name": "fan"})).await).await;
    let mut device = app.connect(&login).await;
    app.api.add_rule(cooling()).await;
    for temp in [31, 32, 33] {
        device.report(json!({"properties": {"temp": temp}})).await;
    }
    assert_eq!(fan.command().await["desired"], json!({"valve": "open"}));
    assert_eq!(device.command().await["method"], "beep");
    device.report(json!({"properties": {"temp": 20}})).await;
    until(json!({"valve": "closed"}), async || fan.command().await["desired"].clone()).await;
    let commands = app.api.list(FAN, "commands").await;
    assert_eq!((commands.len(), &commands[0]["createdBy"]), (2, &json!("rule: Hot")));
}

async fn eight_hours_of_backlog_command_nothing_and_page_nobody(on: On) {
    let (app, _, hook) = hooked(on).await;
    app.add_device(json!({"name": "fan"})).await;
    let mut gateway = app.connect(&app.add_gateway().await).await;
    app.api.add_rule(cooling()).await;
    app.api.add_rule(json!({"name": "Door", "conditions": [{"event": "door"}], "severity": null, "notify": [1], "commands": [{"method": "ring"}]})).await;
    // Hot for the last ten minutes of every second hour, and so at the very end, which is recent.
    let start_ms = app.now() - 8 * HOUR_MS;
    let record = |minute: i64| {
        let temp = if minute % 120 >= 110 { 35 } else { 20 };
        json!({"deviceId": "a", "generation": "g", "seq": minute + 1, "timestamp": start_ms + minute * MINUTE_MS, "replayed": minute >= 470,
               "properties": {"temp": temp}, "events": [{"type": "door"}]})
    };
    for hour in (0..8).chain([1]) {
        gateway
            .ask(json!({"records": Json::from_iter((hour * 60..(hour + 1) * 60).map(record))}))
            .await;
    }
    gateway.report(json!({"records": [{"deviceId": "a", "properties": {"hum": 50}}]})).await;
    app.until_timers_ran().await;

    let spans = app.api.alerts("historical=true&state=cleared").await;
    let minutes = |alert: &Json| {
        ["openedAt", "clearedAt"].map(|key| (alert[key].as_i64().unwrap() - start_ms) / MINUTE_MS)
    };
    assert_eq!(
        Vec::from_iter(spans.iter().map(minutes)),
        [[110, 120], [230, 240], [350, 360], [470, 479]]
    );
    assert_eq!(app.api.alerts("historical=false").await, [Json::Null; 0]);
    for device in [FAN, "/products/thermo/devices/a"] {
        assert_eq!(app.api.list(device, "commands").await, [Json::Null; 0]);
    }
    let chart = app.api.get("/products/thermo/devices/a/chart?property=temp").await.expect(200);
    assert_eq!(chart["alerts"].as_array().unwrap().len(), 4);

    gateway.report(json!({"records": [{"deviceId": "a", "properties": {"temp": 36}}]})).await;
    until(["opened: temp is 36, above 30"], async || hook.notices()).await;
    assert_eq!(app.api.list(FAN, "commands").await.len(), 1);
}

#[tokio::test]
async fn rules_that_set_each_other_off_are_stopped_and_named() {
    let (app, _) = TestApp::with_device().await;
    for (name, seen, wanted) in [("Close it", "open", "closed"), ("Open it", "closed", "open")] {
        app.api.add_rule(json!({"name": name, "property": "valve", "equals": seen, "severity": null, "commands": [{"desired": {"valve": wanted}}]})).await;
    }
    let (mut state, mut rounds) = (json!({"valve": "open"}), 0);
    while state != json!({}) {
        app.api.send(D1, json!({"properties": state})).await;
        app.api.alerts("").await;
        (state, rounds) = (app.api.shadow(D1).await["desired"].clone(), rounds + 1);
        assert!(rounds < 100, "the loop goes on");
    }
    let alerts = app.api.alerts("").await;
    assert_eq!((rounds, alerts.len(), &alerts[0]["loop"]), (21, 1, &json!(true)));
    assert_mentions(&alerts[0]["message"], "\"Close it\", \"Open it\"");
    assert_mentions(
        &app.api.get(&format!("/rules/{}", alerts[0]["ruleId"])).await.expect(200)["status"]["fault"],
        "loop",
    );
}

#[tokio::test]
async fn a_person_who_keeps_undoing_a_rule_is_no_loop() {
    let (app, _) = TestApp::with_device().await;
    app.api.add_rule(json!({"property": "valve", "equals": "open", "severity": null, "commands": [{"desired": {"valve": "closed"}}]})).await;
    for state in ["open", "closed"].repeat(15) {
        app.api.send(D1, json!({"properties": {"valve": state}})).await;
        assert_eq!(app.api.alerts("").await, [Json::Null; 0]);
    }
    assert_eq!(app.api.list(D1, "commands").await.len(), 15);
}

#[tokio::test]
async fn a_command_that_cannot_be_sent_shows_on_its_rule_and_stops_nothing_else() {
    let (app, _, _hook) = hooked(On::Embedded).await;
    app.add_device(json!({"name": "fan"})).await;
    let id = app.api.add_rule(cooling()).await;
    app.api.delete(FAN).await.expect(204);
    app.api.temp(35.0).await;
    assert_eq!(
        (app.api.of_alerts("state").await, app.api.list(D1, "commands").await.len()),
        (json!(["open"]), 1)
    );
    assert_mentions(
        &app.api.get(&format!("/rules/{id}")).await.expect(200)["status"]["fault"],
        "there is no device",
    );
}

#[tokio::test]
async fn a_schedule_reaches_each_device_once_on_its_days() {
    let (app, _) = TestApp::with_device().await;
    let names = String::from_iter((0..250).map(|number| format!("\nlamp{number}")));
    Reply::to(
        app.api
            .request(reqwest::Method::POST, "/products/thermo/devices/import")
            .body(format!("name{names}")),
    )
    .await
    .expect(200);
    // To a Friday at 21:00 in Tokyo. The epoch was a Thursday.
    app.clock.advance(8 * DAY_MS - app.now() % (7 * DAY_MS) + 12 * HOUR_MS);
    let schedule = json!({"at": "22:00", "days": ["mon", "tue", "wed", "thu", "fri"]});
    let id = app.api.add_rule(json!({"schedule": schedule, "timeZone": "Asia/Tokyo", "severity": null, "commands": [{"desired": {"valve": "closed"}}]})).await;
    let sent =
        async |app: &TestApp| app.api.list("", "audit?search=device.desire&limit=1000").await.len();
    let after = async |app: TestApp, hours: i64| {
        let clock = app.clock.clone();
        let app = app.restart_after(async |_| clock.advance(hours * HOUR_MS)).await;
        app.until_timers_ran().await;
        app.until_timers_ran().await;
        app
    };
    app.clock.advance(HOUR_MS);
    until(251, async || sent(&app).await).await;
    let app = after(app, 24).await;
    assert_eq!(sent(&app).await, 251);
    // Monday's is missed by two hours, and Tuesday's by seconds.
    let app = after(app, 50).await;
    assert_mentions(
        &app.api.get(&format!("/rules/{id}")).await.expect(200)["status"]["fault"],
        "skipped",
    );
    assert_eq!(sent(&app).await, 251);
    assert_eq!(sent(&after(app, 22).await).await, 502);
}

#[tokio::test]
async fn a_loop_is_followed_through_short_holds() {
    let (app, _) = TestApp::with_device().await;
    for (seen, wanted) in [("open", "closed"), ("closed", "open")] {
        let commands = json!([{"desired": {"valve": wanted}}]);
        app.api.add_rule(json!({"property": "valve", "equals": seen, "forSeconds": 30, "severity": null, "commands": commands})).await;
    }
    for state in ["open", "closed"].iter().cycle().take(21) {
        assert_eq!(app.api.alerts("").await, [Json::Null; 0]);
        app.api.send(D1, json!({"properties": {"valve": state}})).await;
        app.skip(30);
        app.api.send(D1, json!({"properties": {"temp": 1}})).await;
    }
    assert_eq!(
        (app.api.of_alerts("loop").await, app.api.list(D1, "commands").await.len()),
        (json!([true]), 20)
    );
}

#[tokio::test]
async fn a_late_reading_does_not_come_back_through_the_shadow() {
    let (app, _) = TestApp::with_device().await;
    app.api.send(D1, json!({"timestamp": app.now() - HOUR_MS, "properties": {"temp": 35}})).await;
    let app = app.restart().await;
    let conditions = json!([{"property": "temp", "above": 30}, {"property": "hum", "above": 40}]);
    app.api.add_rule(json!({"conditions": conditions, "commands": [{"method": "beep"}]})).await;
    app.api.send(D1, json!({"properties": {"hum": 50}})).await;
    assert_eq!((app.api.alerts("").await, app.api.list(D1, "commands").await), (vec![], vec![]));
}

#[tokio::test]
async fn a_newer_late_reading_breaks_a_hold_and_clears_nothing() {
    let (app, _) = TestApp::with_device().await;
    app.api.add_rule(json!({"property": "count", "above": 30, "forSeconds": 300})).await;
    app.api.add_rule(json!({"name": "Now", "property": "count", "equals": 35})).await;
    app.api.send(D1, json!({"properties": {"count": 35}})).await;
    app.skip(100);
    app.api
        .send(D1, json!({"timestamp": app.now(), "replayed": true, "properties": {"count": 20}}))
        .await;
    for _ in 0..2 {
        app.skip(300);
        app.api.send(D1, json!({"properties": {"hum": 1}})).await;
    }
    assert_eq!(
        (app.api.of_alerts("ruleName").await, app.api.of_alerts("state").await),
        (json!(["Now"]), json!(["open"]))
    );
}

#[tokio::test]
async fn a_late_batch_may_have_its_newest_first() {
    let (app, _) = TestApp::with_device().await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "forSeconds": 120})).await;
    let start_ms = app.now() - HOUR_MS;
    let record = |minute: i64| json!({"timestamp": start_ms + minute * MINUTE_MS, "properties": {"temp": 35}});
    app.api.send(D1, json!({"records": Json::from_iter((0..6).rev().map(record))})).await;
    assert_eq!(app.api.of_alerts("openedAt").await, json!([start_ms + 2 * MINUTE_MS]));
}
