//! All of history, from the data folder into InfluxDB and the other way.

use std::{collections::BTreeSet, sync::atomic::Ordering};

use muster_model::{DeviceId, rollup::Level, time::DAY_MS};

use super::{CURSOR, InfluxHistory};
use crate::{
    Progress, Result,
    history::{LocalHistory, Rollup, Span},
    journal,
};

/// Holds the last device that has been copied in, so that a copy that is cut short goes on from there.
const COPIED: &str = "influx-copied-device";
/// Holds the position of the local history that was being copied.
const COPYING: &str = "influx-copying";
const PAGE_RECORDS: usize = 4096;
const PAGE_WINDOWS: i64 = 5_000;

fn all_from(device: DeviceId, from: (i64, u32)) -> Span<'static> {
    Span { device, property: None, from, to_ms: i64::MAX }
}

impl InfluxHistory {
    pub(crate) async fn copy_earlier(&self, now_ms: i64, progress: Progress<'_>) -> Result<()> {
        let mut earlier = self.earlier.lock().await;
        let Some(local) = &*earlier else { return Ok(()) };
        tracing::info!("copying local history to InfluxDB");
        let position = local.position().await?;
        if journal::cursor(&self.db, COPYING).await? != Some(position) {
            journal::delete_cursor(&self.db, COPIED).await?;
            journal::save_cursor(&self.db, COPYING, position).await?;
        }
        let (copied, devices) =
            (journal::cursor(&self.db, COPIED).await?.unwrap_or(0), self.devices().await?);
        for (done, device) in
            devices.iter().enumerate().filter(|(_, device)| device.unsigned_abs() > copied)
        {
            progress("devices' history", done as u64, devices.len() as u64);
            if self.copy_in(local, *device, now_ms).await? {
                journal::save_cursor(&self.db, COPIED, device.unsigned_abs()).await?;
            }
        }
        journal::save_cursor(&self.db, CURSOR, position).await?;
        journal::delete_cursor(&self.db, COPYING).await?;
        local.close().await;
        *earlier = None;
        tracing::info!("local history is in InfluxDB, and its file is no longer used");
        Ok(())
    }

    /// False if it has no records.
    async fn copy_in(&self, local: &LocalHistory, device: DeviceId, now_ms: i64) -> Result<bool> {
        let (mut next, mut has_records) = (Some((0, 0)), false);
        while let Some(from) = next {
            let (records, mut points);
            (records, next) = local.read(all_from(device, from), PAGE_RECORDS).await?;
            points = Vec::with_capacity(records.len());
            for record in &records {
                points.extend(self.point(device, record).await?);
            }
            has_records |= !points.is_empty();
            self.store(&points, now_ms).await?;
        }
        for level in Level::ALL {
            let Some(start_ms) = local.first_rollup_ms(device, level).await? else { continue };
            let step_ms = level.length_ms() * PAGE_WINDOWS;
            for from_ms in (start_ms..now_ms).step_by(step_ms as usize) {
                self.save_rollups(
                    &local.rollups(device, None, level, from_ms..from_ms + step_ms).await?,
                )
                .await?;
            }
        }
        Ok(has_records)
    }

    /// Returns the number of records. It changes nothing in InfluxDB.
    pub(crate) async fn copy_to(
        &self,
        local: &LocalHistory,
        now_ms: i64,
        progress: Progress<'_>,
    ) -> Result<usize> {
        let is_3 = self.client.ping().await?.version.starts_with("3.");
        self.state.lock().windows_end_ms = is_3.then_some(now_ms);
        let (devices, mut copied) = (self.devices().await?, 0);
        for (done, device) in devices.iter().copied().enumerate() {
            progress("devices' history", done as u64, devices.len() as u64);
            let mut next = Some((0, 0));
            while let Some(from) = next {
                let records;
                (records, next) = self.read(all_from(device, from), PAGE_RECORDS).await?;
                local.add_packed(device, &records).await?;
                copied += records.len();
            }
            let first_ms = self.first_rollup_ms.load(Ordering::Acquire);
            let days = self.rollups(device, None, Level::Day, first_ms..now_ms + DAY_MS).await?;
            local.save_rollups(&days).await?;
            for level in [Level::Hour, Level::Minute] {
                let step_ms = level.length_ms() * PAGE_WINDOWS / DAY_MS * DAY_MS;
                for step in
                    BTreeSet::from_iter(days.iter().map(|day| Rollup::start_ms(day) / step_ms))
                {
                    local
                        .save_rollups(
                            &self
                                .rollups(device, None, level, step * step_ms..(step + 1) * step_ms)
                                .await?,
                        )
                        .await?;
                }
            }
        }
        Ok(copied)
    }

    async fn devices(&self) -> Result<Vec<DeviceId>> {
        sql!("SELECT id FROM devices ORDER BY id").numbers(&self.db).await
    }
}
