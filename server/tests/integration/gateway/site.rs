use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use muster_model::RangeSet;
use muster_testbed::free_port;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::harness::*;

pub const A: &str = "/products/thermo/devices/a";

/// A server, and a gateway with an HTTP source for its children `a` and `b`. The link starts down.
pub struct Site {
    pub app: TestApp,
    pub proxy: Proxy,
    pub gateway: Option<Child>,
    pub door: Door,
    /// What the gateway has answered for `a`, in order.
    pub register: Vec<Entry>,
    folder: TempDir,
}

#[derive(Clone)]
pub struct Door(String, reqwest::Client);

#[derive(Debug, Clone)]
pub struct Entry {
    pub generation: String,
    pub seq: u64,
    pub count: i64,
    pub is_dropped: bool,
}

fn built(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_muster")).with_file_name(name);
    assert!(path.exists(), "{name} is not built: run the tests with --workspace");
    path
}

impl Door {
    /// `None` if the gateway does not answer.
    pub async fn post(&self, device: &str, body: Json) -> Option<(u16, Json)> {
        let response = self
            .1
            .post(format!("{}/thermo/{device}", self.0))
            .bearer_auth("site-token")
            .json(&body)
            .send()
            .await
            .ok()?;
        Some((response.status().as_u16(), response.json().await.ok()?))
    }

    /// Sends `count` readings for `a`. Returns the status, and an entry for each that was accepted.
    pub async fn send(
        &self,
        counts: impl IntoIterator<Item = i64> + Clone,
    ) -> Option<(u16, Vec<Entry>)> {
        let records: Json = counts
            .clone()
            .into_iter()
            .map(|count| json!({"properties": {"count": count}}))
            .collect();
        let (status, answer) = self.post("a", json!({"records": records})).await?;
        let entry = |(stamp, count): (&Json, i64)| Entry {
            generation: stamp["generation"].as_str().unwrap().into(),
            seq: stamp["seq"].as_u64().unwrap(),
            count,
            is_dropped: stamp["dropped"] == true,
        };
        Some((
            status,
            answer["accepted"].as_array().unwrap().iter().zip(counts).map(entry).collect(),
        ))
    }
}

impl Site {
    pub async fn start(on: On) -> Self {
        Self::with(on, "", "", "").await
    }

    /// Takes lines for `[queue]`, for `[replay]`, and for after the HTTP source.
    pub async fn with(on: On, queue: &str, replay: &str, sources: &str) -> Self {
        let (app, _) = on.with_device().await;
        let (login, proxy) =
            (app.add_gateway().await, Proxy::to(app.mqtt, Link::Down).await.unwrap());
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let settings = format!(
            "data = 'queue'\n[server]\nurl = 'mqtt://{}'\nusername = '{}'\npassword = '{}'\n[queue]\n{queue}\n\
             [replay]\nreply-timeout-seconds = 5\nlongest-backoff-seconds = 1\n{replay}\n\
             [[source]]\ntype = 'http'\nlisten = '127.0.0.1:{port}'\ntoken = 'site-token'\n{sources}\n",
            proxy.address, login.username, login.password
        );
        fs::write(folder.path().join("gateway.toml"), settings).unwrap();
        let door = Door(
            format!("http://127.0.0.1:{port}"),
            reqwest::Client::builder().no_proxy().build().unwrap(),
        );
        let mut site = Self { app, proxy, gateway: None, door, register: Vec::new(), folder };
        site.boot().await;
        site
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(built("muster-gateway"));
        command
            .arg(name)
            .arg("--config")
            .arg(self.folder.path().join("gateway.toml"))
            .env_clear()
            .kill_on_drop(true);
        command
    }

