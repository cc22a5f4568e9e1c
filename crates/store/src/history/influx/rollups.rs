//! Rollups, in a database of their own: a measurement per product and level, a series per device and property.

use std::{fmt::Write, ops::Range, sync::atomic::Ordering};

use muster_model::{
    DeviceAddress, DeviceId, Json, Value,
    rollup::{Level, Summary},
};
use reqwest::Method;

use super::{InfluxHistory, client::Written, line};
use crate::{Db, Error, Result, history::Rollup, journal};

/// Holds a time and no position. On 3 it spares a query for every two days before the first rollup.
const FIRST: &str = "influx-first-rollup";
const REQUEST_LINES: usize = 5_000;

fn measurement(product_key: &str, level: Level) -> String {
    format!("{}_{}", line::measurement(product_key), ["1m", "1h", "1d"][level as usize])
}

pub(super) async fn first_ms(db: &Db) -> Result<i64> {
    Ok(journal::cursor(db, FIRST).await?.map_or(i64::MAX, u64::cast_signed))
}

impl InfluxHistory {
    pub(super) fn has_rollups(&self) -> bool {
        self.first_rollup_ms.load(Ordering::Acquire) < i64::MAX
    }
    pub(in crate::history) async fn rollups(
        &self,
        device: DeviceId,
        property: Option<&str>,
        level: Level,
        starts: Range<i64>,
    ) -> Result<Vec<Rollup>> {
        let Some(row) = crate::devices::by_id(&self.db, device).await? else { return Ok(vec![]) };
        // So that no name reaches a query that was not checked.
        let is_name = |name| muster_model::thing::check_property_name(name).is_ok();
        let starts = starts.start.max(self.first_rollup_ms.load(Ordering::Acquire))..starts.end;
        if starts.is_empty() || !property.is_none_or(is_name) {
            return Ok(Vec::new());
        }
        let only = property.map(|name| format!(" AND \"property\" = '{name}'")).unwrap_or_default();
        let (mut found, times) = (Vec::new(), [starts.start, starts.end].map(|ms| (ms, 0)));
        for mut window in
            self.windows(&self.rollups, line::time_ns(times[0])..line::time_ns(times[1]))
        {
            while !window.is_empty() {
                let statement = format!(
                    "SELECT * FROM \"{}\" WHERE \"internalId\" = '{}'{only} AND time >= {} AND time < {}",
                    measurement(&row.product_key, level),
                    self.internal_id(device),
                    window.start,
                    window.end
                );
                let series = self.rollups.query(Method::GET, &statement).await?;
                let mut page: Vec<Rollup> = (series.values.iter())
                    .map(|cells| decode(device, level, &series.columns, cells))
                    .collect::<Option<_>>()
                    .ok_or_else(|| Error::service("InfluxDB gave a rollup that lacks a field"))?;
                // A server with a row limit may have cut the last window's properties short.
                let resume_ms = page.last().filter(|_| series.partial).map(Rollup::start_ms);
                page.retain(|rollup| Some(rollup.start_ms()) != resume_ms);
                if page.is_empty() && series.partial {
                    return Err(Error::service("InfluxDB's max-row-limit is too low for rollups"));
                }
                found.append(&mut page);
                window.start = resume_ms.map_or(window.end, |time_ms| line::time_ns((time_ms, 0)));
            }
        }
        Ok(found)
    }

    pub(in crate::history) async fn save_rollups(&self, rollups: &[Rollup]) -> Result<()> {
        let saved = self.write_rollups(rollups).await;
        self.state.lock().rollups_set_up &= saved.is_ok();
        saved
    }

