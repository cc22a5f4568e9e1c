//! The same tables as another tenant's admin, as someone who is limited to a group, and with a shared link.

use muster_platform::Actor;

use super::*;

/// What the first tenant has, as its admin reads it.
async fn state(app: &TestApp) -> Vec<String> {
    until("finished", async || app.api.get("/bulk/1").await.expect(200)["state"].clone()).await;
    let mut state = Vec::new();
    for path in [
        D1,
        &format!("{D1}/shadow"),
        &format!("{D1}/commands"),
        "/products",
        "/groups",
        "/dashboards",
        "/users",
        "/inbox",
        "/mappings",
        "/rules",
        "/alerts",
        "/silences",
        "/channels",
        "/deliveries",
        "/simulations",
        "/firmware",
        "/rollouts",
        "/consumers/erp/file",
        "/consumers/erp/keys",
    ] {
        state.push(app.api.get(path).await.text);
    }
    state
}

/// Whether it names something of the first tenant's by its id or name.
fn is_aimed(what: &str) -> bool {
    [
        "{",
        "spare",
        "thermo",
        "id=1",
        "id=3",
        "import?id=2",
        "image=1",
        "POST /rollouts",
        "/1",
        "clear=1",
        "off=1",
        "simulation=1",
        "=erp",
        "/erp",
    ]
    .iter()
    .any(|part| what.contains(part))
        && !what.starts_with("save-product")
}

#[track_caller]
fn assert_kept_out(
    replies: &[(String, Need, Reply)],
    is_allowed: impl Fn(Need) -> bool,
    is_own: impl Fn(&str) -> bool,
) {
    for (what, need, reply) in replies {
        assert!(!reply.text.contains(PRIVATE), "{what} leaks: {}", reply.text);
        // The explorer and a bulk action answer for each device by itself.
        let is_whole = !(what.contains("explore?") || what.starts_with("start-bulk"));
        let expected = match is_allowed(*need) {
            false => 403..=403,
            true if is_aimed(what) && is_whole && !is_own(what) => 404..=404,
            true => 200..=204,
        };
        assert!(expected.contains(&reply.status), "{what} gave {}: {}", reply.status, reply.text);
    }
}

async fn signed_in(app: &TestApp, api: &Api, user: Json) -> Browser {
    api.post("/users", user.clone()).await.expect(201);
    let mut browser = Browser::new(app);
    browser.sign_in(user["username"].as_str().unwrap(), Browser::PASSWORD).await.expect(200);
    browser
}

#[tokio::test]
async fn another_tenants_admin_finds_nothing_and_changes_nothing() {
    for by_api in [true, false] {
        let app = furnished().await;
        let outsider = app.tenant(json!({"name": "Third"})).await;
        let (before, log) = (state(&app).await, app.api.get("/audit").await.text);
        let replies = match by_api {
            true => call_routes(&app, &outsider).await,
            false => {
                let user =
                    json!({"username": "outsider", "password": Browser::PASSWORD, "role": "admin"});
                use_web_app(&mut signed_in(&app, &outsider, user).await).await
            }
        };
        assert_kept_out(&replies, |need| need != RunsServer, |_| false);
        Reply::to(outsider.request(reqwest::Method::GET, D1).header("muster-tenant", "1"))
            .await
            .expect(403);
        for (path, body) in [
            ("/keys", json!({"name": "x", "role": "viewer", "groups": [1]})),
            (
                "/dashboards",
                json!({"name": "x", "widgets": [{"device": "thermo.d1", "property": "note"}]}),
            ),
            ("/dashboards", json!({"name": "x", "widgets": [{"type": "table", "group": 1}]})),
            ("/bulk", json!({"action": {"type": "delete"}, "filter": {"group": 1}})),
        ] {
            outsider.post(path, body).await.expect_problem(404, "there is no");
        }
        outsider.post("/product-imports?key=thermo", json!({})).await.expect_problem(409, "taken");
        assert_eq!((state(&app).await, app.api.get("/audit").await.text), (before, log));
    }
}

/// An operator of the group 2, whose one device is carried by a gateway that is not theirs.
async fn with_resident() -> (TestApp, Api, Browser) {
    let app = furnished().await;
    app.add_device(json!({"name": "mine", "via": "thermo.gw"})).await;
    app.api.post("/groups", json!({"name": "Flat"})).await.expect(201);
    app.api.put("/products/thermo/devices/mine/groups/2", json!({})).await.expect(204);
    let key = app
        .api
        .post("/keys", json!({"name": "flat", "role": "operator", "groups": [2]}))
        .await
        .expect(201);
    let user = json!({"username": "resident", "password": Browser::PASSWORD, "role": "operator", "groups": [2]});
    let (api, browser) = (
        Api::new(app.server.http, key["key"].as_str().map(String::from)),
        signed_in(&app, &app.api, user).await,
    );
    (app, api, browser)
}

