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
use serde::{Deserialize, Serialize};

use super::{
    binding::{Active, Binding},
    effects::Effect,
    loops::Causes,
    track::{Pass, Track, Turn},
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

/// Stored as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    position: u64,
    pub live: Track,
    /// How far the device's clock is behind the server's.
    pub behind_ms: i64,
    past: Option<Box<Past>>,
}

/// A run of late records.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Past {
    track: Track,
    /// The time of the first current record since, past which the run cannot go on.
    live_ms: Option<i64>,
}

impl State {
    fn past_at(&mut self, time_ms: i64) -> &mut Track {
        let goes_on = |past: &Past| {
            time_ms >= past.track.latest_ms && past.live_ms.is_none_or(|live_ms| time_ms <= live_ms)
        };
        let past = self.past.take().filter(|past| goes_on(past)).unwrap_or_else(|| {
            // What was already raised when the link went down is not raised again.
            let mut progress = self.live.progress.clone();
            progress.retain(|_, progress| {
                progress.fired_ms.is_some_and(|fired_ms| fired_ms <= time_ms)
            });
            Box::new(Past { track: Track { progress, ..Track::default() }, live_ms: None })
        });
        &mut self.past.insert(past).track
    }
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
        self.devices.values_mut().for_each(|watched| watched.binding = None);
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
        let Watched { state, binding: place, .. } = self.devices.entry(device).or_default();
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
        state.live.facts.keep_only(&binding);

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
        let (mut turns, mut late) = (Vec::new(), BTreeSet::new());
        for (position, entry) in block.positioned() {
            self.reached_ms = self.reached_ms.max(entry.received_ms);
            let (time_ms, freshness) = match &entry.change {
                Change::Reported { record, freshness } if self.reads_records => {
                    (record.time_ms, *freshness)
                }
                Change::Happened { time_ms, freshness, .. } if self.reads_records => {
                    (*time_ms, *freshness)
                }
                Change::DeviceRemoved => {
                    self.forget(entry.device).await?;
                    continue;
                }
                _ => continue,
            };
            let binding = self.bind(entry.device, time_ms).await?;
            let Some(watched) = self.devices.get_mut(&entry.device) else { continue };
            if position <= watched.state.position
                || !binding.rules.iter().any(|active| active.reads_records)
            {
                continue;
            }
            (watched.state.position, watched.is_unsaved) = (position, true);
            let (state, pass) =
                (&mut watched.state, &mut Pass { binding: &binding, position, turns: &mut turns });
            if freshness == Freshness::Current {
                if time_ms >= state.live.latest_ms {
                    state.behind_ms = entry.received_ms - time_ms;
                }
                state.past.iter_mut().for_each(|past| _ = past.live_ms.get_or_insert(time_ms));
                follow(&mut state.live, pass, entry);
                for turn in turns.drain(..) {
                    let chain = self.causes.of(entry, &turn.rule);
                    let turn = Turn { at_ms: turn.at_ms + state.behind_ms, ..turn };
                    self.effects.push((entry.device, Effect::Live(turn, chain)));
                }
                self.causes.settle(entry);
            } else {
                follow(state.past_at(time_ms), pass, entry);
                let of_records = turns.drain(..).filter(|turn| turn.rule.reads_records);
                self.effects.extend(of_records.map(|turn| (entry.device, Effect::Past(turn))));
                late.insert(entry.device);
            }
            self.commit_if_full().await?;
        }
        late.into_iter().for_each(|device| self.lengthen_historical(device));
        self.commit().await?;
        self.position = block.last_position();
        Ok(())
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
    async fn forget(&mut self, device: DeviceId) -> Result<()> {
        let progress = self
            .devices
            .remove(&device)
            .map(|watched| watched.state.live.progress)
            .unwrap_or_default();
        let rules = progress.keys().filter_map(|id| self.rules.get(id).cloned());
        self.effects.extend(rules.map(|active| (device, Effect::Abandoned(active))));
        self.commit_if_full().await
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

fn follow(track: &mut Track, pass: &mut Pass<'_>, entry: &Entry) {
    match &entry.change {
        Change::Reported { record, .. } => track.record(pass, record),
        Change::Happened { time_ms, events, .. } => track.events(pass, *time_ms, events),
        _ => {}
    }
}
