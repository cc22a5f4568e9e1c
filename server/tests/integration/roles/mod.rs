//! Every entry point against every role, against no login, and against those whom it must keep apart.
//!
//! The routes and server functions are checked against the server's own lists, so a new one cannot be left out.

mod apart;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

use muster_model::people::Role::{self, Admin, Operator, Viewer};

use self::tables::*;
use crate::{firmware::Fleet, harness::*};

const CALLERS: [Option<Role>; 4] = [None, Some(Viewer), Some(Operator), Some(Admin)];
/// Is in all that the first tenant keeps about `d1`, and in nothing that anyone else may see.
const PRIVATE: &str = "zz-private";

/// Has one of everything, with the id 1, and a second tenant.
pub async fn furnished() -> TestApp {
    let options =
        muster::Options { allow_networks: Some("127.0.0.1".into()), ..Default::default() };
    let (app, _) = TestApp::with_options(options).await.furnished(json!({})).await;
    // Its first message fails, so that there is one to try again. Later ones arrive.
    let hook = Hook::start().await;
    hook.status.send_replace(Some(400));
    let rule = json!({"name": PRIVATE, "device": "thermo.d1", "property": "temp", "above": 0});
    app.api.put("/rules/1", rule).await.expect(200);
    let widgets =
        json!([{"device": "thermo.d1", "property": "note"}, {"type": "table", "property": "note"}]);
    for (path, body, status) in [
        ("/products", json!({"key": "spare", "name": PRIVATE}), 201),
        ("/products/thermo/devices", json!({"name": "gw", "gateway": true, "label": PRIVATE}), 201),
        ("/products/thermo/devices/gw/reconciliation", json!({}), 201),
        (
            "/users",
            json!({"username": PRIVATE, "password": Browser::PASSWORD, "role": "viewer"}),
            201,
        ),
        ("/invitations", json!({"note": PRIVATE, "role": "viewer"}), 201),
        ("/tenants", json!({"name": "Other"}), 201),
        ("/groups", json!({"name": PRIVATE}), 201),
        ("/channels", json!({"name": PRIVATE, "type": "slack", "url": hook.url}), 201),
        ("/channels/1/test", json!({}), 200),
        ("/silences", json!({"reason": PRIVATE, "until": app.now() + 3_600_000}), 201),
        (
            "/simulations/start",
            json!({"process_id": "1", "process_type": "household", "hours": 1, "twins": 1}),
            202,
        ),
        ("/consumers", json!({"name": "erp", "description": PRIVATE}), 201),
        ("/consumers/erp/keys", json!({"name": PRIVATE}), 201),
        ("/consumers/erp/exports", EXPORT.parse().unwrap(), 201),
        ("/mappings", json!({"name": PRIVATE, "preset": "tasmota", "prefix": PRIVATE}), 201),
        ("/views", json!({"name": PRIVATE, "filter": {}}), 201),
        ("/dashboards", json!({"name": PRIVATE, "widgets": widgets}), 201),
        ("/dashboards/1/links", json!({}), 201),
        (
            "/bulk",
            json!({"action": {"type": "tag", "tag": PRIVATE}, "devices": ["thermo.d1"]}),
            202,
        ),
        (
            &format!("{D1}/reports"),
            json!({"properties": {PRIVATE: 1, "note": PRIVATE, "temp": 1}, "events": [{"type": PRIVATE}]}),
            200,
        ),
    ] {
        app.api.post(path, body).await.expect(status);
    }
    hook.status.send_replace(Some(200));
    let endpoint = json!({"summary": PRIVATE, "steps": [{"name": "all", "type": "devices"}]});
    app.api.put("/consumers/erp/endpoints/all", endpoint).await.expect(200);
    until(200, async || app.api.get("/alerts/1").await.status).await;
    until("finished", async || app.api.get("/simulations/1").await.expect(200)["state"].clone())
        .await;
    app.api.desire(D1, json!({"target": 5})).await;
    app.api.patch(D1, json!({"label": PRIVATE})).await.expect(200);
    app.api.put(&format!("{D1}/groups/1"), json!({})).await.expect(204);

    let file =
        app.api.request(reqwest::Method::POST, "/products/thermo/history-imports?preview=true");
    Reply::to(file.body(format!("time,device,note\n{},d1,{PRIVATE}", app.now()))).await.expect(202);
    furnish_firmware(&app).await;
    let seen = "INSERT INTO sightings (product_key, name, first_ms, last_ms, messages, sample) VALUES ('thermo', 'seen', 0, 0, 1, x''), ('spare', 'seen', 0, 0, 1, x'')";
    sqlx::Executor::execute(&mut app.database().await, seen).await.unwrap();
    app
}

/// Rollout 1 has updated one device, failed on another, and waits for approval to go on to `d1`.
async fn furnish_firmware(app: &TestApp) {
    for version in ["unused", "1", "2"] {
        let path = format!("/firmware?product=thermo&version={version}&notes={PRIVATE}");
        app.api.post(&path, json!(PRIVATE)).await.expect(201);
    }
    let mut fleet = Fleet::of(app, 2).await;
    let plan = json!({"waves": [2], "approval": "manual", "soakSeconds": 0, "halt": {"failedPercent": 100}});
    app.api.roll_out("2", plan).await;
    fleet.0[0].succeed().await;
    fleet.0[1].fail(PRIVATE).await;
    app.api.until_state(1, "awaitingApproval").await;
}

