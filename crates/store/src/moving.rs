//! Moves a server that has run by itself onto PostgreSQL, and InfluxDB if that is given.

use std::fs;

use url::Url;

use crate::{
    DataFolder, Db, Error, Progress, Result,
    folder::{HISTORY, MOVED, MOVING},
    history::{
        self, LocalHistory,
        influx::{self, InfluxHistory},
    },
    postgres::Opener,
    sql::{
        moving::{self, Move},
        snapshot::Snapshot,
    },
};

/// A server must not start on half of the data.
pub async fn check_finished(db: &Db) -> Result<()> {
    match moving::is_unfinished(db).await? {
        true => Err(Error::service("a move into it has not finished: run muster migrate again")),
        false => Ok(()),
    }
}

/// Whether a server could be moved there.
pub async fn check_target(url: &Url) -> Result<()> {
    let db = Db::postgres(url, Opener::Server).await?;
    let checked = moving::check_unused(&db).await;
    db.close().await;
    checked
}

/// Returns the number of rows. `folder` is locked, and its databases stay as they are.
pub async fn to_postgres(
    folder: &DataFolder,
    url: &Url,
    influx: Option<influx::Settings>,
    now_ms: i64,
    progress: Progress<'_>,
) -> Result<u64> {
    folder.check_whole()?;
    if !folder.has_database() {
        return Err(folder.error("it has no database of its own to move"));
    }
    let from = folder.own_database().await?;
    if influx.is_none() && influx::cursor(&from).await?.is_some() {
        return Err(
            folder.error("its history is in InfluxDB, where it stays: give that as --influx-url")
        );
    }
    let (attempt, to) = (attempt(folder, now_ms)?, Db::postgres(url, Opener::Server).await?);
    let moved = async {
        if folder.has(MOVED) && !moving::is_unfinished(&to).await? {
            return Err(folder.error(format!(
                "it has been moved already: delete {MOVED} in it to move the old data again"
            )));
        }
        let moving = Move::open(&from, &to, &attempt).await?;
        let rows = moving.copy_rows(progress).await?;
        if influx::cursor(&to).await?.is_none() {
            move_history(folder, &to, influx, now_ms, progress).await?;
        }
        folder.mark(MOVED)?;
        moving.finish().await.map(|()| rows)
    };
    let moved = moved.await;
    tokio::join!(from.close(), to.close());
    moved
}

/// Names the folder's present contents: any other use of its database deletes the file.
fn attempt(folder: &DataFolder, now_ms: i64) -> Result<String> {
    let path = folder.path().join(MOVING);
    if fs::read(&path).unwrap_or_default().is_empty() {
        fs::write(&path, now_ms.to_string())?;
    }
    Ok(fs::read_to_string(path)?)
}

async fn move_history(
    folder: &DataFolder,
    to: &Db,
    influx: Option<influx::Settings>,
    now_ms: i64,
    progress: Progress<'_>,
) -> Result<()> {
    let (local, _) = LocalHistory::open(folder).await?;
    let Some(settings) = influx else {
        local.close().await;
        let name = history::file_beside_postgres(&to.installation().await?);
        folder.remove_database(&name)?;
        let copy = folder.database_path(&name)?;
        Snapshot::of_sqlite(&folder.path().join(HISTORY), &copy)
            .await?
            .save("history", progress)
            .await?;
        return Ok(fs::File::open(copy)?.sync_all()?);
    };
    // The server may have had a longer retention than this command was told of.
    let usual_days = settings.retention_days.max(local.days_held(now_ms).await?);
    let influx = InfluxHistory::open(to, influx::Client::new(settings)?, Some(local)).await?;
    influx.keep_for_products(usual_days).await?;
    influx.client().set_up().await?;
    influx.copy_earlier(now_ms, progress).await
}
