//! When each kind of condition fires and clears.

use muster_model::time::{DAY_MS, HOUR_MS, MINUTE_MS};

use super::*;

on_both_stacks!(
    hysteresis_across_a_restart,
    readings_that_arrive_together_open_one_alert,
    a_trial_shows_when_it_would_have_fired
);

async fn hysteresis_across_a_restart(on: On) {
    let (app, login, hook) = hooked(on).await;
    app.api
        .add_rule(json!({"property": "temp", "above": 30, "clearBelow": 28, "notify": [1]}))
        .await;
    app.connect(&login).await.report(json!({"properties": {"temp": 31}})).await;
    let app = app.restart().await;
    let mut device = app.connect(&login).await;
    for (temp, state) in [(29.0, "open"), (30.1, "open"), (28.0, "open"), (27.0, "cleared")] {
        device.report(json!({"properties": {"temp": temp}})).await;
        assert_eq!(app.api.of_alerts("state").await, json!([state]), "at {temp}");
    }
    assert_eq!(app.api.of_alerts("ruleName").await, json!(["Hot"]));
    until(["opened: temp is 31, above 30", "cleared: temp is 27"], async || hook.notices()).await;
}

async fn readings_that_arrive_together_open_one_alert(on: On) {
    let (app, login) = on.with_device().await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "clearBelow": 28})).await;
    let mut device = app.connect(&login).await;
    device
        .report(json!({"records": [{"properties": {"temp": 35}}, {"properties": {"temp": 36}}]}))
        .await;
    tokio::join!(app.api.temp(35.0), app.api.temp(36.0));
    assert_eq!(app.api.of_alerts("state").await, json!(["open"]));
    device.report(json!({"properties": {"temp": 20}})).await;
    assert_eq!(app.api.of_alerts("state").await, json!(["cleared"]));
}

/// Each step is the seconds since the last, what is reported, and whether an alert is then open.
async fn follow(rule: Json, steps: &[(i64, Json, bool)]) -> TestApp {
    let (app, _) = TestApp::with_device().await;
    app.api.add_rule(rule.clone()).await;
    for (seconds, properties, is_open) in steps {
        app.skip(*seconds);
        app.api.send(D1, json!({"properties": properties})).await;
        assert_eq!(
            app.api.alerts("active=true").await.len(),
            usize::from(*is_open),
            "{rule} at {properties}"
        );
    }
    app
}

fn temps(steps: &[(i64, i64, bool)]) -> Vec<(i64, Json, bool)> {
    steps
        .iter()
        .map(|(seconds, temp, is_open)| (*seconds, json!({"temp": temp}), *is_open))
        .collect()
}

#[tokio::test]
async fn thresholds_ranges_and_values() {
    follow(
        json!({"property": "temp", "below": 5, "clearAbove": 7}),
        &temps(&[(0, 5, false), (0, 4, true), (0, 7, true), (0, 8, false)]),
    )
    .await;
    // The threshold of one end does not keep an alert that the other end raised.
    let outside =
        json!({"property": "temp", "below": 10, "above": 30, "clearBelow": 28, "clearAbove": 12});
    follow(
        outside,
        &temps(&[
            (0, 29, false),
            (0, 31, true),
            (0, 29, true),
            (0, 11, false),
            (0, 9, true),
            (0, 11, true),
            (0, 29, false),
        ]),
    )
    .await;
    let valve = |state: &str, is_open| (0, json!({"valve": state}), is_open);
    follow(
        json!({"property": "valve", "equals": "open"}),
        &[valve("closed", false), valve("open", true), valve("closed", false)],
    )
    .await;
    follow(
        json!({"property": "humidity", "equals": "40"}),
        &[(0, json!({"hum": 40}), true), (0, json!({"hum": 41}), false)],
    )
    .await;
}

