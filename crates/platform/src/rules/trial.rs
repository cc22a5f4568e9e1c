//! A rule that is not saved, run over one device's stored history.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use muster_model::{
    DeviceAddress, Problem,
    fleet::Event,
    limits,
    people::Role,
    record::{Occurrence, Record},
    rule::{Firing, Rule, Trial},
    time::MINUTE_MS,
};
use muster_store::{events, history::Span, rules};

use super::{
    binding::{Active, Binding},
    track::{Pass, Track, Turn},
};
use crate::{Actor, Platform, Result, registry::Known};

const READ_STEP: usize = 10_000;
/// Between records, time passes in at most about this many steps.
const STEPS: i64 = 50_000;

/// What history does not hold.
enum Aside {
    Event(Occurrence),
    Offline(bool),
}

struct Run {
    active: Arc<Active>,
    binding: Binding,
    track: Track,
    asides: BTreeMap<(i64, usize), Aside>,
    now_ms: i64,
    step_ms: i64,
    heard_ms: i64,
    firings: Vec<Firing>,
}

impl Run {
    fn with(&mut self, act: impl FnOnce(&mut Track, &mut Pass<'_>)) {
        let mut turns = Vec::new();
        act(
            &mut self.track,
            &mut Pass { binding: &self.binding, position: u64::MAX, turns: &mut turns },
        );
        for Turn { at_ms, ends, message, .. } in turns {
            let is_moment = self.track.progress.is_empty();
            match self.firings.iter_mut().rfind(|firing| Some(firing.fired_at) == ends) {
                Some(firing) => firing.cleared_at = Some(at_ms),
                None => self.firings.push(Firing {
                    fired_at: at_ms,
                    cleared_at: is_moment.then_some(at_ms),
                    message,
                }),
            }
        }
    }

    fn is_full(&self) -> bool {
        self.firings.len() >= limits::TRIAL_FIRINGS
    }

    fn pass_until(&mut self, until_ms: i64) {
        while !self.is_full() {
            let Active { rule, zone, .. } = &*self.active.clone();
            let due_ms =
                rule.schedule.as_ref().and_then(|schedule| schedule.next_after(self.now_ms, zone));
            let aside_ms = self.asides.keys().next().map(|(time_ms, _)| *time_ms);
            let now_ms =
                [due_ms, aside_ms].into_iter().flatten().fold(self.now_ms + self.step_ms, i64::min);
            if now_ms >= until_ms {
                return;
            }
            let (active, silent_ms) = (self.active.clone(), now_ms - self.heard_ms);
            let aside = self
                .asides
                .first_entry()
                .filter(|_| aside_ms == Some(now_ms))
                .map(|entry| entry.remove());
            self.now_ms = now_ms;
            self.with(|track, pass| {
                track.observe(pass, now_ms, |facts, _| {
                    facts.silent_ms = silent_ms;
                    if let Some(Aside::Offline(offline)) = aside {
                        facts.offline = offline;
                    }
                });
                if let Some(Aside::Event(event)) = aside {
                    track.events(pass, now_ms, &[event]);
                }
                pass.turns.extend(
                    due_ms
                        .filter(|due_ms| *due_ms == now_ms)
                        .and_then(|_| track.pulse(&active, now_ms, &[])),
                );
            });
        }
    }

    fn take(&mut self, record: &Record) {
        self.pass_until(record.time_ms);
        self.heard_ms = record.time_ms;
        self.with(|track, pass| {
            track.facts.silent_ms = 0;
            track.record(pass, record)
        });
    }
}

impl Platform {
    /// With no device, the first that the rule is for.
    pub async fn try_rule(
        &self,
        actor: &Actor,
        rule: Rule,
        device: Option<&DeviceAddress>,
        times: Range<i64>,
    ) -> Result<Trial> {
        actor.require(Role::Operator)?;
        // It needs no name yet.
        let rule = self.checked_rule(actor, Rule { name: "Trial".into(), ..rule }).await?;
        if rule.conditions.iter().any(|condition| condition.watch.is_some()) {
            return Err(Problem::invalid(
                "Muster's own figures are not in history, so this rule cannot be tried on it",
            ));
        }
        let device = self.device_to_try(actor, &rule, device).await?;
        let to_ms = times.end.min(self.clock.now_ms() + 1);
        let from_ms = times.start.max(self.kept_from_ms(&device.product.model, None)).min(to_ms);
        let asides = self.asides(&device, &rule, from_ms..to_ms).await?;
        let active = Arc::new(Active::new(rule, actor.tenant, 0, 0));
        let mut run = Run {
            binding: Binding::of(vec![active.clone()]),
            active,
            track: Track::default(),
            asides,
            now_ms: from_ms,
            step_ms: ((to_ms - from_ms) / STEPS).max(MINUTE_MS / 6),
            heard_ms: from_ms.max(device.row.created_ms),
            firings: Vec::new(),
        };
        self.feed.catch_up(&self.feed.history).await;
        let (mut next, mut records) = (Some((from_ms, 0)), 0);
        while let Some(from) = next.filter(|_| records < limits::TRIAL_RECORDS && !run.is_full()) {
            let span = Span { device: device.id(), property: None, from, to_ms };
            let page;
            (page, next) = self.read_history(self.history.read(span, READ_STEP)).await?;
            for record in &page {
                if !run.is_full() {
                    run.take(record);
                    records += 1;
                }
            }
        }
        if next.is_none() {
            run.pass_until(to_ms);
        }
        let is_whole = next.is_none() && !run.is_full();
        if is_whole {
            run.with(|track, pass| track.advance(pass, to_ms));
        }
        let to = if is_whole { to_ms } else { run.now_ms.max(run.track.latest_ms) };
        Ok(Trial { device: device.address()?, from: from_ms, to, records, firings: run.firings })
    }

