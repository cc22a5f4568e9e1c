//! A server or a gateway, with a disk and a clock that can be made to fail.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tokio::process::{Child, Command};

pub struct Program {
    pub name: String,
    pub folder: PathBuf,
    command: Command,
    child: Option<Child>,
}

/// A file of the build that this program is part of.
pub fn built(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "{} has not been built", path.display());
    Ok(path)
}

impl Program {
    pub fn new(name: String, parent: &Path, mut command: Command) -> Result<Self> {
        let folder = parent.join(name.replace(' ', "-"));
        fs::create_dir(&folder)?;
        let log = File::options().create(true).append(true).open(folder.join("log"))?;
        command.current_dir(&folder).stdout(log.try_clone()?).stderr(log).kill_on_drop(true);
        command
            .env("LD_PRELOAD", built("deps/libmuster_faults.so")?)
            .env("MUSTER_FAULT_FILE", folder.join("fault"));
        Ok(Self { name, folder, command, child: None })
    }

    /// As a service manager would: a server does not start while its database is down.
    pub fn keep_running(&mut self) -> Result<()> {
        if self.child.as_mut().is_none_or(|child| !matches!(child.try_wait(), Ok(None))) {
            self.child =
                Some(self.command.spawn().with_context(|| format!("cannot run {}", self.name))?);
        }
        Ok(())
    }

    pub async fn kill(&mut self) -> Result<()> {
        if let Some(mut child) = self.child.take()
            && child.try_wait()?.is_none()
        {
            child.kill().await?;
        }
        Ok(())
    }

    /// See `testbed/faults`.
    pub fn set_fault(&self, fault: &str) -> Result<()> {
        let next = self.folder.join("next-fault");
        Ok(fs::write(&next, fault).and_then(|()| fs::rename(next, self.folder.join("fault")))?)
    }

    pub fn has_panicked(&self) -> bool {
        fs::read(self.folder.join("log"))
            .is_ok_and(|log| String::from_utf8_lossy(&log).contains("panicked at"))
    }
}
