use std::cmp::Reverse;

use muster_model::{
    Page, PageQuery,
    people::Role,
    reconciliation::{GatewaySummary, Period},
};
use muster_store::gateways::queues;

use crate::{Actor, Platform, Result};

/// From here on, a queue is close to losing records.
const NEARLY_FULL: f64 = 0.8;

impl Platform {
    /// The worst first. The order changes as they report, so pages can overlap.
    pub async fn gateways(&self, actor: &Actor, page: &PageQuery) -> Result<Page<GatewaySummary>> {
        actor.require(Role::Admin)?;
        let (limit, [skipped]) = (page.limit()?, page.position()?.unwrap_or_default());
        let mut gateways = Vec::new();
        let last_day = Period::default().times(self.retention_start_ms(), self.clock.now_ms())?;
        for (id, watch, mut unexplained) in
            queues::of_tenant(&self.db, actor.tenant, last_day.start).await?
        {
            let Some(gateway) = self.registry.by_id(id).await? else { continue };
            // The count so far is of whole streams, whose gaps may be older.
            if unexplained > 0
                && let Ok(streams) = self.stream_reports(&gateway, &last_day).await
            {
                unexplained = streams
                    .iter()
                    .map(|stream| stream.totals.unexplained)
                    .fold(0, u64::saturating_add);
            }
            let device = self.describe(actor, &gateway.row).await?;
            let reported_at = watch.as_ref().map(|watch| watch.open.time_ms);
            let watch = watch.unwrap_or_default();
            let drain_rate = watch.drain_rate().filter(|_| device.online);
            gateways.push(GatewaySummary {
                device,
                reported_at,
                backlog: watch.waiting,
                oldest_age_ms: if watch.waiting > 0 { watch.state.oldest_age_ms } else { 0 },
                fill: watch.state.permille() as f64 / 1_000.0,
                drain_rate,
                seconds_to_empty: drain_rate
                    .filter(|rate| *rate >= 0.01)
                    .map(|rate| (watch.waiting as f64 / rate).ceil() as u64),
                was_reset: !watch.resets_in(&last_day).is_empty(),
                fault: watch.state.fault,
                unexplained,
            });
        }
        gateways.sort_by_cached_key(|gateway| (Reverse(badness(gateway)), gateway.device.login()));
        let listed = gateways.into_iter().enumerate().skip(usize::try_from(skipped).unwrap_or(0));
        let page = Page::cut(listed.take(limit + 1).collect(), limit, |(place, _)| {
            (place + 1).to_string()
        });
        Ok(page.map(|(_, gateway)| gateway))
    }
}

fn badness(gateway: &GatewaySummary) -> impl Ord + use<> {
    let GatewaySummary { device, fault, unexplained, fill, oldest_age_ms, backlog, .. } = gateway;
    let is_silent = !device.online && !device.disabled && device.last_seen.is_some();
    (
        fault.is_some(),
        *unexplained > 0 || gateway.was_reset,
        *fill >= NEARLY_FULL,
        is_silent,
        *oldest_age_ms,
        *backlog,
    )
}
