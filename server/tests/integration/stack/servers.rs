//! Several real servers on one stack.

use futures_util::future::join_all;
use muster_model::people::Role;
use tempfile::TempDir;

use crate::harness::*;

const DEVICES: usize = 8;
const REPORTS: i64 = 150;

struct Member {
    process: Process,
    folder: TempDir,
}

impl Member {
    async fn start(stack: &Stack, key: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), stack, key).await
    }

    async fn start_in(folder: TempDir, stack: &Stack, key: &str) -> Self {
        let mut command = Process::serving(folder.path());
        command.envs(stack.variables()).args(["--allow-networks", "127.0.0.1"]);
        let process = Process::start(&mut command, key).await;
        process.api.until_ready().await;
        Self { process, folder }
    }

    async fn signal(&self, name: &str) {
        let id = self.process.child.id().unwrap().to_string();
        assert!(
            tokio::process::Command::new("sh")
                .args(["-c", "kill -$0 $1", name, &id])
                .status()
                .await
                .unwrap()
                .success()
        );
    }
}

/// A leader and a follower that takes reports.
async fn pair() -> (Stack, [Member; 2]) {
    let stack = Stack::start().unwrap();
    let key = Process::create_key_on(TempDir::new().unwrap().path(), Some(&stack)).await;
    let members = [Member::start(&stack, &key).await, Member::start(&stack, &key).await];
    until_followers(&members[0].process.api, json!([true])).await;
    members[1].process.api.post("/products", thermostat()).await.expect(201);
    (stack, members)
}

/// Whether each takes reports. There may be no leader to answer for a moment.
async fn until_followers(api: &Api, expected: Json) {
    let followers = async || {
        let system: Json =
            api.request(reqwest::Method::GET, "/system").send().await.ok()?.json().await.ok()?;
        Some(Json::from_iter(
            system["followers"].as_array()?.iter().map(|follower| follower["takesReports"].clone()),
        ))
    };
    until(Some(expected), followers).await;
}

/// Reports until the follower has had one.
async fn until_shared(api: &Api, device: &mut Device) {
    until(true, async || {
        device.ask(json!({"id": "probe", "records": []})).await;
        api.system().await["followers"][0]["messages"].as_u64() > Some(0)
    })
    .await;
}

/// Returns once the broker has the reports.
async fn count_to(last: i64, device: &mut Device) {
    for seq in 1..=last {
        let report = json!({"generation": "g", "seq": seq, "properties": {"count": seq}});
        assert!(device.publish("data/report", report).await);
    }
}

async fn add_device(stack: &Stack, api: &Api, name: &str) -> Device {
    let login =
        Login::from(api.post("/products/thermo/devices", json!({"name": name})).await.expect(201));
    let mut device = Device::connect(stack.mosquitto.address, &login).await.unwrap();
    assert!(device.subscribe(&login.topic("#")).await);
    device
}

#[tokio::test]
async fn logins_live_pages_commands_and_revocations_work_whichever_is_reached() {
    let (app, login) = On::Stack.with_device().await;
    let follower = Member::start(app.stack.as_ref().unwrap(), app.api.key.as_ref().unwrap()).await;
    let (api, mut device) = (&follower.process.api, app.connect(&login).await);
    until_shared(api, &mut device).await;

    // The broker deals reports out in turn, so each server gets one of two.
    for round in 0..10 {
        let name = format!("p{round}");
        api.put(&format!("/products/thermo/properties/{name}"), json!({"type": "int"}))
            .await
            .expect(200);
        for value in 0..2 {
            assert_eq!(
                device.ask(json!({"id": 1, "properties": {&name: value}})).await["warnings"],
                Json::Null
            );
            assert_eq!(app.api.shadow(D1).await["reported"][&name], value);
        }
        assert_eq!(api.values(D1, &name).await, json!([0, 1]));
    }
    assert!(api.system().await["followers"][0]["messages"].as_u64() >= Some(10));

    let mut browser = Browser::signed_in(&app, Role::Operator).await;
    browser.origin.clone_from(&api.origin);
    browser.call("sign-out", "").await.expect(200);
    browser.sign_in("operator", Browser::PASSWORD).await.expect(200);
    let mut live =
        browser.request(reqwest::Method::GET, "/ui/live?device=thermo.d1").send().await.unwrap();
    for target in [20.0, 21.0] {
        api.desire(D1, json!({"target": target})).await;
        while device.command().await["desired"]["target"] != target {}
        device.report(json!({"properties": {"target": target}})).await;
        until("confirmed", async || app.api.list(D1, "commands").await[0]["status"].clone()).await;
    }
    while !String::from_utf8_lossy(&live.chunk().await.unwrap().unwrap()).contains("data") {}

    // A report that is relayed after its device has gone does not bring that back.
    let reported = api.metric("muster_messages_total").await;
    for _ in 0..2 {
        assert!(device.publish("data/report", json!({"properties": {"temp": 1}})).await);
    }
    drop(device);
    until(reported + 2, async || api.metric("muster_messages_total").await).await;
    until(false, async || api.is_online(D1).await).await;

    let device = app.connect(&login).await;
    api.patch(D1, json!({"disabled": true})).await.expect(200);
    device.closed().await;
    assert!(app.try_connect(&login).await.is_none());
}