    pub async fn boot(&mut self) {
        let mut command = self.command("run");
        command
            .env("LD_PRELOAD", built("deps/libmuster_faults.so"))
            .env("MUSTER_FAULT_FILE", self.folder.path().join("fault"));
        self.gateway = Some(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        until(true, async || self.door.post("a", json!({"records": []})).await.is_some()).await;
    }

    /// On the same port, since the proxy leads there.
    pub async fn restart_server(self, meanwhile: impl AsyncFnOnce(&mut muster::Options)) -> Self {
        let mut app = self.app;
        app.options.mqtt = app.server.mqtt.first().map(|(_, address)| address.to_string());
        Self { app: app.restart_after(meanwhile).await, ..self }
    }

    pub async fn kill(&mut self) {
        self.gateway.take().unwrap().kill().await.unwrap();
    }

    /// See `testbed/faults`.
    pub fn set_fault(&self, fault: &str) {
        let next = self.folder.path().join("next-fault");
        fs::write(&next, fault)
            .and_then(|()| fs::rename(next, self.folder.path().join("fault")))
            .unwrap();
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("queue")
    }

    pub fn bytes_on_disk(&self) -> u64 {
        fs::read_dir(self.data()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }

    pub async fn status(&self) -> Json {
        serde_json::from_slice(&self.command("status").arg("--json").output().await.unwrap().stdout)
            .unwrap()
    }

    pub async fn collect(&mut self, counts: impl IntoIterator<Item = i64> + Clone) {
        let (status, entries) = self.door.send(counts).await.unwrap();
        assert_eq!(status, 200);
        self.register.extend(entries);
    }

    /// Brings the link up, and waits until the gateway has nothing left to tell.
    pub async fn drain(&self) {
        self.proxy.set(Link::Up);
        let mut left = u64::MAX;
        while left > 0 {
            let before = left;
            until(true, async || {
                let status = self.status().await;
                let is_offline = !status["linkFault"].is_null();
                left = status["queue"]["records"].as_u64().unwrap()
                    + status["unreportedLosses"].as_u64().unwrap()
                    + u64::from(is_offline);
                left < before
            })
            .await;
        }
        until(0, async || self.app.api.metric("muster_history_lag_entries").await).await;
    }

    /// The server's seqs of `a` in one state, by generation.
    pub async fn ledger(&self, state: &str) -> BTreeMap<String, RangeSet> {
        let streams = self.app.api.list(A, "streams?limit=1000").await;
        let sets = streams.iter().map(|stream| {
            (
                stream["generation"].as_str().unwrap().into(),
                serde_json::from_value::<RangeSet>(stream[state].clone()).unwrap(),
            )
        });
        sets.filter(|(_, seqs)| !seqs.is_empty()).collect()
    }

    pub fn registered(&self, keep: impl Fn(&Entry) -> bool) -> BTreeMap<String, RangeSet> {
        let mut sets = BTreeMap::<String, RangeSet>::new();
        self.register.iter().filter(|entry| keep(entry)).for_each(|entry| {
            sets.entry(entry.generation.clone()).or_default().insert(entry.seq..=entry.seq)
        });
        sets
    }

    pub async fn history(&self) -> Vec<i64> {
        serde_json::from_value(self.app.api.values(A, "count&limit=100000").await).unwrap()
    }

    /// The register's entries that `is_kept` are in the ledger and in history, and the rest are declared lost.
    pub async fn assert_accounted(&self, is_kept: impl Fn(&Entry) -> bool) {
        assert_eq!(self.ledger("committed").await, self.registered(&is_kept));
        assert_eq!(self.ledger("lost").await, self.registered(|entry| !is_kept(entry)));
        assert_eq!(
            (self.ledger("queued").await, self.ledger("unexplained").await),
            Default::default()
        );
        let (mut stored, mut kept) = (
            self.history().await,
            Vec::from_iter(
                self.register.iter().filter(|entry| is_kept(entry)).map(|entry| entry.count),
            ),
        );
        [&mut stored, &mut kept].into_iter().for_each(|counts| counts.sort_unstable());
        assert!(
            stored == kept,
            "history has {} readings, and the register {}",
            stored.len(),
            kept.len()
        );
        let rows = self
            .register
            .iter()
            .map(|entry| format!("a,{},{},{}\n", entry.generation, entry.seq, entry.count));
        let register = format!("device,generation,seq,count\n{}", String::from_iter(rows));
        let lost = self.register.len() - kept.len();
        let verdict = if lost > 0 { "complete_with_declared_loss" } else { "complete" };
        until(json!([verdict, kept.len(), lost]), async || {
            let report = self.app.api.verify("", register.clone()).await.expect(200);
            let counts = &report["verification"]["register"];
            json!([report["verdict"], counts["matched"], counts["declared"]])
        })
        .await;
    }
}
