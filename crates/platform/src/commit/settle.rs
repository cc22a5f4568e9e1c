//! Decides the fate of each record of a message, and words the acknowledgement.

use muster_model::{
    DeviceId, RangeSet,
    ack::{Acknowledgement, Conflict, Failure, Rejected, StreamAck},
    limits,
    record::{Change, Entry, Occurrence},
};
use muster_store::{Tx, events::NewEvent};

use super::{Batch, gateways::Slots, ledger::OpenStream, refusals::Refusals};
use crate::{
    Result,
    ingest::{Accepted, Checked, Group, Prepared},
};

/// One message while it is being settled.
struct Settling<'a> {
    batch: &'a mut Batch,
    report: &'a Prepared,
    refusals: Refusals,
    warnings: Vec<String>,
}

impl Batch {
    /// `None` if the message calls for no acknowledgement.
    pub(super) async fn settle(
        &mut self,
        tx: &mut Tx,
        report: &mut Prepared,
        always_answer: bool,
    ) -> Result<Option<Acknowledgement>> {
        let groups = std::mem::replace(&mut report.groups, Ok(Vec::new()));
        let queue = report.queue.take();
        let delivered = groups.iter().flatten().filter(|group| group.device.is_ok());
        let delivered = delivered.map(|group| group.records.len() as u64).sum();
        let (sender, first_entry) = (&report.sender, self.entries.len());
        let mut settling =
            Settling { batch: self, report, refusals: Refusals::default(), warnings: Vec::new() };
        let mut must_answer = always_answer || report.id.is_some() || sender.product.model.ack_all;
        let mut answer = Acknowledgement { id: report.id.clone(), ..Acknowledgement::default() };
        let mut acks = Vec::new();
        let mut groups = groups.unwrap_or_else(|failure| {
            settling.batch.tally.refused += 1;
            settling.refusals.note(sender.id(), None, failure.message.clone());
            answer.error = Some(failure);
            Vec::new()
        });
        for group in &mut groups {
            must_answer |= group.generation.is_some()
                && !(group.records.is_empty() && group.losses.is_empty());
            acks.push(settling.settle_group(tx, group).await?);
        }
        let Settling { refusals, mut warnings, .. } = settling;
        match queue.map(|queue| *queue) {
            Some(Ok(state)) => {
                let ledger = &mut self.ledger;
                self.gateways
                    .observe(tx, ledger, sender.id(), state, delivered, report.received_ms)
                    .await?;
                self.touched.push(sender.id());
            }
            Some(Err(cause)) => warnings.push(format!("queue was left out: {cause}")),
            None => {}
        }
        if !refusals.is_empty() {
            must_answer = true;
            self.touched.push(sender.id());
            self.touched
                .extend(groups.iter().filter_map(|group| Some(group.device.as_ref().ok()?.id())));
            let stored_for = self.entries[first_entry..].iter().map(|entry| entry.device).collect();
            self.rejections.extend(refusals.into_rows(report, stored_for));
        }
        if !must_answer {
            return Ok(None);
        }
        if let (false, [StreamAck { rejected, .. }]) = (report.is_batch, &acks[..])
            && let [Rejected { seq: None, reason, .. }] = &rejected[..]
        {
            answer.error = Some(Failure::invalid(reason));
        }
        for (ack, group) in acks.iter_mut().zip(groups) {
            [ack.product_key, ack.device_id] = group.names(sender);
            ack.generation = group.generation;
        }
        // Records with no identity have nothing to list unless some were refused.
        acks.retain(|ack| {
            ack.generation.is_some() || ack.error.is_some() || !ack.rejected.is_empty()
        });
        Ok(Some(Acknowledgement {
            acks: answer.error.is_none().then_some(acks),
            warnings,
            ..answer
        }))
    }
}

