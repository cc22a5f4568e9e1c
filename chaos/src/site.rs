//! The servers, the gateways, and the links between them.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_testbed::{Link, Proxy, Stack, free_port};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;
use url::Url;

use crate::{
    program::{Program, built},
    senders::{Route, Sender},
};

pub const PRODUCT: &str = "meter";
pub const GATEWAYS: [&str; 2] = ["gw1", "gw2"];
const CHILDREN: usize = 5;
const DEVICES: usize = 10;
const STARTING_TRIES: usize = 600;

pub struct Site {
    pub programs: Vec<Program>,
    pub links: Vec<(String, Proxy)>,
    pub stack: Option<Stack>,
    http: reqwest::Client,
    origin: String,
    key: String,
}

impl Site {
    pub async fn start(folder: &Path, is_stack: bool) -> Result<(Self, Vec<Sender>)> {
        let (stack, http) = (
            is_stack.then(Stack::start).transpose()?,
            reqwest::Client::builder().no_proxy().build()?,
        );
        let mut site = Self {
            programs: Vec::new(),
            links: Vec::new(),
            stack,
            http,
            origin: String::new(),
            key: String::new(),
        };
        let broker = site
            .stack
            .as_ref()
            .map_or(([127, 0, 0, 1], free_port()).into(), |stack| stack.mosquitto.address);
        for number in 1..=1 + usize::from(is_stack) {
            site.add_server(folder, number, broker).await?;
        }
        site.call(
            Method::POST,
            "/products",
            json!({"key": PRODUCT, "properties": {"n": {"type": "int"}}}),
        )
        .await?;
        let mut senders = Vec::new();
        for gateway in GATEWAYS {
            let door = site.add_gateway(folder, gateway, broker).await?;
            for name in (1..=CHILDREN).map(|number| format!("{gateway}-{number}")) {
                site.add_device(json!({"name": name, "via": format!("{PRODUCT}.{gateway}")}))
                    .await?;
                senders.push(Sender {
                    route: Route::Gateway { gateway, url: format!("{door}/{PRODUCT}/{name}") },
                    name,
                });
            }
        }
        let broker = site.link("the devices' link".into(), broker).await?;
        for number in 0..DEVICES {
            let name = format!("device-{number}");
            let password = site.add_device(json!({"name": name})).await?;
            // Behind an external broker only the reply is Muster's promise.
            let route = Route::Direct {
                broker,
                password,
                has_identities: number % 2 == 0,
                trusts_puback: !is_stack,
            };
            senders.push(Sender { name, route });
        }
        Ok((site, senders))
    }

    async fn add_server(&mut self, folder: &Path, number: usize, mqtt: SocketAddr) -> Result<()> {
        let (name, port, mut variables) = (format!("server {number}"), free_port(), Vec::new());
        for (variable, mut value) in
            self.stack.iter().flat_map(Stack::variables).collect::<Vec<_>>()
        {
            if let Some(part) =
                variable.strip_prefix("MUSTER_").and_then(|rest| rest.strip_suffix("_URL"))
            {
                let mut url = Url::parse(&value)?;
                let link = self
                    .link(
                        format!("the {} link of {name}", part.to_lowercase()),
                        url.socket_addrs(|| None)?[0],
                    )
                    .await?;
                url.set_port(Some(link.port())).ok().context("a URL takes no port")?;
                value = url.into();
            }
            variables.push((variable, value));
        }
        let muster = |arguments: &[&str]| {
            let mut command = Command::new(built("muster")?);
            command.args(arguments).env_clear().envs(variables.clone());
            anyhow::Ok(command)
        };
        let mut server = Program::new(
            name,
            folder,
            muster(&["serve", "--http", &port.to_string(), "--mqtt", &mqtt.to_string()])?,
        )?;
        let key = muster(&["key", "create", "--name", "chaos", "--role", "admin"])?
            .current_dir(&server.folder)
            .output()
            .await?;
        (self.key, self.origin) =
            (String::from_utf8(key.stdout)?.trim().into(), format!("http://127.0.0.1:{port}"));
        server.keep_running()?;
        self.programs.push(server);
        self.until_ready().await
    }

    /// Returns where it takes readings.
    async fn add_gateway(
        &mut self,
        folder: &Path,
        name: &str,
        broker: SocketAddr,
    ) -> Result<String> {
        let password = self.add_device(json!({"name": name, "gateway": true})).await?;
        let (link, port) = (self.link(format!("the link of {name}"), broker).await?, free_port());
        let mut command = Command::new(built("muster-gateway")?);
        command.args(["run", "--config", "gateway.toml"]).env_clear();
        let mut gateway = Program::new(format!("gateway {name}"), folder, command)?;
        let settings = format!(
            "data = 'queue'\n[server]\nurl = 'mqtt://{link}'\nusername = '{PRODUCT}.{name}'\npassword = '{password}'\n\
             [replay]\nreply-timeout-seconds = 5\nlongest-backoff-seconds = 1\nstatus-seconds = 1\n\
             [[source]]\ntype = 'http'\nlisten = '127.0.0.1:{port}'\noverflow = 'refuse'\n"
        );
        fs::write(gateway.folder.join("gateway.toml"), settings)?;
        gateway.keep_running()?;
        self.programs.push(gateway);
        Ok(format!("http://127.0.0.1:{port}"))
    }

    /// Returns its password.
    async fn add_device(&self, device: Value) -> Result<String> {
        let issued =
            self.call(Method::POST, &format!("/products/{PRODUCT}/devices"), device).await?;
        Ok(issued["password"].as_str().context("no password was issued")?.into())
    }

    async fn link(&mut self, name: String, to: SocketAddr) -> Result<SocketAddr> {
        let proxy = Proxy::to(to, Link::Up).await?;
        let address = proxy.address;
        self.links.push((name, proxy));
        Ok(address)
    }

    /// Starts whatever has ended, until a server answers.
    pub async fn until_ready(&mut self) -> Result<()> {
        for _ in 0..STARTING_TRIES {
            self.programs.iter_mut().try_for_each(Program::keep_running)?;
            if self
                .http
                .get(format!("{}/readyz", self.origin))
                .send()
                .await
                .is_ok_and(|answer| answer.status().is_success())
            {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::bail!("the server did not become ready")
    }

    pub async fn call(&self, method: Method, path: &str, body: impl ToString) -> Result<Value> {
        let request = self.http.request(method, format!("{}/api/v1{path}", self.origin));
        let answer = request.bearer_auth(&self.key).body(body.to_string()).send().await?;
        ensure!(answer.status().is_success(), "{path}: {}", answer.text().await?);
        Ok(answer.json().await?)
    }

    pub fn panics(&self) -> impl Iterator<Item = String> {
        self.programs
            .iter()
            .filter(|program| program.has_panicked())
            .map(|program| format!("{} has panicked", program.name))
    }
}
