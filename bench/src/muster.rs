//! A fresh Muster with the plan's devices registered.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use muster_testbed::free_port;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Plan,
    load::{Login, PRODUCT},
    process::{Server, wait_for},
};

pub struct Muster {
    pub server: Server,
    pub logins: Vec<Login>,
    pub http: u16,
    pub key: String,
    serve: Command,
    agent: ureq::Agent,
    origin: String,
    pub folder: TempDir,
}

/// What a load adds to history.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    /// Records of each device.
    pub each: u16,
    pub after_position: u64,
    pub from_ms: u128,
}

impl Muster {
    pub fn start(plan: &Plan, variables: &[(&str, &str)]) -> Result<Self> {
        let mut muster = Self::start_empty(plan, variables)?;
        muster.logins = plan
            .names()
            .map(|name| muster.add_device(json!({"name": name})))
            .collect::<Result<_>>()?;
        Ok(muster)
    }

    pub fn start_empty(plan: &Plan, variables: &[(&str, &str)]) -> Result<Self> {
        let (folder, http) = (tempfile::tempdir_in(&plan.folder)?, free_port());
        let command = |arguments: &[&str]| {
            let mut command = Command::new(&plan.muster);
            command
                .args(arguments)
                .env_clear()
                .env("MUSTER_DATA", folder.path())
                .envs(variables.iter().copied());
            command
        };
        let key = command(&["key", "create", "--name", "bench", "--role", "admin"]).output()?;
        let mut serve = command(&["serve", "--log-level", "warn", "--http", &http.to_string()]);
        let muster = Self {
            server: Server::start(&mut serve, http)?,
            serve,
            http,
            logins: Vec::new(),
            agent: ureq::Agent::config_builder().proxy(None).build().into(),
            origin: format!("http://127.0.0.1:{http}"),
            key: String::from_utf8(key.stdout)?.trim().into(),
            folder,
        };
        wait_for("Muster", || Ok(muster.get("/readyz").is_ok()))?;
        let reading = json!({"type": "float", "min": -40, "max": 125});
        muster.post(
            "/products",
            json!({"key": PRODUCT, "properties": {"temperature": reading, "humidity": reading, "note": {"type": "string"}}}),
        )?;

        Ok(muster)
    }

    pub fn restart(&mut self) -> Result<()> {
        self.restart_with(&[])
    }

    pub fn restart_with(&mut self, variables: &[(&str, &str)]) -> Result<()> {
        self.server.stop()?;
        self.serve.envs(variables.iter().copied());
        self.start_again()
    }

    pub fn start_again(&mut self) -> Result<()> {
        self.server = Server::start(&mut self.serve, self.http)?;
        wait_for("Muster", || Ok(self.get("/readyz").is_ok()))
    }

    /// Until what it has taken is rolled up and packed, and it has nothing left to do.
    pub fn settle(&mut self) -> Result<()> {
        self.restart()?;
        wait_for("the rollups", || {
            let before = self.server.usage()?;
            std::thread::sleep(Duration::from_secs(1));
            Ok(self.metric("muster_hours_to_roll_up")? == 0
                && self.server.usage()?.since(before).processor < Duration::from_millis(50))
        })
    }

    pub fn rate_since(&self, started: Instant, plan: &Plan) -> Result<f64> {
        self.rate_of(started, Expected { each: plan.reports, ..Expected::default() })
    }

    /// Returns the rate up to when history had every record, after checking device by device that it has.
    pub fn rate_of(&self, started: Instant, expected: Expected) -> Result<f64> {
        let rate = self.await_history(started, expected)?;
        self.check_history(expected).map(|()| rate)
    }

    pub fn await_history(&self, started: Instant, expected: Expected) -> Result<f64> {
        let total = self.logins.len() as u64 * u64::from(expected.each);
        wait_for("history", || {
            let added = self.metric("muster_journal_position")? - expected.after_position;
            ensure!(added <= total, "some reports came twice");
            Ok(added == total && self.metric("muster_history_lag_entries")? == 0)
        })?;
        Ok(total as f64 / started.elapsed().as_secs_f64())
    }

    pub fn check_history(&self, Expected { each, from_ms, .. }: Expected) -> Result<()> {
        for Login { name, .. } in &self.logins {
            let path = format!(
                "/api/v1/products/{PRODUCT}/devices/{name}/history?property=temperature&limit=100000&from={from_ms}"
            );
            let page: Value = serde_json::from_str(&self.get(&path)?)?;
            let found = page["points"].as_array().map_or(0, Vec::len);
            ensure!(
                found == usize::from(each),
                "{name} has {found} of its {each} reports in history"
            );
        }
        Ok(())
    }

    fn authorization(&self) -> String {
        format!("Bearer {}", self.key)
    }

    pub fn metric(&self, name: &str) -> Result<u64> {
        let found = self
            .get("/metrics")?
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        found.with_context(|| format!("there is no metric {name}"))
    }

    pub fn add_device(&self, device: Value) -> Result<Login> {
        let issued = self.post(&format!("/products/{PRODUCT}/devices"), device)?;
        Ok(Login {
            name: issued["name"].as_str().context("no name was given")?.into(),
            password: issued["password"].as_str().context("no password was issued")?.into(),
        })
    }

    pub fn get(&self, path: &str) -> Result<String> {
        Ok(self.open(path)?.read_to_string()?)
    }

    /// The body as it comes, which for an asset is compressed.
    pub fn open(&self, path: &str) -> Result<ureq::Body> {
        let request =
            self.agent.get(format!("{}{path}", self.origin)).header("accept-encoding", "gzip");
        Ok(request.header("authorization", self.authorization()).call()?.into_body())
    }

    pub fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.upload(path, body.to_string())
    }

    pub fn put(&self, path: &str, body: Value) -> Result<()> {
        let request = self.agent.put(format!("{}/api/v1{path}", self.origin));
        Ok(request
            .header("authorization", self.authorization())
            .send(body.to_string())
            .map(drop)?)
    }

    pub fn upload(&self, path: &str, body: String) -> Result<Value> {
        let request = self
            .agent
            .post(format!("{}/api/v1{path}", self.origin))
            .header("authorization", self.authorization());
        Ok(request.send(body)?.body_mut().read_json()?)
    }
}
