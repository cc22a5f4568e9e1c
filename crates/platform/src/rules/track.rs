//! One device's way through its rules: a pure fold over records and the passing of time. Current
//! records, late ones and a trial on history each have a track of their own, and share this code.

use std::{collections::BTreeMap, sync::Arc};

use muster_model::{
    record::{Occurrence, Record},
    rule::{Condition, Needs, RuleId},
    time::SECOND_MS,
};
use serde::{Deserialize, Serialize};

use super::{
    binding::{Active, Binding},
    facts::Facts,
};

/// Its times are on the device's clock.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    pub facts: Facts,
    /// Only for rules whose conditions hold.
    pub progress: BTreeMap<RuleId, Progress>,
    /// Of the newest record.
    pub latest_ms: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub revision: i64,
    held_ms: Option<i64>,
    pub fired_ms: Option<i64>,
    /// For each condition that holds, its place, and the number that crossed its threshold if it has one.
    crossings: Vec<(usize, f64)>,
}

/// A rule has fired or cleared.
pub struct Turn {
    pub rule: Arc<Active>,
    pub at_ms: i64,
    /// When it had fired, if this is its clearing.
    pub ends: Option<i64>,
    pub message: String,
}

/// The rules to ask, and where their turns go.
pub struct Pass<'a> {
    pub binding: &'a Binding,
    /// The journal's, which keeps a rule from entries that are older than it is.
    pub position: u64,
    pub turns: &'a mut Vec<Turn>,
}

/// A bit for each condition that holds.
type Truths = u32;

impl Track {
    pub fn record(&mut self, pass: &mut Pass<'_>, record: &Record) {
        let now_ms = record.time_ms.max(self.latest_ms);
        self.observe(pass, now_ms, |facts, binding| facts.take(binding, record));
        self.latest_ms = now_ms;
    }

    pub fn events(&mut self, pass: &mut Pass<'_>, time_ms: i64, events: &[Occurrence]) {
        let events = self.facts.take_events(time_ms, events);
        for active in
            pass.binding.rules.iter().filter(|active| pass.position > active.after_position)
        {
            let is_named = |part: &Condition| {
                events.iter().any(|event| part.event.as_ref() == Some(&event.kind))
            };
            if active.rule.conditions.iter().any(is_named) && is_in_hours(active, time_ms) {
                pass.turns.extend(self.pulse(active, time_ms, &events));
            }
        }
    }

    /// A firing that has no clearing, if the conditions hold at this moment.
    pub fn pulse(&self, active: &Arc<Active>, now_ms: i64, events: &[Occurrence]) -> Option<Turn> {
        let (truths, _) = self.truths(active, now_ms, events, None);
        let message = match self.words(active, truths, true, now_ms, events) {
            words if words.is_empty() => "its time has come".into(),
            words => words,
        };
        is_met(active, truths).then(|| Turn {
            rule: active.clone(),
            at_ms: now_ms,
            ends: None,
            message,
        })
    }

    /// A hold that ran out before the change still fires.
    pub fn observe(
        &mut self,
        pass: &mut Pass<'_>,
        now_ms: i64,
        change: impl FnOnce(&mut Facts, &Binding),
    ) {
        if self.is_holding() {
            self.advance(pass, now_ms);
        }
        change(&mut self.facts, pass.binding);
        self.advance(pass, now_ms);
    }

    /// A late record starts and fires nothing here. But if it is the newest news, it ends the holds that it breaks.
    pub fn doubt(&mut self, binding: &Binding, late: &Record) {
        if late.time_ms <= self.latest_ms || !self.is_holding() {
            return;
        }
        let mut informed = Self { facts: self.facts.clone(), ..Self::default() };
        informed.facts.take(binding, late);
        for active in &binding.rules {
            let is_holding = self
                .progress
                .get(&active.rule.id)
                .is_some_and(|progress| progress.fired_ms.is_none());
            if is_holding && !is_met(active, informed.truths(active, late.time_ms, &[], None).0) {
                self.progress.remove(&active.rule.id);
                self.facts.readings.retain(|(name, ..)| {
                    late.value(name).is_none() || !active.properties().any(|own| own == name)
                });
            }
        }
    }

