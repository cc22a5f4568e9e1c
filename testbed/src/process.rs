use std::{
    collections::BTreeSet,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Service {
    /// For Muster, with its credentials.
    pub url: String,
    /// Where it listens. For Mosquitto, that is where devices connect.
    pub address: SocketAddr,
    command: Command,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    child: Option<Child>,
    folder: TempDir,
}

/// Below the range that the system hands out, so that nothing takes it while its server restarts.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = rand::random_range(20_000..32_000);
        if GIVEN.lock().is_ok_and(|mut given| given.insert(port))
            && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
        {
            return port;
        }
    }
}

impl Service {
    pub(crate) fn new(
        mut command: Command,
        folder: TempDir,
        port: u16,
        url: String,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let log = File::create(folder.path().join("log"))?;
        // In a group of its own, so that Ctrl-C stops Muster first.
        command
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        let mut service = Self {
            url,
            address: (Ipv4Addr::LOCALHOST, port).into(),
            command,
            is_ready: Box::new(is_ready),
            child: None,
            folder,
        };
        service.start()?;
        Ok(service)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Of its process, while that runs.
    pub fn id(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder().join("log")).unwrap_or_default()).into()
    }

    /// Starts it again, with its data and ports, and returns when it answers.
    pub fn start(&mut self) -> Result<()> {
        let (started, name) = (Instant::now(), self.command.get_program().display().to_string());
        loop {
            // It may give up at first, while what was killed with it still holds a lock.
            if self.child.as_mut().is_none_or(|child| !matches!(child.try_wait(), Ok(None))) {
                self.child = Some(
                    self.command
                        .spawn()
                        .with_context(|| format!("cannot run {name}; ./dev installs it"))?,
                );
            }
            std::thread::sleep(Duration::from_millis(25));
            if (self.is_ready)() {
                return Ok(());
            }
            ensure!(
                started.elapsed() < PATIENCE,
                "{name} did not start: {}",
                self.log().lines().last().unwrap_or_default()
            );
        }
    }

    /// SIGKILL, for it and its children.
    pub fn kill(&mut self) {
        let children = self
            .child
            .as_ref()
            .map(Child::id)
            .and_then(|id| fs::read_to_string(format!("/proc/{id}/task/{id}/children")).ok());
        for child in children
            .unwrap_or_default()
            .split_whitespace()
            .filter_map(|id| Pid::from_raw(id.parse().ok()?))
        {
            // It may have ended by itself.
            let _ = kill_process(child, Signal::KILL);
        }
        self.end(Signal::KILL);
    }

    /// Lets it save its state.
    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut child) = self.child.take() {
            let _ = kill_process(Pid::from_child(&child), signal);
            let _ = child.wait();
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // After SIGKILL, PostgreSQL's shared memory would stay behind.
        self.end(if self.url.starts_with("postgres") { Signal::QUIT } else { Signal::KILL });
    }
}
