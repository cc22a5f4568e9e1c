use std::{fs, process::Stdio};

use reqwest::Method;

use super::*;

on_both_stacks!(tokens_carry_over_in_a_file_and_work_over_http);

async fn tokens_carry_over_in_a_file_and_work_over_http(on: On) {
    let (app, _) = on.with_device().await;
    let import = async |file: &'static str| {
        Reply::to(app.api.request(Method::POST, "/products/thermo/devices/import").body(file)).await
    };
    import("name,token\nx,SAME\ny,SAME")
        .await
        .expect_problem(400, "line 3: another device has this access token");
    let file = "Name;Type;Access Token\nPump #2;pump;T.1\nd1;;T2\n";
    let first = import(file).await.expect(200);
    assert_eq!(
        json!([first["created"], first["updated"], first["devices"][0]["label"]]),
        json!([1, 1, "Pump #2"])
    );
    assert_eq!(import(file).await.expect(200)["unchanged"], 2);
    let taken =
        app.api.post("/products/thermo/devices", json!({"name": "z", "accessToken": "T2"})).await;
    taken.expect_problem(409, "another device has this access token");

    let device = Api::new(app.server.http, None);
    device.post("/T2/telemetry", json!([{"temp": 3}])).await.expect(200);
    device.post("/T2/attributes", json!({"hum": 40})).await.expect(200);
    assert_eq!(
        device.get("/T2/attributes?clientKeys=temp,hum").await.expect(200),
        json!({"client": {"temp": 3.0, "hum": 40.0}})
    );
    assert_eq!(device.get("/T.1/attributes").await.expect(200), json!({}));
    device.post("/T2/telemetry", json!(1)).await.expect_problem(400, "must be an object");
    device.get("/T2/rpc").await.expect_problem(404, "use MQTT");
    device
        .post("/T3/telemetry", json!({}))
        .await
        .expect_problem(401, "no device has this access token");
    assert_eq!(app.api.get(D1).await.expect(200)["hasAccessToken"], true);
}

#[tokio::test]
async fn a_token_ends_with_new_credentials_a_new_token_or_its_devices_being_disabled() {
    let app = start().await;
    let change = async |patch: Json| app.api.patch(&path("a"), patch).await.expect(200);
    let connects = async |token| Device::connect(app.mqtt, &login(token)).await.is_some();
    let device = add(&app, "a", false).await;
    change(json!({"accessToken": "new.token"})).await;
    device.closed().await;
    assert!(!connects("A").await && connects("new.token").await);
    change(json!({"disabled": true})).await;
    assert!(!connects("new.token").await);
    change(json!({"disabled": false})).await;
    app.api.post(&format!("{}/credentials", path("a")), Json::Null).await.expect(200);
    assert!(!connects("new.token").await);
    app.api.patch(&path("a"), json!({"accessToken": "a b"})).await.expect_problem(400, "no space");
}

#[tokio::test]
async fn no_token_is_in_the_log_or_the_data_folder() {
    let (folder, logs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (key, log) = (Process::create_key(folder.path()).await, logs.path().join("log"));
    let mut command = Process::serving(folder.path());
    command.args(["--log-level", "debug"]).stderr(Stdio::from(fs::File::create(&log).unwrap()));
    let server = Process::start(&mut command, &key).await;
    server.api.post("/products", thermostat()).await.expect(201);
    server
        .api
        .post("/products/thermo/devices", json!({"name": "a", "accessToken": "SECRET.1"}))
        .await
        .expect(201);
    let mut first = Device::connect(server.mqtt, &login("SECRET.1")).await.unwrap();
    say(&mut first, TELEMETRY, "{").await;
    let mut second = Device::connect(server.mqtt, &login("SECRET.1")).await.unwrap();
    assert!(second.send("unrouted/x", "{}", QoS::AtLeastOnce, false).await);
    second.closed().await;
    server.api.post("/SECRET.1/telemetry", json!({"temp": 1})).await.expect(200);
    assert!(Device::connect(server.mqtt, &login("SECRET.2")).await.is_none());

    until(true, async || fs::read_to_string(&log).unwrap().contains("connection refused")).await;
    let files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.is_file()).chain([log]) {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("SECRET"), "{file:?}");
    }
}
