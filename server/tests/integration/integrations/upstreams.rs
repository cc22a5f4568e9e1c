use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[tokio::test]
async fn a_parameter_stays_a_value_in_the_path_the_query_a_header_the_body_and_a_program() {
    let (app, upstream) = (started().await, Upstream::obliging().await);
    let wms = json!({"name": "wms", "url": format!("{}/api/?v=2", upstream.url), "secret": "X-Token: hush"});
    let erp = Consumer::new(&app, "erp", json!({"upstreams": [wms]})).await;
    let call = json!({
        "name": "ask", "type": "call", "upstream": "wms", "method": "POST", "safe": true, "format": "xml", "body": "{lookup: {name: $params.text}}",
        "path": "/things/{$params.text}/lots?name={$params.text}&site={$params.site}", "headers": {"X-Name": "is {$params.text}"},
    });
    let steps =
        json!([call, {"name": "said", "type": "reshape", "program": "\"<\\($params.text)>\""}]);
    erp.publish(
        "find",
        json!({"parameters": [{"name": "text"}, {"name": "site"}], "steps": steps}),
    )
    .await;
    let find = async |text: &str| {
        Reply::to(erp.request(Method::GET, "/find").query(&[("text", text)])).await
    };

    let hostile = r#"../a?b=c&d#e{$caller}"\(env)<ü>"#;
    assert_eq!(find(hostile).await.expect(200), format!("<{hostile}>"));
    let escaped = "..%2Fa%3Fb%3Dc%26d%23e%7B%24caller%7D%22%5C%28env%29%3C%C3%BC%3E";
    let call = upstream.take_calls().remove(0);
    assert_eq!(call.uri.to_string(), format!("/api/things/{escaped}/lots?v=2&name={escaped}"));
    assert_eq!(call.headers["x-name"].as_bytes(), format!("is {hostile}").as_bytes());
    assert_eq!((call.header("x-token"), call.headers.contains_key("x-api-key")), ("hush", false));
    assert!(
        String::from_utf8_lossy(&call.body)
            .contains(r"<name>../a?b=c&amp;d#e{$caller}&quot;\(env)&lt;ü&gt;</name></lookup>")
    );
    for (text, mentions) in [
        ("..", "the parameter text is \"..\""),
        (".", "part of a path"),
        ("a\r\nX-Admin: 1", "a header cannot"),
        ("", "text has no value"),
    ] {
        find(text).await.expect_problem(400, mentions);
    }
    assert!(upstream.take_calls().is_empty());
}

#[tokio::test]
async fn look_ups_for_each_item_are_bounded_and_not_repeated() {
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (seen, meeting) = (most.clone(), Arc::new(tokio::sync::Barrier::new(3)));
    let upstream = Upstream::start(move |call: Call| {
        let (running, most, meeting) = (running.clone(), most.clone(), meeting.clone());
        async move {
            most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            meeting.wait().await;
            running.fetch_sub(1, Ordering::SeqCst);
            match &call.uri.path()[1..] {
                "0" => (404, "text/plain", String::new()),
                "1" => (200, "text/csv", "Materials\n\nid;name\n1;one\n".into()),
                id => (200, "application/xml", format!("<m:material xmlns:m='urn:m' id='{id}'/>")),
            }
        }
    });
    let (app, upstream) = (started().await, upstream.await);
    let erp =
        Consumer::new(&app, "erp", json!({"upstreams": [{"name": "mdm", "url": upstream.url}]}))
            .await;
    let each = json!({
        "name": "lots", "type": "call", "upstream": "mdm", "path": "/{$item.of}", "into": "material", "concurrency": 3, "optional": true,
        "each": "[range(300) | {of: (. % 12)}] + [{of: null}]",
    });
    erp.publish("lots", json!({"steps": [each]})).await;
    let lots = erp.get("/lots").await.expect(200);
    assert_eq!(
        json!([lots[0], lots[1], lots[299], lots[300]]),
        json!([{"of": 0, "material": null}, {"of": 1, "material": [{"id": "1", "name": "one"}]}, {"of": 11, "material": {"id": "11"}}, {"of": null, "material": null}])
    );
    assert_eq!((upstream.take_calls().len(), seen.load(Ordering::SeqCst)), (12, 3));
}

#[tokio::test]
async fn only_what_is_safe_is_tried_again() {
    let tries = Arc::new(AtomicUsize::new(0));
    let recovering = Upstream::start(move |_| {
        let status = if tries.fetch_add(1, Ordering::SeqCst) < 2 { 503 } else { 200 };
        async move { (status, "application/json", "true".into()) }
    });
    let (app, recovering, failing) =
        (started().await, recovering.await, Upstream::obliging().await);
    let upstreams = json!([{"name": "recovering", "url": recovering.url}, {"name": "failing", "url": failing.url}]);
    let erp = Consumer::new(&app, "erp", json!({"upstreams": upstreams})).await;
    erp.publish(
        "recovering",
        json!({"steps": [{"name": "ask", "type": "call", "upstream": "recovering"}]}),
    )
    .await;
    assert_eq!(erp.get("/recovering").await.expect(200), true);
    for (method, safe, status, tries) in [
        ("GET", false, 503, 3),
        ("GET", false, 500, 1),
        ("PUT", false, 503, 3),
        ("POST", false, 503, 1),
        ("POST", true, 503, 3),
    ] {
        let call = json!({"name": "ask", "type": "call", "upstream": "failing", "method": method, "safe": safe, "path": status.to_string()});
        erp.publish("failing", json!({"method": "POST", "steps": [call]})).await;
        erp.post("/failing", json!({})).await.expect(status);
        assert_eq!(failing.take_calls().len(), tries, "{method} {safe} {status}");
    }
}

