use muster_model::{
    limits,
    people::Role,
    time::{DAY_MS, HOUR_MS},
};

use tokio::process::Command;

use crate::harness::*;

fn setup_form(app: &TestApp) -> String {
    let token = app.server.greeting.split("token=").nth(1).unwrap().trim();
    format!("token={token}&username=Admin&password={}", Browser::PASSWORD)
}

async fn the_setup_link_expires_and_works_once(on: On) {
    let app = on.start().await;
    app.clock.advance(HOUR_MS);
    assert_mentions(
        &Browser::new(&app).call("set-up", &setup_form(&app)).await.expect(403)["message"],
        "expired",
    );

    let app = app.restart().await;
    let mut browser = Browser::new(&app);
    browser.call("set-up", &setup_form(&app).replace("token=", "token=x")).await.expect(403);
    browser.call("set-up", &setup_form(&app)).await.expect(200);
    browser.open("/access").await.expect(200);
    Browser::new(&app).call("set-up", &setup_form(&app)).await.expect(403);
    assert!(!app.restart().await.server.greeting.contains("token"));
}

async fn wrong_passwords_lock_an_account_until_time_or_a_reset_lifts_it(on: On) {
    let app = on.start().await;
    let mut browser = Browser::signed_in(&app, Role::Admin).await;
    let lock = async |browser: &mut Browser| {
        for _ in 0..limits::LOGIN_FAILURES_PER_ACCOUNT {
            browser.sign_in("admin", "a wrong guess").await.expect(401);
        }
        browser.sign_in("admin", Browser::PASSWORD).await.expect(429);
    };
    lock(&mut browser).await;
    app.clock.advance(limits::LOGIN_WINDOW_MS);
    browser.sign_in(" ADMIN", Browser::PASSWORD).await.expect(200);

    lock(&mut browser).await;
    let printed = muster(&["user", "reset-password", "admin"], app.folder.path())
        .envs(app.stack.iter().flat_map(Stack::variables))
        .output()
        .await
        .unwrap()
        .stdout;
    browser.call("overview", "").await.expect(401);
    browser.sign_in("admin", String::from_utf8(printed).unwrap().trim_end()).await.expect(200);
}

async fn a_session_survives_a_restart_and_ends_by_sign_out_or_age(on: On) {
    let app = on.start().await;
    let cookie = Browser::signed_in(&app, Role::Viewer).await.cookie;
    let app = app.restart().await;
    let mut browser = Browser::new(&app);
    browser.cookie = cookie.clone();
    browser.call("overview", "").await.expect(200);
    browser.call("sign-out", "").await.expect(200);
    browser.cookie = cookie;
    browser.call("overview", "").await.expect(401);

    let signed_in = browser.sign_in("viewer", Browser::PASSWORD).await;
    assert!(
        ["HttpOnly", "SameSite=Lax"]
            .iter()
            .all(|flag| signed_in.header("set-cookie").contains(flag))
    );
    app.clock.advance(31 * DAY_MS);
    browser.call("overview", "").await.expect(401);
}

async fn a_new_role_or_password_applies_to_open_sessions(on: On) {
    let app = on.start().await;
    let (mut first, mut second) = (Browser::signed_in(&app, Role::Admin).await, Browser::new(&app));
    second.sign_in("admin", Browser::PASSWORD).await.expect(200);
    first
        .call(
            "change-password",
            &format!("current={}&password=another+long+one", Browser::PASSWORD),
        )
        .await
        .expect(200);
    second.call("users", "").await.expect(401);
    first.call("users", "").await.expect(200);

    app.api.patch("/users/1", json!({"role": "viewer"})).await.expect_problem(409, "only admin");
    app.api.delete("/users/1").await.expect_problem(409, "only admin");
    app.api
        .post(
            "/users",
            json!({"username": "spare", "password": Browser::PASSWORD, "role": "admin"}),
        )
        .await
        .expect(201);
    app.api.patch("/users/1", json!({"role": "viewer"})).await.expect(200);
    first.call("users", "").await.expect(403);
}

async fn keys_passwords_and_sessions_are_stored_only_as_hashes(on: On) {
    let (app, login) = on.with_device().await;
    let browser = Browser::signed_in(&app, Role::Admin).await;
    let issued =
        app.api.post("/keys", json!({"name": "script", "role": "viewer"})).await.expect(201);
    let key = issued["key"].as_str().unwrap();
    let script = Api::new(app.server.http, Some(key.into()));
    script.get("/products").await.expect(200);

    let files = ["muster.db", "muster.db-wal"].map(|name| app.folder.path().join(name));
    let stored = match &app.stack {
        Some(stack) => Command::new("pg_dump").arg(&stack.postgres.url).output().await,
        None => Command::new("cat").args(files).output().await,
    };
    let stored = stored.unwrap().stdout;
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("$argon2id$"));
    for secret in
        [key, Browser::PASSWORD, &login.password, browser.cookie.split_once('=').unwrap().1]
    {
        assert!(!stored.contains(secret));
    }
    app.api.delete(&format!("/keys/{}", issued["id"])).await.expect(204);
    script.get("/products").await.expect_problem(401, "revoked");
}

on_both_stacks!(
    the_setup_link_expires_and_works_once,
    wrong_passwords_lock_an_account_until_time_or_a_reset_lifts_it,
    a_session_survives_a_restart_and_ends_by_sign_out_or_age,
    a_new_role_or_password_applies_to_open_sessions,
    keys_passwords_and_sessions_are_stored_only_as_hashes,
);
