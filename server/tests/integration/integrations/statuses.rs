//! Every request is answered, and logged.

use super::*;

#[tokio::test]
async fn a_wrong_parameter_is_named() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({"timeZone": "Europe/Berlin"})).await;
    let mut endpoint = program("$params");
    endpoint["path"] = "/lines/{line}".into();
    endpoint["parameters"] = json!([
        {"name": "line", "type": "integer", "minimum": 1},
        {"name": "unit", "values": ["kg", "t"], "default": "kg"},
        {"name": "since", "type": "time"},
        {"name": "ids", "type": "number", "list": true},
        {"name": "X-Full", "in": "header", "type": "boolean", "required": true},
    ]);
    erp.publish("lines", endpoint).await;
    let get = async |path| Reply::to(erp.request(Method::GET, path).header("x-full", "Yes")).await;
    assert_eq!(
        get("/lines/7/?Since=2026-07-01T12:00&ids=1,2.5&other=x").await.expect(200),
        json!({"line": 7, "unit": "kg", "since": "2026-07-01T10:00:00Z", "ids": [1, 2.5], "X-Full": true})
    );
    assert_eq!(get("/lines/7?unit=T&ids=3&ids=4").await.expect(200)["ids"], json!([3, 4]));
    for (path, mentions) in [
        ("/lines/seven", "the parameter line is \"seven\""),
        ("/lines/1.5", "line is \"1.5\": use a whole number"),
        ("/lines/0", "line is \"0\": use 1 or more"),
        ("/lines/1?unit=lb", "unit is \"lb\": use one of kg, t"),
        ("/lines/1?unit=kg&unit=t", "unit must be one value"),
        ("/lines/1?since=01.02.2026", "the parameter since"),
        ("/lines/1?since=-9e18", "the parameter since"),
        ("/lines/1?ids=1,nan", "item 2 of the parameter ids"),
        ("/lines/1?format=pdf", "the parameter format"),
        ("/lines/%ff", "not UTF-8"),
    ] {
        get(path).await.expect_problem(400, mentions);
    }
    erp.get("/lines/1").await.expect_problem(400, "the parameter X-Full is required");
}

#[tokio::test]
async fn routes_bodies_and_formats_are_refused_with_their_own_statuses() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({"limits": {"bodyKib": 1}})).await;
    erp.publish("currentValues", template("currentValues")).await;
    erp.publish(
        "fixed",
        json!({"path": "/devices/thermo/all", "steps": program("\"fixed\"")["steps"]}),
    )
    .await;
    erp.publish("echo", json!({"method": "POST", "steps": program("$body")["steps"]})).await;
    erp.draft("unpublished", program("1")).await;

    assert_eq!(erp.get("/devices/thermo/d1").await.expect(200), json!({"device": "d1"}));
    assert_eq!(erp.get("/devices/thermo/all").await.expect(200), "fixed");
    assert_eq!(erp.get("/devices/thermo/nobody").await.expect(404)["step"], "shadow");
    erp.get("/unpublished").await.expect_problem(404, "no endpoint at");
    app.api.root("/x/nobody/echo").await.expect_problem(404, "no consumer");
    let refused = erp.get("/echo").await;
    assert_eq!((refused.status, refused.header("allow")), (405, "POST"));
    erp.post("/echo", json!("x".repeat(1_022))).await.expect(200);
    erp.post("/echo", json!("x".repeat(1_023))).await.expect_problem(413, "1 KiB");
    erp.post("/echo", json!("x".repeat(5_000_000))).await.expect_problem(413, "1 KiB");
    erp.send("/echo", "application/pdf", "%PDF").await.expect_problem(415, "application/pdf");
    let asking = |path, accept| Reply::to(erp.request(Method::GET, path).header("accept", accept));
    asking("/devices/thermo/d1", "image/png").await.expect_problem(406, "Accept");
    let in_xml = asking("/devices/thermo/a%3Cb", "text/xml").await;
    assert!(
        in_xml.text.contains("<status>404</status><detail>there is no device &quot;thermo.a&lt;b"),
        "{}",
        in_xml.text
    );
    let foreign = erp.request(Method::POST, "/echo").header("origin", "https://example.org");
    Reply::to(foreign).await.expect_problem(403, "another origin");

    app.api.put(&erp.path, json!({"disabled": true})).await.expect(200);
    erp.get("/devices/thermo/d1").await.expect_problem(403, "disabled");
}