    /// Keeps the rule's hold from running out before then.
    pub fn prolong(&mut self, active: &Active, until_ms: i64) {
        if let Some(held_ms) =
            self.progress.get_mut(&active.rule.id).and_then(|progress| progress.held_ms.as_mut())
        {
            *held_ms = (until_ms - i64::from(active.rule.for_seconds) * SECOND_MS).max(*held_ms);
        }
    }

    /// Whether time alone could bring a turn.
    pub fn is_timed(&self) -> bool {
        self.is_holding() || !self.facts.windows.is_empty()
    }

    fn is_holding(&self) -> bool {
        self.progress.values().any(|progress| progress.fired_ms.is_none())
    }

    pub fn advance(&mut self, pass: &mut Pass<'_>, now_ms: i64) {
        for active in &pass.binding.rules {
            if pass.position > active.after_position && active.rule.schedule.is_none() {
                pass.turns.extend(self.step(active, now_ms));
            }
        }
    }

    fn step(&mut self, active: &Arc<Active>, now_ms: i64) -> Option<Turn> {
        let before = self.progress.get(&active.rule.id);
        let (truths, crossings) = self.truths(active, now_ms, &[], before);
        let turn = |track: &Self, at_ms, ends: Option<i64>| Turn {
            rule: active.clone(),
            message: track.words(active, truths, ends.is_none(), now_ms, &[]),
            at_ms,
            ends,
        };
        if !is_met(active, truths) {
            before?;
            let fired_ms = self.progress.remove(&active.rule.id)?.fired_ms?;
            return Some(turn(self, now_ms.max(fired_ms), Some(fired_ms)));
        }
        let progress = self.progress.entry(active.rule.id).or_default();
        (progress.revision, progress.crossings) = (active.revision, crossings);
        if progress.fired_ms.is_some() {
            return None;
        }
        if !is_in_hours(active, now_ms) {
            progress.held_ms = None;
            return None;
        }
        let due_ms = *progress.held_ms.get_or_insert(now_ms)
            + i64::from(active.rule.for_seconds) * SECOND_MS;
        progress.fired_ms = (due_ms <= now_ms).then_some(due_ms);
        (due_ms <= now_ms).then(|| turn(self, due_ms, None))
    }

    fn truths(
        &self,
        active: &Active,
        now_ms: i64,
        events: &[Occurrence],
        before: Option<&Progress>,
    ) -> (Truths, Vec<(usize, f64)>) {
        let fired = before.filter(|progress| progress.fired_ms.is_some());
        let (mut truths, mut crossings) = (0, Vec::new());
        for (place, condition) in active.rule.conditions.iter().enumerate() {
            let earlier =
                fired.and_then(|fired| fired.crossings.iter().find(|(at, _)| *at == place));
            let earlier = earlier.map(|(_, crossing)| *crossing);
            let is_unread = || {
                condition.property.as_ref().is_some_and(|name| self.facts.latest(name).is_none())
            };
            // Not knowing is no reason to clear.
            let crossing = if condition.above.or(condition.below).is_some() {
                match self.facts.number(condition, now_ms) {
                    Some(number) if condition.is_crossed_by(number) => Some(number),
                    Some(number) => {
                        earlier.filter(|crossing| condition.is_kept_by(number, *crossing))
                    }
                    None => earlier,
                }
            } else if self.facts.bear_out(condition, events) {
                Some(0.0)
            } else {
                earlier.filter(|_| is_unread())
            };
            crossings.extend(crossing.map(|crossing| (place, crossing)));
            truths |= Truths::from(crossing.is_some()) << place;
        }
        (truths, crossings)
    }

    /// Of the conditions that hold, or of those that do not.
    fn words(
        &self,
        active: &Active,
        truths: Truths,
        holding: bool,
        now_ms: i64,
        events: &[Occurrence],
    ) -> String {
        let chosen = active
            .rule
            .conditions
            .iter()
            .enumerate()
            .filter(|(place, _)| (truths >> place & 1 == 1) == holding);
        Vec::from_iter(
            chosen.filter_map(|(_, part)| self.facts.words(part, holding, now_ms, events)),
        )
        .join("; ")
    }
}

fn is_met(active: &Active, truths: Truths) -> bool {
    let all = (1 << active.rule.conditions.len()) - 1;
    truths == all || active.rule.needs == Needs::Any && truths != 0
}

fn is_in_hours(active: &Active, time_ms: i64) -> bool {
    active.rule.active_hours.as_ref().is_none_or(|hours| hours.contain(time_ms, &active.zone))
}
