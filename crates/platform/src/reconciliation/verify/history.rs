//! Reads one device's history, and ticks off the ledger's seqs and the register's rows.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use muster_model::{
    DeviceAddress, Problem, RangeSet,
    reconciliation::{Finding, FindingKind, Report, SLOT_MS, StreamReport, Verification},
    record::Record,
};
use muster_store::{gateways::streams, history::Span};

use super::{
    Findings,
    content::{
        CLOCK_SLACK_MS, Difference, compare_time, compare_values, has_values_of, is_refused_whole,
    },
    off_thread,
    resolve::{Listing, Target},
};
use crate::{Platform, Result, reconciliation::register::Row, registry::Known};

const SCAN_STEP: usize = 20_000;
/// How many rows near a record's time are tried for it. A minute at 20 a second fits.
const NEAR_ROWS: usize = 1_500;
/// Tries that may fail for one device, which bounds the time that a register of the wrong data takes.
const MISSES: usize = 50_000_000;

pub type Checks = BTreeMap<DeviceAddress, DeviceCheck>;

pub struct DeviceCheck {
    pub device: Known,
    pub streams: BTreeMap<String, StreamCheck>,
    /// By the row's place in the register.
    pub found: HashMap<usize, Found>,
    /// The places of rows with no identity that have no record yet, by their time and the order in which they were taken.
    unmatched: BTreeMap<(i64, usize), usize>,
    misses: usize,
    coarsest_ms: i64,
}

pub struct StreamCheck {
    pub report: StreamReport,
    /// Seqs, with the places of the rows that name them.
    pub rows: BTreeSet<(u64, usize)>,
    seen: RangeSet,
    seen_again: RangeSet,
    /// Sent in the period with a time so old that history may have let them go.
    expired: RangeSet,
}

/// A row's record.
pub struct Found {
    pub key: (i64, u32),
    pub difference: Option<Box<Difference>>,
}

impl Platform {
    pub(super) async fn checks_of(&self, report: &Report) -> Result<Checks> {
        let mut checks = BTreeMap::new();
        for stream in &report.streams {
            let Some(device) = self.registry.by_address(&stream.device).await? else { continue };
            let check =
                checks.entry(stream.device.clone()).or_insert_with(|| DeviceCheck::new(device));
            let [seen, seen_again, expired] = Default::default();
            let (report, rows) = (stream.clone(), BTreeSet::new());
            check.streams.insert(
                stream.generation.clone(),
                StreamCheck { report, rows, seen, seen_again, expired },
            );
        }
        Ok(checks)
    }

    pub(super) async fn check_history(
        &self,
        mut check: DeviceCheck,
        mut times: Range<i64>,
        listing: Option<Arc<Listing>>,
    ) -> Result<DeviceCheck> {
        let device = check.device.id();
        let kept_from_ms = self.kept_from_ms(&check.device.product.model, None);
        // After a step of the clock, a seq of the period can have a time outside it.
        for (generation, stream) in &mut check.streams {
            let committed = &stream.report.committed;
            let Some((first, last)) = committed.lowest().zip(committed.highest()) else { continue };
            for (slot_ms, seqs) in
                streams::slots_of(&self.db, &(device, generation.clone()), first..=last).await?
            {
                times = times.start.min(slot_ms)..times.end.max(slot_ms + SLOT_MS);
                if slot_ms < kept_from_ms {
                    stream.expired.insert(seqs);
                }
            }
        }
        let mut next = Some((times.start, 0));
        while let Some(from) = next {
            let (span, listing) =
                (Span { device, property: None, from, to_ms: times.end }, listing.clone());
            let records;
            (records, next) = self.read_history(self.history.read(span, SCAN_STEP)).await?;
            let tick_off = move || {
                records.iter().for_each(|record| check.take(record, listing.as_deref()));
                check
            };
            check = off_thread(tick_off).await?;
            if check.misses >= MISSES {
                let name = &check.device.row.name;
                return Err(Problem::invalid(format!(
                    "too few of the register's rows for {name} have the values that history has at their time: check its columns and time zone, or give seqs"
                )));
            }
        }
        Ok(check)
    }
}

