//! What no journal entry brings about: holds that run out, silence, Muster's own figures, and schedules.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_model::{
    DeviceId,
    rule::{Condition, Figure},
    time::{self, DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS},
};
use muster_store::{gateways::queues, presence::PresenceRow, rules};

use super::{
    effects::Effect,
    engine::{EFFECTS_AT_ONCE, Engine, SERVER},
    facts::Facts,
    state::State,
    track::{Pass, Turn},
};
use crate::Result;

/// After a start or an outage of Muster's own, devices have this long to come back.
const RETURN_MS: i64 = MINUTE_MS;
/// A schedule's time that Muster slept through is made up for within this.
const LATEST_MS: i64 = HOUR_MS;

impl Engine<'_> {
    /// While entries wait, a hold must not run out that one of them would break.
    fn now_ms(&self) -> i64 {
        let is_caught_up = self.position >= self.platform.feed.committed();
        if is_caught_up { self.platform.clock.now_ms() } else { self.reached_ms }
    }

    fn conditions(&self) -> impl Iterator<Item = (i64, &Condition)> {
        self.rules
            .values()
            .flat_map(|active| active.rule.conditions.iter().map(|part| (active.tenant, part)))
    }

    fn devices_where(&self, wanted: impl Fn(&Facts) -> bool) -> impl Iterator<Item = DeviceId> {
        self.devices
            .iter()
            .filter(move |(_, watched)| wanted(&watched.state.live.facts))
            .map(|(id, _)| *id)
    }

    pub async fn observe(
        &mut self,
        device: DeviceId,
        now_ms: i64,
        change: impl FnOnce(&mut Facts),
    ) -> Result<()> {
        let (binding, mut turns) = (self.bind(device, now_ms).await?, Vec::new());
        let Some(watched) = self.devices.get_mut(&device) else { return Ok(()) };
        let (track, behind_ms) = (&mut watched.state.live, watched.state.behind_ms);
        let (before, pass) = (
            track.progress.clone(),
            &mut Pass { binding: &binding, position: u64::MAX, turns: &mut turns },
        );
        track.observe(pass, now_ms - behind_ms, |facts, _| change(facts));
        watched.is_unsaved |= track.progress != before;
        for turn in turns {
            let chain = self.causes.of(device, None, &turn);
            self.effects.push((
                device,
                Effect::Live(Turn { at_ms: turn.at_ms + behind_ms, ..turn }, chain),
            ));
        }
        self.commit_if_full().await
    }

    pub async fn tick(&mut self) -> Result<()> {
        let now_ms = self.now_ms();
        self.causes.forget_old(now_ms);
        self.wait_for_returns();
        self.look_at_presence(now_ms).await?;
        let timed = self.devices.iter().filter(|(_, watched)| watched.state.live.is_timed());
        for device in Vec::from_iter(timed.map(|(id, _)| *id)) {
            self.observe(device, now_ms, |_| {}).await?;
        }
        self.commit().await?;
        self.serve_schedules(now_ms).await
    }

    /// While Muster was not listening, a device that was away could not come back.
    pub fn wait_for_returns(&mut self) {
        let until_ms = self.platform.presence.listening_since_ms() + RETURN_MS;
        if self.platform.clock.now_ms() >= until_ms {
            return;
        }
        let is_of_presence = |part: &Condition| part.offline || part.silent_seconds.is_some();
        for State { live, behind_ms, .. } in
            self.devices.values_mut().map(|watched| &mut watched.state)
        {
            if live.facts.heard_ms < until_ms - RETURN_MS {
                let held = Vec::from_iter(live.progress.keys().filter_map(|id| self.rules.get(id)));
                for active in held
                    .into_iter()
                    .filter(|active| active.rule.conditions.iter().any(is_of_presence))
                {
                    live.prolong(active, until_ms - *behind_ms);
                }
            }
        }
    }

    async fn look_at_presence(&mut self, now_ms: i64) -> Result<()> {
        let platform = self.platform;
        if platform.fault().is_some() || platform.rules.is_ending() {
            return Ok(());
        }
        let mut shortest_silences = HashMap::new();
        for (tenant, part) in
            self.conditions().filter(|(_, part)| part.offline || part.silent_seconds.is_some())
        {
            let length_ms =
                part.silent_seconds.map_or(i64::MAX, |seconds| i64::from(seconds) * SECOND_MS);
            let shortest_ms = shortest_silences.entry(tenant).or_insert(length_ms);
            *shortest_ms = length_ms.min(*shortest_ms);
        }
        let away =
            BTreeSet::from_iter(self.devices_where(|facts| facts.offline || facts.silent_ms > 0));
        if shortest_silences.is_empty() && away.is_empty() {
            return Ok(());
        }
        let is_quiet = |row: &PresenceRow| {
            shortest_silences
                .get(&row.tenant_id)
                .is_some_and(|shortest_ms| now_ms - row.last_seen_ms >= *shortest_ms)
        };
        let is_gone =
            |row: &PresenceRow| !row.online && shortest_silences.contains_key(&row.tenant_id);
        let listening_ms = platform.presence.listening_since_ms();
        let rows = platform
            .presence
            .matching(|row| is_gone(row) || is_quiet(row) || away.contains(&row.device_id));
        for row in rows {
            let may_return = row.last_seen_ms < listening_ms && now_ms - listening_ms < RETURN_MS;
            let silent_ms =
                if is_quiet(&row) { now_ms - row.last_seen_ms.max(listening_ms) } else { 0 };
            let change = |facts: &mut Facts| {
                facts.offline = is_gone(&row) && (facts.offline || !may_return);
                // A restart starts the count anew, and does not end a silence that has been found.
                let found_ms = if row.last_seen_ms <= facts.heard_ms && is_quiet(&row) {
                    facts.silent_ms
                } else {
                    0
                };
                (facts.silent_ms, facts.heard_ms) =
                    (silent_ms.max(found_ms), row.last_seen_ms.max(facts.heard_ms));
            };
            self.observe(row.device_id, now_ms, change).await?;
        }
        Ok(())
    }

    pub async fn look_at_figures(&mut self) -> Result<()> {
        // No alert can be written while the database is down, so its outage is told afterwards.
        let outage_ms = *self.platform.rules.outage_ms.lock();
        if let Some(since_ms) = outage_ms {
            self.observe(SERVER, since_ms, |facts| {
                _ = facts.figures.insert(Figure::ServicesDown, 1.0)
            })
            .await?;
        }
        let (db, now_ms) = (&self.platform.db, self.now_ms());
        let watched = BTreeSet::from_iter(self.conditions().filter_map(|(_, part)| part.watch));
        let known = self.devices_where(|facts| !facts.figures.is_empty());
        let mut found = BTreeMap::from_iter(known.map(|device| (device, BTreeMap::new())));
        let mut note = |device, figure, number: f64| {
            if number > 0.0 && watched.contains(&figure) {
                found.entry(device).or_default().insert(figure, number);
            }
        };
        let system = self.platform.describe_system();
        let lag = system.projections.iter().map(|projection| projection.lag).max();
        note(SERVER, Figure::Lag, lag.unwrap_or(0) as f64);
        note(
            SERVER,
            Figure::JournalFill,
            (system.journal.bytes * 100 / system.journal.quota_bytes.max(1)) as f64,
        );
        note(
            SERVER,
            Figure::ServicesDown,
            system.services.iter().filter(|service| service.fault.is_some()).count() as f64,
        );
        if watched.iter().any(|figure| !figure.is_of_server()) {
            for (gateway, watch, unexplained) in queues::all(db, now_ms - DAY_MS).await? {
                note(gateway, Figure::Backlog, watch.waiting as f64);
                note(gateway, Figure::Fill, watch.state.permille() as f64 / 10.0);
                note(gateway, Figure::UnexplainedLoss, unexplained);
            }
            for (sender, records) in queues::declared_losses(db, now_ms - HOUR_MS).await? {
                note(sender, Figure::DeclaredLoss, records);
            }
        }
        for (device, figures) in found {
            self.observe(device, now_ms, |facts| facts.figures = figures).await?;
        }
        self.commit().await?;
        self.platform.rules.outage_ms.lock().take_if(|_| outage_ms.is_some());
        Ok(())
    }

    async fn serve_schedules(&mut self, now_ms: i64) -> Result<()> {
        for (id, (served_ms, last_device)) in self.served.clone() {
            let Some(active) = self.rules.get(&id).cloned() else { continue };
            let next_ms = active
                .rule
                .schedule
                .as_ref()
                .and_then(|schedule| schedule.next_after(served_ms, &active.zone));
            let Some(due_ms) = next_ms.filter(|due_ms| *due_ms <= now_ms) else { continue };
            let (platform, mut served) = (self.platform, (served_ms, last_device));
            if now_ms - due_ms > LATEST_MS {
                let fault = format!(
                    "Muster was not running at {}, so that time was skipped",
                    time::rfc3339(due_ms)
                );
                tracing::warn!(rule = active.rule.name, "{fault}");
                rules::note_fault(&platform.db, id, &fault).await?;
                served = (now_ms - LATEST_MS, 0);
            }
            loop {
                let mut devices = Vec::new();
                if served.0 < due_ms {
                    devices = rules::devices_of(
                        &platform.db,
                        active.tenant,
                        &active.rule,
                        served.1,
                        EFFECTS_AT_ONCE,
                    )
                    .await?;
                    served = devices.last().map_or((due_ms, 0), |last| (served_ms, *last));
                }
                for device in &devices {
                    self.bind(*device, now_ms).await?;
                    let state = self.devices.get(device).map(|watched| &watched.state);
                    let turn = state
                        .and_then(|state| state.live.pulse(&active, now_ms - state.behind_ms, &[]));
                    self.effects.extend(turn.map(|turn| {
                        (*device, Effect::Live(Turn { at_ms: due_ms, ..turn }, Vec::new()))
                    }));
                }
                let mut tx = platform.db.begin().await?;
                rules::note_served(&mut tx, id, active.revision, served).await?;
                self.commit_with(tx).await?;
                self.served.insert(id, served);
                if devices.is_empty() || platform.stopping.is_cancelled() {
                    break;
                }
            }
        }
        Ok(())
    }
}
