//! A device's raw history as CSV, a page at a time, so that its length costs no memory.

use std::{borrow::Cow, sync::Arc};

use futures_util::{Stream, StreamExt, stream};
use jiff::{Timestamp, tz::TimeZone};
use muster_model::{
    DeviceAddress, DeviceId, Value, history::ExportQuery, record::Record, spreadsheet::guarded,
};
use muster_store::history::Span;

use super::named_zone;
use crate::{Actor, Platform, Result, table};

/// Cells, because a record may have hundreds.
const PAGE_CELLS: usize = 30_000;

struct Export {
    platform: Arc<Platform>,
    device: DeviceId,
    properties: Vec<String>,
    zone: TimeZone,
    to_ms: i64,
}

impl Platform {
    /// The first page is read at once, so that an outage is an error and no empty file.
    pub async fn export_history(
        self: &Arc<Self>,
        actor: &Actor,
        address: &DeviceAddress,
        query: &ExportQuery,
    ) -> Result<impl Stream<Item = Result<String>> + use<>> {
        let device = self.find_device(actor, address).await?;
        let (times, zone) =
            (query.times()?, query.tz.as_deref().map_or(Ok(TimeZone::UTC), named_zone)?);
        self.feed.catch_up(&self.feed.history).await;
        self.feed.catch_up(&self.feed.shadow).await;
        let modelled = &device.product.model.properties;
        let shadow = self.shadows.get(device.id());
        let former = shadow.reported.keys().filter(|name| !modelled.contains_key(*name));
        let properties: Vec<String> = modelled.keys().chain(former).cloned().collect();
        let header = table::write([["time".into()]
            .into_iter()
            .chain(properties.iter().map(|name| guarded(name).into_owned()))])?;
        // With no end given, a device that keeps reporting must not keep the export going.
        let to_ms = times.end.min(self.clock.now_ms() + muster_model::limits::CLOCK_LEAD_MS);
        let export =
            Export { platform: self.clone(), device: device.id(), properties, zone, to_ms };
        let (first, next) = export
            .page((times.start.max(self.kept_from_ms(&device.product.model, None)), 0))
            .await?;
        let rest = stream::try_unfold((export, next), async |(export, from)| {
            let Some(from) = from else { return Ok(None) };
            let (page, next) = export.page(from).await?;
            Ok(Some((page, (export, next))))
        });
        Ok(stream::iter([Ok([table::BYTE_ORDER_MARK, &header, &first].concat())]).chain(rest))
    }
}

impl Export {
    async fn page(&self, from: (i64, u32)) -> Result<(String, Option<(i64, u32)>)> {
        let span = Span { device: self.device, property: None, from, to_ms: self.to_ms };
        let read = self.platform.history.read(span, PAGE_CELLS.div_ceil(self.properties.len() + 4));
        let (records, next) = self.platform.read_history(read).await?;
        let rows = records
            .iter()
            .filter(|record| !record.values.is_empty())
            .map(|record| self.row(record));
        Ok((table::write(rows)?, next))
    }

    fn row(&self, record: &Record) -> Vec<String> {
        let time = Timestamp::from_millisecond(record.time_ms).unwrap_or_default();
        let cell = |name: &String| {
            let place = record.values.binary_search_by(|(held, _)| held.cmp(name));
            place.map_or(Cow::from(""), |place| match &record.values[place].1 {
                Value::Text(text) => guarded(text),
                Value::Json(json) if json.parse::<f64>().is_ok() => json.into(),
                Value::Json(json) => guarded(json),
                number => number.to_json().to_string().into(),
            })
        };
        let time = format!("{:.3}", time.display_with_offset(self.zone.to_offset(time)));
        [time]
            .into_iter()
            .chain(self.properties.iter().map(|name| cell(name).into_owned()))
            .collect()
    }
}
