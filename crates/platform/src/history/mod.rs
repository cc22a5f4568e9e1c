//! Raw and aggregated history.

mod aggregate;
mod export;
mod import;
mod retention;
mod rolling;
mod series;
mod walk;
mod windows;

use std::{ops::Range, time::Duration};

pub use import::Imports;
use jiff::tz::TimeZone;
use muster_model::{
    DeviceAddress, DeviceId, Problem, Value, excerpt,
    history::{Aggregate, HistoryPage, HistoryQuery},
    rollup::{Level, Summary},
    thing::PropertyType,
};
use muster_store::history::Span;
pub use rolling::Marks;

use self::{aggregate::Aggregator, walk::Walk, windows::Windows};
use crate::{Actor, Platform, Result, registry::Known};

const SLOW_READ: Duration = Duration::from_secs(1);
const HISTORY_PATIENCE: Duration = Duration::from_secs(15);

impl Platform {
    pub async fn history(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        query: &HistoryQuery,
    ) -> Result<HistoryPage> {
        let device = self.find_device(actor, address).await?;
        let times = query.times()?;
        let (property, kind) = self.stored_as(&device, &query.property)?;
        self.feed.catch_up(&self.feed.history).await;
        match query.every_ms()? {
            Some(every_ms) => {
                self.aggregated(&device, (property, kind), times, every_ms, query).await
            }
            None if query.agg.is_some() => {
                Err(Problem::invalid("agg needs every, such as every=1h"))
            }
            None => {
                let from_ms = times.start.max(self.kept_from_ms(&device.product.model, None));
                self.raw(device.id(), property, from_ms..times.end, query).await
            }
        }
    }

    /// For work that would go wrong on history that lacks a record. `done` says what cannot be done to it yet.
    pub(crate) async fn await_history(&self, position: u64, done: &str) -> Result<()> {
        if self.feed.history.reaches(position, HISTORY_PATIENCE).await {
            return Ok(());
        }
        let cause =
            self.health.found().why_history_waits().unwrap_or_else(|| "it is catching up".into());
        Err(Problem::unavailable(format!("history cannot be {done} yet: {cause}")))
    }

    /// Gives up a slow read once InfluxDB is known to be down, which is long before it would time out.
    pub(crate) async fn read_history<T>(
        &self,
        read: impl Future<Output = muster_store::Result<T>>,
    ) -> Result<T> {
        let mut read = std::pin::pin!(read);
        loop {
            if let Ok(outcome) = tokio::time::timeout(SLOW_READ, &mut read).await {
                return Ok(outcome?);
            }
            if let Some(fault) = self.health.found().influx_fault {
                return Err(Problem::unavailable(fault));
            }
        }
    }

    /// A property that has left the model can still be read.
    fn stored_as<'a>(
        &self,
        device: &'a Known,
        spelling: &'a str,
    ) -> Result<(&'a str, PropertyType)> {
        let former = || {
            let held = self
                .shadows
                .with_readings(|readings| readings.get(device.id(), spelling).cloned())?;
            Some((spelling, PropertyType::ALL.into_iter().find(|kind| kind.stores(&held))?))
        };
        let modelled = device
            .product
            .property(spelling)
            .map(|(name, property)| (name.as_str(), property.kind));
        modelled.or_else(former).ok_or_else(|| Problem::not_found("property", spelling))
    }

    async fn raw(
        &self,
        device: DeviceId,
        property: &str,
        times: Range<i64>,
        query: &HistoryQuery,
    ) -> Result<HistoryPage> {
        let resumed = query
            .position()?
            .map(|[time_ms, tiebreak]| (time_ms, u32::try_from(tiebreak).unwrap_or(0)));
        let from = resumed.unwrap_or_default().max((times.start, 0));
        let span = Span { device, property: Some(property), from, to_ms: times.end };
        let (records, next) = self.read_history(self.history.read(span, query.limit()?)).await?;
        Ok(HistoryPage {
            points: records
                .iter()
                .filter_map(|record| Some((record.time_ms, record.value(property)?.to_json())))
                .collect(),
            next: next.map(|(time_ms, tiebreak)| format!("{time_ms}_{tiebreak}")),
        })
    }

    async fn aggregated(
        &self,
        device: &Known,
        (property, kind): (&str, PropertyType),
        times: Range<i64>,
        every_ms: i64,
        query: &HistoryQuery,
    ) -> Result<HistoryPage> {
        let aggregate = query.agg.unwrap_or_default();
        let is_text = !kind.is_number() && kind != PropertyType::Bool;
        if is_text && !matches!(aggregate, Aggregate::Count | Aggregate::Last) {
            return Err(Problem::invalid(format!(
                "\"{property}\" is not a number: use agg=count or agg=last"
            )));
        }
        let (now_ms, zone) =
            (self.clock.now_ms(), query.tz.as_deref().map_or(Ok(TimeZone::UTC), named_zone)?);
        let windows = Windows { every_ms, zone };
        let [wanted, coarsest] =
            windows.levels(now_ms).map(|level| level.filter(|_| kind.is_rolled_up()));
        let [resumed_ms] = query.position()?.unwrap_or([i64::MIN]);
        let start_ms =
            resumed_ms.max(times.start).max(self.kept_from_ms(&device.product.model, coarsest));
        let mut aggregator = Aggregator::new(aggregate, &windows, query.limit()?);
        if aggregate == Aggregate::Twa
            && let Some(value) = self.value_before(device, property, start_ms.min(now_ms)).await?
        {
            aggregator.hold_from(start_ms, &value);
        }
        let fits = &|summary: &Summary| summary.last_ms < windows.around(summary.first_ms).end;
        let visit = &mut |summary| aggregator.add(summary);
        let walk = Walk { platform: self, device, property, fits, visit };
        walk.run(start_ms..times.end, wanted, coarsest).await?;
        Ok(aggregator.finish(times.end.min(now_ms)))
    }

    pub(super) async fn value_before(
        &self,
        device: &Known,
        property: &str,
        time_ms: i64,
    ) -> Result<Option<Value>> {
        let raw = self.kept_from_ms(&device.product.model, None)..time_ms;
        let until_ms = raw.start.min(time_ms);
        if let Some(record) =
            self.read_history(self.history.last_in(device.id(), property, raw)).await?
        {
            return Ok(record.value(property).cloned());
        }
        let mut last = None;
        let visit = &mut |summary: Summary| {
            last = Some(summary.last);
            true
        };
        let walk = Walk { platform: self, device, property, fits: &|_| true, visit };
        walk.run(0..until_ms, Some(Level::Day), Some(Level::Day)).await?;
        Ok(last)
    }
}

pub fn named_zone(name: &str) -> Result<TimeZone> {
    let unknown = |_| {
        Problem::invalid(format!(
            "the time zone {} is not an IANA name such as Europe/Berlin",
            excerpt(name)
        ))
    };
    TimeZone::get(name.trim()).map_err(unknown)
}
