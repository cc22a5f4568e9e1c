//! One consumer can hurt neither another nor ingest, and reaches nothing else.

use super::*;

on_both_stacks!(a_third_is_answered_and_ingest_goes_on_while_one_hangs_and_one_loops);

async fn a_third_is_answered_and_ingest_goes_on_while_one_hangs_and_one_loops(on: On) {
    let (app, login) = on.start_with(local()).await.furnished(json!({})).await;
    let (silent, marker) = (Hook::start().await, Upstream::obliging().await);
    silent.status.send_replace(None);
    let limits = json!({"concurrency": 6, "timeoutSeconds": 300});
    let hanging = Consumer::new(&app, "hanging", json!({"limits": limits, "upstreams": [{"name": "up", "url": silent.url, "timeoutSeconds": 300}]})).await;
    let looping = Consumer::new(
        &app,
        "looping",
        json!({"limits": limits, "upstreams": [{"name": "up", "url": marker.url}]}),
    )
    .await;
    let third = Consumer::new(&app, "third", json!({})).await;
    let call = json!({"name": "ask", "type": "call", "upstream": "up"});
    hanging.publish("stuck", json!({"steps": [call]})).await;
    looping.publish("stuck", json!({"steps": [call, {"name": "endless", "type": "reshape", "program": "last(repeat(1))"}]})).await;
    third.publish("currentValues", template("currentValues")).await;

    let stuck = [&hanging, &looping]
        .repeat(6)
        .into_iter()
        .map(|consumer| tokio::spawn(Reply::to(consumer.request(Method::GET, "/stuck"))));
    let stuck = Vec::from_iter(stuck);
    silent.until_calls(6).await;
    until(6, async || marker.calls.lock().unwrap().len()).await;
    for consumer in [&hanging, &looping] {
        consumer.get("/stuck").await.expect_problem(429, "6 requests at once");
    }
    let mut device = app.connect(&login).await;
    for count in 1..=20 {
        device.ask(json!({"id": count.to_string(), "properties": {"count": count}})).await;
        assert_eq!(third.get("/devices/thermo/d1").await.expect(200)["count"], count);
    }
    assert!(stuck.iter().all(|request| !request.is_finished()));

    app.server.stop().await.unwrap();
    for request in stuck {
        request.await.unwrap().expect_problem(503, "stopping");
    }
}

#[tokio::test]
async fn a_program_that_loops_or_swells_is_stopped_and_the_next_runs() {
    let app = started().await;
    let (quick, erp) = (
        Consumer::new(&app, "quick", json!({"limits": {"timeoutSeconds": 1}})).await,
        Consumer::new(&app, "erp", json!({"limits": {"timeoutSeconds": 120}})).await,
    );
    quick.publish("endless", program("def again: again; again")).await;
    for _ in 0..5 {
        let problem = quick.get("/endless").await.expect(504);
        assert_eq!(
            json!([problem["detail"], problem["step"]]),
            json!(["the time limit was reached", "only"])
        );
    }
    app.api.put(&quick.path, json!({})).await.expect(200);
    quick.publish("sum", program("1 + 1")).await;
    assert_eq!(quick.get("/sum").await.expect(200), 2);
    for (source, logged) in [
        ("\"x\" | def grow: . + . | grow; grow", "took over 512 MiB"),
        ("\"x\" * 1000000000000", "took over 512 MiB"),
        ("def deeper: 1 + deeper; deeper", "too deeply"),
        ("reduce range(60) as $_ (\"x\" * 100000; [., .])", "over the limit of 64 MiB"),
        ("reduce range(500) as $_ (0; [.])", "nested too deeply"),
        ("repeat(1)", "more than one result"),
        ("halt", "halted"),
        ("{private: 7} | .private.x", "cannot index 7"),
    ] {
        erp.publish("bad", program(source)).await;
        assert!(!erp.get("/bad").await.expect(500).to_string().contains("private"));
        assert_mentions(&erp.log("").await[0]["error"], logged);
    }
    erp.publish("odd", program("[nan, infinite, {(1): 2}, 10 / 2]")).await;
    assert_eq!(erp.get("/odd").await.expect(200), json!([null, null, {"1": 2}, 5]));
}

#[tokio::test]
async fn a_program_reads_neither_the_environment_nor_files() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    let nested = format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000));
    for (source, mentions) in [
        ("env", "no filter \"env\""),
        ("$ENV", "no variable \"$ENV\""),
        ("input", "no filter \"input\""),
        ("now | localtime", "no filter \"localtime\""),
        ("import \"notes\" as $notes; $notes", "can import nothing"),
        ("include \"notes\"; 1", "can import nothing"),
        (&nested, "too deeply"),
    ] {
        erp.try_to_publish("nosy", program(source)).await.expect_problem(400, mentions);
    }
}