impl DeviceCheck {
    pub fn new(device: Known) -> Self {
        Self {
            device,
            streams: BTreeMap::new(),
            found: HashMap::new(),
            unmatched: BTreeMap::new(),
            misses: 0,
            coarsest_ms: 1,
        }
    }

    pub fn expect(&mut self, place: usize, row: &Row, target: &Target, newest_first: bool) {
        let stream =
            target.generation.as_ref().and_then(|generation| self.streams.get_mut(generation));
        match (row.seq, stream, row.time) {
            (Some(seq), Some(stream), _) => drop(stream.rows.insert((seq, place))),
            (None, _, Some(time)) if !is_refused_whole(row, target, &self.device) => {
                self.unmatched.insert(
                    (time.ms, if newest_first { usize::MAX - place } else { place }),
                    place,
                );
                self.coarsest_ms = self.coarsest_ms.max(time.precision_ms);
            }
            _ => {}
        }
    }

    fn take(&mut self, record: &Record, listing: Option<&Listing>) {
        let mut places = Vec::new();
        if let Some(identity) = &record.identity
            && let (seq, Some(stream)) = (identity.seq, self.streams.get_mut(&identity.generation))
            && stream.report.committed.contains(seq)
        {
            if stream.seen.contains(seq) {
                return stream.seen_again.insert(seq..=seq);
            }
            stream.seen.insert(seq..=seq);
            places.extend(stream.rows.range((seq, 0)..(seq + 1, 0)).map(|(_, place)| *place));
        }
        let Some(listing) = listing else { return };
        if places.is_empty() {
            return self.match_by_time(record, listing);
        }
        for place in places {
            let row = &listing.register.rows[place];
            let values =
                || compare_values(row, &listing.targets[row.subject], &self.device, record);
            let difference = compare_time(row, record).or_else(values).map(Box::new);
            self.found.insert(place, Found { key: record.key(), difference });
        }
    }

    /// Gives the record to the first row at its time, or else near it, that has its values: one for each property listed.
    fn match_by_time(&mut self, record: &Record, listing: &Listing) {
        let (time_ms, slack_ms) = (record.time_ms, self.coarsest_ms.max(CLOCK_SLACK_MS));
        let at = self.unmatched.range((time_ms - self.coarsest_ms + 1, 0)..(time_ms + 1, 0));
        let near = self.unmatched.range((time_ms - slack_ms, 0)..(time_ms + slack_ms, 0));
        let mut taken = BTreeMap::new();
        for (key, place) in
            at.take(NEAR_ROWS).chain(near.take(NEAR_ROWS)).take(MISSES.saturating_sub(self.misses))
        {
            let row = &listing.register.rows[*place];
            let (property, target) =
                (&listing.register.subjects[row.subject].property, &listing.targets[row.subject]);
            if taken.contains_key(property) || !has_values_of(row, target, &self.device, record) {
                self.misses += 1;
                continue;
            }
            taken.insert(
                property,
                (*key, *place, compare_values(row, target, &self.device, record)),
            );
            if property.is_empty() || taken.len() >= record.values.len() {
                break;
            }
        }
        for (key, place, difference) in taken.into_values() {
            self.unmatched.remove(&key);
            self.found
                .insert(place, Found { key: record.key(), difference: difference.map(Box::new) });
        }
    }

    pub(super) fn sum_up(
        &self,
        device: &DeviceAddress,
        verification: &mut Verification,
        findings: &mut Findings,
    ) {
        for (generation, stream) in &self.streams {
            let mut missing = stream.report.committed.clone();
            missing.subtract(&stream.seen);
            missing.subtract(&stream.expired);
            verification.found_in_history += stream.seen.count();
            verification.missing_from_history += missing.count();
            verification.duplicate_rows += stream.seen_again.count();
            for (kind, seqs, detail) in [
                (
                    FindingKind::MissingFromHistory,
                    missing,
                    "Muster committed and acknowledged these, and history does not hold them",
                ),
                (
                    FindingKind::DuplicateRow,
                    stream.seen_again.clone(),
                    "history holds each of these more than once",
                ),
            ] {
                if !seqs.is_empty() {
                    let generation = Some(generation.clone());
                    findings.add(Finding {
                        kind,
                        device: device.clone(),
                        generation,
                        seqs,
                        line: None,
                        detail: detail.into(),
                    });
                }
            }
        }
    }
}
