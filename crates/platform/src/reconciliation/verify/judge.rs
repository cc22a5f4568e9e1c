//! Says what became of each row of a register.

use std::collections::{HashMap, HashSet};

use muster_model::{
    ContentHash, Problem, RangeSet,
    reconciliation::{Finding, FindingKind, RegisterCheck, Report},
    time::rfc3339,
};
use muster_store::ledger::{self, HashRun};

use super::{
    Findings,
    content::Difference,
    excuses::Excuses,
    history::{Checks, DeviceCheck},
    resolve::{Listing, Target},
};
use crate::{Platform, Result, reconciliation::register::Row};

enum Fate {
    Matched,
    Declared,
    Queued,
    OutsidePeriod,
    /// The ledger or the check of history has named it already.
    Missing,
    Named(Difference),
}

impl Platform {
    pub(super) async fn judge_rows(
        &self,
        report: &Report,
        listing: &Listing,
        checks: &Checks,
        findings: &mut Findings,
    ) -> Result<RegisterCheck> {
        let rows = &listing.register.rows;
        let mut counts = RegisterCheck {
            rows: rows.len() as u64,
            ignored_columns: listing.ignored_columns.clone(),
            ..Default::default()
        };
        let other_hashes = self.compare_hashes(listing, checks, &mut counts).await?;
        let disordered = disordered(listing, checks);
        let mut excuses = Excuses::default();
        counts.out_of_order = disordered.len() as u64;
        for (place, row) in rows.iter().enumerate() {
            let target = &listing.targets[row.subject];
            let Some(check) = checks.get(&target.device) else { continue };
            if let Some(time_ms) =
                row.time.map(|time| time.ms).or(check.found.get(&place).map(|found| found.key.0))
            {
                let (first_ms, last_ms) = counts.span.unwrap_or((time_ms, time_ms));
                counts.span = Some((first_ms.min(time_ms), last_ms.max(time_ms)));
            }
            let mut name = |(kind, detail): Difference| {
                let generation = target.generation.clone().filter(|_| row.seq.is_some());
                let seqs = row.seq.map(|seq| RangeSet::from(seq..=seq)).unwrap_or_default();
                findings.add(Finding {
                    kind,
                    device: target.device.clone(),
                    generation,
                    seqs,
                    line: Some(row.line),
                    detail,
                });
            };
            let fate =
                match (check.found.get(&place), other_hashes.get(&place).zip(row.hash), row.seq) {
                    (Some(_), Some((stored, listed)), _) => Fate::Named((
                        FindingKind::ContentDiffers,
                        format!("its hash is {listed} in the register and {stored} in the ledger"),
                    )),
                    (Some(found), ..) => found
                        .difference
                        .clone()
                        .map_or(Fate::Matched, |difference| Fate::Named(*difference)),
                    (None, ..)
                        if row
                            .time
                            .is_some_and(|time| !(report.from..report.to).contains(&time.ms)) =>
                    {
                        Fate::OutsidePeriod
                    }
                    (None, _, Some(seq)) => fate_by_identity(seq, target, check, report),
                    (None, _, None) if excuses.take(row, listing, check) => Fate::Declared,
                    (None, _, None) => fate_by_time(row, check, report),
                };
            *match &fate {
                Fate::Matched => &mut counts.matched,
                Fate::Declared => &mut counts.declared,
                Fate::Queued => &mut counts.queued,
                Fate::OutsidePeriod => &mut counts.outside_period,
                Fate::Missing => &mut counts.missing,
                Fate::Named((FindingKind::LostBeforeQueue, _)) => &mut counts.lost_before_queue,
                Fate::Named((FindingKind::UnitDiffers, _)) => &mut counts.unit_differs,
                Fate::Named(_) => &mut counts.content_differs,
            } += 1;
            if let Fate::Named(difference) = fate {
                name(difference);
            }
            if disordered.contains(&place) {
                name((
                    FindingKind::OutOfOrder,
                    "history has it and the row above it the other way round".into(),
                ));
            }
        }
        if counts.outside_period == counts.rows {
            let [from, to] = [report.from, report.to].map(rfc3339);
            return Err(Problem::invalid(format!(
                "no row of the register is in the period, {from} to {to}"
            )));
        }
        Ok(counts)
    }