#[tokio::test]
async fn a_consumer_has_its_groups_in_its_tenant_and_its_key_opens_nothing_else() {
    let app = started().await;
    app.add_device(json!({"name": "mine"})).await;
    app.api.post("/groups", json!({"name": "Line A"})).await.expect(201);
    app.api.put("/products/thermo/devices/mine/groups/1", json!({})).await.expect(204);
    let erp = Consumer::new(&app, "erp", json!({"scope": {"groups": [1], "write": true}})).await;
    let mut outsider = app.restart().await;
    let (erp, own_api) = (erp.on(&outsider), outsider.api.clone());
    outsider.api = outsider.tenant(json!({"name": "Other"})).await;
    let mes = Consumer::new(&outsider, "mes", json!({"scope": {"write": true}})).await;
    let upsert = json!({"method": "POST", "steps": [{"name": "saved", "type": "saveDevices", "product": "thermo", "mode": "createOrUpdate"}]});
    for consumer in [&erp, &mes] {
        for name in ["currentValues", "hourlyMeans", "submitReadings", "setTarget"] {
            consumer.publish(name, template(name)).await;
        }
        consumer.publish("save", upsert.clone()).await;
        consumer.publish("names", json!({"steps": [{"name": "all", "type": "devices"}, {"name": "names", "type": "reshape", "program": "map(.name)"}]})).await;
        consumer.get("/devices/thermo/d1").await.expect(404);
        consumer.get("/devices/thermo/d1/temp").await.expect(404);
        consumer
            .post("/readings/thermo", json!([{"name": "d1", "property": "temp", "value": 1}]))
            .await
            .expect(404);
        Reply::to(
            consumer.request(Method::PUT, "/devices/thermo/d1/target").body(r#"{"target": 1}"#),
        )
        .await
        .expect(404);
    }
    erp.post("/save", json!({"name": "d1", "label": "taken"}))
        .await
        .expect_problem(409, "already exists");
    erp.post("/save", json!({"name": "new", "via": "thermo.d1"})).await.expect(404);
    mes.post("/save", json!({"name": "d1", "label": "taken"})).await.expect(404);
    erp.post("/save", json!({"name": "new"})).await.expect(200);
    erp.post("/readings/thermo", json!([{"name": "new", "property": "temp", "value": 1}]))
        .await
        .expect(200);
    assert_eq!(erp.get("/names").await.expect(200), json!(["mine", "new"]));
    assert_eq!(mes.get("/names").await.expect(200), json!([]));
    assert_eq!(own_api.get(D1).await.expect(200)["label"], "");
    erp.try_to_publish("report", json!({"steps": [{"name": "all", "type": "reconciliation"}]}))
        .await
        .expect_problem(400, "not limited to groups");

    Api::new(outsider.server.http, Some(erp.key.clone())).get("/devices").await.expect(401);
    for key in [&erp.key, own_api.key.as_ref().unwrap()] {
        Reply::to(mes.anonymous(Method::GET, "/names").bearer_auth(key))
            .await
            .expect_problem(401, "key is wrong");
    }
    own_api.post("/consumers", json!({"name": "mes"})).await.expect_problem(409, "taken");
    own_api.delete("/tenants/2").await.expect_problem(409, "still has consumers");
    own_api.delete("/groups/1").await.expect(204);
    erp.post("/save", json!({"name": "homeless"})).await.expect_problem(403, "have been deleted");
    assert_eq!(erp.get("/names").await.expect(200), json!([]));
}

#[tokio::test]
async fn programs_that_wait_together_get_their_own_answers_though_some_die() {
    let app = started().await;
    let erp =
        Consumer::new(&app, "erp", json!({"limits": {"concurrency": 100, "timeoutSeconds": 120}}))
            .await;
    let mut endpoint =
        program("$params.n as $n | if $n % 25 == 9 then \"x\" * 1000000000000 else $n * 2 end");
    endpoint["parameters"] = json!([{"name": "n", "type": "integer"}]);
    erp.publish("double", endpoint).await;
    let asking = (0..100).map(async |n| (n, erp.get(&format!("/double?n={n}")).await));
    for (n, reply) in futures_util::future::join_all(asking).await {
        match n % 25 {
            9 => reply.expect_problem(500, "the program was stopped"),
            _ => assert_eq!(reply.expect(200), n * 2),
        }
    }
}

#[tokio::test]
async fn a_caller_that_hangs_up_is_logged_and_frees_its_place() {
    let (app, silent) = (started().await, Hook::start().await);
    silent.status.send_replace(None);
    let limits = json!({"concurrency": 1, "timeoutSeconds": 300});
    let erp = Consumer::new(&app, "erp", json!({"limits": limits, "upstreams": [{"name": "up", "url": silent.url, "timeoutSeconds": 300}]})).await;
    erp.publish("stuck", json!({"steps": [{"name": "ask", "type": "call", "upstream": "up"}]}))
        .await;
    let request = tokio::spawn(Reply::to(erp.request(Method::GET, "/stuck")));
    silent.until_calls(1).await;
    request.abort();
    until(499, async || erp.log("").await[0]["status"].clone()).await;
    erp.get("/other").await.expect(404);
}
