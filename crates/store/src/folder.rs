use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::{Db, Error, Result};

/// Rises when an older release could no longer open the folder.
const FORMAT: u32 = 1;
const POSTGRES_MARKER: &str = "USES_POSTGRESQL";

pub struct DataFolder {
    path: PathBuf,
    lock: Option<File>,
}

impl DataFolder {
    /// Creates the folder if need be. One of a newer format is refused untouched.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = Self { path: path.into(), lock: None };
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
        self.private_file(POSTGRES_MARKER).map(drop).map_err(|cause| self.error(cause))
    }

    pub async fn database(&self) -> Result<Db> {
        if self.has(POSTGRES_MARKER) && !self.has_database() {
            return Err(self.error(format!(
                "its server uses PostgreSQL: give --database-url, or delete {POSTGRES_MARKER} in it to start afresh"
            )));
        }
        Db::open(&self.database_path("muster.db")?, &sqlx::migrate!("migrations/sqlite")).await
    }

    /// Whether a server has run here with no outside database.
    pub fn has_database(&self) -> bool {
        self.has("muster.db")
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
        Db::open(&self.database_path(name)?, &sqlx::migrate!("migrations/history")).await
    }

    /// Makes the file first, because SQLite would make it readable by everyone.
    fn database_path(&self, name: &str) -> Result<PathBuf> {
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

    fn error(&self, cause: impl ToString) -> Error {
        Error::Folder { path: self.path.display().to_string(), cause: cause.to_string() }
    }
}
