//! Sends points, and finds the ones that InfluxDB will not take.

use std::collections::BTreeSet;

use muster_model::{TenantId, limits, rollup::Level, system::Retried, time::DAY_MS};

use super::{InfluxHistory, client::Written, line};
use crate::{
    Error, Result,
    set_aside::{self, Point},
    unrolled::{self, Mark},
};

/// Below the smallest default limit, which is 10 MiB on 3.
const REQUEST_BYTES: usize = 4 << 20;
const REQUEST_LINES: usize = 20_000;

/// How 1.x and 2.x say that a database of someone else's making keeps less than Muster does.
pub(super) const TOO_OLD: &str = "retention policy";

type Refused<'a> = Vec<(&'a Point, String)>;

impl InfluxHistory {
    /// Afterwards each point is in InfluxDB, set aside, or past retention.
    pub(super) async fn store(&self, points: &[Point], now_ms: i64) -> Result<()> {
        let oldest_ns =
            line::time_ns((now_ms - i64::from(self.client.retention_days()) * DAY_MS, 0));
        let refused = self.send(points.iter().filter(|point| point.time_ns >= oldest_ns)).await?;
        let Some((_, reason)) = refused.first() else { return Ok(()) };
        if set_aside::count(&self.db).await? >= limits::POINTS_SET_ASIDE {
            return Err(Error::service(format!(
                "{} points are set aside, which is the most, so history waits until they are tried again or discarded. InfluxDB says: {reason}",
                limits::POINTS_SET_ASIDE
            )));
        }
        tracing::warn!(
            points = refused.len(),
            reason,
            "InfluxDB refused points, which are set aside"
        );
        set_aside::insert(&self.db, &refused, now_ms).await
    }

    pub async fn retry_set_aside(&self, tenant: TenantId, now_ms: i64) -> Result<Retried> {
        let (mut retried, mut last) = (Retried::default(), 0);
        while let waiting @ [.., (newest, _)] =
            &set_aside::next_points(&self.db, tenant, last).await?[..]
        {
            let refused = self.send(waiting.iter().map(|(_, point)| point)).await?;
            let is_stored =
                |point: &Point| !refused.iter().any(|(other, _)| std::ptr::eq(*other, point));
            let stored: Vec<i64> =
                waiting.iter().filter(|(_, point)| is_stored(point)).map(|(id, _)| *id).collect();
            let marks = waiting.iter().map(|(_, point)| Mark {
                device_id: point.device,
                hour_ms: Level::Hour.around(point.time_ns / 1_000_000).start,
                stamp: now_ms.unsigned_abs(),
            });
            unrolled::mark(&self.db, &Vec::from_iter(BTreeSet::from_iter(marks))).await?;
            retried.stored += stored.len() as u64;
            retried.refused += refused.len() as u64;
            set_aside::delete(&self.db, stored.into_iter()).await?;
            set_aside::insert(&self.db, &refused, now_ms).await?;
            last = *newest;
        }
        Ok(retried)
    }

    /// Versions differ in whether they keep the rest of a request that has a bad line, and none
    /// says reliably which line it was. So a refused request is halved until the line stands alone.
    async fn send<'a>(&self, points: impl Iterator<Item = &'a Point>) -> Result<Refused<'a>> {
        let (mut requests, mut refused) = (into_requests(points), Vec::new());
        requests.reverse();
        while let Some(mut request) = requests.pop() {
            let reason =
                match self.client.write(request.iter().map(|point| point.line.as_str())).await? {
                    Written::Whole => continue,
                    Written::TooLarge => "the point is larger than InfluxDB takes".into(),
                    Written::Refused(reason) => reason,
                };
            // Halving would take two requests for each point of a busy field that has another type.
            let clashing: Vec<_> =
                request.extract_if(.., |point| has_clashing_field(&point.line, &reason)).collect();
            if !clashing.is_empty() {
                refused.extend(clashing.into_iter().map(|point| (point, reason.clone())));
                requests.extend(Some(request).filter(|rest| !rest.is_empty()));
            } else if let [point] = request[..] {
                if reason.contains(TOO_OLD) {
                    let older = requests.iter_mut().flat_map(|rest| {
                        rest.extract_if(.., |other| other.time_ns <= point.time_ns)
                    });
                    refused.extend(older.map(|other| (other, reason.clone())));
                    requests.retain(|rest| !rest.is_empty());
                }
                refused.push((point, reason));
            } else if reason.contains(TOO_OLD) {
                // The newer half goes first, so that the first point to stand alone speaks for all before it.
                request.sort_by_key(|point| point.time_ns);
                let newer_half = request.split_off(request.len() / 2);
                requests.extend([request, newer_half]);
            } else {
                let second_half = request.split_off(request.len() / 2);
                requests.extend([second_half, request]);
            }
        }
        Ok(refused)
    }
}

fn into_requests<'a>(points: impl Iterator<Item = &'a Point>) -> Vec<Vec<&'a Point>> {
    let (mut requests, mut bytes) = (Vec::<Vec<&Point>>::new(), 0);
    for point in points {
        bytes += point.line.len();
        match requests.last_mut() {
            Some(last) if last.len() < REQUEST_LINES && bytes <= REQUEST_BYTES => last.push(point),
            _ => {
                requests.push(vec![point]);
                bytes = point.line.len();
            }
        }
    }
    requests
}

/// Reads the reason that 1.x and 2.x give when another writer has given a field another type.
fn has_clashing_field(line: &str, reason: &str) -> bool {
    let clashes = || {
        let (field, rest) = reason
            .split_once("field type conflict: input field \"")?
            .1
            .split_once("\" on measurement \"")?;
        let fields =
            line.strip_prefix(rest.split_once('"')?.0)?.strip_prefix(',')?.split_once(' ')?.1;
        // A line with text is left to halving, because the text may look like a field.
        let before_text = fields.split('"').next()?;
        Some(
            before_text
                .split(',')
                .any(|pair| pair.split_once('=').is_some_and(|(name, _)| name == field)),
        )
    };
    clashes().unwrap_or(false)
}
