//! The rules' projection of the journal.
//!
//! Invariants:
//! - A device's state is saved in the transaction that holds the effects of its turns, with the
//!   journal position that it covers. So a replay skips what has had its effect.
//! - After any failure the engine is thrown away and loaded again, exactly as after a crash.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;
use muster_model::{
    DeviceId,
    filter::GroupId,
    record::{Change, Entry, Freshness},
    rule::{Rule, RuleId},
};
use muster_store::{journal::Block, rules};

use super::{
    binding::{Active, Binding},
    effects::Effect,
    loops::Causes,
    state::State,
    track::{Pass, Turn},
};
use crate::{Platform, Result};

/// Stands for the server where a device is wanted.
pub const SERVER: DeviceId = 0;
/// Keeps a transaction short enough not to hold up a group commit.
pub const EFFECTS_AT_ONCE: usize = 100;
const STATES_AT_ONCE: usize = 500;

pub struct Engine<'a> {
    pub platform: &'a Platform,
    pub position: u64,
    /// When the newest entry so far was received.
    pub reached_ms: i64,
    /// Those that are enabled.
    pub rules: BTreeMap<RuleId, Arc<Active>>,
    /// For each schedule, its last time that is done, and the last device that has had the next.
    pub served: HashMap<RuleId, (i64, DeviceId)>,
    pub devices: HashMap<DeviceId, Watched>,
    pub effects: Vec<(DeviceId, Effect)>,
    pub causes: Causes,
    /// Devices with the same rules share one.
    bindings: HashMap<Vec<RuleId>, Arc<Binding>>,
    reads_records: bool,
}

#[derive(Default)]
pub struct Watched {
    pub state: State,
    pub is_unsaved: bool,
    /// `None` until it is next needed.
    binding: Option<Arc<Binding>>,
    groups: Option<Vec<GroupId>>,
}

impl<'a> Engine<'a> {
    pub async fn load(platform: &'a Platform) -> Result<Self> {
        let position = rules::cursor(&platform.db).await?;
        let states = rules::states(&platform.db).await?.into_iter();
        let mut engine = Self {
            platform,
            position,
            reached_ms: 0,
            rules: BTreeMap::new(),
            served: HashMap::default(),
            devices: states
                .map(|(id, state)| (id, Watched { state, ..Watched::default() }))
                .collect(),
            effects: Vec::new(),
            causes: Causes::default(),
            bindings: HashMap::default(),
            reads_records: false,
        };
        engine.read_rules(&rules::all_ids(&platform.db).await?).await?;
        engine.wait_for_returns();
        Ok(engine)
    }

    async fn read_rules(&mut self, ids: &[RuleId]) -> Result<()> {
        for id in ids {
            self.rules.remove(id);
            self.served.remove(id);
        }
        for row in rules::by_ids(&self.platform.db, ids).await? {
            let (tenant, revision, after_position) =
                (row.tenant_id, row.revision, row.after_position);
            let (served, rule) = ((row.served_ms, row.served_device), Rule::from(row));
            if rule.enabled {
                self.served.extend(rule.schedule.as_ref().map(|_| (rule.id, served)));
                self.rules
                    .insert(rule.id, Arc::new(Active::new(rule, tenant, revision, after_position)));
            }
        }
        self.reads_records = self.rules.values().any(|active| active.reads_records);
        self.bindings.clear();
        for watched in self.devices.values_mut() {
            watched.binding = None;
            // No record will now be looked at, so what is held would grow stale.
            if !self.reads_records {
                watched.is_unsaved |= watched.state.live.facts.keep_only(&Binding::default());
            }
        }
        Ok(())
    }

    /// Takes in what people have changed.
    pub async fn refresh(&mut self) -> Result<()> {
        let (rules, devices) = self.platform.rules.take_changes();
        if !rules.is_empty() {
            self.read_rules(&rules).await?;
        }
        for device in devices {
            if let Some(watched) = self.devices.get_mut(&device) {
                (watched.binding, watched.groups) = (None, None);
                self.bind(device, self.reached_ms).await?;
                self.commit_if_full().await?;
            }
        }
        Ok(())
    }

