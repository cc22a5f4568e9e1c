//! Raw and aggregated history. Aggregates are computed from stored points when they are asked
//! for, so late data and replays can never count twice.

mod aggregate;
mod export;
mod windows;

use std::{ops::Range, time::Duration};

use jiff::tz::TimeZone;
use muster_model::{
    DeviceAddress, DeviceId, Problem, Value, excerpt,
    history::{Aggregate, HistoryPage, HistoryQuery, Spread},
    thing::PropertyType,
};
use muster_store::history::Span;

use self::{aggregate::Aggregator, windows::Windows};
use crate::{Actor, Platform, Result, registry::Known};

/// How many readings are in memory at a time while many are folded into few.
const SCAN_STEP: usize = 20_000;
const SLOW_READ: Duration = Duration::from_secs(1);

impl Platform {
    pub async fn history(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        query: &HistoryQuery,
    ) -> Result<HistoryPage> {
        let device = self.find_device(actor, address).await?;
        let times = query.times()?;
        let times = times.start.max(self.retention_start_ms())..times.end;
        let property = self.stored_name(&device, &query.property)?;
        self.feed.catch_up(&self.feed.history).await;
        match query.every_ms()? {
            Some(every_ms) => self.aggregated(&device, property, times, every_ms, query).await,
            None if query.agg.is_some() => {
                Err(Problem::invalid("agg needs every, such as every=1h"))
            }
            None => self.raw(device.id(), property, times, query).await,
        }
    }

    /// A chart's worth of one property: a spread for each `width_ms` that has readings.
    /// An enum's value counts as its place in the model.
    pub async fn spreads(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        property: &str,
        times: Range<i64>,
        width_ms: i64,
    ) -> Result<Vec<Spread>> {
        let device = self.find_device(actor, address).await?;
        let choices =
            device.product.property(property).map_or(&[][..], |(_, property)| &property.values);
        let number = |value: &Value| match value {
            Value::Text(text) => {
                choices.iter().position(|choice| choice == text).map(|place| place as f64)
            }
            other => other.as_number(),
        };
        let width_ms = width_ms.max(1);
        let (mut spreads, mut in_last) = (Vec::<Spread>::new(), 0.0);
        self.feed.catch_up(&self.feed.history).await;
        self.scan(
            device.id(),
            property,
            times.start.max(self.retention_start_ms())..times.end,
            |time_ms, value| {
                let Some(number) = number(&value) else { return true };
                match spreads
                    .last_mut()
                    .filter(|last| last.time_ms / width_ms == time_ms / width_ms)
                {
                    Some(last) => {
                        in_last += 1.0;
                        let mean = last.mean - last.mean / in_last + number / in_last;
                        *last = Spread {
                            time_ms,
                            min: last.min.min(number),
                            mean,
                            max: last.max.max(number),
                            last: number,
                        };
                    }
                    None => {
                        in_last = 1.0;
                        spreads.push(Spread {
                            time_ms,
                            min: number,
                            mean: number,
                            max: number,
                            last: number,
                        });
                    }
                }
                true
            },
        )
        .await?;
        Ok(spreads)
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
    fn stored_name<'a>(&self, device: &'a Known, spelling: &'a str) -> Result<&'a str> {
        match device.product.property(spelling) {
            Some((name, _)) => Ok(name),
            None if self.shadows.get(device.id()).reported.contains_key(spelling) => Ok(spelling),
            None => Err(Problem::not_found("property", spelling)),
        }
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
        property: &str,
        times: Range<i64>,
        every_ms: i64,
        query: &HistoryQuery,
    ) -> Result<HistoryPage> {
        let aggregate = query.agg.unwrap_or_default();
        let is_text = |kind: PropertyType| !kind.is_number() && kind != PropertyType::Bool;
        if device.product.property(property).is_some_and(|(_, property)| is_text(property.kind))
            && !matches!(aggregate, Aggregate::Count | Aggregate::Last)
        {
            return Err(Problem::invalid(format!(
                "\"{property}\" is not a number: use agg=count or agg=last"
            )));
        }
        let zone = query.tz.as_deref().map_or(Ok(TimeZone::UTC), named_zone)?;
        let start_ms =
            query.position()?.map_or(times.start, |[resumed_ms]| resumed_ms.max(times.start));
        let hold_until_ms = times.end.min(self.clock.now_ms());
        let mut aggregator = Aggregator::new(aggregate, Windows { every_ms, zone }, query.limit()?);
        if aggregate == Aggregate::Twa
            && let Some(before) = self
                .read_history(self.history.last_in(
                    device.id(),
                    property,
                    self.retention_start_ms()..start_ms,
                ))
                .await?
            && let Some(value) = before.value(property)
        {
            aggregator.hold_from(start_ms, value);
        }
        self.scan(device.id(), property, start_ms..times.end, |time_ms, value| {
            aggregator.add(time_ms, value)
        })
        .await?;
        Ok(aggregator.finish(hold_until_ms))
    }

    /// Visits readings in order until `visit` returns false.
    async fn scan(
        &self,
        device: DeviceId,
        property: &str,
        times: Range<i64>,
        mut visit: impl FnMut(i64, Value) -> bool,
    ) -> Result<()> {
        let mut next = Some((times.start, 0));
        while let Some(from) = next {
            let (span, records);
            span = Span { device, property: Some(property), from, to_ms: times.end };
            (records, next) = self.read_history(self.history.read(span, SCAN_STEP)).await?;
            if !records.into_iter().all(|mut record| {
                record.values.pop().is_none_or(|(_, value)| visit(record.time_ms, value))
            }) {
                break;
            }
        }
        Ok(())
    }
}

pub(crate) fn named_zone(name: &str) -> Result<TimeZone> {
    let unknown = |_| {
        Problem::invalid(format!(
            "the time zone {} is not an IANA name such as Europe/Berlin",
            excerpt(name)
        ))
    };
    TimeZone::get(name.trim()).map_err(unknown)
}
