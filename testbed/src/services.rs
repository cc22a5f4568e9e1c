//! How each server is set up. All ask for a password, as they would in production.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{Service, free_port};

pub const USER: &str = "muster";
/// It needs percent-encoding in a URL, as real ones do.
pub const PASSWORD: &str = "loop/back";
pub(crate) const LOGIN: &str = "muster:loop%2Fback";

const SHIPPED_MOSQUITTO: &str = include_str!("../../deploy/mosquitto/mosquitto.conf");
const NOBODY: u32 = 65_534;

impl Service {
    pub fn postgres() -> Result<Self> {
        Self::postgres_in(&std::env::temp_dir())
    }

    /// Every user must be able to enter `parent`, because PostgreSQL does not run as root.
    pub fn postgres_in(parent: &Path) -> Result<Self> {
        let (folder, port) = (folder_in(parent)?, free_port());
        fs::write(folder.path().join("password"), PASSWORD)?;
        let is_root = rustix::process::geteuid().is_root();
        if is_root {
            chown(folder.path(), Some(NOBODY), Some(NOBODY))?;
        }
        let program = |name: &str| {
            let mut command = Command::new(name);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(folder.path());
            command
        };
        run(program("initdb").args([
            "--no-sync",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "--encoding=UTF8",
            "--no-locale",
            "-U",
            USER,
            "data",
        ]))?;
        let mut server = program("postgres");
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
        let is_ready = move || {
            run(Command::new("pg_isready").args([
                "-h",
                "127.0.0.1",
                "-U",
                USER,
                "-p",
                &port.to_string(),
            ]))
            .is_ok()
        };
        Self::new(
            server,
            folder,
            port,
            format!("postgres://{LOGIN}@127.0.0.1:{port}/postgres"),
            is_ready,
        )
    }

    pub fn redis() -> Result<Self> {
        let (mut server, port) = (Command::new("redis-server"), free_port());
        server.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--requirepass",
            PASSWORD,
            "--port",
            &port.to_string(),
        ]);
        let url = format!("redis://{}@127.0.0.1:{port}", LOGIN.trim_start_matches(USER));
        Self::new(server, folder_in(&std::env::temp_dir())?, port, url, move || listens(port))
    }

    /// `http_settings` are lines for its `[http]` section.
    pub fn influx(http_settings: &str) -> Result<Self> {
        Self::influx_in(&std::env::temp_dir(), http_settings)
    }

    pub fn influx_in(parent: &Path, http_settings: &str) -> Result<Self> {
        Self::influx_with(parent, "", http_settings)
    }

    pub fn influx_with(parent: &Path, data_settings: &str, http_settings: &str) -> Result<Self> {
        let (folder, port) = (folder_in(parent)?, free_port());
        // Debian's build and the maker's have different names for the usage report.
        let settings = format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = '127.0.0.1:0'\n[monitor]\nstore-enabled = false\n\
             [meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\nquery-log-enabled = false\n{data_settings}\n\
             [http]\nbind-address = '127.0.0.1:{port}'\nauth-enabled = true\nlog-enabled = false\n{http_settings}\n"
        );
        fs::write(folder.path().join("influxdb.conf"), settings)?;
        let mut server = Command::new("influxd");
        server.args(["-config", "influxdb.conf"]);
        let service = Self::new(
            server,
            folder,
            port,
            format!("http://{LOGIN}@127.0.0.1:{port}"),
            move || listens(port),
        )?;
        let statement =
            format!("CREATE USER {USER} WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES");
        ureq::post(format!("http://127.0.0.1:{port}/query"))
            .config()
            .proxy(None)
            .build()
            .send_form([("q", statement)])?
            // The head of the answer comes before the user exists.
            .body_mut()
            .read_to_string()?;
        Ok(service)
    }

    /// On the shipped settings, with the dynamic security plugin.
    pub fn mosquitto(device_port: u16, mappings_port: u16) -> Result<Self> {
        let (folder, own_port) = (folder_in(&std::env::temp_dir())?, free_port());
        run(Command::new("mosquitto_ctrl")
            .args(["dynsec", "init", "dynamic-security.json", USER, PASSWORD])
            .current_dir(folder.path()))?;
        let settings = SHIPPED_MOSQUITTO
            .replace("\nlistener 1883", &format!("\nlistener {device_port} 127.0.0.1"))
            .replace("\n#listener 1885", &format!("\nlistener {mappings_port} 127.0.0.1"))
            .replace("\nlistener 1884", &format!("\nlistener {own_port} 127.0.0.1"))
            .replace("/usr/lib/mosquitto_dynamic_security.so", &plugin()?.to_string_lossy())
            .replace("/mosquitto/data", &folder.path().to_string_lossy());
        Self::run_mosquitto(
            folder,
            &settings,
            [device_port, own_port],
            format!("mqtt://{LOGIN}@127.0.0.1:{own_port}"),
        )
    }

    /// As it is installed, open to anyone, with `settings` added.
    pub fn plain_mosquitto(settings: &str) -> Result<Self> {
        let port = free_port();
        let settings = format!(
            "allow_anonymous true\nset_tcp_nodelay true\nlistener {port} 127.0.0.1\n{settings}\n"
        );
        Self::run_mosquitto(
            folder_in(&std::env::temp_dir())?,
            &settings,
            [port; 2],
            format!("mqtt://127.0.0.1:{port}"),
        )
    }

    fn run_mosquitto(
        folder: TempDir,
        settings: &str,
        ports: [u16; 2],
        url: String,
    ) -> Result<Self> {
        // Started by root, it would otherwise become a user who cannot write to its folder.
        fs::write(folder.path().join("mosquitto.conf"), format!("user root\n{settings}"))?;
        let mut server = Command::new("mosquitto");
        server.args(["-c", "mosquitto.conf"]);
        Self::new(server, folder, ports[0], url, move || ports.into_iter().all(listens))
    }
}

pub(crate) fn folder_in(parent: &Path) -> Result<TempDir> {
    Ok(TempDir::with_prefix_in("muster-testbed-", parent)?)
}

pub(crate) fn listens(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let output =
        command.output().with_context(|| format!("cannot run {name}; ./dev installs it"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn plugin() -> Result<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [&multiarch, "/usr/lib", "/usr/lib64", "/usr/local/lib", "/opt/homebrew/lib"];
    let mut paths =
        folders.into_iter().map(|folder| Path::new(folder).join("mosquitto_dynamic_security.so"));
    paths.find(|path| path.exists()).context("Mosquitto's dynamic security plugin is not installed")
}
