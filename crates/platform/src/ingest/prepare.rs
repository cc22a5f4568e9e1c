//! Sorts a message's contents by the device and stream that they belong to, and checks them.

use std::collections::HashMap;

use bytes::Bytes;
use muster_model::{
    DeviceAddress, Json, Problem, RangeSet,
    ack::Failure,
    excerpt,
    message::{Loss, Message, Origin},
    queue::QueueState,
    record::Freshness,
    time,
    topic::Uplink,
};
use muster_store::devices;

use super::{Checked, check::check, learn::learnable, tiebreak};
use crate::{Platform, Result, registry::Known};

/// A message that is ready for the committer.
pub struct Prepared {
    pub sender: Known,
    pub channel: &'static str,
    pub payload: Bytes,
    pub received_ms: i64,
    pub id: Option<Json>,
    pub is_batch: bool,
    /// Only of a gateway.
    pub queue: Option<Box<Result<QueueState, String>>>,
    /// An error means that the message failed whole.
    pub groups: Result<Vec<Group>, Failure>,
    /// The kept refusal that this is being processed again from.
    pub replaces: Option<i64>,
}

/// What a message holds for one stream, or for one device's records that have no identity.
pub struct Group {
    /// Empty for the sender itself.
    pub origin: Origin,
    pub generation: Option<String>,
    /// An error means that the sender may not speak for this device.
    pub device: Result<Known, Failure>,
    pub records: Vec<Checked>,
    pub losses: Vec<Loss>,
    pub snapshots: Vec<Snapshot>,
}

pub struct Snapshot {
    pub accepted: u64,
    pub queued: RangeSet,
    pub sent_ms: i64,
}

impl Prepared {
    pub fn refused(
        sender: Known,
        channel: &'static str,
        payload: Bytes,
        received_ms: i64,
        failure: Failure,
    ) -> Self {
        Self {
            sender,
            channel,
            payload,
            received_ms,
            id: None,
            is_batch: false,
            queue: None,
            groups: Err(failure),
            replaces: None,
        }
    }

    /// For a message that nobody would send again unless told to.
    pub fn over_quota(sender: Known, payload: Bytes, received_ms: i64, problem: Problem) -> Self {
        let id =
            Message::parse(&payload).map_or_else(|unreadable| unreadable.id, |message| message.id);
        let failure = Failure::retryable("over_quota", problem.message);
        Self { id, ..Self::refused(sender, Uplink::Report.suffix(), payload, received_ms, failure) }
    }
}

struct Sorter<'a> {
    platform: &'a Platform,
    sender: &'a Known,
    groups: Vec<Group>,
    /// The places of all groups but the first, so that a plain report needs no table.
    places: HashMap<(Origin, Option<String>), usize>,
}

impl Platform {
    /// Fails only when storage does. What is wrong with the message is in the result.
    pub(crate) async fn prepare_report(
        &self,
        sender: Known,
        payload: Bytes,
        received_ms: i64,
    ) -> Result<Prepared> {
        let (id, is_batch, queue, groups) = match Message::parse(&payload) {
            Ok(mut message) => (
                message.id.take(),
                message.is_batch,
                message.queue.take().filter(|_| sender.row.gateway).map(Box::new),
                self.sort(&sender, message, received_ms).await?,
            ),
            Err(unreadable) => (unreadable.id, false, None, Err(unreadable.failure)),
        };
        if let Ok(groups) = &groups {
            self.mark_children_heard(&sender, groups, received_ms).await?;
        }
        Ok(Prepared {
            sender,
            channel: Uplink::Report.suffix(),
            payload,
            received_ms,
            id,
            is_batch,
            queue,
            groups,
            replaces: None,
        })
    }

    pub(super) async fn sort(
        &self,
        sender: &Known,
        message: Message,
        received_ms: i64,
    ) -> Result<Result<Vec<Group>, Failure>> {
        let mut sorter = Sorter {
            platform: self,
            sender,
            groups: Vec::with_capacity(1),
            places: HashMap::new(),
        };

        for (index, record) in message.records.into_iter().enumerate() {
            let mut record = match record {
                Ok(record) => record,
                Err(reason) => {
                    sorter
                        .group(Origin::default(), None)
                        .await?
                        .records
                        .push(Checked::refused(index, None, reason));
                    continue;
                }
            };
            let origin = relative_to(sender, std::mem::take(&mut record.origin));
            if !message.is_batch && origin != Origin::default() {
                let [product_key, name] = [&sender.row.product_key, &sender.row.name];
                return Ok(Err(Failure::invalid(format!(
                    "a report's productKey and deviceId must match its sender's, \"{product_key}\" and \"{name}\""
                ))));
            }
            let identity = record.identity.as_ref();
            let group = sorter.group(origin, identity.map(|identity| &identity.generation)).await?;
            group.records.push(match &mut group.device {
                Ok(device) => {
                    let new = Vec::from_iter(learnable(&device.product, &record));
                    if !new.is_empty() {
                        Box::pin(self.learn(device, new)).await?;
                    }
                    // A former gateway has only a backlog, which says nothing about the present.
                    record.replayed |=
                        device.id() != sender.id() && device.row.via_id != Some(sender.id());
                    let kept_from_ms = self.kept_from_ms(&device.product.model, None);
                    check(device, index, record, received_ms, kept_from_ms)
                }
                Err(failure) => Checked::refused(
                    index,
                    identity.map(|identity| identity.seq),
                    failure.message.clone(),
                ),
            });
        }
        for loss in message.losses {
            sorter
                .group(relative_to(sender, loss.origin.clone()), Some(&loss.generation))
                .await?
                .losses
                .push(loss);
        }
        // A time far ahead would outrank every later snapshot.
        let sent_ms = message.sent_at.and_then(|sent_at| time::parse(&sent_at, None).ok());
        let sent_ms = sent_ms
            .filter(|sent_ms| time::is_plausible(*sent_ms, received_ms))
            .unwrap_or(received_ms);
        for stream in message.streams {
            let snapshot =
                Snapshot { accepted: stream.accepted, queued: stream.queued.into(), sent_ms };
            sorter
                .group(relative_to(sender, stream.origin), Some(&stream.generation))
                .await?
                .snapshots
                .push(snapshot);
        }
        tiebreak::assign(&mut sorter.groups, &self.arrivals);

        Ok(Ok(sorter.groups))
    }

