//! Drafts, trials, versions and files.

use super::*;

on_both_stacks!(a_draft_is_published_rolled_back_and_kept_through_a_restart);

async fn a_draft_is_published_rolled_back_and_kept_through_a_restart(on: On) {
    let app = on.start().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    erp.publish("one", program("1")).await;
    let path = erp.draft("one", program("2")).await;
    assert_eq!(erp.get("/one").await.expect(200), 1);
    app.api
        .put(&format!("{path}?revision=1"), program("3"))
        .await
        .expect_problem(409, "changed elsewhere");
    assert_eq!(
        app.api.post(&format!("{path}/publication"), json!({})).await.expect(200)["published"],
        2
    );
    assert_eq!(erp.get("/one").await.expect(200), 2);
    let state = app.api.post(&format!("{path}/publication?version=1"), json!({})).await.expect(200);
    assert_eq!(
        json!([state["published"], state["hasChanges"], state["draft"]["steps"][0]["program"]]),
        json!([1, true, "2"])
    );

    let app = app.restart().await;
    let erp = erp.on(&app);
    assert_eq!(erp.get("/one").await.expect(200), 1);
    assert_eq!(erp.log("").await.as_array().unwrap().len(), 3);
    assert_eq!(app.api.list(&path, "versions").await.len(), 2);
    app.api.delete(&format!("{path}/publication")).await.expect(204);
    erp.get("/one").await.expect(404);
    app.api.delete(&erp.path).await.expect(204);
    erp.get("/one").await.expect_problem(404, "no consumer");
}

