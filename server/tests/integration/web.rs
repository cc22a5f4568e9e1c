//! The web app as HTTP. What needs a browser is in `end2end/`.

use muster::Options;
use muster_model::people::Role;
use reqwest::Method;

use crate::harness::*;

#[tokio::test]
async fn a_write_must_come_from_the_servers_own_origin() {
    let app = TestApp::with_options(Options {
        public_url: Some("https://Muster.example:443/".into()),
        ..Options::default()
    })
    .await;
    let browser = Browser::signed_in(&app, Role::Admin).await;
    let make_key = || browser.form("create-key", "name=new&role=admin");
    Reply::to(make_key()).await.expect_problem(403, "origin");
    for origin in
        ["null", "https://elsewhere.example", "http://127.0.0.1:1", "http://muster.example"]
    {
        Reply::to(make_key().header("origin", origin)).await.expect_problem(403, "origin");
        Reply::to(
            app.api.request(Method::POST, "/products").header("origin", origin).json(&thermostat()),
        )
        .await
        .expect_problem(403, "origin");
    }
    Reply::to(make_key().header("origin", "https://muster.example")).await.expect(200);
    assert_eq!(browser.open("/ui/create-key?name=new&role=admin").await.status, 405);
}

#[tokio::test]
async fn a_devices_text_stays_text_on_every_page() {
    let markup = "</script></title></textarea><img src=x onerror=alert(1)>";
    let model = json!({"name": markup, "properties": {"note": {"type": "string", "label": markup, "unit": markup, "writable": true}}});
    let (app, login) = TestApp::with_product(model).await;
    app.api.patch(D1, json!({"label": markup, "tags": [markup]})).await.expect(200);
    app.connect(&login)
        .await
        .report(json!({"properties": {"note": markup, markup: 1}, "events": [{"type": markup}]}))
        .await;
    app.api.desire(D1, json!({"note": markup})).await;
    app.api.post("/groups", json!({"name": markup})).await.expect(201);
    let widgets = json!([{"title": markup, "device": "thermo.d1", "property": "note"}, {"type": "table", "property": "note"}]);
    app.api.post("/dashboards", json!({"name": markup, "widgets": widgets})).await.expect(201);
    let browser = Browser::signed_in(&app, Role::Admin).await;
    let tabs = ["", "shadow", "commands", "events", "refusals", "settings"]
        .map(|tab| format!("/devices/thermo/d1?tab={tab}"));
    for path in [
        "/",
        "/controls",
        "/devices",
        "/devices/new",
        "/products",
        "/products/thermo/model",
        "/products/thermo/model?as=json",
        "/groups",
        "/dashboards",
        "/dashboards/1",
        "/dashboards/1?mode=edit",
        "/dashboards/1?mode=widget&place=0",
        "/access?tab=audit",
    ]
    .into_iter()
    .chain(tabs.iter().map(String::as_str))
    {
        let page = browser.open(path).await;
        assert!(page.text.contains("&lt;img") && !page.text.contains("<img src=x"), "{path}");
        let policy = page.header("content-security-policy");
        assert!(
            policy.contains("default-src 'none'")
                && policy.contains("'nonce-")
                && !policy.contains("unsafe-inline"),
            "{policy}"
        );
    }
}

#[tokio::test]
async fn sign_in_returns_only_to_this_site() {
    let app = TestApp::start().await;
    let mut browser = Browser::signed_in(&app, Role::Viewer).await;
    for (next, expected) in [
        ("/devices", "/devices"),
        ("//elsewhere.example", "/"),
        ("/%5Celsewhere.example", "/"),
        ("/%09/x", "/"),
        ("https://x.example", "/"),
    ] {
        assert_eq!(
            browser
                .call(
                    "sign-in",
                    &format!("username=viewer&password={}&next={next}", Browser::PASSWORD)
                )
                .await
                .expect(200),
            expected
        );
    }
}

#[tokio::test]
async fn what_does_not_exist_is_404_and_an_odd_request_is_survived() {
    let (app, _) = TestApp::with_device().await;
    let mut browser = Browser::signed_in(&app, Role::Operator).await;
    for path in
        ["/nothing", "/devices/thermo/none", "/products/none/model", "/assets/old/muster.css"]
    {
        assert_eq!(browser.open(path).await.status, 404, "{path}");
    }
    for path in [
        "/devices/%ff/%00",
        "/devices?search=%ff%25ff&cursor=%",
        "//",
        "/devices/thermo/d1?cursor=99999999999999999&range=x",
        "/login?__path=/ui/sign-in&__err=x",
    ] {
        assert!(browser.open(path).await.status < 500, "{path}");
    }
    browser.call("create-device", "nonsense[").await.expect(400);
    browser.call("save-product-json", &format!("json={}", "x".repeat(1 << 20))).await.expect(413);
}

#[tokio::test]
async fn charts_are_drawn_for_any_numbers() {
    let (app, login) = TestApp::with_device().await;
    let (mut device, mut browser) =
        (app.connect(&login).await, Browser::signed_in(&app, Role::Viewer).await);
    for (number, count) in
        [(0.0, 0), (1e-320, i64::MAX), (f64::MAX, i64::MAX - 1), (f64::MIN, i64::MIN)]
    {
        device
            .report(json!({"properties": {"hum": number, "target": number.abs(), "count": count}}))
            .await;
        let charts = browser.call("charts", "device=thermo.d1").await.expect(200);
        assert_mentions(&charts["items"][1]["svg"], "stroke-width=\"6\"");
    }
}