#[tokio::test]
async fn upstreams_and_issuers_obey_the_guard() {
    let (app, upstream) = (TestApp::start().await, Upstream::obliging().await);
    for settings in [
        json!({"upstreams": [{"name": "own", "url": upstream.url}]}),
        json!({"authentication": {"oauth": {"issuer": upstream.url, "audience": "a"}}}),
    ] {
        let mut settings = settings;
        settings["name"] = "erp".into();
        app.api.post("/consumers", settings).await.expect_problem(400, "--allow-networks");
    }
    let by_name = upstream.url.replace("127.0.0.1", "localhost");
    let erp = Consumer::new(
        &app,
        "erp",
        json!({"upstreams": [{"name": "own", "url": by_name, "retries": 0}]}),
    )
    .await;
    erp.publish("ask", json!({"steps": [{"name": "ask", "type": "call", "upstream": "own"}]}))
        .await;
    erp.get("/ask").await.expect(502);
    assert_mentions(&erp.log("").await[0]["error"], "--allow-networks");
    assert!(upstream.take_calls().is_empty());
}

#[tokio::test]
async fn a_secret_is_never_shown_and_does_not_follow_its_upstream_to_another_host() {
    let (app, first, second) =
        (started().await, Upstream::obliging().await, Upstream::obliging().await);
    let erp = Consumer::new(
        &app,
        "erp",
        json!({"upstreams": [{"name": "wms", "url": first.url, "secret": "X-Token: hush"}]}),
    )
    .await;
    erp.publish("ask", json!({"steps": [{"name": "ask", "type": "call", "upstream": "wms"}]}))
        .await;
    for path in ["/consumers", "/consumers/erp/file", "/audit"] {
        assert!(!app.api.get(path).await.expect(200).to_string().contains("hush"));
    }
    let mut settings = app.api.get(&erp.path).await.expect(200);
    for (upstream, has_secret) in [(&first, true), (&second, false)] {
        settings["upstreams"][0]["url"] = format!("{}/v2", upstream.url).into();
        assert_eq!(
            app.api.put(&erp.path, settings.clone()).await.expect(200)["upstreams"][0]["hasSecret"],
            has_secret
        );
        erp.get("/ask").await.expect(200);
        assert_eq!(upstream.take_calls()[0].headers.contains_key("x-token"), has_secret);
    }
    app.api.put(&erp.path, json!({})).await.expect_problem(409, "calls the upstream wms");
}

#[tokio::test]
async fn a_look_up_is_widened_only_by_leaving_out_all_its_parameters() {
    let (app, upstream) = (started().await, Upstream::obliging().await);
    let erp =
        Consumer::new(&app, "erp", json!({"upstreams": [{"name": "wms", "url": upstream.url}]}))
            .await;
    for (path, query, status, sent) in [
        ("/?f={$params.a}-{$params.b}", "", 200, vec!["/"]),
        ("/?f={$params.a}-{$params.b}", "a=1&b=2", 200, vec!["/?f=1-2"]),
        ("/?f={$params.a}-{$params.b}", "a=1", 400, vec![]),
        ("/?f={$params.a}-{$found.none}", "", 404, vec![]),
        ("/?f={$found.text}", "", 404, vec![]),
        ("/?f={$found.list}", "", 404, vec![]),
    ] {
        let steps = json!([
            {"name": "found", "type": "reshape", "program": "{text: \"\", list: []}"},
            {"name": "ask", "type": "call", "upstream": "wms", "path": path},
        ]);
        erp.publish("ask", json!({"parameters": [{"name": "a"}, {"name": "b"}], "steps": steps}))
            .await;
        erp.get(&format!("/ask?{query}")).await.expect(status);
        assert_eq!(upstream.take_uris(), sent, "{path}");
    }
}

#[tokio::test]
async fn answers_in_xml_csv_and_plain_text_are_put_to_use() {
    let upstream = Upstream::start(async |call: Call| match call.uri.path() {
        "/lots" => (
            200,
            "text/xml",
            "<l><item id='007' kg='9'/><item id='123456789012345678901234' kg='100.50'/></l>"
                .into(),
        ),
        "/none" => (200, "text/xml", "<lots/>".into()),
        "/csv" => (200, "text/csv", "secret;kg\na;1.200".into()),
        _ => (200, "text/plain", "OK\n".into()),
    });
    let (app, upstream) = (started().await, upstream.await);
    let erp =
        Consumer::new(&app, "erp", json!({"upstreams": [{"name": "wms", "url": upstream.url}]}))
            .await;
    let call = json!({"name": "ask", "type": "call", "upstream": "wms", "path": "/{$params.what}", "numbers": true});
    erp.publish("sorted", json!({"path": "/sorted/{what}", "steps": [call, {"name": "sorted", "type": "sort", "by": ".kg"}]})).await;
    erp.publish("plain", json!({"path": "/plain/{what}", "steps": [call]})).await;
    assert_eq!(
        erp.get("/sorted/lots").await.expect(200),
        json!([{"id": "007", "kg": 9}, {"id": "123456789012345678901234", "kg": 100.5}])
    );
    assert_eq!(erp.get("/sorted/none").await.expect(200), json!([]));
    assert_eq!(erp.get("/plain/ok").await.expect(200), "OK");

    let check = json!({"name": "checked", "type": "validate", "from": "$ask", "list": true, "ignoreOthers": true, "fields": [{"name": "kg", "type": "number"}]});
    erp.publish("checked", json!({"steps": [{"name": "ask", "type": "call", "upstream": "wms", "path": "/csv"}, check]})).await;
    assert_eq!(
        erp.get("/checked").await.expect(502)["detail"],
        "an upstream's answer is not as expected"
    );
    assert_mentions(&erp.log("").await[0]["error"], "decimals or for thousands");
}