/// No device sends anything again, so it is the broker's queue for the dead server that must be taken over.
async fn killing_one_under_load(victim: usize) {
    let ((stack, members), hook) = (pair().await, Hook::start().await);
    let mut members = Vec::from(members);
    let mut victim = members.remove(victim);
    let api = &members[0].process.api;
    api.post(
        "/channels",
        json!({"name": "Hook", "type": "webhook", "url": hook.url, "gatherSeconds": 0}),
    )
    .await
    .expect(201);
    api.post("/rules", json!({"name": "Hot", "productKey": "thermo", "property": "temp", "above": 50, "notify": [1]})).await.expect(201);
    let mut devices = Vec::new();
    for number in 0..DEVICES {
        devices.push(add_device(&stack, api, &format!("d{number}")).await);
    }
    until_shared(api, &mut devices[0]).await;

    let halfway = tokio::sync::Notify::new();
    let send = async |(number, device): (i64, &mut Device)| {
        for seq in 1..=REPORTS {
            let temp = if seq > 15 * (number + 1) { 60 } else { 20 };
            let now_ms = muster_platform::Clock::default().now_ms();
            let report = json!({"generation": "g", "seq": seq, "timestamp": now_ms, "properties": {"count": seq, "temp": temp}});
            assert!(device.publish("data/report", report).await);
            if seq == REPORTS / 3 && number == 0 {
                device.next_on("data/reply").await;
                halfway.notify_one();
            }
        }
    };
    let kill = async {
        halfway.notified().await;
        victim.process.child.kill().await.unwrap();
    };
    tokio::join!(join_all((0..).zip(&mut devices).map(send)), kill);

    until_followers(api, json!([])).await;
    for number in 0..DEVICES {
        let device = format!("/products/thermo/devices/d{number}");
        until(Json::from_iter(1..=REPORTS), async || api.values(&device, "count").await).await;
        assert_eq!(api.list(&device, "streams").await[0]["committed"], json!([[1, REPORTS]]));
    }
    until(0, async || api.metric("muster_rules_lag_entries").await).await;
    let alerts = api.list("", "alerts").await;
    let hot = alerts.iter().filter(|alert| alert["ruleName"] == "Hot");
    assert_eq!(
        Json::from_iter(hot.map(|alert| alert["state"].clone())),
        json!(vec!["open"; DEVICES])
    );
    let opened = || hook.notices().iter().filter(|notice| notice.starts_with("opened")).count();
    until(DEVICES, async || opened()).await;

    let returned = Member::start_in(victim.folder, &stack, api.key.as_ref().unwrap()).await;
    until_shared(&returned.process.api, &mut devices[0]).await;
    assert_eq!(opened(), DEVICES);
}

#[tokio::test]
async fn killing_the_leader_under_load_loses_nothing_and_doubles_no_alert() {
    killing_one_under_load(0).await;
}

#[tokio::test]
async fn killing_the_follower_under_load_loses_nothing_and_doubles_no_alert() {
    killing_one_under_load(1).await;
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_follows_when_it_wakes() {
    let (stack, [frozen, other]) = pair().await;
    let (api, mut device) =
        (&other.process.api, add_device(&stack, &other.process.api, "d1").await);
    until_shared(api, &mut device).await;
    frozen.signal("STOP").await;
    count_to(4, &mut device).await;
    until_followers(api, json!([])).await;
    until(4, async || api.points(D1, "count").await.len()).await;
    api.patch(D1, json!({"label": "Changed meanwhile"})).await.expect(200);

    frozen.signal("CONT").await;
    until_followers(api, json!([true])).await;
    assert_eq!(frozen.process.api.get(D1).await.expect(200)["label"], "Changed meanwhile");
}

#[tokio::test]
async fn a_follower_that_freezes_in_its_turn_to_write_is_unseated() {
    let (stack, [leader, frozen]) = pair().await;
    let (api, mut device) =
        (&leader.process.api, add_device(&stack, &leader.process.api, "d1").await);
    until_shared(api, &mut device).await;
    // It is stopped while it waits for its turn, and is then given that.
    let mut database =
        <sqlx::PgConnection as sqlx::Connection>::connect(&stack.postgres.url).await.unwrap();
    sqlx::Executor::execute(&mut database, "SELECT pg_advisory_lock(1836413812, 1)").await.unwrap();
    count_to(4, &mut device).await;
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    until(2, async || {
        sqlx::query_scalar::<_, i64>(waiting).fetch_one(&mut database).await.unwrap()
    })
    .await;
    frozen.signal("STOP").await;
    drop(database);
    until_followers(api, json!([])).await;
    until(4, async || api.points(D1, "count").await.len()).await;
}

#[tokio::test]
async fn after_a_restore_the_sessions_of_earlier_followers_take_no_reports() {
    let (mut stack, mut members) = pair().await;
    let (api, backup) = (members[0].process.api.clone(), TempDir::new().unwrap());
    let (mut device, path) = (add_device(&stack, &api, "d1").await, backup.path().join("backup"));
    until_shared(&api, &mut device).await;
    let succeeds = async |command: &str, data: &std::path::Path, stack: &Stack| {
        muster(&[command, path.to_str().unwrap()], data)
            .envs(stack.variables())
            .output()
            .await
            .unwrap()
            .status
            .success()
    };
    assert!(succeeds("backup", members[0].folder.path(), &stack).await);
    members[1].signal("STOP").await;
    for member in &mut members {
        member.process.child.kill().await.unwrap();
    }
    count_to(10, &mut device).await;
    let folder = TempDir::new().unwrap();
    stack.postgres = Service::postgres().unwrap();
    assert!(succeeds("restore", folder.path(), &stack).await);
    let restored = Member::start_in(folder, &stack, api.key.as_ref().unwrap()).await;
    until(10, async || restored.process.api.points(D1, "count").await.len()).await;
}