impl Settling<'_> {
    async fn settle_group(&mut self, tx: &mut Tx, group: &mut Group) -> Result<StreamAck> {
        let mut ack = StreamAck::default();
        let records = std::mem::take(&mut group.records);
        let device = match &group.device {
            Ok(device) => device.id(),
            Err(failure) => return Ok(self.defer(records.len(), failure.clone())),
        };
        let Some(generation) = &group.generation else {
            records
                .into_iter()
                .for_each(|checked| self.settle_record(device, checked, None, &mut ack));
            return Ok(ack);
        };
        let mut stream = self.batch.ledger.open((device, generation.clone()));
        let is_new = self.report.replaces.is_none();
        stream.slots = (self.report.sender.row.gateway && is_new).then(Slots::default);
        let at_limit = stream.state.is_fragmented().then(|| stream.fork());
        for checked in records {
            match checked.seq.filter(|seq| stream.state.committed.contains(*seq)) {
                Some(seq) if !is_new => self.settle_addition(tx, seq, checked, &mut stream).await?,
                Some(seq) => self.settle_repeat(tx, seq, &checked, &mut stream, &mut ack).await?,
                None => self.settle_record(device, checked, Some(&mut stream), &mut ack),
            }
        }
        for loss in &group.losses {
            stream.state.lost.insert(loss.from..=loss.to);
            ack.lost.insert(loss.from..=loss.to);
            for (time_ms, seq) in
                loss.times(self.report.received_ms).into_iter().zip([loss.from, loss.to])
            {
                if let Some((slots, time_ms)) = stream.slots.as_mut().zip(time_ms) {
                    slots.at(time_ms).cover(seq);
                }
            }
        }

        separate_lists(&mut ack, &stream);
        if let Some(slots) = stream.slots.take() {
            self.batch.gateways.carry(self.report.sender.id(), &stream.key, slots);
        }
        match at_limit.filter(|before| stream.state.range_count() > before.state.range_count()) {
            // Readings matter more than their account, so it is the ledger that stops growing.
            Some(before) => {
                stream = before;
                let most = limits::RANGES_PER_STREAM;
                self.warn(device, None, format!("the stream has {most} ranges, so these seqs are not entered in it, and a repeat may be stored again: start a new generation"));
            }
            None => {
                self.batch.ledger.losses.extend(group.losses.drain(..).map(|loss| (device, loss)))
            }
        }
        // Also past the limit, so that what the ledger cannot hold shows as unexplained.
        for snapshot in group.snapshots.drain(..) {
            stream.state.observe(snapshot.accepted, snapshot.queued, snapshot.sent_ms);
        }
        self.batch.ledger.close(stream);
        self.batch.touched.push(device);
        Ok(ack)
    }

    fn defer(&mut self, records: usize, failure: Failure) -> StreamAck {
        self.batch.tally.deferred += records as u64;
        self.refusals.note(self.report.sender.id(), None, failure.message.clone());
        StreamAck { error: Some(failure), ..StreamAck::default() }
    }

    fn settle_record(
        &mut self,
        device: DeviceId,
        checked: Checked,
        stream: Option<&mut OpenStream>,
        ack: &mut StreamAck,
    ) {
        let Checked { index, seq, hash, time_ms, verdict } = checked;
        let mut accepted = match verdict {
            Ok(accepted) => accepted,
            Err(reason) => {
                if let Some((stream, seq)) = stream.zip(seq) {
                    stream.state.rejected.insert(seq..=seq);
                    let time_ms = time_ms.unwrap_or(self.report.received_ms);
                    stream.slots.iter_mut().for_each(|slots| slots.at(time_ms).cover(seq));
                }
                self.batch.tally.refused += 1;
                self.refusals.note(device, Some(index), self.locate(index, seq, &reason));
                return ack.rejected.push(Rejected {
                    seq,
                    index: seq.is_none().then_some(index),
                    reason,
                });
            }
        };
        if let Some((stream, seq)) = stream.zip(seq) {
            stream.commit(seq, hash, &accepted.record);
            stream.state.partial += u64::from(!accepted.left_out.is_empty());
            ack.committed.insert(seq..=seq);
        }
        for reason in accepted.left_out.drain(..).chain(accepted.time_notice.take()) {
            self.warn(device, Some(index), self.locate(index, seq, &reason));
        }
        let Accepted { record, freshness, events, .. } = accepted;
        let is_known = record.values.is_empty() && record.identity.is_none() && events.is_empty();
        if is_known && self.report.replaces.is_some() {
            return;
        }
        let happened = (!events.is_empty()).then(|| Change::Happened {
            time_ms: record.time_ms,
            freshness,
            events: events.iter().map(Occurrence::from).collect(),
        });
        for (ordinal, event) in events.into_iter().enumerate() {
            let generation = record.identity.as_ref().map_or("", |identity| &identity.generation);
            let fingerprint = format!("{hash} {} {generation}", seq.unwrap_or(0));
            self.batch.events.push(NewEvent {
                device,
                tiebreak: record.tiebreak,
                ordinal,
                fingerprint,
                event,
            });
        }
        let entry = |change| Entry { device, received_ms: self.report.received_ms, change };
        self.batch.entries.push(entry(Change::Reported { record, freshness }));
        self.batch.entries.extend(happened.map(entry));
        self.batch.tally.stored += 1;
    }

    /// What a corrected model finds in a record that was stored in part.
    async fn settle_addition(
        &mut self,
        tx: &mut Tx,
        seq: u64,
        mut checked: Checked,
        stream: &mut OpenStream,
    ) -> Result<()> {
        let is_same =
            stream.stored_hash(tx, seq).await?.is_none_or(|stored| stored == checked.hash);
        match &mut checked.verdict {
            Ok(accepted) if is_same => {
                // With its identity still on it, it was committed while this waited.
                if accepted.record.identity.take().is_some() {
                    (accepted.record.values, accepted.events) = Default::default();
                }
                let is_whole = accepted.left_out.is_empty() && !accepted.record.values.is_empty();
                stream.state.partial = stream.state.partial.saturating_sub(is_whole.into());
            }
            Ok(_) => {
                checked.verdict = Err("it is already stored with other content, which stays".into())
            }
            Err(_) => {}
        }
        self.settle_record(stream.key.0, checked, None, &mut StreamAck::default());
        Ok(())
    }

    async fn settle_repeat(
        &mut self,
        tx: &mut Tx,
        seq: u64,
        checked: &Checked,
        stream: &mut OpenStream,
        ack: &mut StreamAck,
    ) -> Result<()> {
        let differing = stream.stored_hash(tx, seq).await?.filter(|stored| *stored != checked.hash);
        if let Some(slots) = &mut stream.slots {
            let slot = slots.at(checked.time_ms.unwrap_or(self.report.received_ms));
            *if differing.is_some() { &mut slot.conflicts } else { &mut slot.repeats } += 1;
        }
        let Some(stored) = differing else {
            stream.state.duplicates += 1;
            self.batch.tally.duplicate += 1;
            ack.committed.insert(seq..=seq);
            return Ok(());
        };
        stream.state.conflicts += 1;
        self.batch.tally.conflict += 1;
        let reason = format!(
            "seq {seq} is already stored with other content, which stays: start a new generation when the counter restarts"
        );
        self.refusals.note(stream.key.0, Some(checked.index), reason);
        let conflict = Conflict {
            seq,
            stored_hash: stored.to_string(),
            received_hash: checked.hash.to_string(),
        };
        self.batch.ledger.conflicts.push((stream.key.clone(), conflict.clone()));
        ack.conflicts.push(conflict);
        Ok(())
    }

    fn warn(&mut self, device: DeviceId, record: Option<usize>, reason: String) {
        if self.warnings.len() < limits::REASONS_PER_MESSAGE {
            self.warnings.push(reason.clone());
        }
        self.refusals.note(device, record, reason);
    }

    fn locate(&self, index: usize, seq: Option<u64>, reason: &str) -> String {
        match seq {
            Some(seq) => format!("seq {seq}: {reason}"),
            None if self.report.is_batch => format!("records[{index}]: {reason}"),
            None => reason.into(),
        }
    }
}

/// Leaves each seq in one list: the first that applies of conflicts, committed, rejected and lost.
fn separate_lists(ack: &mut StreamAck, stream: &OpenStream) {
    ack.committed.add(&stream.state.committed.intersection(&ack.lost));
    ack.lost.subtract(&ack.committed);
    let mut listed = RangeSet::default();
    let mut is_new = |seq: u64| {
        let is_new = !listed.contains(seq);
        listed.insert(seq..=seq);
        is_new
    };
    ack.conflicts.retain(|conflict| is_new(conflict.seq));
    ack.rejected.retain(|rejected| {
        rejected.seq.is_some_and(|seq| !stream.state.committed.contains(seq) && is_new(seq))
    });
    ack.committed.subtract(&listed);
    ack.lost.subtract(&listed);
}
