use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::{
    Db, Error, Result,
    sql::{HISTORY_MIGRATOR, MIGRATOR},
};

/// Rises when an older release could no longer open the folder.
pub(crate) const FORMAT: u32 = 1;
pub(crate) const DATABASE: &str = "muster.db";
pub(crate) const HISTORY: &str = "history.db";
/// Only a backup has it.
pub(crate) const BACKUP: &str = "BACKUP.json";
pub(crate) const RESTORING: &str = "RESTORING";
pub(crate) const MOVING: &str = "MOVING";
pub(crate) const MOVED: &str = "MOVED_TO_POSTGRESQL";
const POSTGRES_MARKER: &str = "USES_POSTGRESQL";

pub struct DataFolder {
    path: PathBuf,
    lock: Option<File>,
}

impl DataFolder {
    /// Creates the folder if need be. One of a newer format is refused untouched.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = Self { path: path.into(), lock: None };
        if folder.has(BACKUP) {
            return Err(
                folder.error("it is a backup: make a data folder of it with muster restore")
            );
        }
        let marker = path.join("FORMAT");
        match fs::read_to_string(&marker) {
            Ok(text) if text.trim() == FORMAT.to_string() => {}
            Ok(text) if !text.is_empty() => {
                let found = muster_model::excerpt(text.trim());
                return Err(folder.error(format!("it has format {found}, and this release reads format {FORMAT}: use a newer Muster")));
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(folder.error(cause));
            }
            _ => folder.create(&marker).map_err(|cause| folder.error(cause))?,
        }
        Ok(folder)
    }

    /// Opens a folder that Muster has used before, so that a mistyped path creates nothing.
    pub fn open_existing(path: &Path) -> Result<Self> {
        if path.join("FORMAT").exists() {
            return Self::open(path);
        }
        Err(Error::Folder {
            path: path.display().to_string(),
            cause: "it holds no Muster data".into(),
        })
    }

    /// Keeps other servers out until [`Self::unlock`], or until the process ends.
    pub fn lock(mut self) -> Result<Self> {
        let file = self.private_file("LOCK").map_err(|cause| self.error(cause))?;
        match file.try_lock() {
            Ok(()) => self.lock = Some(file),
            Err(TryLockError::WouldBlock) => {
                return Err(self.error("another Muster server is using it"));
            }
            Err(TryLockError::Error(cause)) => return Err(self.error(cause)),
        }
        Ok(self)
    }

    pub fn unlock(&self) -> Result<()> {
        self.lock.iter().try_for_each(File::unlock).map_err(|cause| self.error(cause))
    }

    /// So that a forgotten `--database-url` cannot start a new, empty installation here.
    pub fn note_postgres(&self) -> Result<()> {
        self.mark(POSTGRES_MARKER)
    }

    pub async fn database(&self) -> Result<Db> {
        self.check_not_on_postgres()?;
        // What has been moved so far may now become stale.
        self.unmark(MOVING)?;
        self.own_database().await
    }

    /// Whether a server has run here with no outside database.
    pub fn has_database(&self) -> bool {
        self.has(DATABASE)
    }

    pub fn has_been_moved(&self) -> bool {
        self.has(MOVED)
    }

    /// A server on PostgreSQL would otherwise begin a new installation there.
    pub fn check_not_moving(&self) -> Result<()> {
        self.check_whole()?;
        if self.has(MOVING) && !self.has_been_moved() {
            return Err(self.error(format!("its data is not in PostgreSQL yet: run muster migrate again, or delete {MOVING} in it to go on without")));
        }
        Ok(())
    }

    pub(crate) async fn own_database(&self) -> Result<Db> {
        Db::open(&self.database_path(DATABASE)?, &MIGRATOR).await
    }

    pub(crate) fn check_own_database(&self) -> Result<()> {
        self.check_not_on_postgres()?;
        if self.has_database() { Ok(()) } else { Err(self.error("it holds no Muster data")) }
    }

    pub(crate) fn check_whole(&self) -> Result<()> {
        if self.has(RESTORING) {
            return Err(self.error("a restore into it has not finished: run muster restore again"));
        }
        Ok(())
    }

    fn check_not_on_postgres(&self) -> Result<()> {
        self.check_whole()?;
        if self.has_been_moved() {
            return Err(self.error(format!(
                "it has been moved to PostgreSQL: give --database-url, or delete {MOVED} in it to go back to the data from before"
            )));
        } else if self.has(POSTGRES_MARKER) && !self.has_database() {
            return Err(self.error(format!(
                "its server uses PostgreSQL: give --database-url, or delete {POSTGRES_MARKER} in it to start afresh"
            )));
        }
        Ok(())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn mark(&self, name: &str) -> Result<()> {
        self.private_file(name)
            .and_then(|_| File::open(&self.path)?.sync_all())
            .map_err(|cause| self.error(cause))
    }

    pub(crate) fn unmark(&self, name: &str) -> Result<()> {
        if !self.has(name) {
            return Ok(());
        }
        fs::remove_file(self.path.join(name))
            .and_then(|()| File::open(&self.path)?.sync_all())
            .map_err(|cause| self.error(cause))
    }

    pub(crate) fn remove_database(&self, name: &str) -> Result<()> {
        ["-wal", "-shm", ""]
            .into_iter()
            .try_for_each(|ending| self.unmark(&format!("{name}{ending}")))
    }

    /// Holds a folder for each run that writes files.
    pub fn simulations(&self) -> PathBuf {
        self.path.join("simulations")
    }

    pub(crate) fn firmware(&self) -> PathBuf {
        self.path.join("firmware")
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    pub(crate) async fn history_database(&self, name: &str) -> Result<Db> {
        Db::open(&self.database_path(name)?, &HISTORY_MIGRATOR).await
    }

    /// Makes the file first, because SQLite would make it readable by everyone.
    pub(crate) fn database_path(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        // Closing any handle to a database that is open would drop SQLite's locks on it.
        if !path.exists() {
            self.private_file(name).map_err(|cause| self.error(cause))?;
        }
        Ok(path)
    }

    fn private_file(&self, name: &str) -> io::Result<File> {
        File::options().create(true).append(true).mode(0o600).open(self.path.join(name))
    }

    fn create(&self, marker: &Path) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        let mut file = File::create(marker)?;
        file.write_all(format!("{FORMAT}\n").as_bytes())?;
        file.sync_all()
    }

    pub(crate) fn error(&self, cause: impl ToString) -> Error {
        Error::Folder { path: self.path.display().to_string(), cause: cause.to_string() }
    }
}