    async fn device_to_try(
        &self,
        actor: &Actor,
        rule: &Rule,
        chosen: Option<&DeviceAddress>,
    ) -> Result<Known> {
        if let Some(address) = chosen {
            return self.find_device(actor, address).await;
        }
        let names =
            Vec::from_iter(rule.conditions.iter().filter_map(|part| part.property.as_deref()));
        let ids = rules::devices_of(&self.db, actor.tenant, rule, 0, READ_STEP).await?;
        let has_reported = self.shadows.with_readings(|readings| {
            ids.iter().find(|id| names.iter().all(|name| readings.get(**id, name).is_some()))
        });
        let found = match has_reported.or(ids.first()) {
            Some(id) => self.registry.by_id(*id).await?,
            None => None,
        };
        found.ok_or_else(|| {
            Problem::invalid("the rule is for no device yet, so there is no history to try it on")
        })
    }

    async fn asides(
        &self,
        device: &Known,
        rule: &Rule,
        times: Range<i64>,
    ) -> Result<BTreeMap<(i64, usize), Aside>> {
        let mut asides = BTreeMap::new();
        let mut add = |time_ms, aside| {
            asides.insert((time_ms, usize::MAX - asides.len()), aside);
            asides.len() as u64
        };
        if rule.conditions.iter().any(|part| part.offline) {
            let watched = self.watched_part(device, times.clone());
            let mut first_ms = None;
            let visit = |online: Range<i64>| {
                add(online.end, Aside::Offline(true));
                add(online.start, Aside::Offline(false));
                first_ms = Some(online.start);
            };
            self.visit_online(device, watched.clone(), visit).await?;
            // A device that has never been seen is not missed.
            let was_seen = self.presence.of(device.id()).1.is_some();
            if first_ms
                .map_or(was_seen, |first_ms| first_ms > times.start && watched.start == times.start)
            {
                add(watched.start, Aside::Offline(true));
            }
        }
        let is_named = |event: &Event| {
            rule.conditions.iter().any(|part| part.event.as_ref() == Some(&event.kind))
        };
        let mut before =
            rule.conditions.iter().any(|part| part.event.is_some()).then_some([times.end, 0]);
        while let Some(position) = before {
            let rows = events::list(&self.db, device.id(), position, READ_STEP).await?;
            before = rows
                .last()
                .filter(|row| row.time_ms >= times.start)
                .map(|row| [row.time_ms, row.id]);
            for event in rows
                .into_iter()
                .map(Event::from)
                .filter(|event| event.timestamp >= times.start && is_named(event))
            {
                if add(event.timestamp, Aside::Event(Occurrence::from(&event)))
                    > limits::TRIAL_RECORDS
                {
                    return Err(Problem::invalid(
                        "the period has too many events to try: choose a shorter one",
                    ));
                }
            }
        }
        Ok(asides)
    }
}