#[tokio::test]
async fn all_and_any_join_readings_that_come_apart() {
    let conditions = json!([{"property": "temp", "above": 30}, {"property": "hum", "below": 20}]);
    let steps = |open: [bool; 4]| {
        let readings =
            [json!({"temp": 31}), json!({"hum": 10}), json!({"temp": 20}), json!({"hum": 50})];
        Vec::from_iter(
            readings.into_iter().zip(open).map(|(properties, is_open)| (0, properties, is_open)),
        )
    };
    follow(json!({"conditions": conditions}), &steps([false, true, false, false])).await;
    let app = follow(
        json!({"conditions": conditions, "match": "any"}),
        &steps([true, true, true, false]),
    )
    .await;

    app.api.send(D1, json!({"properties": {"valve": "closed"}})).await;
    app.api.shadow(D1).await;
    app.skip(1);
    let before =
        json!([{"property": "count", "above": 0}, {"property": "valve", "equals": "closed"}]);
    let id = app.api.add_rule(json!({"conditions": before})).await;
    app.api.send(D1, json!({"properties": {"count": 1}})).await;
    assert_eq!(
        app.api.alerts(&format!("rule={id}")).await[0]["message"],
        "count is 1, above 0; valve is closed"
    );
}

#[tokio::test]
async fn windows_and_rates() {
    let over = |measure: &str, side: &str, limit: i64| json!({"conditions": [{"property": "temp", "measure": measure, "windowSeconds": 300, side: limit}]});
    follow(
        over("mean", "above", 30),
        &temps(&[(0, 20, false), (100, 38, false), (100, 38, true), (250, 10, false)]),
    )
    .await;
    follow(
        over("min", "above", 30),
        &temps(&[(0, 20, false), (200, 38, false), (200, 38, true), (10, 29, false)]),
    )
    .await;
    follow(over("sum", "above", 50), &temps(&[(0, 30, false), (200, 30, true), (200, 10, false)]))
        .await;
    follow(
        over("rate", "above", 2),
        &temps(&[(0, 20, false), (1, 21, false), (239, 29, true), (240, 29, false)]),
    )
    .await;
    follow(over("rate", "below", -1), &temps(&[(0, 40, false), (600, 20, true)])).await;

    // Too few readings show only once the window has been watched for its length, and with no report at all.
    let app = follow(
        over("count", "below", 2),
        &temps(&[(0, 1, false), (200, 1, false), (90, 1, false)]),
    )
    .await;
    app.skip(260);
    until(json!(["open"]), async || app.api.of_alerts("state").await).await;
}

#[tokio::test]
async fn a_hold_needs_no_further_report_and_any_break_starts_it_anew() {
    let rule = json!({"property": "temp", "above": 30, "clearBelow": 28, "forSeconds": 300});
    let app = follow(
        rule,
        &temps(&[(0, 31, false), (200, 29, false), (10, 31, false), (200, 32, false)]),
    )
    .await;
    app.skip(101);
    until(json!(["temp is 32, above 30"]), async || app.api.of_alerts("message").await).await;
}

#[tokio::test]
async fn a_repeat_or_an_older_reading_changes_nothing() {
    let (app, _) = TestApp::with_device().await;
    app.api.add_rule(json!({"property": "temp", "above": 30})).await;
    let dated = |ago_ms: i64, temp: i64| json!({"timestamp": app.now() / 1_000 * 1_000 - ago_ms, "properties": {"temp": temp}});
    let (hot, cool, between) = (dated(60_000, 35), dated(10_000, 20), dated(30_000, 40));
    for report in [hot.clone(), cool, hot, between] {
        app.api.send(D1, report).await;
    }
    assert_eq!(app.api.of_alerts("state").await, json!(["cleared"]));
}