#[tokio::test]
async fn someone_limited_to_a_group_finds_nothing_outside_it() {
    let (app, api, mut browser) = with_resident().await;
    let before = state(&app).await;
    let is_of_product = |what: &str| {
        [
            "GET /products/{productKey}",
            "GET /products/{productKey}/devices",
            "/products/thermo/model",
            "/ui/model.json?product=thermo",
            "product?key=thermo",
        ]
        .contains(&what)
    };
    for replies in [call_routes(&app, &api).await, use_web_app(&mut browser).await] {
        assert_kept_out(&replies, |need| matches!(need, Reads | Commands), is_of_product);
    }
    assert_eq!(state(&app).await, before);
}

#[tokio::test]
async fn someone_limited_to_a_group_sees_and_switches_what_is_in_it() {
    let (app, api, _) = with_resident().await;
    let mine = "/products/thermo/devices/mine";
    assert_eq!(api.list("", "devices").await, [api.get(mine).await.expect(200)]);
    assert_eq!(
        (
            &api.get(mine).await.expect(200)["via"],
            &api.get("/overview").await.expect(200)["devices"]
        ),
        (&Json::Null, &json!(1))
    );
    assert_eq!(api.desire(mine, json!({"target": 3})).await["desired"], json!({"target": 3.0}));
    api.patch(mine, json!({"label": "x"})).await.expect_problem(403, "limited to groups");
    api.get("/products/spare").await.expect(404);

    let widgets = json!([{"property": "temp"}, {"type": "table", "property": "note"}]);
    app.api
        .post("/dashboards", json!({"name": "Room", "product": "thermo", "widgets": widgets}))
        .await
        .expect(201);
    assert_eq!(
        api.get("/dashboards/2/data?device=mine").await.expect(200)["widgets"][1]["content"]["table"]
            ["total"],
        1
    );
    api.get("/dashboards/2/data?device=d1").await.expect(404);

    // A gateway's refused messages hold its children's readings.
    let gateway = "/products/thermo/devices/gw";
    app.api.put(&format!("{gateway}/groups/2"), json!({})).await.expect(204);
    app.api
        .post(
            &format!("{gateway}/reports"),
            json!({"records": [{"deviceId": "d1", "properties": {"note": PRIVATE}}]}),
        )
        .await
        .expect(200);
    let id = app.api.list(gateway, "rejections").await[0]["id"].clone();
    assert_eq!(api.list(gateway, "rejections").await, [Json::Null; 0]);
    api.get(&format!("{gateway}/rejections/{id}/payload")).await.expect(404);
}

#[tokio::test]
async fn a_live_stream_is_not_even_woken_by_what_is_not_its_own() {
    let (app, resident, _) = with_resident().await;
    let (platform, outsider) = (&app.server.platform, app.tenant(json!({"name": "Third"})).await);
    let actor =
        async |api: &Api| platform.people.actor_for_key(api.key.as_ref().unwrap()).await.unwrap();
    let board = json!({"name": "Mine", "widgets": [{"device": "thermo.mine", "property": "temp"}]});
    app.api.post("/dashboards", board).await.expect(201);
    let link = app.api.post("/dashboards/2/links", json!({})).await.expect(201);
    let streams = [
        platform.watch(&Actor::local("test"), None).await.unwrap(),
        platform.watch(&actor(&resident).await, None).await.unwrap(),
        platform.watch_shared(link["token"].as_str().unwrap()).await.unwrap(),
        platform.watch(&actor(&outsider).await, None).await.unwrap(),
    ];
    for (name, woken) in [("d1", [true, false, false, false]), ("mine", [true, true, true, false])]
    {
        app.api
            .post(
                &format!("/products/thermo/devices/{name}/reports"),
                json!({"properties": {"temp": 2}}),
            )
            .await
            .expect(200);
        assert_eq!(streams.each_ref().map(|stream| stream.has_changed().unwrap()), woken);
    }
    for api in [&resident, &outsider] {
        assert!(
            platform.watch(&actor(api).await, Some(&"thermo.d1".parse().unwrap())).await.is_err()
        );
    }
}

#[tokio::test]
async fn a_shared_link_opens_nothing_but_its_dashboard() {
    let app = furnished().await;
    let link = app.api.post("/dashboards/1/links", json!({})).await.expect(201);
    let (token, mut browser) = (link["token"].as_str().unwrap(), Browser::new(&app));
    assert_eq!(browser.open(&format!("/shared/{token}")).await.header("set-cookie"), "");
    browser.call("shared", &format!("token={token}")).await.expect(200);
    assert_outcomes(&call_routes(&app, &Api::new(app.server.http, Some(token.into()))).await, None);
    assert_outcomes(&use_web_app(&mut browser).await, None);
}