    /// The device's rules. Readings from before `known_ms` may be taken from its shadow.
    pub async fn bind(&mut self, device: DeviceId, known_ms: i64) -> Result<Arc<Binding>> {
        if let Some(binding) = self.devices.get(&device).and_then(|watched| watched.binding.clone())
        {
            return Ok(binding);
        }
        let rules = self.rules_of(device).await?;
        let ids = rules.iter().map(|active| active.rule.id).collect();
        let binding =
            self.bindings.entry(ids).or_insert_with(|| Arc::new(Binding::of(rules))).clone();
        let Watched { state, binding: place, is_unsaved, .. } =
            self.devices.entry(device).or_default();
        *place = Some(binding.clone());

        let is_bound = |id: RuleId, revision| {
            binding.rules.iter().any(|active| (active.rule.id, active.revision) == (id, revision))
        };
        for (id, progress) in
            state.live.progress.extract_if(.., |id, progress| !is_bound(*id, progress.revision))
        {
            let remaining =
                self.rules.get(&id).filter(|active| active.revision == progress.revision);
            self.effects
                .extend(remaining.map(|active| (device, Effect::Abandoned(active.clone()))));
        }
        if let Some(past) = &mut state.past {
            past.track.progress.retain(|id, progress| is_bound(*id, progress.revision));
        }
        *is_unsaved |= state.live.facts.keep_only(&binding);

        // One of several conditions may be about a property that was reported before the rule was made.
        let needs_context = |active: &&Arc<Active>| {
            active.rule.conditions.len() > 1 || active.rule.schedule.is_some()
        };
        let wanted = BTreeSet::from_iter(
            binding.rules.iter().filter(needs_context).flat_map(|active| active.properties()),
        );
        if wanted.iter().any(|name| state.live.facts.latest(name).is_none()) {
            for (name, held) in self.platform.shadows.get(device).reported {
                if wanted.contains(name.as_str())
                    && !held.late
                    && held.time_ms < known_ms
                    && state.live.facts.latest(&name).is_none()
                {
                    state.live.facts.readings.push((name, held.time_ms, held.value));
                }
            }
        }
        Ok(binding)
    }

    async fn rules_of(&mut self, device: DeviceId) -> Result<Vec<Arc<Active>>> {
        let all = self.rules.values();
        if device == SERVER {
            return Ok(all.filter(|active| active.rule.is_about_server()).cloned().collect());
        }
        let known = self.platform.registry.by_id(device).await?;
        let Some(row) = known.map(|known| known.row).filter(|row| !row.disabled) else {
            return Ok(Vec::new());
        };
        let groups = &mut self.devices.entry(device).or_default().groups;
        if groups.is_none() && all.clone().any(|active| active.rule.group.is_some()) {
            *groups = Some(rules::groups_of(&self.platform.db, device).await?);
        }
        Ok(all
            .filter(|active| active.is_for(&row, groups.as_deref().unwrap_or_default()))
            .cloned()
            .collect())
    }

    pub async fn apply(&mut self, block: &Block) -> Result<()> {
        let is_late = |entry: &Entry| dated(entry).is_some_and(|(_, is_late)| is_late);
        let (mut after, mut late) = (block.after, BTreeSet::new());
        for run in block.entries.chunk_by(|a, b| a.device == b.device && is_late(a) && is_late(b)) {
            let first = &run[0];
            self.reached_ms = self.reached_ms.max(first.received_ms);
            if first.change == Change::DeviceRemoved {
                self.forget(first.device);
            } else if let Some((time_ms, is_late)) = dated(first).filter(|_| self.reads_records) {
                let binding = self.bind(first.device, time_ms).await?;
                if binding.rules.iter().any(|active| active.reads_records) {
                    self.take(&binding, run, after);
                    late.extend(is_late.then_some(first.device));
                }
            }
            after += run.len() as u64;
            self.commit_if_full().await?;
        }
        late.into_iter().for_each(|device| self.lengthen_historical(device));
        self.commit().await?;
        self.position = block.last_position();
        Ok(())
    }