/// Calls each route in turn, and gives its name, who may call it, and its reply.
async fn call_routes(app: &TestApp, api: &Api) -> Vec<(String, Need, Reply)> {
    call_those(app, api, |_| true).await
}

/// What each route that only reads says of the furnished server.
pub async fn read_everything(app: &TestApp) -> BTreeMap<String, Json> {
    let replies = call_those(app, &app.api, |method| method == "GET").await;
    let answer = |reply: Reply| {
        json!([reply.status, serde_json::from_str(&reply.text).unwrap_or(Json::String(reply.text))])
    };
    replies.into_iter().map(|(route, _, reply)| (route, answer(reply))).collect()
}

async fn call_those(
    app: &TestApp,
    api: &Api,
    is_wanted: fn(&str) -> bool,
) -> Vec<(String, Need, Reply)> {
    let command = app.api.list(D1, "commands").await[0]["id"].as_str().unwrap().to_owned();
    let mut replies = Vec::new();
    for (method, route, body, need) in ROUTES.iter().filter(|route| is_wanted(route.0)) {
        let path = [
            ("{d}", D1),
            ("{gw}", "/products/thermo/devices/gw"),
            ("{productKey}", "thermo"),
            ("{deviceName}", "seen"),
            ("{name}", "lux"),
            ("commands/{id}", &format!("commands/{command}")),
            ("tenants/{id}", "tenants/2"),
            ("{id}", "1"),
            ("{link}", "1"),
            ("{process_id}", "1"),
            ("{consumer}", "erp"),
            ("{endpoint}", "all"),
        ];
        let path =
            path.iter().fold(route.to_string(), |path, (name, value)| path.replace(name, value));
        let body = body.replace("{soon}", &(app.now() + 60_000).to_string());
        let reply = Reply::to(api.request(method.parse().unwrap(), &path).body(body)).await;
        replies.push((format!("{method} {route}"), *need, reply));
    }
    replies
}

/// The same for pages, downloads and server functions.
async fn use_web_app(browser: &mut Browser) -> Vec<(String, Need, Reply)> {
    let mut replies = Vec::new();
    for (page, need) in PAGES {
        replies.push((page.to_string(), *need, browser.open(page).await));
    }
    for (method, path, body, need) in FILES {
        let request =
            browser.request(method.parse().unwrap(), path).header("origin", &browser.origin);
        replies.push((path.to_string(), *need, Reply::to(request.body(*body)).await));
    }
    for (function, form, need) in FUNCTIONS {
        replies.push((format!("{function}?{form}"), *need, browser.call(function, form).await));
    }
    replies
}

#[track_caller]
fn assert_outcomes(replies: &[(String, Need, Reply)], caller: Option<Role>) {
    for (what, need, reply) in replies {
        let expected = match caller {
            _ if caller >= Some(need.role()) => 200..=204,
            None if reply.header("location").starts_with("/login") => 303..=303,
            None => 401..=401,
            Some(_) => 403..=403,
        };
        assert!(
            expected.contains(&reply.status),
            "{what} as {caller:?} gave {}: {}",
            reply.status,
            reply.text
        );
    }
}

#[tokio::test]
async fn every_route_against_every_role() {
    for caller in CALLERS {
        let app = furnished().await;
        let api = match caller {
            Some(role) => app.api_as(role).await,
            None => Api::new(app.server.http, None),
        };
        assert_outcomes(&call_routes(&app, &api).await, caller);
        for open in
            ["/healthz", "/readyz", "/metrics", "/api/v1/openapi.json", "/manifest.webmanifest"]
        {
            assert!(!api.root(open).await.expect(200).to_string().contains(PRIVATE));
        }
    }
}

#[tokio::test]
async fn every_page_and_server_function_against_every_role() {
    for caller in CALLERS {
        let app = furnished().await;
        let mut browser = match caller {
            Some(role) => Browser::signed_in(&app, role).await,
            None => Browser::new(&app),
        };
        let signals = browser.request(reqwest::Method::GET, "/ui/live").send().await.unwrap();
        assert_eq!(signals.status(), if caller.is_some() { 200 } else { 401 });
        browser.open("/api/v1/products").await.expect(401);
        assert_outcomes(&use_web_app(&mut browser).await, caller);
        for (function, form, status) in ENTRANCES {
            browser.call(function, form).await.expect(*status);
        }
    }
}

#[tokio::test]
async fn the_tables_leave_nothing_out() {
    let description = TestApp::start().await.api.get("/openapi.json").await.expect(200);
    let paths = description["paths"].as_object().unwrap().iter();
    let served = paths.flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let tested = ROUTES.iter().map(|(method, route, ..)| {
        let route = route
            .split('?')
            .next()
            .unwrap()
            .replace("{gw}", "{d}")
            .replace("copy", "{consumer}")
            .replace("spare", "{productKey}");
        format!(
            "{method} /api/v1{}",
            route.replace("{d}", "/products/{productKey}/devices/{deviceName}")
        )
    });
    assert_eq!(served.collect::<BTreeSet<_>>(), tested.chain([SHARED_ROUTE.into()]).collect());

    let tested =
        FUNCTIONS.iter().map(|(name, ..)| name).chain(ENTRANCES.iter().map(|(name, ..)| name));
    assert_eq!(
        muster_app::server::server_function_paths().map(String::from).collect::<BTreeSet<_>>(),
        tested.map(|name| format!("/ui/{name}")).collect()
    );
}
