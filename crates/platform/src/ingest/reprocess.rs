//! Takes kept input through the model again, at its original times, and stores what is new.

use std::collections::{HashMap, hash_map::Entry};

use bytes::Bytes;
use futures_util::future::try_join_all;
use muster_model::{
    ContentHash, DeviceAddress,
    fleet::Reprocessed,
    limits,
    message::Message,
    people::Role,
    record::{Freshness, Identity, Record},
    topic::Uplink,
};
use muster_store::{
    history::Span,
    ledger,
    rejections::{self, Kept},
};
use serde_json::json;

use super::{Accepted, Prepared};
use crate::{
    Actor, Platform, Result,
    commit::{Reply, Work},
    registry::Known,
};

const MESSAGES_AT_ONCE: usize = 8;

/// A child keeps a bare list of its records, and everyone else the message.
pub(crate) fn as_message(kept: Vec<u8>) -> Bytes {
    match kept.first() {
        Some(b'[') => [br#"{"records":"#, &kept[..], b"}"].concat().into(),
        _ => kept.into(),
    }
}

impl Platform {
    /// For one device, or with no name for all of the product's.
    pub async fn reprocess(
        &self,
        actor: &Actor,
        product_key: &str,
        name: Option<&str>,
    ) -> Result<Reprocessed> {
        actor.require(Role::Operator)?;
        let product = self.find_product(actor, product_key).await?;
        let (device, subject) = match name
            .map(|name| DeviceAddress::new(product_key, name))
            .transpose()?
        {
            Some(address) => (Some(self.find_device(actor, &address).await?.id()), address.into()),
            None => (None, product_key.to_owned()),
        };
        let kept = rejections::kept(&self.db, product.id, device, Uplink::Report.suffix()).await?;
        self.await_history(self.feed.committed(), "compared with the kept input").await?;
        let details = json!({"messages": kept.len()});
        self.people.record_apart(actor, "input.reprocess", subject, details).await?;
        let mut done = Reprocessed::default();
        for step in kept.chunks(MESSAGES_AT_ONCE) {
            let messages = Vec::from_iter(step.iter().map(|kept| self.process_again(kept)));
            for is_recovered in try_join_all(messages).await? {
                *if is_recovered { &mut done.recovered } else { &mut done.unchanged } += 1;
            }
        }
        Ok(done)
    }

    async fn process_again(&self, kept: &Kept) -> Result<bool> {
        let device =
            self.registry.by_id(kept.device_id).await?.filter(|device| !device.row.disabled);
        let payload = rejections::payload(&self.db, kept.device_id, kept.id).await?;
        let Some((device, payload)) = device.zip(payload.map(as_message)) else { return Ok(false) };
        let Ok(mut message) = Message::parse(&payload) else { return Ok(false) };
        let room = self.queue.reserve(payload.len()).await?;
        (message.losses, message.streams) = Default::default();
        let is_batch = message.is_batch;
        let Ok(mut groups) = self.sort(&device, message, kept.received_ms).await? else {
            return Ok(false);
        };
        // Each child has kept its own refusals.
        groups.retain(|group| !group.device.as_ref().is_ok_and(|of| of.id() != device.id()));
        let is_alone = groups.iter().map(|group| group.records.len()).sum::<usize>() == 1;
        let mut stored = Stored { platform: self, device: &device, by_time: HashMap::new() };
        let mut unmatched = Vec::new();
        for group in groups.iter_mut().filter(|group| group.device.is_ok()) {
            let committed = match &group.generation {
                Some(generation) => ledger::committed(&self.db, device.id(), generation).await?,
                None => Default::default(),
            };
            for checked in &mut group.records {
                let Ok(accepted) = &mut checked.verdict else { continue };
                if accepted.freshness == Freshness::Current {
                    accepted.freshness = Freshness::Late;
                }
                match checked.seq.map(|seq| committed.contains(seq)) {
                    Some(false) => {}
                    Some(true)
                        if self.is_conflict(&device, &accepted.record, checked.hash).await? =>
                    {
                        (accepted.record.values, accepted.events) = Default::default()
                    }
                    _ if stored.claim(accepted, accepted.record.time_ms).await? => {}
                    // It is stored under another time, so this was a repeat.
                    Some(true) => (accepted.record.values, accepted.events) = Default::default(),
                    None => unmatched.push(accepted),
                }
            }
        }
        if kept.partial && !stored.claim_changed(unmatched, kept.received_ms, is_alone).await? {
            return Ok(false);
        }
        let is_new =
            |accepted: &Accepted| !accepted.record.values.is_empty() || !accepted.events.is_empty();
        if !groups
            .iter()
            .flat_map(|group| &group.records)
            .flat_map(|checked| &checked.verdict)
            .any(is_new)
        {
            return Ok(false);
        }
        let report = Prepared {
            sender: device,
            channel: Uplink::Report.suffix(),
            payload,
            received_ms: kept.received_ms,
            id: None,
            is_batch,
            queue: None,
            groups: Ok(groups),
            replaces: Some(kept.id),
        };
        room.commit(Work::Report(report), Reply::ToCaller).await.map(|answer| answer.is_some())
    }
    async fn is_conflict(
        &self,
        device: &Known,
        record: &Record,
        hash: ContentHash,
    ) -> Result<bool> {
        let Some(Identity { generation, seq }) = record.identity.clone() else { return Ok(false) };
        let run = ledger::hashes_near(&self.db, &(device.id(), generation), seq).await?;
        Ok(run.and_then(|run| run.get(seq)).is_some_and(|stored| stored != hash))
    }
}

/// A device's records that no record of the message has yet been found to be.
struct Stored<'a> {
    platform: &'a Platform,
    device: &'a Known,
    by_time: HashMap<i64, Vec<Record>>,
}

