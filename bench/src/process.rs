//! A server under test, and what Linux says of it.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(900);

pub struct Server(Child);

#[derive(Clone, Copy)]
pub struct Usage {
    pub peak_mib: u64,
    pub processor: Duration,
}

impl Usage {
    pub fn of(process: u32) -> Result<Self> {
        let text = fs::read_to_string(format!("/proc/{process}/stat"))?;
        // After the name come the state and ten more, and then user and system time in hundredths of a second.
        let times = text.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        let processor =
            Duration::from_millis(10 * times.map(str::parse::<u64>).sum::<Result<u64, _>>()?);
        Ok(Self { peak_mib: figure(process, "status", "VmHWM:")?.div_ceil(1_024), processor })
    }

    pub fn since(self, before: Self) -> Self {
        Self { processor: self.processor - before.processor, ..self }
    }
}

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
        Ok(self.usage()?.peak_mib)
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.0.id())
    }

    pub fn resident_mib(&self) -> Result<u64> {
        Ok(figure(self.0.id(), "status", "VmRSS:")? / 1_024)
    }

    /// Forgets the peak so far, and returns what it holds now.
    pub fn begin_measuring(&self) -> Result<u64> {
        fs::write(format!("/proc/{}/clear_refs", self.0.id()), "5")?;
        self.resident_mib()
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
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
