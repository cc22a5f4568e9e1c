use muster_model::time::SECOND_MS;
use sqlx::Executor;

use crate::harness::*;

async fn after_a_power_cut_a_device_goes_offline_at_the_timeout(on: On) {
    let (mut app, login) = on.with_device().await;
    let _device = app.connect(&login).await;
    match &mut app.stack {
        Some(stack) => {
            stack.mosquitto.kill();
            until(false, async || app.api.is_up("broker").await).await;
            stack.mosquitto.start().unwrap();
        }
        None => forget_the_end_of_connections(&app).await,
    }
    let app = app.restart().await;
    assert!(app.api.is_online(D1).await);
    app.clock.advance(301 * SECOND_MS);
    until(false, async || app.api.is_online(D1).await).await;
}

async fn forget_the_end_of_connections(app: &TestApp) {
    let mut database = app.database().await;
    until(1, async || {
        sqlx::query_scalar::<_, i64>("SELECT count(*) FROM presence WHERE online")
            .fetch_one(&mut database)
            .await
            .unwrap()
    })
    .await;
    // With the power gone, the end of the connection is never written down.
    database
        .execute("CREATE TRIGGER dark BEFORE UPDATE ON presence BEGIN SELECT RAISE(IGNORE); END")
        .await
        .unwrap();
}

async fn a_silent_child_goes_offline_while_its_sibling_stays(on: On) {
    let (app, _) = on.with_device().await;
    let mut gateway = app.connect(&app.add_gateway().await).await;
    let (a, b) = ("/products/thermo/devices/a", "/products/thermo/devices/b");
    let from = |name: &str| json!({"deviceId": name, "properties": {"temp": 20}});
    gateway.report(json!({"records": [from("a"), from("b")]})).await;
    assert!(app.api.is_online(a).await && app.api.is_online(b).await);

    app.clock.advance(200 * SECOND_MS);
    gateway.report(json!({"records": [from("a"), {"deviceId": "b", "replayed": true, "properties": {"temp": 1}}]})).await;
    app.clock.advance(200 * SECOND_MS);
    until(false, async || app.api.is_online(b).await).await;
    assert!(app.api.is_online(a).await);
}

on_both_stacks!(
    after_a_power_cut_a_device_goes_offline_at_the_timeout,
    a_silent_child_goes_offline_while_its_sibling_stays,
);
