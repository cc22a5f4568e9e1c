//! Cuts each stream's account to a period.
//!
//! The records of the period are those whose time is in it. A seq that was never committed has no
//! time of its own, so a gap belongs whole to every period that it touches.

use std::{cmp::Reverse, collections::HashMap, ops::Range};

use muster_model::{
    DeviceAddress, Problem, RangeSet,
    ack::Conflict,
    limits,
    people::Role,
    reconciliation::{DeclaredLoss, Period, Report, StreamReport, Totals, Verdict},
    stream::StreamAccount,
};
use muster_store::{
    gateways::streams::{self, InPeriod},
    ledger::StreamKey,
    restores,
};

use crate::{Actor, Platform, Result, registry::Known};

impl Platform {
    /// From the ledger alone, which is quick. [`Self::verify`] also looks at history.
    pub async fn reconcile(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        period: &Period,
    ) -> Result<Report> {
        let gateway = self.find_gateway(actor, address).await?;
        let (id, now_ms) = (gateway.id(), self.clock.now_ms());
        let times = period.times(self.retention_start_ms(), now_ms)?;
        let backlog = self.backlog(id, &times).await?;
        let streams = self.stream_reports(&gateway, &times).await?;
        let (is_online, last_seen) = self.presence.of(id);
        let report = Report {
            id: None,
            gateway: address.clone(),
            label: gateway.row.label.clone(),
            from: times.start,
            to: times.end,
            made_at: now_ms,
            made_by: actor.name.clone(),
            verdict: Verdict::Complete,
            silent_since: last_seen
                .or(Some(gateway.row.created_ms))
                .filter(|seen_ms| !is_online && *seen_ms < times.end),
            restores: restores::during(&self.db, id, &times).await?,
            totals: streams
                .iter()
                .map(|stream| stream.totals)
                .fold(Totals::default(), Totals::plus),
            backlog,
            streams,
            verification: None,
        };
        Ok(report.judged())
    }

    pub(super) async fn find_gateway(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<Known> {
        actor.require(Role::Admin)?;
        let gateway = self.find_device(actor, address).await?;
        if !gateway.row.gateway {
            return Err(Problem::invalid(format!(
                "the device {address} is not a gateway: its own Ledger tab accounts for its records"
            )));
        }
        Ok(gateway)
    }

    pub(super) async fn stream_reports(
        &self,
        gateway: &Known,
        times: &Range<i64>,
    ) -> Result<Vec<StreamReport>> {
        let rows =
            streams::in_period(&self.db, gateway.id(), times, limits::REPORT_STREAMS + 1).await?;
        if rows.len() > limits::REPORT_STREAMS {
            return Err(Problem::invalid(format!(
                "the gateway has had over {} streams since the period began: begin it later",
                limits::REPORT_STREAMS
            )));
        }
        let since_ms = rows.iter().map(|row| row.heard_ms).min().unwrap_or(i64::MAX);
        let mut losses = by_stream(streams::losses(&self.db, gateway.id(), since_ms).await?);
        let mut conflicts = by_stream(streams::conflicts(&self.db, gateway.id(), since_ms).await?);
        let mut reports = Vec::new();
        for row in rows {
            let Some(device) = self.registry.by_id(row.device_id).await? else { continue };
            let key = (row.device_id, row.generation.clone());
            let details = (
                losses.remove(&key).unwrap_or_default(),
                conflicts.remove(&key).unwrap_or_default(),
            );
            let report = cut(device.address()?, &row, times, details);
            reports.extend((report.totals != Totals::default()).then_some(report));
        }
        reports.sort_by_cached_key(|stream| {
            (Reverse(stream.totals.verdict()), stream.device.clone(), stream.generation.clone())
        });
        Ok(reports)
    }
}

fn by_stream<T>(items: Vec<(StreamKey, T)>) -> HashMap<StreamKey, Vec<T>> {
    let mut sorted = HashMap::<_, Vec<T>>::new();
    items.into_iter().for_each(|(key, item)| sorted.entry(key).or_default().push(item));
    sorted
}

fn cut(
    device: DeviceAddress,
    row: &InPeriod,
    times: &Range<i64>,
    (losses, mut conflicts): (Vec<DeclaredLoss>, Vec<Conflict>),
) -> StreamReport {
    let account = row.state.account(row.generation.clone());
    let accepted = seqs_of_period(row, &account, times);
    let [committed, rejected, lost, queued, unexplained] = [
        &account.committed,
        &account.rejected,
        &account.lost,
        &account.queued,
        &account.unexplained,
    ]
    .map(|seqs| seqs.intersection(&accepted));
    conflicts.retain(|conflict| accepted.contains(conflict.seq));
    conflicts.sort_by_key(|conflict| conflict.seq);
    let totals = Totals {
        accepted: accepted.count(),
        committed: committed.count(),
        rejected: rejected.count(),
        lost: lost.count(),
        queued: queued.count(),
        unexplained: unexplained.count(),
        repeats: row.repeats.unsigned_abs(),
        conflicts: row.conflicts.unsigned_abs(),
        out_of_order: row.out_of_order.unsigned_abs(),
        bad_clocks: row.bad_clocks.unsigned_abs(),
    };
    let (generation, losses) = (account.generation, merged(losses, &lost));
    StreamReport {
        device,
        generation,
        totals,
        accepted,
        committed,
        rejected,
        lost,
        queued,
        unexplained,
        losses,
        conflicts,
    }
}

fn seqs_of_period(row: &InPeriod, account: &StreamAccount, times: &Range<i64>) -> RangeSet {
    let mut gaps = RangeSet::from(1..=account.accepted);
    gaps.subtract(&account.committed);
    let (mut seqs, mut beside) = (RangeSet::default(), Vec::new());
    let seq = |column: Option<i64>| column.map(i64::unsigned_abs);
    match (seq(row.first_seq).zip(seq(row.last_seq)), seq(row.seq_before), seq(row.seq_after)) {
        (Some((first, last)), ..) if last > 0 => {
            seqs.insert(first..=last);
            beside.extend([first.saturating_sub(1), last + 1]);
        }
        (_, Some(before), _) => beside.push(before + 1),
        (_, None, after)
            if row.first_ms < times.end || after.is_none() && !account.queued.is_empty() =>
        {
            beside.push(1)
        }
        // It began after the period.
        _ => {}
    }
    beside.into_iter().filter_map(|seq| gaps.range_at(seq)).for_each(|gap| seqs.insert(gap));
    seqs.intersection(&(1..=account.accepted).into())
}

/// A loss that grows is declared again, whole or in parts.
fn merged(mut losses: Vec<DeclaredLoss>, lost: &RangeSet) -> Vec<DeclaredLoss> {
    losses.retain(|loss| !lost.intersection(&(loss.from..=loss.to).into()).is_empty());
    losses.sort_by_key(|loss| loss.from);
    losses.dedup_by(|next, kept| {
        let joins = next.from <= kept.to + 1 && next.reason == kept.reason;
        if joins {
            (kept.to, kept.last_at) = (kept.to.max(next.to), kept.last_at.max(next.last_at));
        }
        joins
    });
    losses
}