#[tokio::test]
async fn active_hours_are_on_the_clock_of_their_zone() {
    let (app, _) = TestApp::with_device().await;
    // To 07:00 in Tokyo.
    app.clock.advance(2 * DAY_MS - app.now() % DAY_MS - 2 * HOUR_MS);
    let hours = json!({"from": "08:00", "to": "18:00"});
    app.api.add_rule(json!({"property": "temp", "above": 30, "activeHours": hours, "timeZone": "Asia/Tokyo"})).await;
    app.api.temp(35.0).await;
    assert_eq!(app.api.of_alerts("state").await, json!([]));
    app.clock.advance(HOUR_MS);
    until(json!(["open"]), async || app.api.of_alerts("state").await).await;
    app.clock.advance(11 * HOUR_MS);
    for temp in [20.0, 35.0] {
        app.api.temp(temp).await;
    }
    assert_eq!(app.api.of_alerts("state").await, json!(["cleared"]));
}

#[tokio::test]
async fn an_event_commands_each_time_and_its_alert_waits_for_a_person() {
    let (app, _) = TestApp::with_device().await;
    app.api
        .add_rule(json!({"conditions": [{"event": "door"}], "commands": [{"method": "ring"}]}))
        .await;
    let now_ms = app.now();
    for (ago_ms, kind) in [(3_000, "door"), (3_000, "door"), (2_000, "other"), (1_000, "door")] {
        app.api.send(D1, json!({"timestamp": now_ms - ago_ms, "events": [{"type": kind, "description": "ajar"}]})).await;
    }
    assert_eq!(app.api.of_alerts("message").await, json!(["the event door is reported: ajar"]));
    assert_eq!(
        (app.api.of_alerts("state").await, app.api.list(D1, "commands").await.len()),
        (json!(["open"]), 2)
    );
}

#[tokio::test]
async fn a_rule_follows_its_group_and_starts_afresh_when_it_changes() {
    let (app, _) = TestApp::with_device().await;
    app.api.post("/groups", json!({"name": "Hall"})).await.expect(201);
    let id = app
        .api
        .add_rule(json!({"productKey": null, "group": 1, "property": "temp", "above": 30}))
        .await;
    let (member, path) = (format!("{D1}/groups/1"), format!("/rules/{id}"));
    app.api.temp(35.0).await;
    assert_eq!(app.api.of_alerts("state").await, json!([]));
    app.api.put(&member, json!({})).await.expect(204);
    app.api.temp(35.0).await;
    assert_eq!(app.api.of_alerts("state").await, json!(["open"]));
    app.api.delete("/groups/1").await.expect_problem(409, "Hot");

    let mut rule = app.api.get(&path).await.expect(200);
    rule["name"] = "Warm".into();
    app.api.put(&path, rule.clone()).await.expect(200);
    assert_eq!(app.api.of_alerts("state").await, json!(["open"]));
    rule["conditions"][0]["above"] = 33.into();
    app.api.put(&path, rule).await.expect(200);
    app.api.temp(35.0).await;
    assert_eq!(app.api.of_alerts("state").await, json!(["cleared", "open"]));
    app.api.delete(&member).await.expect(204);
    until(json!(["cleared", "cleared"]), async || app.api.of_alerts("state").await).await;
}

#[tokio::test]
async fn a_rule_that_cannot_work_is_refused_with_the_cause() {
    let (app, _) = TestApp::with_device().await;
    let of = |condition: Json| json!({"conditions": [condition]});
    for (mut rule, status, cause) in [
        (json!({}), 400, "needs a condition"),
        (json!({"property": "tmp", "above": 1}), 400, "not in the product's model"),
        (json!({"property": "temp"}), 400, "what to compare with"),
        (json!({"property": "note", "above": 1}), 400, "not a number"),
        (json!({"property": "valve", "equals": "ajar"}), 400, "valve"),
        (json!({"property": "temp", "above": 30, "clearBelow": 31}), 400, "cannot be higher"),
        (json!({"property": "temp", "above": 1, "below": 2}), 400, "every value"),
        (json!({"property": "temp", "abve": 1}), 400, "abve"),
        (json!({"property": "temp", "above": 1, "severity": null}), 400, "something to do"),
        (json!({"property": "temp", "above": 1, "notify": [9]}), 404, "channel"),
        (json!({"property": "temp", "above": 1, "timeZone": "CEST"}), 400, "IANA"),
        (
            json!({"property": "temp", "above": 1, "commands": [{"desired": {"temp": 1}}]}),
            400,
            "not writable",
        ),
        (
            json!({"property": "temp", "above": 1, "commands": [{"device": "thermo.no", "method": "x"}]}),
            404,
            "device",
        ),
        (json!({"schedule": {"at": "24:00"}}), 400, "time of day"),
        (json!({"conditions": [{"event": "x"}], "forSeconds": 5}), 400, "cannot be held"),
        (of(json!({"property": "temp", "measure": "mean", "above": 1})), 400, "windowSeconds"),
        (of(json!({"watch": "lag", "above": 1})), 400, "names no devices"),
        (json!({"conditions": vec![json!({"offline": true}); 17]}), 400, "at most 16"),
    ] {
        (rule["name"], rule["productKey"]) = ("x".into(), "thermo".into());
        app.api.post("/rules", rule).await.expect_problem(status, cause);
    }
}

