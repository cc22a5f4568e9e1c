//! A fresh Muster with the plan's devices registered.

use std::{process::Command, time::Instant};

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
    _folder: TempDir,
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
            _folder: folder,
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
        self.server.stop()?;
        self.server = Server::start(&mut self.serve, self.http)?;
        wait_for("Muster", || Ok(self.get("/readyz").is_ok()))
    }

    /// Returns the rate up to when history had every report, after checking device by device that it has.
    pub fn rate_since(&self, started: Instant, plan: &Plan) -> Result<f64> {
        wait_for("history", || {
            let position = self.metric("muster_journal_position")?;
            ensure!(position <= plan.total_reports(), "some reports came twice");
            Ok(position == plan.total_reports() && self.metric("muster_history_lag_entries")? == 0)
        })?;
        let rate = plan.rate_since(started);
        for Login { name, .. } in &self.logins {
            let page: Value = serde_json::from_str(&self.get(&format!(
                "/api/v1/products/{PRODUCT}/devices/{name}/history?property=temperature"
            ))?)?;
            let found = page["points"].as_array().map_or(0, Vec::len);
            ensure!(
                found == usize::from(plan.reports),
                "{name} has {found} of its {} reports in history",
                plan.reports
            );
        }
        Ok(rate)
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
