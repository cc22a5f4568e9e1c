use std::{fs, path::Path};

use super::{Manifest, error, make_folder, manifest::sync_all, off_thread};
use crate::{
    DataFolder, Db, Progress, Result,
    folder::{DATABASE, HISTORY, MOVED, MOVING, RESTORING},
    restores,
};

/// Into a folder that has no data. No server takes that until all is there and verified. Returns it locked.
pub async fn restore(
    backup: &Path,
    to: &Path,
    now_ms: i64,
    progress: Progress<'_>,
) -> Result<(Manifest, DataFolder)> {
    let manifest = Manifest::read(backup)?;
    progress("checking", 0, 3);
    let (listed, from) = (manifest.clone(), backup.to_owned());
    off_thread(move || listed.check(&from)).await?;

    let folder = DataFolder::open(to)?.lock()?;
    if !folder.has(RESTORING)
        && fs::read_dir(to)?
            .flatten()
            .any(|entry| entry.path().extension().is_some_and(|ending| ending == "db"))
    {
        return Err(folder.error("it has data, which a restore never overwrites: move it aside, or name another with --data"));
    }
    folder.mark(RESTORING)?;
    [DATABASE, HISTORY].into_iter().try_for_each(|name| folder.remove_database(name))?;
    [MOVED, MOVING].into_iter().try_for_each(|name| folder.unmark(name))?;
    progress("copying", 1, 3);
    let (listed, from, into) = (manifest.clone(), backup.to_owned(), to.to_owned());
    off_thread(move || {
        for file in &listed.files {
            let copy = into.join(&file.path);
            copy.parent().into_iter().try_for_each(make_folder)?;
            fs::copy(from.join(&file.path), &copy)?;
            fs::set_permissions(copy, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        sync_all(&into)?;
        listed.check(&into)
    })
    .await?;

    progress("verifying", 2, 3);
    let (db, history) = (folder.own_database().await?, folder.history_database(HISTORY).await?);
    let verified = async {
        check_sound(backup, DATABASE, &db).await?;
        check_sound(backup, HISTORY, &history).await?;
        restores::record(&db, manifest.taken_at, now_ms).await
    };
    let verified = verified.await;
    tokio::join!(db.close(), history.close());
    verified?;
    folder.mark(MOVING)?;
    folder.unmark(RESTORING)?;
    Ok((manifest, folder))
}

async fn check_sound(backup: &Path, name: &str, db: &Db) -> Result<()> {
    match sql!("PRAGMA integrity_check(1)").text(db).await? {
        Some(verdict) if verdict == "ok" => Ok(()),
        verdict => {
            Err(error(backup, format!("{name} is damaged: {}", verdict.unwrap_or_default())))
        }
    }
}
