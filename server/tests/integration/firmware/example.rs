//! `examples/device.py`, and `muster firmware`.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
};

use muster_testbed::free_port;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use super::*;

pub const IMAGE_BYTES: usize = 1_000_000;

on_both_stacks!(the_example_device_reports_obeys_and_updates_over_mqtt_alone);

pub struct Example {
    folder: TempDir,
    _process: Child,
}

/// An owner's key.
pub struct Signer {
    folder: TempDir,
    pub public_key: String,
}

impl Example {
    pub fn start(broker: SocketAddr, login: &Login, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let process = Command::new("python3")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/device.py"))
            .args([
                &login.username,
                "--version",
                "1",
                "--every",
                "1",
                "--port",
                &broker.port().to_string(),
            ])
            .args(flags)
            .arg("--folder")
            .arg(folder.path())
            .envs([("MUSTER_PASSWORD", &*login.password), ("no_proxy", "*")])
            .stdout(std::process::Stdio::null())
            .kill_on_drop(true)
            .spawn();
        Self { _process: process.unwrap(), folder }
    }

    pub fn installed(&self) -> Option<Vec<u8>> {
        fs::read(self.folder.path().join("firmware.bin")).ok()
    }
}

async fn run(program: &str, arguments: &[&str], folder: &Path) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Signer {
    pub async fn new() -> Self {
        Self::in_folder(TempDir::new().unwrap()).await
    }

    async fn in_folder(folder: TempDir) -> Self {
        let public_key = run(
            env!("CARGO_BIN_EXE_muster"),
            &["firmware", "key", "--key", "key.pem"],
            folder.path(),
        )
        .await;
        Self { folder, public_key }
    }

    /// Publishes the image of a seed as that version, with the signature that it would have as `signed_as`.
    pub async fn publish(&self, api: &Api, version: u64, signed_as: u64) -> Json {
        let (bytes, signed_as) = (image(version, IMAGE_BYTES), signed_as.to_string());
        fs::write(self.folder.path().join("image"), &bytes).unwrap();
        let arguments = [
            "firmware",
            "sign",
            "--key",
            "key.pem",
            "--product",
            "thermo",
            "--version",
            &signed_as,
            "image",
        ];
        let signature = run(env!("CARGO_BIN_EXE_muster"), &arguments, self.folder.path()).await;
        api.upload(&format!("version={version}&signature={signature}"), bytes).await.expect(201)
    }

    /// Publishes versions 3 to 6, and gives the reason for which each is to be refused.
    pub async fn publish_bad_images(&self, app: &TestApp) -> [(&'static str, &'static str); 4] {
        app.api.upload("version=3", image(3, 10)).await.expect(201);
        Self::new().await.publish(&app.api, 4, 4).await;
        self.publish(&app.api, 5, 2).await;
        let sha256 = self.publish(&app.api, 6, 6).await["sha256"].as_str().unwrap().to_owned();
        let mut files = fs::read_dir(app.folder.path().join("firmware"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut rotten = image(6, IMAGE_BYTES);
        rotten[IMAGE_BYTES / 2] ^= 1;
        fs::write(files.find(|path| path.to_string_lossy().contains(&sha256)).unwrap(), rotten)
            .unwrap();
        [
            ("3", "is not signed"),
            ("4", "signature is wrong"),
            ("5", "signature is wrong"),
            ("6", "SHA-256 is wrong"),
        ]
    }
}

/// Rolls each out, and checks that the device fails for the reason given.
pub async fn assert_refused(api: &Api, device: &str, images: &[(&str, &str)]) -> Vec<Json> {
    let mut reasons = Vec::new();
    for (version, cause) in images {
        let id = api.roll_out(version, json!({"halt": {"failedPercent": 100}})).await["id"]
            .as_i64()
            .unwrap();
        reasons.push(api.until_update(device, "failed").await["reason"].clone());
        assert_mentions(reasons.last().unwrap(), cause);
        api.until_state(id, "finished").await;
    }
    reasons
}

async fn the_example_device_reports_obeys_and_updates_over_mqtt_alone(on: On) {
    let model = json!({"properties": {"temperature": {"type": "float"}, "target": {"type": "float", "writable": true}}});
    let ((app, login), signer) = (on.with_product(model).await, Signer::new().await);
    let device =
        Example::start(app.mqtt, &login, &["--chunks", "--public-key", &signer.public_key]);
    until(true, async || app.api.shadow(D1).await["reported"]["temperature"].is_number()).await;
    app.api.desire(D1, json!({"target": 23.5})).await;
    until(json!(["confirmed"]), async || app.api.statuses(D1).await).await;

    signer.publish(&app.api, 2, 2).await;
    app.api.roll_out("2", json!({})).await;
    app.api.until_state(1, "finished").await;
    app.api.until_running("d1", "2").await;
    assert!(device.installed() == Some(image(2, IMAGE_BYTES)));
    assert_eq!(app.api.list(D1, "rejections").await, [Json::Null; 0]);
}

#[tokio::test]
async fn the_example_device_refuses_an_image_that_is_corrupt_or_wrongly_signed() {
    let ((app, login), folder) = (TestApp::with_device().await, TempDir::new().unwrap());
    run("openssl", &["genpkey", "-algorithm", "ed25519", "-out", "key.pem"], folder.path()).await;
    let signer = Signer::in_folder(folder).await;
    let device = Example::start(app.mqtt, &login, &["--public-key", &signer.public_key]);
    assert_refused(&app.api, "d1", &signer.publish_bad_images(&app).await).await;
    assert!(device.installed().is_none());

    signer.publish(&app.api, 2, 2).await;
    app.api.roll_out("2", json!({})).await;
    app.api.until_update("d1", "succeeded").await;
}

/// Ends each connection after 300,000 bytes of the answer. Returns its address, and each request.
pub async fn cutting_proxy(port: u16) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (mut server, mut head) =
                (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), Vec::new());
            while !head.ends_with(b"\r\n\r\n") {
                head.push(client.read_u8().await.unwrap());
            }
            server.write_all(&head).await.unwrap();
            seen.lock().unwrap().push(String::from_utf8(head).unwrap());
            tokio::io::copy(&mut server.take(300_000), &mut client).await.unwrap();
        }
    });
    (url, requests)
}

#[track_caller]
pub fn assert_resumed(requests: &Mutex<Vec<String>>) {
    let offset = |request: &String| {
        request.split_once("bytes=").unwrap().1.split_once('-').unwrap().0.parse::<usize>().unwrap()
    };
    let offsets = Vec::from_iter(requests.lock().unwrap().iter().map(offset));
    assert_eq!(
        Vec::from_iter(offsets.iter().map(|offset| offset.div_ceil(300_000))),
        [0, 1, 2, 3],
        "{offsets:?}"
    );
}

#[tokio::test]
async fn a_cut_download_resumes() {
    let (mut app, login) = TestApp::with_device().await;
    let port = free_port();
    let (url, requests) = cutting_proxy(port).await;
    (app.options.http, app.options.public_url) = (Some(port.to_string()), Some(url));
    let app = app.restart().await;
    let device = Example::start(app.mqtt, &login, &[]);
    app.api.upload("version=2", image(2, IMAGE_BYTES)).await.expect(201);
    app.api.roll_out("2", json!({})).await;
    app.api.until_update("d1", "succeeded").await;
    assert!(device.installed() == Some(image(2, IMAGE_BYTES)));
    assert_resumed(&requests);
}
