//! Every route, server function and page against every role, and against no login.
//!
//! The first two tables are checked against the server's own lists, so a new entry point cannot be left out.

use std::collections::BTreeSet;

use muster_model::people::Role::{self, Admin, Operator, Viewer};

use crate::harness::*;

const DEVICE: &str = "/products/{productKey}/devices/{deviceName}";

/// Those that destroy what others need come last.
#[rustfmt::skip]
const ROUTES: &[(&str, &str, &str, Role)] = &[
    ("GET", "/overview", "", Viewer),
    ("GET", "/products", "", Viewer),
    ("POST", "/products", r#"{"key": "new"}"#, Operator),
    ("GET", "/products/{productKey}", "", Viewer),
    ("GET", "/devices", "", Viewer),
    ("GET", "/products/{productKey}/devices", "", Viewer),
    ("POST", "/products/{productKey}/devices", r#"{"name": "new"}"#, Operator),
    ("POST", "/products/{productKey}/devices/import", "name\nlisted", Operator),
    ("GET", "/devices.csv", "", Viewer),
    ("GET", "{d}/history.csv", "", Viewer),
    ("GET", "{d}", "", Viewer),
    ("PATCH", "{d}", r#"{"label": "x"}"#, Operator),
    ("POST", "{d}/credentials", "", Operator),
    ("GET", "{d}/shadow", "", Viewer),
    ("PATCH", "{d}/shadow", r#"{"desired": {"target": 1}}"#, Operator),
    ("GET", "{d}/commands", "", Viewer),
    ("POST", "{d}/commands", r#"{"method": "reboot"}"#, Operator),
    ("GET", "{d}/commands/{id}", "", Viewer),
    ("POST", "{d}/reports", r#"{"properties": {"temp": 1}}"#, Operator),
    ("GET", "{d}/history", "", Viewer),
    ("GET", "{d}/events", "", Viewer),
    ("GET", "{d}/rejections", "", Viewer),
    ("GET", "{d}/rejections/{id}/payload", "", Viewer),
    ("GET", "{d}/streams", "", Viewer),
    ("GET", "/gateways", "", Admin),
    ("GET", "{d}/reconciliation", "", Admin),
    ("POST", "{d}/reconciliation", "", Admin),
    ("POST", "{d}/reconciliation/verify", "", Admin),
    ("GET", "/snapshots", "", Admin),
    ("GET", "/snapshots/{id}", "", Admin),
    ("DELETE", "/snapshots/{id}", "", Admin),
    ("GET", "/users", "", Admin),
    ("POST", "/users", r#"{"username": "new", "password": "long enough", "role": "admin"}"#, Admin),
    ("PATCH", "/users/{id}", r#"{"role": "operator"}"#, Admin),
    ("DELETE", "/users/{id}", "", Admin),
    ("GET", "/keys", "", Admin),
    ("POST", "/keys", r#"{"name": "new", "role": "admin"}"#, Admin),
    ("DELETE", "/keys/{id}", "", Admin),
    ("GET", "/system", "", Admin),
    ("GET", "/system/set-aside", "", Admin),
    ("POST", "/system/set-aside/retry", "", Admin),
    ("DELETE", "/system/set-aside", "", Admin),
    ("GET", "/inbox", "", Operator),
    ("POST", "/inbox/{productKey}/{deviceName}/adopt", "", Operator),
    ("DELETE", "/inbox/spare/{deviceName}", "", Operator),
    ("PUT", "/products/{productKey}", "{}", Operator),
    ("DELETE", "{d}", "", Operator),
    ("DELETE", "/products/spare", "", Operator),
];

/// `None` is open to all.
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &str, Option<Role>)] = &[
    ("entrance", "", None),
    ("overview", "", Some(Viewer)),
    ("controls", "", Some(Viewer)),
    ("devices", "", Some(Viewer)),
    ("product-choices", "", Some(Viewer)),
    ("products", "", Some(Viewer)),
    ("product", "key=thermo", Some(Viewer)),
    ("device", "device=thermo.d1", Some(Viewer)),
    ("charts", "device=thermo.d1", Some(Viewer)),
    ("commands", "device=thermo.d1", Some(Viewer)),
    ("events", "device=thermo.d1", Some(Viewer)),
    ("refusals", "device=thermo.d1", Some(Viewer)),
    ("streams", "device=thermo.d1", Some(Viewer)),
    ("inbox", "", Some(Operator)),
    ("adopt", "device=thermo.seen", Some(Operator)),
    ("dismiss", "device=spare.seen", Some(Operator)),
    ("system", "", Some(Admin)),
    ("set-aside", "", Some(Admin)),
    ("gateways", "", Some(Admin)),
    ("gateway-settings", "quota_mib=4&source=http&overflow=slow", Some(Admin)),
    ("report", "gateway=thermo.d1", Some(Admin)),
    ("save-snapshot", "gateway=thermo.d1", Some(Admin)),
    ("snapshots", "", Some(Admin)),
    ("snapshot", "id=1", Some(Admin)),
    ("delete-snapshot", "id=1", Some(Admin)),
    ("retry-set-aside", "", Some(Admin)),
    ("discard-set-aside", "", Some(Admin)),
    ("save-product", "form[key]=one&form[offline_after_seconds]=60", Some(Operator)),
    ("save-product-json", r#"json={"key":"two"}"#, Some(Operator)),
    ("delete-product", "key=spare", Some(Operator)),
    ("create-device", "product=thermo&name=new", Some(Operator)),
    ("edit-device", "device=thermo.d1&form[label]=x", Some(Operator)),
    ("set-desired", "device=thermo.d1&property=target&value=1", Some(Operator)),
    ("withdraw-desired", "device=thermo.d1&property=target", Some(Operator)),
    ("call-method", "device=thermo.d1&method=reboot&ttl_seconds=60", Some(Operator)),
    ("rotate-credentials", "device=thermo.d1", Some(Operator)),
    ("disable-device", "device=thermo.d1&disabled=true", Some(Operator)),
    ("delete-device", "device=thermo.d1", Some(Operator)),
    ("users", "", Some(Admin)),
    ("create-user", "username=new&password=long+enough&role=admin", Some(Admin)),
    ("edit-user", "id=1&role=operator", Some(Admin)),
    ("delete-user", "id=1", Some(Admin)),
    ("keys", "", Some(Admin)),
    ("create-key", "name=new&role=admin", Some(Admin)),
    ("revoke-key", "id=1", Some(Admin)),
    ("change-password", "current=a+long+password&password=long+enough", Some(Viewer)),
    ("sign-out", "", None),
];

/// These go by a password or a set-up link, whoever calls them.
const ENTRANCES: &[(&str, &str, u16)] = &[
    ("sign-in", "username=spare&password=a+wrong+guess", 401),
    ("check-setup-link", "token=guess", 403),
    ("set-up", "token=guess&username=new&password=long+enough", 403),
];

#[rustfmt::skip]
const PAGES: &[(&str, Role)] = &[
    ("/", Viewer), ("/controls", Viewer), ("/devices", Viewer), ("/devices/thermo/d1", Viewer), ("/products", Viewer),
    ("/products/thermo/model", Viewer), ("/account", Viewer), ("/devices/new", Operator), ("/products/new", Operator),
    ("/devices/import", Operator), ("/devices/inbox", Operator), ("/system", Admin), ("/access", Admin), ("/access?tab=keys", Admin), ("/gateways", Admin),
    ("/gateways/plan", Admin), ("/gateways/snapshots", Admin), ("/gateways/snapshots/1", Admin), ("/gateways/thermo/d1/report", Admin),
];

const CALLERS: [Option<Role>; 4] = [None, Some(Viewer), Some(Operator), Some(Admin)];

/// Has one of everything, with the id 1.
async fn furnished() -> TestApp {
    let (app, _) = TestApp::with_device().await;
    app.api.post("/products", json!({"key": "spare"})).await.expect(201);
    app.api
        .post(
            "/users",
            json!({"username": "spare", "password": Browser::PASSWORD, "role": "viewer"}),
        )
        .await
        .expect(201);
    app.api.post(&format!("{D1}/reports"), json!({})).await.expect(400);
    app.api.desire(D1, json!({"target": 5})).await;
    app.api.patch(D1, json!({"gateway": true})).await.expect(200);
    app.api.post(&format!("{D1}/reconciliation"), json!({})).await.expect(201);
    let seen = "INSERT INTO sightings VALUES ('thermo', 'seen', 0, 0, 1, x''), ('spare', 'seen', 0, 0, 1, x'')";
    sqlx::Executor::execute(&mut app.database().await, seen).await.unwrap();
    app
}

#[track_caller]
fn assert_outcome(what: &str, reply: &Reply, caller: Option<Role>, needed: Option<Role>) {
    let expected = match caller {
        _ if caller >= needed => 200..=204,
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

#[tokio::test]
async fn every_route_against_every_role() {
    for caller in CALLERS {
        let app = furnished().await;
        let command = app.api.list(D1, "commands").await[0]["id"].as_str().unwrap().to_owned();
        let api = match caller {
            Some(role) => app.api_as(role).await,
            None => Api::new(app.server.http, None),
        };
        for (method, route, body, needed) in ROUTES {
            let path = route
                .replace("{d}", D1)
                .replace("{productKey}", "thermo")
                .replace("{deviceName}", "seen")
                .replace("commands/{id}", &format!("commands/{command}"));
            let path = path
                .replace("{id}", "1")
                .replace("history", "history?property=temp")
                .replace("?property=temp.csv", ".csv");
            let reply = Reply::to(api.request(method.parse().unwrap(), &path).body(*body)).await;
            assert_outcome(&format!("{method} {route}"), &reply, caller, Some(*needed));
        }
        for open in ["/healthz", "/readyz", "/metrics", "/api/v1/openapi.json"] {
            api.root(open).await.expect(200);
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
        for (page, needed) in PAGES {
            match browser.open(page).await {
                reply if caller.is_none() => {
                    assert!(reply.header("location").starts_with("/login"), "{page}")
                }
                reply => assert_outcome(page, &reply, caller, Some(*needed)),
            }
        }
        let signals = browser.request(reqwest::Method::GET, "/ui/live").send().await.unwrap();
        assert_eq!(signals.status(), if caller.is_some() { 200 } else { 401 });
        browser.open("/api/v1/products").await.expect(401);
        for (function, form, status) in ENTRANCES {
            browser.call(function, form).await.expect(*status);
        }
        for (function, form, needed) in FUNCTIONS {
            assert_outcome(function, &browser.call(function, form).await, caller, *needed);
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
        format!("{method} /api/v1{}", route.replace("{d}", DEVICE).replace("spare", "{productKey}"))
    });
    assert_eq!(served.collect::<BTreeSet<_>>(), tested.collect());

    let tested = FUNCTIONS
        .iter()
        .map(|(name, ..)| name)
        .chain(ENTRANCES.iter().map(|(name, ..)| name))
        .map(|name| format!("/ui/{name}"));
    assert_eq!(
        muster_app::server::server_function_paths().map(String::from).collect::<BTreeSet<_>>(),
        tested.collect()
    );
}

#[tokio::test]
async fn another_tenants_fleet_looks_like_nobodys() {
    let app = furnished().await;
    let outsider = app.api_as(Admin).await;
    let move_key =
        "INSERT INTO tenants VALUES (2, 'Other'); UPDATE api_keys SET tenant_id = 2 WHERE id = 2";
    sqlx::Executor::execute(&mut app.database().await, move_key).await.unwrap();
    for (method, route, body, _) in ROUTES.iter().filter(|(_, route, ..)| route.contains('{')) {
        let path = route
            .replace("{d}", D1)
            .replace("{productKey}", "thermo")
            .replace("{deviceName}", "seen")
            .replace("{id}", "1")
            .replace("history", "history?property=temp")
            .replace("?property=temp.csv", ".csv");
        Reply::to(outsider.request(method.parse().unwrap(), &path).body(*body))
            .await
            .expect_problem(404, "there is no");
    }
    for list in ["/products", "/devices", "/users", "/inbox", "/gateways", "/snapshots"] {
        assert_eq!(outsider.get(list).await.expect(200)["items"], json!([]));
    }
    assert_eq!(outsider.get("/devices.csv").await.text.lines().count(), 1);
    assert_eq!(outsider.get("/overview").await.expect(200)["recentRejections"], json!([]));
}