    /// One current entry, or one device's late ones, which follow the position `after`.
    fn take(&mut self, binding: &Binding, run: &[Entry], after: u64) {
        let (first, position, mut turns) = (&run[0], after + run.len() as u64, Vec::new());
        let Some(watched) =
            self.devices.get_mut(&first.device).filter(|watched| position > watched.state.position)
        else {
            return;
        };
        (watched.state.position, watched.is_unsaved) = (position, true);
        let (state, pass) =
            (&mut watched.state, &mut Pass { binding, position, turns: &mut turns });
        if let Some((time_ms, false)) = dated(first) {
            state.take_current(pass, first, time_ms);
            for turn in turns {
                let chain = self.causes.of(first.device, Some(first), &turn);
                let turn = Turn { at_ms: turn.at_ms + state.behind_ms, ..turn };
                self.effects.push((first.device, Effect::Live(turn, chain)));
            }
            return self.causes.settle(first, binding, &state.live);
        }
        // A batch may have its newest first.
        let mut by_time =
            Vec::from_iter(run.iter().filter_map(|entry| Some((dated(entry)?.0, entry))));
        by_time.sort_by_key(|(time_ms, _)| *time_ms);
        by_time.into_iter().for_each(|(time_ms, entry)| state.take_late(pass, entry, time_ms));
        let of_records = turns.into_iter().filter(|turn| turn.rule.reads_records);
        self.effects.extend(of_records.map(|turn| (first.device, Effect::Past(turn))));
    }

    /// A historical alert has always ended: for now, with the last record so far.
    fn lengthen_historical(&mut self, device: DeviceId) {
        let Some(past) = self.devices.get(&device).and_then(|watched| watched.state.past.as_ref())
        else {
            return;
        };
        for (id, progress) in &past.track.progress {
            if let Some((rule, ends @ Some(_))) =
                self.rules.get(id).cloned().zip(Some(progress.fired_ms))
            {
                let turn = Turn { rule, at_ms: past.track.latest_ms, ends, message: String::new() };
                self.effects.push((device, Effect::Past(turn)));
            }
        }
    }

    /// An alert may have opened while the device was being deleted.
    fn forget(&mut self, device: DeviceId) {
        let progress = self
            .devices
            .remove(&device)
            .map(|watched| watched.state.live.progress)
            .unwrap_or_default();
        let rules = progress.keys().filter_map(|id| self.rules.get(id).cloned());
        self.effects.extend(rules.map(|active| (device, Effect::Abandoned(active))));
    }

    pub async fn commit_if_full(&mut self) -> Result<()> {
        if self.effects.len() >= EFFECTS_AT_ONCE {
            // Boxed, because every entry awaits this function and few get this far.
            Box::pin(self.commit()).await?;
        }
        Ok(())
    }

    /// Lets the journal be trimmed up to the position.
    pub async fn checkpoint(&mut self, saved_position: u64) -> Result<()> {
        self.commit().await?;
        let unsaved = self.devices.iter().filter(|(_, watched)| watched.is_unsaved);
        let unsaved = Vec::from_iter(unsaved.map(|(device, watched)| (*device, &watched.state)));
        for step in unsaved.chunks(STATES_AT_ONCE) {
            let mut tx = self.platform.db.begin().await?;
            rules::save_states(&mut tx, step.to_vec()).await?;
            tx.commit().await?;
        }
        self.devices.values_mut().for_each(|watched| watched.is_unsaved = false);
        if self.position > saved_position {
            rules::save_cursor(&self.platform.db, self.position).await?;
        }
        Ok(())
    }
}

/// Of an entry that is a record or its events: the record's time, and whether it is late.
fn dated(entry: &Entry) -> Option<(i64, bool)> {
    match &entry.change {
        Change::Reported { freshness: Freshness::Imported, .. } => None,
        Change::Reported { record, freshness } => {
            Some((record.time_ms, *freshness != Freshness::Current))
        }
        Change::Happened { time_ms, freshness, .. } => {
            Some((*time_ms, *freshness != Freshness::Current))
        }
        _ => None,
    }
}
