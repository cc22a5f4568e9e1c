//! What people do with an alert, and what happens when they do nothing.

use super::*;

on_both_stacks!(
    an_alert_is_escalated_unless_it_is_acknowledged,
    a_silence_holds_notices_back_until_it_ends,
    the_inbox_filters_within_reach
);

async fn an_alert_is_escalated_unless_it_is_acknowledged(on: On) {
    let ((app, _, first), second) = (hooked(on).await, Hook::start().await);
    app.api.add_hook(&second.url).await;
    app.add_device(json!({"name": "fan"})).await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "notify": [1], "escalation": {"afterSeconds": 600, "notify": [2]}})).await;
    app.api.temp(31.0).await;
    app.api.send(FAN, json!({"properties": {"temp": 32}})).await;
    assert_eq!(app.api.of_alerts("id").await, json!([1, 2]));
    for changed in [1, 0] {
        assert_eq!(
            app.api.post("/alerts/acknowledge", json!({"ids": [1]})).await.expect(200)["changed"],
            changed
        );
    }
    app.skip(600);
    until(["escalated: temp is 32, above 30"], async || second.notices()).await;
    assert_eq!(
        (app.api.of_alerts("state").await, app.api.of_alerts("escalated").await),
        (json!(["acknowledged", "open"]), json!([false, true]))
    );

    let noted = app.api.post("/alerts/2/notes", json!({"text": " On my way "})).await.expect(201);
    assert_eq!(
        (&noted["notes"][0]["text"], &noted["notes"][0]["author"]),
        (&json!("On my way"), &app.api.get("/alerts/1").await.expect(200)["acknowledgedBy"])
    );
    // Cleared by hand, it stays so while the value does.
    app.api.post("/alerts/clear", json!({"ids": [2]})).await.expect(200);
    app.api.send(FAN, json!({"properties": {"temp": 33}})).await;
    app.api.temp(20.0).await;
    assert_eq!(app.api.of_alerts("state").await, json!(["cleared", "cleared"]));
    until((4, 2), async || (first.notices().len(), second.notices().len())).await;
    app.api.delete("/channels/2").await.expect_problem(409, "Hot");
}

async fn a_silence_holds_notices_back_until_it_ends(on: On) {
    let (app, _, hook) = hooked(on).await;
    app.add_device(json!({"name": "fan"})).await;
    let rule = app.api.add_rule(json!({"property": "temp", "above": 30, "notify": [1]})).await;
    let silence = json!({"reason": "Cleaning", "rule": rule, "productKey": "thermo", "device": "thermo.d1", "until": app.now() + 3_600_000});
    app.api.post("/silences", silence.clone()).await.expect(201);
    for temp in [31.0, 20.0, 32.0] {
        app.api.temp(temp).await;
    }
    app.api.send(FAN, json!({"properties": {"temp": 40}})).await;
    until(["opened: temp is 40, above 30"], async || hook.notices()).await;
    assert_eq!(app.api.of_alerts("silenced").await, json!([true, true, false]));

    app.api.post("/silences", json!({"until": app.now() + 7_200_000})).await.expect(201);
    app.skip(3_600);
    app.until_timers_ran().await;
    assert_eq!((app.api.list("", "silences").await.len(), hook.notices().len()), (1, 1));
    app.api.delete("/silences/2").await.expect(204);
    until(["opened: temp is 40, above 30", "opened: temp is 32, above 30"], async || {
        hook.notices()
    })
    .await;
    app.api.post("/silences", silence).await.expect_problem(400, "over already");
    let nothing =
        json!({"productKey": "other", "device": "thermo.d1", "until": app.now() + 60_000});
    app.api.post("/silences", nothing).await.expect_problem(400, "not of the product");
}

async fn the_inbox_filters_within_reach(on: On) {
    let (app, _) = on.with_device().await;
    app.add_device(json!({"name": "fan", "label": "Fan"})).await;
    app.api.post("/groups", json!({"name": "Flat"})).await.expect(201);
    app.api.put(&format!("{FAN}/groups/1"), json!({})).await.expect(204);
    app.api.add_rule(json!({"property": "temp", "above": 30})).await;
    let worse =
        app.api.add_rule(json!({"property": "temp", "above": 40, "severity": "critical"})).await;
    for (device, temp) in [(D1, 45), (FAN, 45), (FAN, 35)] {
        app.api.send(device, json!({"properties": {"temp": temp}})).await;
    }
    let key = app
        .api
        .post("/keys", json!({"name": "flat", "role": "operator", "groups": [1]}))
        .await
        .expect(201);
    let resident = Api::new(app.server.http, key["key"].as_str().map(String::from));
    for (api, query, ids) in [
        (&app.api, "", json!([1, 2, 3, 4])),
        (&app.api, "state=open&severity=critical", json!([2])),
        (&app.api, "active=false", json!([4])),
        (&app.api, &format!("rule={worse}&product=thermo&group=1"), json!([4])),
        (&app.api, "device=thermo.d1&upTo=1", json!([1])),
        (&resident, "", json!([3, 4])),
    ] {
        assert_eq!(
            Json::from_iter(api.alerts(query).await.iter().map(|alert| alert["id"].clone())),
            ids,
            "{query}"
        );
    }
    assert_eq!(
        app.api.get("/alerts?limit=3&cursor=4").await.expect(200)["items"][0]["deviceTitle"],
        "Fan"
    );
    app.api
        .post("/dashboards", json!({"name": "Wall", "widgets": [{"type": "alerts"}, {"device": "thermo.fan", "property": "temp"}]}))
        .await
        .expect(201);
    for (api, total) in [(&app.api, 3), (&resident, 1)] {
        assert_eq!(
            api.get("/dashboards/1/data").await.expect(200)["widgets"][0]["content"]["alerts"]["total"],
            total
        );
    }
    resident.post("/alerts/clear", json!({"ids": [3, 1]})).await.expect(404);
    assert_eq!(
        resident.post("/alerts/acknowledge", json!({"filter": {}})).await.expect(200)["changed"],
        1
    );
    app.api.delete(D1).await.expect(204);
    assert_eq!(app.api.of_alerts("state").await, json!(["acknowledged", "cleared"]));
}
