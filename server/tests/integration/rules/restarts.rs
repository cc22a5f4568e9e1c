//! SIGKILL at the worst moments.

use tempfile::TempDir;

use super::*;

on_both_stacks!(
    a_kill_between_opening_and_notifying_loses_and_doubles_nothing,
    a_hold_survives_a_kill,
    a_hold_survives_a_stop
);

struct Killable {
    server: Process,
    stack: Option<Stack>,
    folder: TempDir,
    key: String,
}

impl Killable {
    async fn start(on: On) -> Self {
        let (stack, folder) = (on.services(), TempDir::new().unwrap());
        let key = Process::create_key_on(folder.path(), stack.as_ref()).await;
        let server = Self::serve(&stack, &folder, &key).await;
        server.api.post("/products", thermostat()).await.expect(201);
        server.api.post("/products/thermo/devices", json!({"name": "d1"})).await.expect(201);
        Self { server, stack, folder, key }
    }

    async fn serve(stack: &Option<Stack>, folder: &TempDir, key: &str) -> Process {
        let mut command =
            muster(&["serve", "--http", "0", "--allow-networks", "127.0.0.1"], folder.path());
        command
            .env("MUSTER_MQTT", "0")
            .envs(stack.iter().flat_map(Stack::variables))
            .stderr(std::process::Stdio::null());
        let server = Process::start(&mut command, key).await;
        server.api.until_ready().await;
        server
    }

    async fn kill_and_start(&mut self) -> Api {
        self.server.child.kill().await.unwrap();
        self.server = Self::serve(&self.stack, &self.folder, &self.key).await;
        self.server.api.clone()
    }
}

async fn a_kill_between_opening_and_notifying_loses_and_doubles_nothing(on: On) {
    let (mut muster, hook) = (Killable::start(on).await, Hook::start().await);
    let mut api = muster.server.api.clone();
    let gathering = |seconds: u32| json!({"name": "Hook", "type": "webhook", "url": hook.url, "gatherSeconds": seconds});
    api.post("/channels", gathering(600)).await.expect(201);
    api.add_rule(
        json!({"property": "temp", "above": 30, "notify": [1], "commands": [{"method": "beep"}]}),
    )
    .await;

    // With the report committed, with its notice written, and with its message on the way.
    api.temp(35.0).await;
    api = muster.kill_and_start().await;
    assert_eq!(api.of_alerts("state").await, json!(["open"]));
    api = muster.kill_and_start().await;
    hook.status.send_replace(None);
    api.put("/channels/1", gathering(0)).await.expect(200);
    hook.until_calls(1).await;
    muster.server.child.start_kill().unwrap();
    muster.server.child.wait().await.unwrap();
    hook.status.send_replace(Some(200));
    api = muster.kill_and_start().await;
    api.until_sent(1).await;

    let calls = hook.calls();
    assert_eq!((calls.len(), calls[0].header("webhook-id")), (2, calls[1].header("webhook-id")));
    assert_eq!(hook.notices(), ["opened: temp is 35, above 30"]);
    assert_eq!(
        (api.of_alerts("state").await, api.list(D1, "commands").await.len()),
        (json!(["open"]), 1)
    );

    // A replay of an episode that is over opens nothing again.
    api.temp(20.0).await;
    api.until_sent(2).await;
    api = muster.kill_and_start().await;
    assert_eq!(
        (api.of_alerts("state").await, api.list(D1, "commands").await.len()),
        (json!(["cleared"]), 1)
    );
    assert_eq!(api.list("", "deliveries").await.len(), 2);
}

async fn a_hold_survives_a_kill(on: On) {
    let mut muster = Killable::start(on).await;
    let api = muster.server.api.clone();
    api.add_rule(json!({"property": "temp", "above": 30, "forSeconds": 4})).await;
    api.temp(35.0).await;
    let api = muster.kill_and_start().await;
    until(json!(["open"]), async || api.of_alerts("state").await).await;
    let began_ms =
        api.shadow(D1).await["metadata"]["reported"]["temp"]["timestamp"].as_i64().unwrap();
    assert_eq!(api.of_alerts("openedAt").await, json!([began_ms + 4_000]));
}

async fn a_hold_survives_a_stop(on: On) {
    let (app, _) = on.with_device().await;
    app.api.add_rule(json!({"property": "temp", "above": 30, "forSeconds": 3_600})).await;
    app.api.temp(35.0).await;
    app.skip(3_000);
    let app = app.restart().await;
    app.until_timers_ran().await;
    assert_eq!(app.api.of_alerts("state").await, json!([]));
    app.skip(600);
    until(json!(["open"]), async || app.api.of_alerts("state").await).await;
}