    async fn write_rollups(&self, rollups: &[Rollup]) -> Result<()> {
        // Marked first, so that a change of retention during the set-up is not overlooked.
        while !rollups.is_empty() && !std::mem::replace(&mut self.state.lock().rollups_set_up, true)
        {
            self.rollups.set_up().await?;
        }
        let first_ms = rollups.iter().map(Rollup::start_ms).min().unwrap_or(i64::MAX);
        if first_ms < self.first_rollup_ms.load(Ordering::Acquire) {
            journal::save_cursor(&self.db, FIRST, first_ms.unsigned_abs()).await?;
            self.first_rollup_ms.store(first_ms, Ordering::Release);
        }
        for step in rollups.chunks(REQUEST_LINES) {
            let mut lines = Vec::with_capacity(step.len());
            for rollup in step {
                if let Some(address) = self.names.of(rollup.device).await? {
                    lines.extend(encode(&address, &self.internal_id(rollup.device), rollup));
                }
            }
            match self.rollups.write(lines.iter().map(String::as_str)).await? {
                Written::Whole => {}
                Written::TooLarge => {
                    return Err(Error::service("InfluxDB finds rollups too large"));
                }
                // The rest of the request has been stored.
                Written::Refused(reason) if reason.contains(super::write::TOO_OLD) => {
                    tracing::warn!(
                        reason,
                        "InfluxDB's database for rollups keeps less than Muster"
                    );
                }
                Written::Refused(reason) => {
                    return Err(Error::service(format!("InfluxDB refuses rollups: {reason}")));
                }
            }
        }
        Ok(())
    }

    /// The database keeps every level for as long as days. Where deleting is not possible, the rest stays unseen.
    pub async fn prune_rollups(
        &self,
        product_key: &str,
        level: Level,
        before_ms: i64,
    ) -> Result<()> {
        if self.has_rollups() && self.state.lock().windows_end_ms.is_none() {
            let (from, before_ns) =
                (measurement(product_key, level), line::time_ns((before_ms, 0)));
            let ours = format!("\"internalId\" =~ /-{}$/", self.installation);
            let statement = format!("DELETE FROM \"{from}\" WHERE {ours} AND time < {before_ns}");
            if let Err(reason) = self.rollups.try_query(Method::POST, &statement).await? {
                tracing::debug!(reason, "expired rollups stay in InfluxDB");
            }
        }
        Ok(())
    }
}

/// Every value is there as a float, for other readers. One that is no float is also there exactly.
fn encode(address: &DeviceAddress, internal_id: &str, rollup: &Rollup) -> Option<String> {
    let (Rollup { property, level, summary, .. }, key) = (rollup, address.product_key());
    let Summary { first_ms, last_ms, count, min, max, last, sum, whole_sum, area } = summary;
    let mut line = format!(
        "{},deviceId={},internalId={internal_id},productKey={key},property={property} count={count}i,firstMs={first_ms}i,lastMs={last_ms}i",
        measurement(key, *level),
        address.name()
    );
    if let Some(last) = last.as_number() {
        let [min, max] = [min, max].map(|value| value.as_number().unwrap_or(last));
        // InfluxDB takes only finite numbers.
        let finite =
            |total: &f64| if total.is_nan() { f64::MAX } else { total.clamp(f64::MIN, f64::MAX) };
        let [sum, area] = [sum, area].map(finite);
        let mean = summary.mean();
        write!(line, ",mean={mean},min={min},max={max},last={last},sum={sum},area={area}").ok()?;
    }
    if !matches!(last, Value::Float(_)) {
        let exact = serde_json::to_string(&(min, max, last, whole_sum)).ok()?;
        write!(line, ",exact=\"{}\"", line::escape(&exact)).ok()?;
    }
    write!(line, " {}", line::time_ns((rollup.start_ms(), 0))).ok()?;
    Some(line)
}

fn decode(device: DeviceId, level: Level, columns: &[String], cells: &[Json]) -> Option<Rollup> {
    let cell = |name: &str| cells.get(columns.iter().position(|column| column == name)?);
    let float = |name| cell(name)?.as_f64();
    let (min, max, last, whole_sum) = match cell("exact").and_then(line::read_text) {
        Some(exact) => serde_json::from_str(&exact).ok()?,
        None => {
            let [min, max, last] = [float("min")?, float("max")?, float("last")?].map(Value::Float);
            (min, max, last, 0)
        }
    };
    let summary = Summary {
        first_ms: cell("firstMs")?.as_i64()?,
        last_ms: cell("lastMs")?.as_i64()?,
        count: cell("count")?.as_u64()?,
        min,
        max,
        last,
        sum: float("sum").unwrap_or(0.0),
        whole_sum,
        area: float("area").unwrap_or(0.0),
    };
    Some(Rollup { device, property: cell("property")?.as_str()?.into(), level, summary })
}