    /// The ledger's hash for each row that lists another.
    async fn compare_hashes(
        &self,
        listing: &Listing,
        checks: &Checks,
        counts: &mut RegisterCheck,
    ) -> Result<HashMap<usize, ContentHash>> {
        let mut others = HashMap::new();
        for check in checks.values() {
            for (generation, stream) in &check.streams {
                let (key, mut runs) =
                    ((check.device.id(), generation.clone()), Vec::<HashRun>::new());
                let mut read_through = 0;
                for (seq, place) in
                    stream.rows.iter().filter(|(seq, _)| stream.report.committed.contains(*seq))
                {
                    let Some(listed) = listing.register.rows[*place].hash else { continue };
                    if *seq > read_through {
                        runs = ledger::hashes_from(&self.db, &key, *seq).await?;
                        let end =
                            runs.last().map_or(0, |run| run.first_seq + run.hashes.len() as u64);
                        read_through = if end > *seq { end - 1 } else { u64::MAX };
                    }
                    match runs[..runs.partition_point(|run| run.first_seq <= *seq)]
                        .last()
                        .and_then(|run| run.get(*seq))
                    {
                        Some(stored) if stored != listed => drop(others.insert(*place, stored)),
                        Some(_) => {}
                        None => counts.hashes_unchecked += 1,
                    }
                }
            }
        }
        Ok(others)
    }
}

fn never_accepted(detail: String, report: &Report) -> Fate {
    let caveat = match report.silent_since {
        _ if !report.backlog.resets.is_empty() => ", unless in the queue that it lost".into(),
        Some(since_ms) => format!(", unless since it fell silent at {}", rfc3339(since_ms)),
        None => String::new(),
    };
    Fate::Named((FindingKind::LostBeforeQueue, detail + &caveat))
}

fn fate_by_identity(seq: u64, target: &Target, check: &DeviceCheck, report: &Report) -> Fate {
    let stream = target.generation.as_ref().and_then(|generation| check.streams.get(generation));
    match stream.map(|stream| &stream.report).filter(|stream| stream.accepted.contains(seq)) {
        Some(stream) if stream.queued.contains(seq) => Fate::Queued,
        Some(stream) if stream.lost.contains(seq) || stream.rejected.contains(seq) => {
            Fate::Declared
        }
        Some(_) => Fate::Missing,
        None if seq <= target.accepted => Fate::OutsidePeriod,
        None if target.accepted == 0 => {
            never_accepted("the gateway has accepted nothing in this generation".into(), report)
        }
        None => never_accepted(
            format!("the gateway has accepted no seq above {}", target.accepted),
            report,
        ),
    }
}

fn fate_by_time(row: &Row, check: &DeviceCheck, report: &Report) -> Fate {
    match row.time {
        None => {
            Fate::Named((FindingKind::LostBeforeQueue, "the gateway gave it no identity".into()))
        }
        Some(_) if check.streams.values().any(|stream| !stream.report.queued.is_empty()) => {
            Fate::Queued
        }
        Some(time) => {
            let time = rfc3339(time.ms);
            never_accepted(
                format!(
                    "history has no reading with its values at {time}, and no declared loss is left to explain it"
                ),
                report,
            )
        }
    }
}

/// The rows whose record is on the wrong side of the one above it in its stream. A register may list the newest first.
fn disordered(listing: &Listing, checks: &Checks) -> HashSet<usize> {
    let (mut last, mut rising, mut falling) = (HashMap::new(), HashSet::new(), HashSet::new());
    for (place, row) in listing.register.rows.iter().enumerate() {
        let found = checks
            .get(&listing.targets[row.subject].device)
            .and_then(|check| check.found.get(&place));
        let Some(key) = found.map(|found| found.key) else { continue };
        match last.insert(row.subject, key) {
            Some(above) if above < key => drop(rising.insert(place)),
            Some(above) if above > key => drop(falling.insert(place)),
            _ => {}
        }
    }
    std::cmp::min_by_key(falling, rising, HashSet::len)
}