impl Stored<'_> {
    async fn at(&mut self, time_ms: i64) -> Result<&mut Vec<Record>> {
        Ok(match self.by_time.entry(time_ms) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let span = Span {
                    device: self.device.id(),
                    property: None,
                    from: (time_ms, 0),
                    to_ms: time_ms + 1,
                };
                let read = self.platform.history.read(span, limits::HISTORY_PAGE);
                place.insert(self.platform.read_history(read).await?.0)
            }
        })
    }

    /// Looks for the part that was stored the first time, by its identity or else its values.
    async fn claim(&mut self, accepted: &mut Accepted, time_ms: i64) -> Result<bool> {
        let (stored, new) = (self.at(time_ms).await?, &accepted.record);
        let has_its_values = |held: &Record| {
            !held.values.is_empty() && held.values.iter().all(|value| new.values.contains(value))
        };
        let is_part = |held: &Record| {
            held.identity == new.identity && (new.identity.is_some() || has_its_values(held))
        };
        let found = stored.iter().position(is_part).map(|place| stored.remove(place));
        Ok(found.map(|held| keep_only_new(accepted, &held)).is_some())
    }

    /// For records with no identity, of a message that was stored in part: a corrected model may give
    /// them other values or another time than they were stored with. False if that cannot be told.
    async fn claim_changed(
        &mut self,
        unmatched: Vec<&mut Accepted>,
        received_ms: i64,
        is_alone: bool,
    ) -> Result<bool> {
        let mut sharing_time = HashMap::<i64, usize>::new();
        for accepted in &unmatched {
            *sharing_time.entry(accepted.record.time_ms).or_default() += 1;
        }
        for accepted in unmatched {
            let time_ms = accepted.record.time_ms;
            let left = Vec::from_iter(
                self.at(time_ms)
                    .await?
                    .iter()
                    .filter(|held| held.identity.is_none())
                    .take(2)
                    .cloned(),
            );
            match &left[..] {
                [only] if sharing_time.get(&time_ms) == Some(&1) => keep_only_new(accepted, only),
                [_, ..] => return Ok(false),
                [] if self.claim(accepted, received_ms).await? => {}
                // Something of it is stored, and that is not its events.
                [] if is_alone && accepted.events.is_empty() => return Ok(false),
                // No model refuses an event, and only one with its own time would land on itself.
                [] if !accepted.has_own_time => accepted.events.clear(),
                [] => {}
            }
        }
        Ok(true)
    }
}

/// Leaves only what the stored record lacks, under the same key.
fn keep_only_new(accepted: &mut Accepted, held: &Record) {
    let new = &mut accepted.record;
    new.values.retain(|(name, _)| held.value(name).is_none());
    (new.time_ms, new.tiebreak, new.identity) = (held.time_ms, held.tiebreak, None);
    accepted.events.clear();
}