    /// A backlog says nothing about whether a child is there now.
    async fn mark_children_heard(
        &self,
        sender: &Known,
        groups: &[Group],
        received_ms: i64,
    ) -> Result<()> {
        let is_current = |checked: &Checked| {
            checked.verdict.as_ref().is_ok_and(|accepted| accepted.freshness == Freshness::Current)
        };
        for group in groups {
            if let Ok(child) = &group.device
                && child.id() != sender.id()
                && group.records.iter().any(is_current)
                && self.mark_heard(child, received_ms)
            {
                Box::pin(self.send_again(child)).await?;
            }
        }
        Ok(())
    }

    /// The device that `origin` names, if `sender` may speak for it.
    pub(crate) async fn carried_by(
        &self,
        sender: &Known,
        origin: &Origin,
    ) -> Result<Result<Known, Failure>> {
        let [product_key, name] = name_of(sender, origin);
        if product_key == sender.row.product_key && name == sender.row.name {
            return Ok(Ok(sender.clone()));
        }
        let named = excerpt(&format!("{product_key}.{name}"));
        if !sender.row.gateway {
            return Ok(Err(Failure::retryable(
                "not_a_gateway",
                format!("only a gateway may speak for {named}"),
            )));
        }
        // Unknown and unassigned look alike, so that a gateway cannot find out which devices exist.
        let unassigned = Failure::retryable(
            "unknown_child",
            format!("{named} is not a device assigned to this gateway"),
        );
        let Ok(address) = DeviceAddress::new(product_key, name) else { return Ok(Err(unassigned)) };
        let Some(child) = self.registry.by_address(&address).await? else {
            return Ok(Err(unassigned));
        };
        if child.row.via_id != Some(sender.id())
            && !devices::was_carried_by(&self.db, child.id(), sender.id()).await?
        {
            return Ok(Err(unassigned));
        }
        Ok(if child.row.disabled {
            Err(Failure::retryable("disabled", format!("{named} is disabled")))
        } else {
            Ok(child)
        })
    }
}

impl Sorter<'_> {
    async fn group(&mut self, origin: Origin, generation: Option<&String>) -> Result<&mut Group> {
        if self
            .groups
            .first()
            .is_some_and(|first| first.origin == origin && first.generation.as_ref() == generation)
        {
            return Ok(&mut self.groups[0]);
        }
        let key = (origin, generation.cloned());
        if let Some(place) = self.places.get(&key) {
            return Ok(&mut self.groups[*place]);
        }
        let device = if key.0 == Origin::default() {
            Ok(self.sender.clone())
        } else {
            Box::pin(self.platform.carried_by(self.sender, &key.0)).await?
        };
        let place = self.groups.len();
        if place > 0 {
            self.places.insert(key.clone(), place);
        }
        let (origin, generation) = key;
        self.groups.push(Group {
            origin,
            generation,
            device,
            records: Vec::with_capacity(1),
            losses: Vec::new(),
            snapshots: Vec::new(),
        });
        Ok(&mut self.groups[place])
    }
}

impl Group {
    /// The product key and device name, as the acknowledgement gives them.
    pub fn names(&self, sender: &Known) -> [String; 2] {
        name_of(sender, &self.origin).map(str::to_owned)
    }
}

/// Leaves out what equals the sender's own, so that each device has one spelling.
fn relative_to(sender: &Known, origin: Origin) -> Origin {
    Origin {
        product_key: origin.product_key.filter(|key| *key != sender.row.product_key),
        device_id: origin.device_id.filter(|name| *name != sender.row.name),
    }
}

fn name_of<'a>(sender: &'a Known, origin: &'a Origin) -> [&'a str; 2] {
    [
        origin.product_key.as_deref().unwrap_or(&sender.row.product_key),
        origin.device_id.as_deref().unwrap_or(&sender.row.name),
    ]
}
