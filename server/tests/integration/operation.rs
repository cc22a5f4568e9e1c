//! Starting, stopping and configuring the server.

use std::{fs, path::Path, process::Stdio};

use futures_util::{SinkExt, StreamExt};
use muster::{Options, Server};
use muster_platform::Clock;
use rmqtt_codec::v3::{Codec, Connect, Packet};
use tokio::process::Command;
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};
use tokio_util::codec::Encoder;

use crate::harness::*;

async fn failure(command: &mut Command) -> Json {
    let output = command.stderr(Stdio::piped()).output().await.unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap().into()
}

#[tokio::test]
async fn a_folder_in_use_or_of_a_newer_format_is_refused() {
    let app = TestApp::start().await;
    assert_mentions(
        &failure(&mut Process::serving(app.folder.path())).await,
        "another Muster server is using it",
    );
    app.server.stop().await.unwrap();
    fs::write(app.folder.path().join("FORMAT"), "2\n").unwrap();
    assert_mentions(&failure(&mut Process::serving(app.folder.path())).await, "use a newer Muster");
}

#[tokio::test]
async fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("muster.toml");
    fs::write(&file, "log_level = 'from-file'").unwrap();
    let mut command = Process::serving(folder.path());
    assert_mentions(&failure(command.env("MUSTER_CONFIG", &file)).await, "from-file");
    assert_mentions(
        &failure(command.env("MUSTER_LOG_LEVEL", "from-variable")).await,
        "from-variable",
    );
    assert_mentions(&failure(command.args(["--log-level", "from-flag"])).await, "from-flag");
    fs::write(&file, "retention = 7").unwrap();
    assert_mentions(&failure(&mut command).await, "unknown field `retention`");
}

#[tokio::test]
async fn sigterm_stops_cleanly_and_the_log_is_json_with_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let key = Process::create_key(folder.path()).await;
    let mut command = Process::serving(folder.path());
    let server = Process::start(
        command.args(["--log-format", "json", "--log-level", "trace"]).stderr(Stdio::piped()),
        &key,
    )
    .await;
    server.api.post("/products", thermostat()).await.expect(201);
    let login = Login::from(
        server.api.post("/products/thermo/devices", json!({"name": "d1"})).await.expect(201),
    );
    assert!(
        Device::connect(server.mqtt, &Login { password: login.secret.clone(), ..login.clone() })
            .await
            .is_none()
    );
    let mut device = Device::connect(server.mqtt, &login).await.unwrap();
    device.report(json!({"properties": {"temp": 20}})).await;

    Command::new("sh")
        .args(["-c", &format!("kill {}", server.child.id().unwrap())])
        .status()
        .await
        .unwrap();
    let output = server.child.wait_with_output().await.unwrap();
    assert!(output.status.success());
    let log = String::from_utf8(output.stderr).unwrap();
    let messages: Json = log
        .lines()
        .map(|line| serde_json::from_str::<Json>(line).unwrap()["message"].clone())
        .collect();
    assert_eq!(messages, json!(["started", "connection refused", "stopping", "stopped"]));
    assert!(
        [&key, &login.password, &login.secret, "token"].iter().all(|secret| !log.contains(secret))
    );
}

