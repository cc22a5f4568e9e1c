//! A backup is a folder with the files of a server that runs by itself, wherever the data really is. So one
//! of either kind of server restores as either.

mod manifest;
mod restore;

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

pub use manifest::Manifest;
pub use restore::restore;
use url::Url;
use walkdir::WalkDir;

use crate::{
    DataFolder, Db, Error, Progress, Result,
    folder::{DATABASE, HISTORY},
    history::{
        self, LocalHistory,
        influx::{self, InfluxHistory},
    },
    sql::{HISTORY_MIGRATOR, MIGRATOR, snapshot::Snapshot},
};

/// Those of the data folder that are copied as they are.
const KEPT: [&str; 3] = ["firmware", "simulations", "DEMO"];
const TRIES: usize = 5;

/// Where a server has its data.
pub struct Source<'a> {
    pub folder: &'a DataFolder,
    pub database_url: Option<&'a Url>,
    pub influx: Option<&'a influx::Settings>,
}

enum HistoryAt {
    File(Snapshot),
    /// With the journal position up to which it is known to be complete.
    Influx(influx::Settings, i64),
    /// The journal has all that there is.
    Nowhere,
}

fn error(path: &Path, cause: impl ToString) -> Error {
    Error::Backup { path: path.display().to_string(), cause: cause.to_string() }
}

fn make_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?
}

impl Source<'_> {
    /// The server may be running. It has all that was acknowledged before the call.
    pub async fn back_up(
        &self,
        to: &Path,
        now_ms: i64,
        progress: Progress<'_>,
    ) -> Result<Manifest> {
        if fs::symlink_metadata(to).is_ok() {
            return Err(error(to, "it exists already: name a new folder"));
        }
        if self.database_url.is_none() {
            self.folder.check_own_database()?;
        }
        make_folder(to).map_err(|cause| error(to, cause))?;
        let taken = self.fill(to, now_ms, progress).await;
        if taken.is_err() {
            // What cannot be deleted has no manifest, and so is never taken for a backup.
            let _ = fs::remove_dir_all(to);
        }
        taken
    }

    async fn fill(&self, to: &Path, now_ms: i64, progress: Progress<'_>) -> Result<Manifest> {
        let ((mut database, history), mut warnings) = (self.snapshots(to).await?, Vec::new());
        // The data of an old release has no such table.
        let images = database
            .column::<String>("SELECT file FROM firmware WHERE NOT deleted AND NOT in_bucket")
            .await
            .unwrap_or_default();
        database.save("tables", progress).await?;
        match history {
            HistoryAt::File(history) => history.save("history", progress).await?,
            HistoryAt::Influx(settings, position) => {
                let name = settings.database.clone();
                if save_influx(to, settings, position, now_ms, progress).await? == 0 && position > 0
                {
                    warnings.push(format!("it has no history, since InfluxDB's database {name} has none of this server's"));
                }
            }
            HistoryAt::Nowhere => {
                Db::open(&to.join(HISTORY), &HISTORY_MIGRATOR).await?.close().await
            }
        }
        progress("files", 0, 1);
        let (from, to) = (self.folder.path().to_owned(), to.to_owned());
        off_thread(move || {
            copy_kept(&from, &to).map_err(|cause| error(&to, cause))?;
            if let missing @ 1.. =
                images.iter().filter(|file| !to.join("firmware").join(file).exists()).count()
            {
                warnings.push(format!(
                    "it lacks {missing} of the firmware images, which are not in {}",
                    from.display()
                ));
            }
            Manifest::write(&to, now_ms, warnings).map_err(|cause| error(&to, cause))
        })
        .await
    }

    /// History's comes second, so that the journal has all that it lacks. It must not be ahead of that either.
    async fn snapshots(&self, to: &Path) -> Result<(Snapshot, HistoryAt)> {
        for _ in 0..TRIES {
            let mut database = match self.database_url {
                Some(url) => Snapshot::of_postgres(url, &to.join(DATABASE)).await?,
                None => {
                    Snapshot::of_sqlite(&self.folder.path().join(DATABASE), &to.join(DATABASE))
                        .await?
                }
            };
            if let Some(position) = database
                .number("SELECT position FROM projection_cursors WHERE name = 'influx'")
                .await?
            {
                let settings = self.influx.ok_or_else(|| {
                    Error::service("the server's history is in InfluxDB: give --influx-url")
                })?;
                return Ok((database, HistoryAt::Influx(settings.clone(), position)));
            }
            let file = self.history_file(&mut database).await?;
            if !file.exists() {
                let trimmed =
                    database.number("SELECT position FROM journal_head WHERE position > 0").await?;
                return match trimmed.is_some() && self.influx.is_none() {
                    true => Err(self.folder.error(
                        "it does not have this database's history: give the server's --data",
                    )),
                    false => Ok((database, HistoryAt::Nowhere)),
                };
            }
            let mut history = Snapshot::of_sqlite(&file, &to.join(HISTORY)).await?;
            if history.number("SELECT position FROM journal_cursor").await?
                <= database.number("SELECT position FROM journal_head").await?
            {
                return Ok((database, HistoryAt::File(history)));
            }
        }
        Err(self
            .folder
            .error("its history is ahead of the database, so they are not of one server"))
    }

    async fn history_file(&self, database: &mut Snapshot) -> Result<PathBuf> {
        Ok(self.folder.path().join(match self.database_url {
            Some(_) => history::file_beside_postgres(
                &database.column::<String>("SELECT token FROM installation").await?.concat(),
            ),
            None => HISTORY.into(),
        }))
    }
}

/// Returns the number of records. What the journal then adds again lands on itself.
async fn save_influx(
    to: &Path,
    settings: influx::Settings,
    position: i64,
    now_ms: i64,
    progress: Progress<'_>,
) -> Result<usize> {
    let db = Db::open(&to.join(DATABASE), &MIGRATOR).await?;
    let local = LocalHistory::on(Db::open(&to.join(HISTORY), &HISTORY_MIGRATOR).await?);
    let saved = async {
        let usual_days = settings.retention_days;
        let influx = InfluxHistory::open(&db, influx::Client::new(settings)?, None).await?;
        influx.keep_for_products(usual_days).await?;
        let records = influx.copy_to(&local, now_ms, progress).await?;
        local.skip_to(position.unsigned_abs()).await?;
        influx::delete_cursor(&db).await.map(|()| records)
    };
    let saved = saved.await;
    tokio::join!(db.close(), local.close());
    saved
}

fn copy_kept(from: &Path, to: &Path) -> io::Result<()> {
    for name in KEPT {
        for entry in WalkDir::new(from.join(name))
            .follow_links(true)
            .into_iter()
            .filter_entry(|entry| entry.depth() != 1 || entry.file_name() != "scratch")
        {
            let copy = |entry: walkdir::DirEntry| {
                let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
                if entry.file_type().is_dir() {
                    make_folder(&copy)
                } else {
                    fs::copy(entry.path(), copy).map(drop)
                }
            };
            match entry.map_err(io::Error::from).and_then(copy) {
                // It was never there, or someone has deleted it meanwhile.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                copied => copied?,
            }
        }
    }
    Ok(())
}