#[tokio::test]
async fn a_trial_shows_each_step_and_writes_nothing() {
    let (app, upstream) = (started().await, Upstream::obliging().await);
    let erp = Consumer::new(
        &app,
        "erp",
        json!({"scope": {"write": true}, "upstreams": [{"name": "wms", "url": upstream.url}]}),
    )
    .await;
    let steps = json!([
        {"name": "looked", "type": "call", "upstream": "wms", "path": "/look"},
        {"name": "booked", "type": "call", "upstream": "wms", "method": "POST", "path": "/book"},
        {"name": "stored", "type": "report", "from": "{temp: 1}", "device": "thermo.d1"},
        {"name": "wanted", "type": "desire", "device": "thermo.d1", "values": "{target: 1}"},
        {"name": "saved", "type": "saveDevices", "from": "$body", "product": "thermo"},
    ]);
    let path = erp.draft("all", json!({"method": "POST", "steps": steps})).await;
    let everything = async || {
        let mut texts = Vec::new();
        for path in ["/devices", &format!("{D1}/shadow"), "/audit", &path] {
            texts.push(app.api.get(path).await.text);
        }
        texts
    };
    let (before, trial) = (everything().await, format!("{path}/trial"));
    let run =
        app.api.post(&trial, json!({"body": "name\nnew", "bodyFormat": "csv"})).await.expect(200);
    assert_eq!((everything().await, upstream.take_uris()), (before, vec!["/look".to_owned()]));
    assert_eq!(run["steps"][0]["output"], "{\n  \"inner\": \"detail\"\n}");
    for (place, note) in
        [(1, "Not sent: POST /book"), (2, "Not written"), (3, "Not written"), (4, "would create 1")]
    {
        assert_mentions(&run["steps"][place]["note"], note);
        assert!(run["steps"][place]["durationMs"].is_number());
    }
    let failed = app.api.post(&trial, json!({"body": r#"{"name": "d1"}"#})).await.expect(200);
    assert_eq!(failed["status"], 409);
    assert_mentions(&failed["steps"][4]["error"], "already exists");
}

#[tokio::test]
async fn what_cannot_run_is_not_published_and_the_message_says_where() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    erp.publish("first", json!({"path": "/things/{id}", "steps": program("1")["steps"]})).await;
    let shadow =
        |device: &str| json!({"steps": [{"name": "s", "type": "shadow", "device": device}]});
    let at = |path: &str| json!({"path": path, "steps": program("1")["steps"]});
    for (endpoint, status, mentions) in [
        (json!({}), 400, "needs a step"),
        (shadow(""), 400, "in the step \"s\", \"device\" is needed"),
        (shadow("thermo.{name}"), 400, "no reference such as {$params.name}"),
        (shadow("{$later}"), 400, "uses $later, and there is only $params, $body, $caller"),
        (shadow("{$params.name}"), 400, "$params.name, which the request does not declare"),
        (shadow("thermo.$params.name"), 400, "$params with no braces"),
        (
            json!({"steps": [{"name": "s", "type": "filter", "keep": ".name = \"a\""}]}),
            400,
            "compare with ==",
        ),
        (
            json!({"steps": [{"name": "b", "type": "branch", "if": "\"=\" != 1", "then": program("1")["steps"], "else": shadow("{$only}")["steps"]}]}),
            400,
            "uses $only",
        ),
        (program("{a: 1"), 400, "expected closing brace at its end"),
        (program("$item"), 400, "no variable \"$item\""),
        (
            json!({"steps": [{"name": "s", "type": "call", "upstream": "wms"}]}),
            400,
            "no upstream \"wms\"",
        ),
        (json!({"steps": [{"name": "s", "type": "report"}]}), 400, "cannot be GET"),
        (
            json!({"method": "POST", "steps": [{"name": "s", "type": "report"}]}),
            400,
            "may only read",
        ),
        (json!({"steps": [{"name": "body", "type": "devices"}]}), 400, "name is taken"),
        (
            json!({"parameters": [{"name": "Cookie", "in": "header"}]}),
            400,
            "cannot be named Cookie",
        ),
        (
            json!({"parameters": [{"name": "n", "type": "integer", "default": "x"}]}),
            400,
            "the default of n",
        ),
        (at("/docs"), 400, "Muster's own"),
        (at("/a b"), 400, "cannot be part of the path"),
        (at("/things/{other}"), 409, "first is published at the same method and path"),
    ] {
        erp.try_to_publish("second", endpoint).await.expect_problem(status, mentions);
    }
    let misspelt = json!({"steps": [{"name": "s", "type": "shadow", "devise": "x"}]});
    app.api
        .put("/consumers/erp/endpoints/third", misspelt)
        .await
        .expect_problem(400, "unknown field `devise`");
}

#[tokio::test]
async fn a_file_carries_a_consumer_to_another_server() {
    let (first, second) = (started().await, started().await);
    first.api.post("/groups", json!({"name": "Line A"})).await.expect(201);
    let erp = Consumer::new(&first, "erp", json!({"scope": {"groups": [1], "write": true}, "upstreams": [{"name": "wms", "url": "http://localhost"}]})).await;
    for one in muster_integrations::templates().unwrap() {
        let text = json!(one)
            .to_string()
            .replace("\"type\":\"call\"", "\"type\":\"call\",\"upstream\":\"wms\"");
        erp.publish(&one.name, text.parse().unwrap()).await;
    }
    let file = first.api.get("/consumers/erp/file").await.text;
    let import = async |text: &str| {
        Reply::to(second.api.request(Method::PUT, "/consumers/erp/file").body(text.to_owned()))
            .await
    };
    import(&file).await.expect_problem(400, "the group \"Line A\": make it first");
    for name in ["Other", "Line A"] {
        second.api.post("/groups", json!({"name": name})).await.expect(201);
    }
    import(&file.replace("\"musterConsumer\": 1", "\"musterConsumer\": 2"))
        .await
        .expect_problem(400, "newer Muster");
    import("name,label").await.expect_problem(400, "not one that a consumer was exported to");
    assert_eq!(
        import(&format!("\u{FEFF}{}", file.replace('\n', "\r\n"))).await.expect(200)["scope"]["groups"],
        json!([2])
    );
    assert_eq!(second.api.get("/consumers/erp/file").await.text, file);
    assert!(
        second
            .api
            .list("/consumers/erp", "endpoints")
            .await
            .iter()
            .all(|state| state["published"].is_null())
    );
}
