use muster_model::time::HOUR_MS;

use crate::harness::*;

async fn a_manual_change_after_a_met_wish_stays(on: On) {
    let (app, login) = on.with_device().await;
    let mut device = app.connect(&login).await;
    app.api.desire(D1, json!({"valve": "open"})).await;
    assert_eq!(device.command().await["desired"], json!({"valve": "open"}));
    for position in ["open", "closed"] {
        device.report(json!({"properties": {"valve": position}})).await;
    }
    let shadow = app.api.shadow(D1).await;
    assert_eq!(
        [&shadow["reported"], &shadow["desired"], &shadow["delta"]],
        [&json!({"valve": "closed"}), &json!({}), &json!({})]
    );
    assert!(device.unread().await.is_empty());
    assert!(app.connect(&login).await.unread().await.is_empty());
}

async fn after_a_short_outage_the_device_gets_only_the_last_wish_once(on: On) {
    let (app, login) = on.with_device().await;
    let login = Login { keeps_session: true, ..login };
    drop(app.connect(&login).await);
    until(false, async || app.api.is_online(D1).await).await;
    for target in [30, 60] {
        app.api.desire(D1, json!({"target": target})).await;
    }
    let mut device = app.connect(&login).await;
    assert_eq!(device.command().await["desired"], json!({"target": 60.0}));
    assert!(device.subscribe(&login.topic("cmd/set")).await);
    assert!(device.unread().await.is_empty());
    until(json!(["superseded", "sent"]), async || app.api.statuses(D1).await).await;
}

async fn after_a_half_open_link_only_the_last_toggle_arrives(on: On) {
    let (app, login) = on.with_device().await;
    let login = Login { keeps_session: true, ..login };
    let _dead_link = app.connect(&login).await;
    for toggle in 1..=50 {
        app.api.desire(D1, json!({"valve": if toggle % 2 == 0 { "closed" } else { "open" }})).await;
    }
    let last = app.api.list(D1, "commands").await.remove(0);
    // An external broker does not say whether the device has acknowledged.
    if on == On::Embedded {
        assert_eq!(last["status"], "queued");
    }

    let mut device = app.try_connect(&login).await.unwrap();
    let command = device.command().await;
    assert_eq!((&command["id"], &command["desired"]), (&last["id"], &json!({"valve": "closed"})));
    assert_eq!(device.unread().await, Vec::<Json>::new());
}

async fn a_command_that_has_expired_is_never_sent(on: On) {
    let (app, login) = on.with_device().await;
    app.api
        .post(&format!("{D1}/commands"), json!({"method": "unlock", "ttlSeconds": 30}))
        .await
        .expect(201);
    app.api
        .patch(&format!("{D1}/shadow"), json!({"desired": {"valve": "open"}, "ttlSeconds": 30}))
        .await
        .expect(200);
    app.clock.advance(HOUR_MS);
    let mut device = app.connect(&login).await;
    until(json!(["expired", "expired"]), async || app.api.statuses(D1).await).await;
    assert!(device.unread().await.is_empty());
    assert_eq!(app.api.shadow(D1).await["desired"], json!({}));
}

async fn a_command_to_a_device_that_cannot_hear_stays_queued(on: On) {
    let (app, login) = on.with_device().await;
    app.api.post(&format!("{D1}/commands"), json!({"method": "reboot"})).await.expect(201);
    app.api.desire(D1, json!({"valve": "open"})).await;
    assert_eq!(app.api.statuses(D1).await, json!(["queued", "queued"]));

    let mut unsubscribed = app.try_connect(&login).await.unwrap();
    unsubscribed.report(json!({"properties": {"temp": 20}})).await;
    assert_eq!(app.api.statuses(D1).await, json!(["queued", "queued"]));
    assert!(app.api.list(D1, "commands").await.iter().all(|command| command["sentAt"].is_null()));
}

on_both_stacks!(
    a_manual_change_after_a_met_wish_stays,
    after_a_short_outage_the_device_gets_only_the_last_wish_once,
    after_a_half_open_link_only_the_last_toggle_arrives,
    a_command_that_has_expired_is_never_sent,
    a_command_to_a_device_that_cannot_hear_stays_queued,
);