#[tokio::test]
async fn the_rate_is_one_consumers_own_and_strangers_do_not_use_it_up() {
    let app = started().await;
    let (erp, mes) = (
        Consumer::new(&app, "erp", json!({"limits": {"requestsPerMinute": 2}})).await,
        Consumer::new(&app, "mes", json!({})).await,
    );
    for consumer in [&erp, &mes] {
        consumer.publish("one", program("$params")).await;
    }
    for _ in 0..5 {
        Reply::to(erp.anonymous(Method::GET, "/one")).await.expect(401);
    }
    erp.get("/one").await.expect(200);
    erp.get("/one").await.expect(200);
    let refused = erp.get("/one").await;
    assert!((1..=31).contains(&refused.header("retry-after").parse().unwrap()));
    refused.expect_problem(429, "2 requests a minute");
    mes.get("/one").await.expect(200);
    app.clock.advance(31_000);
    erp.get("/one").await.expect(200);
}

#[tokio::test]
async fn an_upstreams_failure_is_passed_on_and_its_details_are_only_logged() {
    let (app, upstream) = (started().await, Upstream::obliging().await);
    let (silent, closed) =
        (Hook::start().await, format!("http://127.0.0.1:{}", muster_testbed::free_port()));
    silent.status.send_replace(None);
    let upstreams = json!([
        {"name": "wms", "url": upstream.url, "retries": 0},
        {"name": "silent", "url": silent.url, "retries": 0, "timeoutSeconds": 1},
        {"name": "closed", "url": closed},
    ]);
    let erp = Consumer::new(&app, "erp", json!({"upstreams": upstreams})).await;
    for name in ["wms", "silent", "closed"] {
        let call =
            json!({"name": "ask", "type": "call", "upstream": name, "path": "/{$params.status}"});
        erp.publish(name, json!({"path": format!("/{name}/{{status}}"), "steps": [call]})).await;
    }
    for (given, passed) in [
        (500, 500),
        (501, 501),
        (502, 502),
        (503, 503),
        (504, 504),
        (404, 404),
        (400, 502),
        (401, 502),
        (302, 502),
    ] {
        let reply = erp.get(&format!("/wms/{given}")).await;
        assert!(
            !reply.text.contains("inner") && !reply.text.contains("127.0.0.1"),
            "{}",
            reply.text
        );
        reply.expect_problem(passed, &format!("the upstream wms answered {given}"));
    }
    assert_eq!(upstream.take_calls().len(), 9, "a redirect is not followed");
    erp.get("/silent/1").await.expect_problem(504, "did not answer within 1 s");
    erp.get("/closed/1").await.expect_problem(502, "could not be reached");
    Reply::to(erp.request(Method::GET, "/wms/200?a=b").header("x-forwarded-for", "192.0.2.1"))
        .await
        .expect(200);

    let app = app.restart().await;
    let erp = erp.on(&app);
    let newest = erp.log("limit=1").await[0].take();
    let facts =
        ["method", "path", "endpoint", "caller", "address", "forwardedFor", "status", "step"]
            .map(|key| &newest[key]);
    assert_eq!(
        json!(facts),
        json!(["GET", "/wms/200?a=b", "wms", "key main", "127.0.0.1", "192.0.2.1", 200, null])
    );
    let oldest = erp.log("failed=true&limit=5&cursor=2").await;
    assert_eq!(
        json!([oldest[0]["status"], oldest[0]["step"], oldest[1]]),
        json!([500, "ask", null])
    );
    assert_mentions(&oldest[0]["error"], "GET /500: {\"inner\"");
}

#[tokio::test]
async fn a_caller_who_sends_all_before_reading_or_stalls_gets_its_answer() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    erp.publish("echo", json!({"method": "POST", "steps": program("$body")["steps"]})).await;
    app.api.put(&erp.path, json!({"limits": {"timeoutSeconds": 1}})).await.expect(200);
    for (key, sent, status) in
        [("wrong", 8_000_000, "HTTP/1.1 401"), (&erp.key, 10, "HTTP/1.1 408")]
    {
        let (mut stream, mut answer) =
            (tokio::net::TcpStream::connect(app.server.http).await.unwrap(), [0; 12]);
        let head = format!(
            "POST /x/erp/echo HTTP/1.1\r\nhost: a\r\nx-api-key: {key}\r\ncontent-length: 8000000\r\n\r\n"
        );
        stream.write_all((head + &" ".repeat(sent)).as_bytes()).await.unwrap();
        stream.read_exact(&mut answer).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&answer), status);
    }
}

#[tokio::test]
async fn strangers_cannot_push_callers_out_of_the_log() {
    let app = started().await;
    let erp = Consumer::new(&app, "erp", json!({})).await;
    app.clock.advance(60_000 - app.now() % 60_000);
    for _ in 0..50 {
        Reply::to(erp.anonymous(Method::GET, "/any")).await.expect(401);
    }
    app.clock.advance(60_000);
    Reply::to(erp.anonymous(Method::GET, "/any")).await.expect(401);
    let newest = erp.log("").await[0].take();
    assert_eq!(newest["id"], 31);
    assert_mentions(&newest["error"], "20 more like it");
}
