//! What one transaction learns of gateways, for reconciliation. Other senders cost nothing here.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use muster_model::{
    DeviceId,
    queue::{QueueState, Sample, Watch},
    reconciliation::slot_of,
};
use muster_store::{
    Tx,
    gateways::{
        queues,
        streams::{self, Carried, Slot},
    },
    ledger::StreamKey,
};

use super::ledger::Ledger;
use crate::Result;

#[derive(Default)]
pub struct Gateways {
    carriers: HashMap<StreamKey, DeviceId>,
    slots: HashMap<(StreamKey, i64), Slot>,
    watches: HashMap<DeviceId, Watch>,
    samples: Vec<(DeviceId, Sample)>,
}

/// What one message adds to one stream's slots.
#[derive(Default)]
pub struct Slots(BTreeMap<i64, Slot>);

impl Slots {
    pub fn at(&mut self, time_ms: i64) -> &mut Slot {
        self.0.entry(slot_of(time_ms)).or_default()
    }
}

impl Gateways {
    pub fn carry(&mut self, gateway: DeviceId, key: &StreamKey, slots: Slots) {
        self.carriers.insert(key.clone(), gateway);
        for (slot_ms, added) in slots.0 {
            let slot = self.slots.entry((key.clone(), slot_ms)).or_default();
            added.seqs.into_iter().flat_map(<[u64; 2]>::from).for_each(|seq| slot.cover(seq));
            slot.repeats += added.repeats;
            slot.conflicts += added.conflicts;
            slot.out_of_order += added.out_of_order;
            slot.bad_clocks += added.bad_clocks;
        }
    }

    pub async fn observe(
        &mut self,
        tx: &mut Tx,
        ledger: &mut Ledger,
        gateway: DeviceId,
        mut state: QueueState,
        delivered: u64,
        now_ms: i64,
    ) -> Result<()> {
        let watch = match self.watches.entry(gateway) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(queues::watch_of(&mut *tx, gateway).await?.unwrap_or_default())
            }
        };
        match &state.generations {
            Some(held) if state.generations != watch.state.generations => {
                let told_of = self.carriers.iter().filter(|(_, carrier)| **carrier == gateway);
                let mut gone = streams::with_queued(tx, gateway).await?;
                gone.extend(told_of.map(|(key, _)| key.clone()));
                gone.retain(|(_, generation)| !held.contains(generation));
                ledger.abandon(tx, &gone).await?;
                self.carriers.extend(gone.into_iter().map(|key| (key, gateway)));
            }
            Some(_) => {}
            None => state.generations = watch.state.generations.take(),
        }
        self.samples.extend(
            watch.observe(state, delivered, now_ms).into_iter().map(|sample| (gateway, sample)),
        );
        Ok(())
    }

    pub async fn save(self, tx: &mut Tx, ledger: &Ledger, now_ms: i64) -> Result<()> {
        let carried = self.carriers.iter().filter_map(|(key, gateway)| {
            let account = ledger.stream(key)?.account(String::new());
            let [queued, unexplained] = [account.queued.count(), account.unexplained.count()];
            Some(Carried { key, gateway: *gateway, queued, unexplained })
        });
        streams::save(tx, &carried.collect::<Vec<_>>(), now_ms).await?;
        streams::add_slots(tx, &self.slots).await?;
        Ok(queues::save(tx, &self.watches, &self.samples).await?)
    }
}
