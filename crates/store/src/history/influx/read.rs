use std::ops::Range;

use muster_model::{
    DeviceId, Json,
    record::{Identity, Record, TIEBREAKS},
    time::DAY_MS,
};
use reqwest::Method;

use super::{Client, InfluxHistory, fields::Field, line};
use crate::{
    Error, Result,
    history::{PAGE_TEXT_BYTES, Span, text_bytes},
};

/// InfluxDB cannot be asked for a number of bytes, and a text may be 64 KiB.
const TEXT_ROWS_AT_FIRST: usize = 256;

const WINDOW_MS: usize = 2 * DAY_MS as usize;

/// The columns to ask one device's series for.
struct Selection {
    device: DeviceId,
    product_key: String,
    /// Sorted by property.
    fields: Vec<(String, Field)>,
    is_whole: bool,
}

impl InfluxHistory {
    pub(in crate::history) async fn read(
        &self,
        span: Span<'_>,
        limit: usize,
    ) -> Result<(Vec<Record>, Option<(i64, u32)>)> {
        let Some(selection) = self.selection(span.device, span.property).await? else {
            return Ok((Vec::new(), None));
        };
        let has_text = selection
            .fields
            .iter()
            .any(|(_, field)| matches!(field.kind.as_str(), "text" | "json"));
        let (mut records, mut bytes, mut from) = (Vec::new(), 0, span.from);
        let mut step = if has_text { TEXT_ROWS_AT_FIRST } else { limit };
        loop {
            let wanted = step.min(limit - records.len());
            let times = line::time_ns(from)..line::time_ns((span.to_ms, 0));
            let (mut found, is_cut) = self.select(&selection, times, "ASC", wanted + 1).await?;
            let next = found.pop_if(|_| is_cut).map(|record| record.key());
            bytes += found.iter().map(text_bytes).sum::<usize>();
            records.append(&mut found);
            match next {
                Some(next) if next > from && records.len() < limit && bytes < PAGE_TEXT_BYTES => {
                    from = next
                }
                _ => return Ok((records, next)),
            }
            step = (PAGE_TEXT_BYTES * records.len() / bytes.max(1))
                .clamp(TEXT_ROWS_AT_FIRST, 16 * TEXT_ROWS_AT_FIRST);
        }
    }

    pub(in crate::history) async fn last_in(
        &self,
        device: DeviceId,
        property: &str,
        times: Range<i64>,
    ) -> Result<Option<Record>> {
        let Some(selection) = self.selection(device, Some(property)).await? else {
            return Ok(None);
        };
        let times = line::time_ns((times.start, 0))..line::time_ns((times.end, 0));
        Ok(self.select(&selection, times, "DESC", 1).await?.0.pop())
    }

    /// `None` if nothing of the kind was ever written. So no name reaches a query that was not checked.
    async fn selection(
        &self,
        device: DeviceId,
        property: Option<&str>,
    ) -> Result<Option<Selection>> {
        let Some(row) = crate::devices::by_id(&self.db, device).await? else { return Ok(None) };
        let known = self.fields.of(&row.product_key);
        let wanted =
            known.iter().filter(|(name, _)| property.is_none_or(|property| property == *name));
        let mut fields: Vec<_> = wanted
            .flat_map(|(name, fields)| fields.iter().map(|field| (name.clone(), field.clone())))
            .collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let is_whole = property.is_none();
        if !is_whole && fields.is_empty() {
            // A property's first point may be waiting for InfluxDB to come back.
            return self.client.ping().await.map(|_| None);
        }
        Ok(Some(Selection { device, product_key: row.product_key, fields, is_whole }))
    }

    /// Also says whether the answer ends at a limit: this one, or the server's own.
    async fn select(
        &self,
        selection: &Selection,
        times: Range<i64>,
        order: &str,
        limit: usize,
    ) -> Result<(Vec<Record>, bool)> {
        let (mut windows, mut records) = (self.windows(&self.client, times), Vec::new());
        if order == "DESC" {
            windows.reverse();
        }
        for window in windows {
            let (found, is_cut) =
                self.select_in(selection, window, order, limit - records.len()).await?;
            records.extend(found);
            if is_cut {
                return Ok((records, true));
            }
        }
        Ok((records, false))
    }

    /// The parts of `times` that one query can cover. Only the first and last reach outside retention.
    pub(super) fn windows(&self, client: &Client, times: Range<i64>) -> Vec<Range<i64>> {
        let Some(end_ms) = self.state.lock().windows_end_ms else { return vec![times] };
        let kept_ms = end_ms - i64::from(client.retention_days()) * DAY_MS..end_ms;
        let cuts = (kept_ms.start.max(0)..kept_ms.end)
            .step_by(WINDOW_MS)
            .map(|cut_ms| line::time_ns((cut_ms, 0)));
        let edges: Vec<i64> = [times.start]
            .into_iter()
            .chain(cuts.filter(|cut| times.contains(cut)))
            .chain([times.end])
            .collect();
        edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    async fn select_in(
        &self,
        selection: &Selection,
        times: Range<i64>,
        order: &str,
        limit: usize,
    ) -> Result<(Vec<Record>, bool)> {
        if times.is_empty() {
            return Ok((Vec::new(), false));
        }
        let columns = match selection.is_whole {
            true => "*::field".into(),
            false => selection
                .fields
                .iter()
                .map(|(_, field)| format!("\"{}\"", field.name))
                .collect::<Vec<_>>()
                .join(","),
        };
        let statement = format!(
            "SELECT {columns} FROM \"{}\" WHERE \"internalId\" = '{}' AND time >= {} AND time < {} ORDER BY time {order} LIMIT {limit}",
            line::measurement(&selection.product_key),
            self.internal_id(selection.device),
            times.start,
            times.end
        );
        let series = self.client.query(Method::GET, &statement).await?;
        let place = |name: &str| series.columns.iter().position(|column| column == name);
        let places: Vec<_> = selection.fields.iter().map(|(_, field)| place(&field.name)).collect();
        let [time, generation, seq, bad_clock] =
            ["time", line::GENERATION, line::SEQ, line::BAD_CLOCK].map(place);
        let record = |row: &Vec<Json>| {
            let cell = |place: Option<usize>| {
                place.and_then(|place| row.get(place)).unwrap_or(&Json::Null)
            };
            let time_ns = cell(time)
                .as_i64()
                .ok_or_else(|| Error::service("InfluxDB gave a row with no time"))?;
            let values =
                selection.fields.iter().zip(&places).filter_map(|((property, field), place)| {
                    Some((property.clone(), line::read_value(&field.kind, cell(*place))?))
                });
            Ok(Record {
                time_ms: time_ns.div_euclid(TIEBREAKS.into()),
                tiebreak: time_ns.rem_euclid(TIEBREAKS.into()) as u32,
                bad_clock: cell(bad_clock) == true,
                identity: line::read_text(cell(generation))
                    .zip(cell(seq).as_u64())
                    .map(|(generation, seq)| Identity { generation, seq }),
                values: values.collect(),
            })
        };
        let records: Vec<Record> = series.values.iter().map(record).collect::<Result<_>>()?;
        let is_cut = series.partial || records.len() >= limit;
        Ok((records, is_cut))
    }
}
