//! Starts each server fresh, loads it, and measures it.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    Plan,
    load::{self, Login, PRODUCT},
};

pub struct Run {
    pub per_second: f64,
    pub peak_mib: u64,
}

struct Server(Child);

struct Api {
    agent: ureq::Agent,
    origin: String,
    authorization: String,
}

pub fn mosquitto(plan: &Plan) -> Result<Run> {
    let (folder, [port]) = (tempfile::tempdir()?, free_ports()?);
    let settings = folder.path().join("mosquitto.conf");
    fs::write(
        &settings,
        format!(
            "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
        ),
    )?;
    let server = Server::start(Command::new("mosquitto").arg("-c").arg(settings), port)?;
    let logins: Vec<_> =
        names(plan).map(|name| Login { name, password: "unchecked".into() }).collect();
    let (started, _) = load::send(port, &logins, plan.reports)?;
    server.result(plan, started.elapsed())
}

/// Also returns the bytes written to disk for each report.
pub fn muster(plan: &Plan) -> Result<(Run, u64)> {
    // Beside the binary, because the temporary folder may be in memory, where an fsync is free.
    let folder = tempfile::tempdir_in(plan.muster.parent().context("--muster is not a file")?)?;
    let key = Command::new(&plan.muster)
        .args(["key", "create", "--name", "bench", "--role", "admin", "--data"])
        .arg(folder.path())
        .output()?;
    let mut command = Command::new(&plan.muster);
    let [http, mqtt] = free_ports()?;
    command
        .args([
            "serve",
            "--log-level",
            "warn",
            "--http",
            &http.to_string(),
            "--mqtt",
            &mqtt.to_string(),
            "--data",
        ])
        .arg(folder.path());
    let server = Server::start(&mut command, http)?;
    let api = Api {
        agent: ureq::Agent::config_builder().proxy(None).build().into(),
        origin: format!("http://127.0.0.1:{http}"),
        authorization: format!("Bearer {}", String::from_utf8(key.stdout)?.trim()),
    };
    let reading = json!({"type": "float", "min": -40, "max": 125});
    api.post(
        "/products",
        json!({"key": PRODUCT, "properties": {"temperature": reading, "humidity": reading}}),
    )?;
    let logins = names(plan).map(|name| api.add_device(name)).collect::<Result<Vec<_>>>()?;

    let written_before = server.figure("io", "write_bytes:")?;
    let (started, last_acknowledged) = load::send(mqtt, &logins, plan.reports)?;
    // History takes the journal in order, so once it has the last report it has all.
    wait_for("history", || Ok(api.count_points(&last_acknowledged)? == usize::from(plan.reports)))?;
    let elapsed = started.elapsed();
    for Login { name, .. } in &logins {
        let found = api.count_points(name)?;
        ensure!(
            found == usize::from(plan.reports),
            "{name} has {found} of its {} reports in history",
            plan.reports
        );
    }
    let written = server.figure("io", "write_bytes:")? - written_before;
    Ok((server.result(plan, elapsed)?, written / plan.total_reports()))
}

impl Server {
    fn start(command: &mut Command, port: u16) -> Result<Self> {
        let child = command
            .stdout(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let server = Self(child);
        wait_for("the server", || Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()))?;
        Ok(server)
    }

    fn result(self, plan: &Plan, elapsed: Duration) -> Result<Run> {
        Ok(Run {
            per_second: plan.total_reports() as f64 / elapsed.as_secs_f64(),
            peak_mib: self.figure("status", "VmHWM:")?.div_ceil(1_024),
        })
    }

    fn figure(&self, file: &str, label: &str) -> Result<u64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0.id()))
            .context("figures are read from Linux's /proc")?;
        let figure = text
            .lines()
            .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
        figure.with_context(|| format!("/proc has no {label}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Api {
    fn post(&self, path: &str, body: Value) -> Result<Value> {
        let request = self
            .agent
            .post(format!("{}/api/v1{path}", self.origin))
            .header("authorization", &self.authorization);
        Ok(request.send_json(body)?.body_mut().read_json()?)
    }

    fn add_device(&self, name: String) -> Result<Login> {
        let issued = self.post(&format!("/products/{PRODUCT}/devices"), json!({"name": name}))?;
        Ok(Login {
            name,
            password: issued["password"].as_str().context("no password was issued")?.into(),
        })
    }

    fn count_points(&self, name: &str) -> Result<usize> {
        let url = format!(
            "{}/api/v1/products/{PRODUCT}/devices/{name}/history?property=temperature",
            self.origin
        );
        let page: Value = self
            .agent
            .get(url)
            .header("authorization", &self.authorization)
            .call()?
            .body_mut()
            .read_json()?;
        Ok(page["points"].as_array().map_or(0, Vec::len))
    }
}

fn names(plan: &Plan) -> impl Iterator<Item = String> {
    (0..plan.connections).map(|number| format!("dev-{number:05}"))
}

fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let held = (0..N)
        .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .collect::<Result<Vec<_>, _>>()?;
    let ports = held
        .iter()
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect::<Result<Vec<_>>>()?;
    Ok(ports[..].try_into()?)
}

fn wait_for(what: &str, mut is_ready: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_ready()? {
        ensure!(started.elapsed() < Duration::from_secs(30), "{what} was not ready in 30 s");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
