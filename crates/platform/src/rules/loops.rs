//! Follows a rule's command to the report that answers it, and so finds rules that set each other off.

use foldhash::HashMap;
use muster_model::{
    DeviceId, limits,
    record::{Change, Entry, Wish},
    rule::RuleId,
    time::{HOUR_MS, SECOND_MS},
};

use super::{
    binding::{Active, Binding},
    track::{Track, Turn},
};

/// What a call or an event has to do with a command is known only by its coming this soon.
const SOON_MS: i64 = 5 * SECOND_MS;
/// Rules that wait this long or longer for each other are a timer, and are meant to go on.
const TIMER_SECONDS: u32 = 60;
const REMEMBERED_MS: i64 = HOUR_MS;
const PER_DEVICE: usize = limits::PARTS_PER_RULE;
const LONGEST_CHAIN: usize = 20 * limits::LOOP_ROUNDS;

/// The rules that led to a firing, earliest first.
pub type Chain = Vec<RuleId>;

#[derive(Default)]
pub struct Causes {
    commands: HashMap<DeviceId, Vec<Cause>>,
    /// What began each hold that a command has led to.
    holds: HashMap<(DeviceId, RuleId), Chain>,
}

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
        let causes = self.commands.entry(device).or_default();
        causes.push(Cause { chain, sent_ms, wishes });
        causes.drain(..causes.len().saturating_sub(PER_DEVICE));
    }

    /// What led to a turn, which an entry or else the passing of time has brought.
    pub fn of(&mut self, device: DeviceId, entry: Option<&Entry>, turn: &Turn) -> Chain {
        let of_entry = entry.filter(|_| turn.ends.is_some() || turn.rule.rule.for_seconds == 0);
        let of_hold = self.holds.remove(&(device, turn.rule.rule.id));
        of_entry.map(|entry| self.behind(entry, &turn.rule)).or(of_hold).unwrap_or_default()
    }

    /// What led to the entry, as far as this rule reads it.
    fn behind(&self, entry: &Entry, active: &Active) -> Chain {
        let explains = |cause: &&Cause| {
            let is_soon = entry.received_ms - cause.sent_ms <= SOON_MS;
            let is_read = |wish: &Wish| active.properties().any(|name| name == wish.property);
            entry.received_ms >= cause.sent_ms
                && (is_soon
                    && (cause.wishes.is_empty() || matches!(entry.change, Change::Happened { .. }))
                    || cause.wishes.iter().any(|wish| is_read(wish) && is_met(wish, entry)))
        };
        let newest = self.commands.get(&entry.device).into_iter().flatten().rfind(explains);
        newest.map(|cause| cause.chain.clone()).unwrap_or_default()
    }

    /// A command explains the report that meets it, with that report's events, and no later one.
    pub fn settle(&mut self, entry: &Entry, binding: &Binding, track: &Track) {
        if !self.commands.contains_key(&entry.device) {
            return;
        }
        for active in binding
            .rules
            .iter()
            .filter(|active| (1..TIMER_SECONDS).contains(&active.rule.for_seconds))
        {
            let (key, chain) = ((entry.device, active.rule.id), self.behind(entry, active));
            if track
                .progress
                .get(&active.rule.id)
                .is_none_or(|progress| progress.fired_ms.is_some())
            {
                self.holds.remove(&key);
            } else if !chain.is_empty() {
                self.holds.insert(key, chain);
            }
        }
        for cause in self.commands.get_mut(&entry.device).into_iter().flatten() {
            if entry.received_ms >= cause.sent_ms {
                let met = cause.wishes.iter_mut().filter(|wish| is_met(wish, entry));
                // With no name it matches nothing, and the command is still not taken for a call.
                met.for_each(|wish| wish.property.clear());
            }
        }
    }

    pub fn forget_old(&mut self, now_ms: i64) {
        self.commands.retain(|_, causes| {
            causes.last().is_some_and(|cause| now_ms - cause.sent_ms < REMEMBERED_MS)
        });
        self.holds.retain(|(device, _), _| self.commands.contains_key(device));
    }
}
