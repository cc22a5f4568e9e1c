//! Follows a rule's command to the report that answers it, and so finds rules that set each other off.

use foldhash::HashMap;
use muster_model::{
    DeviceId, limits,
    record::{Change, Entry, Wish},
    rule::RuleId,
    time::{HOUR_MS, SECOND_MS},
};

use super::binding::Active;

/// What a call or an event has to do with a command is known only by its coming this soon.
const SOON_MS: i64 = 5 * SECOND_MS;
const REMEMBERED_MS: i64 = HOUR_MS;
const PER_DEVICE: usize = limits::PARTS_PER_RULE;
const LONGEST_CHAIN: usize = 20 * limits::LOOP_ROUNDS;

/// The rules that led to a firing, earliest first.
pub type Chain = Vec<RuleId>;

#[derive(Default)]
pub struct Causes(HashMap<DeviceId, Vec<Cause>>);

struct Cause {
    chain: Chain,
    sent_ms: i64,
    /// Empty for a call.
    wishes: Vec<Wish>,
}

pub fn is_loop(chain: &Chain, rule: RuleId) -> bool {
    chain.iter().filter(|id| **id == rule).count() >= limits::LOOP_ROUNDS
        || chain.len() >= LONGEST_CHAIN
}

fn is_met(wish: &Wish, entry: &Entry) -> bool {
    let Change::Reported { record, .. } = &entry.change else { return false };
    record.value(&wish.property).is_some_and(|value| value.meets(&wish.value))
}

impl Causes {
    pub fn note(&mut self, device: DeviceId, chain: Chain, wishes: Vec<Wish>, sent_ms: i64) {
        let causes = self.0.entry(device).or_default();
        causes.push(Cause { chain, sent_ms, wishes });
        causes.drain(..causes.len().saturating_sub(PER_DEVICE));
    }

    /// What led to the entry, as far as this rule reads it.
    pub fn of(&self, entry: &Entry, active: &Active) -> Chain {
        let explains = |cause: &&Cause| {
            let is_soon = entry.received_ms - cause.sent_ms <= SOON_MS;
            let is_read = |wish: &Wish| active.properties().any(|name| name == wish.property);
            entry.received_ms >= cause.sent_ms
                && (is_soon
                    && (cause.wishes.is_empty() || matches!(entry.change, Change::Happened { .. }))
                    || cause.wishes.iter().any(|wish| is_read(wish) && is_met(wish, entry)))
        };
        let newest = self.0.get(&entry.device).into_iter().flatten().rfind(explains);
        newest.map(|cause| cause.chain.clone()).unwrap_or_default()
    }

    /// A command explains the report that meets it, with that report's events, and no later one.
    pub fn settle(&mut self, entry: &Entry) {
        for cause in self.0.get_mut(&entry.device).into_iter().flatten() {
            if entry.received_ms >= cause.sent_ms {
                let met = cause.wishes.iter_mut().filter(|wish| is_met(wish, entry));
                // With no name it matches nothing, and the command is still not taken for a call.
                met.for_each(|wish| wish.property.clear());
            }
        }
    }

    pub fn forget_old(&mut self, now_ms: i64) {
        self.0.retain(|_, causes| {
            causes.last().is_some_and(|cause| now_ms - cause.sent_ms < REMEMBERED_MS)
        });
    }
}
