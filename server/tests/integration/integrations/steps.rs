//! What each step that reads or shapes gives.

use super::*;

on_both_stacks!(muster_is_read);

async fn muster_is_read(on: On) {
    let (app, _) = on.with_device().await;
    app.add_gateway().await;
    app.api.patch(D1, json!({"tags": ["Line 1"], "label": "Oven"})).await.expect(200);
    app.api
        .post(
            "/rules",
            json!({"name": "Hot", "property": "temp", "above": 25, "severity": "critical"}),
        )
        .await
        .expect(201);
    let hour_ms = app.now() / 3_600_000 * 3_600_000 - 7_200_000;
    let records = [(hour_ms, 10), (hour_ms + 1_000, 15), (app.now(), 30)]
        .map(|(time, temp)| json!({"timestamp": time, "properties": {"temp": temp}}));
    app.api.post(&format!("{D1}/reports"), json!({"records": records})).await.expect(200);
    let erp = Consumer::new(&app, "erp", json!({})).await;
    for name in ["equipmentState", "currentValues", "hourlyMeans", "activeAlerts"] {
        erp.publish(name, template(name)).await;
    }
    let lines = erp.get("/equipment?line=line+1").await.expect(200);
    assert_eq!(
        json!([lines[0]["line"], lines[0]["equipment"][0]["label"], lines[1]]),
        json!(["Line 1", "Oven", null])
    );
    assert_eq!(
        erp.get("/equipment").await.expect(200)[0]["equipment"].as_array().unwrap().len(),
        3
    );
    assert_eq!(
        erp.get("/devices/thermo/d1").await.expect(200),
        json!({"device": "d1", "temp": 30})
    );
    erp.publish("whole", json!({"steps": [{"name": "whole", "type": "shadow", "device": "thermo.d1", "metadata": true}]})).await;
    assert_eq!(
        erp.get("/whole").await.expect(200)["metadata"],
        app.api.shadow(D1).await["metadata"]
    );
    let first = json!({"time": muster_model::time::rfc3339(hour_ms), "value": 12.5});
    until(first, async || erp.get("/devices/thermo/d1/temp").await.expect(200)[0].clone()).await;
    assert_eq!(erp.get("/devices/thermo/d1/temp?hours=1").await.expect(200)[0]["value"], 30);
    until("Oven", async || {
        erp.get("/alerts?severity=CRITICAL").await.expect(200)[0]["device"].clone()
    })
    .await;
    assert_eq!(erp.get("/alerts?severity=info").await.expect(200), json!([]));

    let steps = json!([
        {"name": "gateways", "type": "reconciliation"},
        {"name": "report", "type": "reconciliation", "gateway": "thermo.gw", "from": "-1h"},
        {"name": "brief", "type": "reshape", "program": "[($gateways | length), .gateway, .verdict]"},
    ]);
    erp.publish("account", json!({"steps": steps})).await;
    let verdict =
        app.api.get("/products/thermo/devices/gw/reconciliation").await.expect(200)["verdict"]
            .take();
    assert_eq!(erp.get("/account").await.expect(200), json!([1, "thermo.gw", verdict]));
}

#[tokio::test]
async fn a_read_has_every_page() {
    let app = started().await;
    let names = String::from_iter((0..2_500).map(|number| format!("n{number}\n")));
    Reply::to(
        app.api
            .request(Method::POST, "/products/thermo/devices/import")
            .body(format!("name\n{names}")),
    )
    .await
    .expect(200);
    let erp = Consumer::new(&app, "erp", json!({"limits": {"timeoutSeconds": 120}})).await;
    let steps = json!([
        {"name": "all", "type": "devices"},
        {"name": "twice", "type": "join", "on": ".name", "with": "$all", "equals": ".name", "field": "same", "required": true},
        {"name": "count", "type": "reshape", "program": "length"},
    ]);
    erp.publish("count", json!({"steps": steps})).await;
    assert_eq!(erp.get("/count").await.expect(200), 2_501);
}

#[tokio::test]
async fn lists_are_filtered_joined_grouped_and_sorted() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    let lots = json!({"name": "lots", "type": "reshape", "program": r#"[{id: 1, of: 7, kg: 5}, {id: 2, of: 8, kg: 9}, {id: 3, of: 7, kg: 5}, {id: 4, kg: 0}]"#});
    let kinds = json!({"name": "kinds", "type": "reshape", "program": r#"[{no: "7", name: "flour"}, {no: 7, name: "meal"}, {name: "none"}]"#});
    let join = json!({"type": "join", "on": ".of", "with": "$kinds", "equals": "$item.no", "field": "kind"});
    let with = |step: &Json, key: &str| {
        json!(
            step.as_object()
                .unwrap()
                .clone()
                .into_iter()
                .chain([(key.into(), true.into())])
                .collect::<serde_json::Map<_, _>>()
        )
    };
    for (mut step, brief, expected) in [
        (
            json!({"type": "filter", "keep": ".kg > $params.over # a comment"}),
            ".id",
            json!([1, 2, 3]),
        ),
        (json!({"type": "sort", "by": ".kg", "descending": true}), ".id", json!([2, 1, 3, 4])),
        (json!({"type": "sort", "by": ".kg, -.id"}), ".id", json!([4, 3, 1, 2])),
        (
            json!({"type": "group", "by": ".of"}),
            "[.key, (.items | length)]",
            json!([[null, 1], [7, 2], [8, 1]]),
        ),
        (join.clone(), ".kind.name", json!(["flour", null, "flour", null])),
        (with(&join, "required"), ".id", json!([1, 3])),
        (with(&join, "all"), ".kind | length", json!([2, 0, 2, 0])),
    ] {
        step["name"] = "arranged".into();
        let steps = json!([kinds, lots, step, {"name": "brief", "type": "reshape", "program": format!("map({brief})")}]);
        erp.publish("lots", json!({"parameters": [{"name": "over", "type": "integer", "default": "1"}], "steps": steps})).await;
        assert_eq!(erp.get("/lots").await.expect(200), expected, "{step}");
    }
}

#[tokio::test]
async fn a_branch_follows_a_parameter_a_header_or_a_result() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    let stop = |status: u16| json!({"name": format!("stop{status}"), "type": "stop", "status": status, "message": "No {$params.name} here"});
    let steps = json!([
        {"name": "shadow", "type": "shadow", "device": "thermo.{$params.name}", "optional": true},
        {"name": "missing", "type": "branch", "if": ". == null", "then": [stop(410)]},
        {"name": "raw", "type": "branch", "if": "$params.\"X-Raw\"", "then": [stop(200)]},
        {"name": "size", "type": "branch", "if": "$params.short",
            "then": [{"name": "short", "type": "reshape", "program": ".deviceId"}],
            "else": [{"name": "long", "type": "reshape", "program": "\"Device \" + .deviceId"}]},
        {"name": "all", "type": "reshape", "program": "[., $size, $short]"},
    ]);
    let parameters = json!([{"name": "short", "type": "boolean"}, {"name": "X-Raw", "in": "header", "type": "boolean"}]);
    erp.publish("one", json!({"path": "/{name}", "parameters": parameters, "steps": steps})).await;
    assert_eq!(erp.get("/d1?short=true").await.expect(200), json!(["d1", "d1", "d1"]));
    assert_eq!(
        erp.get("/d1?short=false").await.expect(200),
        json!(["Device d1", "Device d1", null])
    );
    assert_eq!(
        Reply::to(erp.request(Method::GET, "/d1").header("x-raw", "1")).await.expect(200)["deviceId"],
        "d1"
    );
    erp.get("/d2").await.expect_problem(410, "No d2 here");
}