async fn a_trial_shows_when_it_would_have_fired(on: On) {
    let (app, _) = on.with_device().await;
    let start_ms = app.now() - 2 * HOUR_MS;
    let at = |minute: i64| start_ms + minute * MINUTE_MS;
    let temps = [(0, 20), (10, 31), (12, 20), (30, 33), (40, 29), (50, 27), (70, 35)];
    let mut records = Vec::from(
        temps.map(|(minute, temp)| json!({"timestamp": at(minute), "properties": {"temp": temp}})),
    );
    records[1]["events"] = json!([{"type": "door"}]);
    app.api.send(D1, json!({"records": records})).await;
    until(7, async || app.api.points(D1, "temp").await.len()).await;
    let firings = async |rule: Json| {
        let trial = app.api.post("/rules/trial", rule).await.expect(200);
        assert_eq!((&trial["device"], &trial["records"]), (&json!("thermo.d1"), &json!(7)));
        Json::from_iter(
            trial["firings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|firing| json!([firing["firedAt"], firing["clearedAt"]])),
        )
    };
    let held = json!({"productKey": "thermo", "property": "temp", "above": 30, "clearBelow": 28, "forSeconds": 300, "commands": [{"method": "x"}]});
    assert_eq!(firings(held).await, json!([[at(35), at(50)], [at(75), null]]));
    let hot_door = json!({"conditions": [{"event": "door"}, {"property": "temp", "above": 30}]});
    assert_eq!(firings(hot_door).await, json!([[at(10), at(10)]]));
    assert_eq!(firings(json!({"schedule": {"at": "03:00"}})).await.as_array().unwrap().len(), 1);
    assert_eq!((app.api.alerts("").await, app.api.list(D1, "commands").await), (vec![], vec![]));
}

#[tokio::test]
async fn a_rule_that_is_turned_on_again_has_forgotten_its_readings() {
    let (app, _) = TestApp::with_device().await;
    let path =
        format!("/rules/{}", app.api.add_rule(json!({"property": "temp", "above": 30})).await);
    app.api.temp(35.0).await;
    let mut rule = app.api.get(&path).await.expect(200);
    for (enabled, properties) in [(false, json!({"temp": 20})), (true, json!({"hum": 1}))] {
        rule["enabled"] = enabled.into();
        app.api.put(&path, rule.clone()).await.expect(200);
        app.api.send(D1, json!({"properties": properties})).await;
        assert_eq!(app.api.of_alerts("state").await, json!(["cleared"]));
    }
}

#[tokio::test]
async fn a_value_too_deep_to_read_back_is_refused() {
    let (app, _) = TestApp::with_product(json!({"learn": true})).await;
    let deep = (0..125).fold(json!(1), |inner, _| json!([inner]));
    app.api
        .post(
            "/rules",
            json!({"name": "x", "productKey": "thermo", "property": "new", "equals": deep}),
        )
        .await
        .expect_problem(400, "deep");
}