fn certificate_in(folder: &Path) -> Options {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (chain, key) = (folder.join("cert.pem"), folder.join("key.pem"));
    fs::write(&chain, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    Options { tls_cert: Some(chain), tls_key: Some(key), ..Options::default() }
}

#[tokio::test]
async fn mosquitto_pub_reports_over_tls_in_both_protocol_versions() {
    let files = tempfile::tempdir().unwrap();
    let app = TestApp::with_options(Options {
        mqtt_tls: Some("0".into()),
        ..certificate_in(files.path())
    })
    .await;
    app.api.post("/products", thermostat()).await.expect(201);
    let (login, port) =
        (app.add_device(json!({"name": "d1"})).await, app.server.mqtt[1].1.port().to_string());
    for version in ["311", "5"] {
        let mut publish = Command::new("mosquitto_pub");
        publish.args([
            "-h",
            "localhost",
            "-p",
            &port,
            "-V",
            version,
            "-u",
            &login.username,
            "-P",
            &login.password,
            "-q",
            "1",
        ]);
        publish.args([
            "-t",
            &login.topic("data/report"),
            "-m",
            &json!({"properties": {"count": version}}).to_string(),
        ]);
        assert!(
            publish
                .arg("--cafile")
                .arg(files.path().join("cert.pem"))
                .status()
                .await
                .unwrap()
                .success()
        );
    }
    assert_eq!(app.api.values(D1, "count").await, json!([311, 5]));
}

#[tokio::test]
async fn a_device_connects_over_websocket() {
    let app =
        TestApp::with_options(Options { mqtt_ws: Some("0".into()), ..Options::default() }).await;
    app.api.post("/products", thermostat()).await.expect(201);
    let login = app.add_device(json!({"name": "d1"})).await;
    let mut request = format!("ws://{}/mqtt", app.server.mqtt[1].1).into_client_request().unwrap();
    request.headers_mut().insert("sec-websocket-protocol", "mqtt".parse().unwrap());
    let (mut socket, _) = tokio_tungstenite::connect_async(request).await.unwrap();
    let connect = Connect {
        client_id: "ws".into(),
        username: Some(login.username.into()),
        password: Some(login.password.into()),
        ..Connect::default()
    };
    let mut packet = Default::default();
    Codec::default().encode(Packet::Connect(connect.into()), &mut packet).unwrap();
    socket.send(Message::Binary(packet.freeze())).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap().into_data(), [0x20, 2, 0, 0][..]);
    until(true, async || app.api.is_online(D1).await).await;
}

#[tokio::test]
async fn https_serves_with_the_certificate_and_marks_the_cookie_secure() {
    let files = tempfile::tempdir().unwrap();
    let app =
        TestApp::with_options(Options { https: Some(true), ..certificate_in(files.path()) }).await;
    let trusted =
        reqwest::Certificate::from_pem(&fs::read(files.path().join("cert.pem")).unwrap()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
    let (origin, token) = (
        format!("https://localhost:{}", app.server.http.port()),
        app.server.greeting.split("token=").nth(1).unwrap().trim(),
    );
    let form = [("token", token), ("username", "admin"), ("password", Browser::PASSWORD)];
    let reply =
        Reply::to(client.post(format!("{origin}/ui/set-up")).header("origin", &origin).form(&form))
            .await;
    assert!(reply.header("set-cookie").contains("Secure"), "{}", reply.text);
}

#[tokio::test]
async fn the_demo_has_a_day_of_history_and_obeys() {
    let app = TestApp::with_options(Options { demo: Some(true), ..Options::default() }).await;
    let plug = "/products/plug/devices/plug-01";
    until(true, async || app.api.points(plug, "power&every=1h").await.len() >= 24).await;
    app.api.desire(plug, json!({"on": false})).await;
    until(json!(["confirmed"]), async || app.api.statuses(plug).await).await;
    assert_eq!(app.api.shadow(plug).await["reported"], json!({"on": false, "power": 0.0}));
    let obeyed_ms = app.api.shadow(plug).await["timestamp"].as_i64();
    until(true, async || app.api.shadow(plug).await["timestamp"].as_i64() > obeyed_ms).await;
    assert_eq!(app.api.shadow(plug).await["reported"]["on"], false);

    let report = "/products/site/devices/gateway-01/reconciliation";
    until(true, async || {
        app.api.get(report).await.expect(200)["totals"]["lost"].as_u64() > Some(0)
    })
    .await;
    assert_eq!(app.api.get(report).await.expect(200)["verdict"], "draining");

    let app = app.restart().await;
    until(true, async || app.api.metric("muster_devices_online").await >= 8).await;
}

#[tokio::test]
async fn demo_and_real_data_never_share_a_folder() {
    let (real, _) = TestApp::with_device().await;
    let demo = TestApp::with_options(Options { demo: Some(true), ..Options::default() }).await;
    for (app, as_demo, cause) in [(real, true, "holds real data"), (demo, false, "holds a demo")] {
        app.server.stop().await.unwrap();
        let refusal =
            Server::start(&Options { demo: Some(as_demo), ..app.options }, Clock::default())
                .await
                .err()
                .unwrap();
        assert_mentions(&refusal.to_string().into(), cause);
    }
}

#[tokio::test]
async fn the_api_description_changes_only_on_purpose() {
    insta::assert_json_snapshot!(
        "openapi",
        TestApp::start().await.api.get("/openapi.json").await.expect(200)
    );
}
