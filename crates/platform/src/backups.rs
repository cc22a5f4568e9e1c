//! Backups on a schedule.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use muster_model::{Problem, time::MINUTE_MS};
use muster_store::backup::{Manifest, Source};

use crate::{Platform, Result};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER_MS: i64 = 10 * MINUTE_MS;

#[derive(Clone)]
pub struct BackupSchedule {
    pub folder: PathBuf,
    pub every_ms: i64,
    pub keep: usize,
}

impl BackupSchedule {
    /// Oldest first, after the unfinished ones, which have no time. What it cannot read is left alone.
    fn list(&self, prefix: &str) -> Vec<(Option<i64>, PathBuf)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let own = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| entry.path());
        let dated = |path: PathBuf| match Manifest::is_missing_in(&path) {
            true => Some((None, path)),
            false => Some((Some(Manifest::read(&path).ok()?.taken_at), path)),
        };
        let mut found = Vec::from_iter(own.filter_map(dated));
        found.sort();
        found
    }

    fn delete(&self, backups: &[(Option<i64>, PathBuf)]) -> Result<()> {
        backups.iter().try_for_each(|(_, path)| {
            fs::remove_dir_all(path).map_err(|cause| {
                Problem::unavailable(format!("{} cannot be deleted: {cause}", path.display()))
            })
        })
    }
}

impl Platform {
    pub(crate) async fn keep_backups(self: Arc<Self>) {
        let Some(schedule) = &self.services.backups else { return };
        let mut tried_ms = i64::MIN;
        while self.pause(LOOK_EVERY).await {
            let (now_ms, found) = (self.clock.now_ms(), self.health.found());
            // A clock that has been set back must not put backups off.
            let is_within =
                |since_ms: i64, length_ms| now_ms.abs_diff(since_ms) < i64::unsigned_abs(length_ms);
            if found.backup_ms.is_some_and(|newest_ms| is_within(newest_ms, schedule.every_ms))
                || found.backup_fault.is_some() && is_within(tried_ms, RETRY_AFTER_MS)
            {
                continue;
            }
            tried_ms = now_ms;
            if let Some(outcome) =
                self.stopping.run_until_cancelled(self.back_up_if_due(schedule, now_ms)).await
            {
                self.note_outcome("the backup", outcome, |found| &mut found.backup_fault);
                self.live.touch_all();
            }
        }
    }

    async fn back_up_if_due(&self, schedule: &BackupSchedule, now_ms: i64) -> Result<()> {
        // Several installations may share the folder.
        let prefix = format!("muster-{}-", self.db.installation().await?);
        let earlier = schedule.list(&prefix);
        let newest_ms = earlier.last().and_then(|(time_ms, _)| *time_ms);
        self.health.note(|found| found.backup_ms = newest_ms);
        if newest_ms.is_some_and(|newest_ms| (now_ms - newest_ms).abs() < schedule.every_ms) {
            return Ok(());
        }
        let (unfinished, whole) =
            earlier.split_at(earlier.partition_point(|(time_ms, _)| time_ms.is_none()));
        schedule.delete(unfinished)?;
        let time = muster_model::time::rfc3339(now_ms / 1000 * 1000).replace(['-', ':'], "");
        let to = schedule.folder.join(prefix + &time);
        let (database_url, influx) =
            (self.services.database_url.as_ref(), self.services.influx.as_ref());
        let taken = Source { folder: &self.folder, database_url, influx }
            .back_up(&to, now_ms, &|_, _, _| ())
            .await?;
        tracing::info!(folder = %to.display(), bytes = taken.bytes(), "a backup has been taken");
        self.health.note(|found| found.backup_ms = Some(now_ms));
        schedule.delete(&whole[..(whole.len() + 1).saturating_sub(schedule.keep.max(1))])?;
        match taken.warnings.is_empty() {
            true => Ok(()),
            false => Err(Problem::unavailable(format!(
                "the newest backup is not complete: {}",
                taken.warnings.join("; ")
            ))),
        }
    }
}
