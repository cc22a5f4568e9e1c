//! Receivers that fail, and addresses that must not be reached.

use muster_testbed::free_port;

use super::*;

on_both_stacks!(a_webhook_that_is_down_or_hangs_delays_no_other_and_catches_up);

async fn a_webhook_that_is_down_or_hangs_delays_no_other_and_catches_up(on: On) {
    let ((app, _, healthy), hanging, failing, port) =
        (hooked(on).await, Hook::start().await, Hook::start().await, free_port());
    hanging.status.send_replace(None);
    failing.status.send_replace(Some(503));
    for url in [&hanging.url, &failing.url, &format!("http://127.0.0.1:{port}")] {
        app.api.add_hook(url).await;
    }
    app.api.add_rule(json!({"property": "temp", "above": 30, "notify": [1, 2, 3, 4]})).await;
    let all =
        ["opened: temp is 31, above 30", "cleared: temp is 20", "opened: temp is 32, above 30"];
    for (count, temp) in (1..).zip([31.0, 20.0, 32.0]) {
        app.api.temp(temp).await;
        app.api.until_sent(count).await;
    }
    // The first request to the one that hangs is still open.
    assert_eq!(
        (healthy.notices(), hanging.notices()),
        (all.map(String::from).into(), vec![all[0].to_owned()])
    );
    for (channel, cause) in [(3, "503"), (4, "cannot be reached")] {
        let error = async || {
            app.api
                .list("", &format!("deliveries?status=waiting&channel={channel}"))
                .await
                .last()
                .unwrap()["error"]
                .to_string()
        };
        until(true, async || error().await.contains(cause)).await;
    }

    let returned = Hook::on_port(port).await;
    hanging.status.send_replace(Some(200));
    failing.status.send_replace(Some(200));
    app.skip(300);
    for hook in [hanging, failing, returned] {
        until(all, async || hook.notices()).await;
    }
}

#[tokio::test]
async fn a_message_is_given_up_in_the_log_and_can_be_tried_again() {
    let (app, _, hook) = hooked(On::Embedded).await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "notify": [1]})).await;
    let statuses = async || {
        Json::from_iter(
            app.api
                .list("", "deliveries")
                .await
                .iter()
                .rev()
                .map(|delivery| delivery["status"].clone()),
        )
    };
    hook.status.send_replace(Some(400));
    app.api.temp(31.0).await;
    until(json!(["failed"]), &statuses).await;
    hook.status.send_replace(Some(500));
    app.api.temp(20.0).await;
    until(json!(["failed", "waiting"]), &statuses).await;
    app.skip(3 * 86_400);
    until(json!(["failed", "failed"]), &statuses).await;
    hook.status.send_replace(Some(204));
    app.api.post("/deliveries/1/retry", json!({})).await.expect(204);
    until(json!(["sent", "failed"]), &statuses).await;
    app.api.post("/deliveries/1/retry", json!({})).await.expect_problem(409, "not yet sent");
}

#[tokio::test]
async fn an_inner_address_is_reached_only_while_it_is_allowed_and_no_redirect_is_followed() {
    let (app, _, hook) = hooked(On::Embedded).await;
    let by_name = hook.url.replace("127.0.0.1", "localhost");
    app.api.add_hook(&by_name).await;
    let error = async |api: &Api, channel: i64| {
        api.post(&format!("/channels/{channel}/test"), json!({})).await.expect(200)["items"][0]["error"].clone()
    };
    assert_eq!(error(&app.api, 2).await, Json::Null);
    hook.status.send_replace(Some(307));
    assert_mentions(&error(&app.api, 1).await, "redirect is not followed");

    let app = app.restart_after(async |options| options.allow_networks = None).await;
    for channel in [1, 2] {
        assert_mentions(&error(&app.api, channel).await, "--allow-networks");
    }
    for (url, cause) in [
        (hook.url.as_str(), "loopback"),
        ("ftp://localhost/x", "https://"),
        ("http://a:b@localhost/", "password"),
    ] {
        app.api
            .post("/channels", json!({"name": "x", "type": "slack", "url": url}))
            .await
            .expect_problem(400, cause);
    }
    assert_eq!(hook.calls().len(), 2);
}

#[tokio::test]
async fn a_message_does_not_end_on_a_clearing_that_did_not_last() {
    let (app, _, hook) = hooked(On::Embedded).await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "notify": [1]})).await;
    app.api
        .send(
            D1,
            json!({"records": ([31, 20, 32].map(|temp| json!({"properties": {"temp": temp}})))}),
        )
        .await;
    let message = hook.until_calls(1).await[0].json();
    assert_eq!((&message["subject"], hook.notices().len()), (&json!("Warning: Hot on d1"), 3));
}
