use std::ops::Range;

use muster_model::{DeviceId, queue::Sample, reconciliation::Backlog};
use muster_store::gateways::queues;

use crate::{Platform, Result};

const POINTS: i64 = 600;

impl Platform {
    pub(super) async fn backlog(&self, gateway: DeviceId, times: &Range<i64>) -> Result<Backlog> {
        let Some(watch) = queues::watch_of(&self.db, gateway).await? else {
            return Ok(Backlog::default());
        };
        let (first_ms, last_ms) =
            queues::sampled_span(&self.db, gateway, times).await?.unwrap_or_default();
        let mut samples =
            queues::samples(&self.db, gateway, times, (last_ms - first_ms) / POINTS).await?;
        samples.extend(times.contains(&watch.open.time_ms).then_some(watch.open));
        let each = |pick: fn(&Sample) -> u64| samples.iter().map(pick);
        let highest = |pick| each(pick).max().unwrap_or(0);
        let (replayed, replay_ms): (u64, u64) =
            (each(|sample| sample.replayed).sum(), each(|sample| sample.replay_ms).sum());
        let oldest_ms = watch.open.time_ms.saturating_sub_unsigned(watch.state.oldest_age_ms);
        let mut points: Vec<_> =
            samples.iter().map(|sample| (sample.time_ms, sample.records)).collect();
        points.dedup();
        Ok(Backlog {
            waiting: if oldest_ms < times.end { watch.waiting } else { watch.state.held_losses },
            fault: watch.state.fault.clone().filter(|_| watch.open.time_ms < times.end),
            resets: watch.resets_in(times),
            peak_records: highest(|sample| sample.peak_records),
            peak_fill: highest(|sample| sample.peak_permille) as f64 / 1_000.0,
            oldest_age_ms: highest(|sample| sample.oldest_age_ms),
            replay_rate: (replay_ms > 0).then(|| 1_000.0 * replayed as f64 / replay_ms as f64),
            points,
        })
    }
}
