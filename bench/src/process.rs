//! A server under test, and what Linux says of it.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Server(Child);

impl Server {
    pub fn start(command: &mut Command, port: u16) -> Result<Self> {
        let server = Self::spawn(command)?;
        wait_for("the server", || Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()))?;
        Ok(server)
    }

    /// `folder` has its `settings.js`.
    pub fn node_red(folder: &Path, port: u16) -> Result<Self> {
        let mut command = Command::new("node-red");
        Self::start(
            command.current_dir(folder).env("NODE_ENV", "production").arg("--userDir").arg(folder),
            port,
        )
    }

    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(
            command
                .stdout(Stdio::null())
                .spawn()
                .with_context(|| format!("cannot run {}", command.get_program().display()))?,
        ))
    }

    /// Lets it save its state, so that the next start has nothing to replay.
    pub fn stop(&mut self) -> Result<()> {
        Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status()?;
        wait_for("the stop", || self.has_ended())
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.0.try_wait()?.is_some())
    }

    pub fn peak_mib(&self) -> Result<u64> {
        Ok(figure(self.0.id(), "status", "VmHWM:")?.div_ceil(1_024))
    }

    /// Forgets the peak so far, and returns what it holds now.
    pub fn begin_measuring(&self) -> Result<u64> {
        fs::write(format!("/proc/{}/clear_refs", self.0.id()), "5")?;
        Ok(figure(self.0.id(), "status", "VmRSS:")? / 1_024)
    }

    /// What its child processes hold now, apart from the program's text, which they share with it.
    pub fn children_mib(&self) -> Result<u64> {
        let ids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let children = ids.filter(|id| {
            figure(*id, "status", "PPid:").is_ok_and(|parent| parent == u64::from(self.0.id()))
        });
        // One that has ended holds nothing, and has no such figure.
        Ok(children
            .filter_map(|id| figure(id, "status", "RssAnon:").ok())
            .sum::<u64>()
            .div_ceil(1_024))
    }

    pub fn bytes_written(&self) -> Result<u64> {
        figure(self.0.id(), "io", "write_bytes:")
    }
}

fn figure(process: u32, file: &str, label: &str) -> Result<u64> {
    let text = fs::read_to_string(format!("/proc/{process}/{file}"))
        .context("figures are read from Linux's /proc")?;
    let figure = text
        .lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
    figure.with_context(|| format!("/proc has no {label}"))
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn wait_for(what: &str, mut is_ready: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_ready()? {
        ensure!(started.elapsed() < PATIENCE, "{what} was not ready in {PATIENCE:?}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
