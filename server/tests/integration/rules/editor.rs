//! The editor's form, as a browser with no script sends it.

use muster_model::people::Role;

use super::*;

/// The value of an attribute in a tag.
fn attribute(tag: &str, name: &str) -> Option<String> {
    let value = tag.split_once(&format!(" {name}=\""))?.1.split('"').next()?;
    Some(value.replace("&quot;", "\"").replace("&amp;", "&"))
}

fn as_sent(html: &str) -> String {
    let html = html.split_once("<form id=\"rule-").unwrap().1.split_once("</form>").unwrap().0;
    let mut fields = url::form_urlencoded::Serializer::new(String::new());
    for tag in html.split("<input").skip(1).map(|rest| rest.split('>').next().unwrap()) {
        let is_box = attribute(tag, "type").is_some_and(|kind| kind == "checkbox");
        if !is_box || tag.contains(" checked") {
            fields.append_pair(
                &attribute(tag, "name").unwrap(),
                &attribute(tag, "value").unwrap_or(if is_box { "on" } else { "" }.into()),
            );
        }
    }
    for select in html.split("<select").skip(1).map(|rest| rest.split("</select>").next().unwrap())
    {
        let options = Vec::from_iter(select.split("<option").skip(1));
        let chosen =
            options.iter().find(|option| option.contains(" selected")).unwrap_or(&options[0]);
        fields.append_pair(
            &attribute(select, "name").unwrap(),
            &attribute(chosen, "value").unwrap_or_default(),
        );
    }
    fields.finish()
}

#[tokio::test]
async fn opening_and_saving_a_rule_changes_nothing() {
    let (app, _, _hook) = hooked(On::Embedded).await;
    app.api.post("/groups", json!({"name": "Hall"})).await.expect(201);
    app.api
        .put("/products/thermo/properties/on", json!({"type": "bool", "writable": true}))
        .await
        .expect(200);
    let conditions = json!([
        {"property": "temp", "below": -0.5, "above": 30.125, "clearAbove": 1.0, "clearBelow": 28.0},
        {"property": "hum", "measure": "rate", "windowSeconds": 90, "below": -2.0},
        {"property": "valve", "equals": "closed"}, {"property": "on", "equals": false}, {"property": "note", "equals": "0042 & \"x\""},
        {"property": "count", "equals": 9_007_199_254_740_993_i64}, {"property": "config", "equals": "text"},
        {"event": "door"}, {"offline": true}, {"silentSeconds": 7_200}, {"watch": "fill", "above": 50.0},
    ]);
    let commands = json!([
        {"desired": {"on": false}}, {"device": "thermo.d1", "desired": {"target": 2.5}, "onClear": true}, {"desired": {"valve": null}},
        {"method": "blink", "params": {"times": 2}},
    ]);
    let hours = json!({"from": "22:00", "to": "06:30", "days": ["fri", "sun"]});
    for rule in [
        json!({"conditions": conditions, "match": "any", "forSeconds": 172_800, "group": 1, "activeHours": hours, "timeZone": "Asia/Tokyo",
               "severity": "critical", "notify": [1], "escalation": {"afterSeconds": 45, "notify": [1]}, "commands": commands}),
        json!({"productKey": null, "device": "thermo.d1", "schedule": {"at": "07:05"}, "severity": null, "notify": [1], "enabled": false}),
    ] {
        app.api.add_rule(rule).await;
    }
    let (mut browser, rules) =
        (Browser::signed_in(&app, Role::Admin).await, app.api.list("", "rules").await);
    for rule in &rules {
        let page = browser.open(&format!("/alerts/rules/{}", rule["id"])).await.text;
        browser.call("served/save-rule", &as_sent(&page)).await.expect(200);
    }
    assert_eq!(app.api.list("", "rules").await, rules);
}

#[tokio::test]
async fn a_number_is_read_as_people_type_it() {
    let (app, _) = TestApp::with_device().await;
    let mut browser = Browser::signed_in(&app, Role::Operator).await;
    let form = |limit: &str| {
        format!("name=Hot&severity=info&if.0.what=property:temp&if.0.limit={limit}&for=1,5")
    };
    for (typed, read) in [("30,5", 30.5), ("+30.5+", 30.5), ("0,125", 0.125)] {
        browser.call("served/save-rule", &form(typed)).await.expect(200);
        let saved = app.api.list("", "rules").await.pop().unwrap();
        assert_eq!(
            (&saved["conditions"][0]["above"], &saved["forSeconds"]),
            (&json!(read), &json!(90))
        );
    }
    for typed in ["1,500", "thirty", "NaN"] {
        assert_mentions(
            &browser.call("served/save-rule", &form(typed)).await.expect(400)["message"],
            "plain number",
        );
    }
}
