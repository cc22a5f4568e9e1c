//! Reading rollouts, and saving what happens to one.

use muster_model::{
    DeviceAddress, Json, Page, PageQuery, Problem,
    alert::Severity,
    firmware::{
        Counts, Rollout, RolloutEvent, RolloutId, RolloutState, Update, UpdateQuery, UpdateState,
    },
    notification::{Happening, Notice},
    people::Role,
};
use muster_store::{
    On, Tx,
    firmware::{
        rollouts::{self, RolloutRow},
        updates::{self, Described, Tally},
    },
};
use serde_json::json;

use super::{progress, require_whole_fleet};
use crate::{Actor, Platform, Result};

const KEPT_EVENTS: usize = 100;
const NAMED_CAUSES: usize = 5;

/// An entry for the audit log and the rollout's own timeline.
pub struct Event {
    pub action: &'static str,
    pub text: String,
    pub details: Json,
}

impl Event {
    pub fn new(action: &'static str, text: impl Into<String>) -> Self {
        Self { action, text: text.into(), details: Json::Null }
    }
}

impl Platform {
    /// Newest first.
    pub async fn rollouts(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Rollout>> {
        require_whole_fleet(actor, Role::Viewer)?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = rollouts::list(&self.db, actor.tenant, before, limit + 1).await?;
        let mut page = Page::cut(rows, limit, |row| row.id.to_string()).map(|row| row.rollout);
        for rollout in &mut page.items {
            count(rollout, &updates::tally(&self.db, rollout.id).await?);
        }
        Ok(page)
    }

    /// Those that go no further until someone acts. Their waves are as they were when they stopped.
    pub async fn stopped_rollouts(&self, actor: &Actor) -> Result<Vec<Rollout>> {
        require_whole_fleet(actor, Role::Viewer)?;
        let active = rollouts::active(&self.db, Some(actor.tenant))
            .await?
            .into_iter()
            .map(|row| row.rollout);
        Ok(active
            .filter(|rollout| {
                matches!(rollout.state, RolloutState::Halted | RolloutState::AwaitingApproval)
            })
            .collect())
    }

    pub async fn rollout(&self, actor: &Actor, id: RolloutId) -> Result<Rollout> {
        require_whole_fleet(actor, Role::Viewer)?;
        // In this order, so that a state is never shown with counts from before it.
        let mut rollout = find(&self.db, actor, id).await?.rollout;
        count(&mut rollout, &updates::tally(&self.db, id).await?);
        Ok(rollout)
    }

    /// Why its devices failed or are missing: the most frequent reasons, each with its count.
    pub async fn rollout_causes(&self, actor: &Actor, id: RolloutId) -> Result<Vec<(String, i64)>> {
        require_whole_fleet(actor, Role::Viewer)?;
        Ok(updates::causes(&self.db, find(&self.db, actor, id).await?.id, NAMED_CAUSES).await?)
    }

    /// How many of its devices run its image now.
    pub async fn running_image_of(&self, actor: &Actor, id: RolloutId) -> Result<u64> {
        require_whole_fleet(actor, Role::Viewer)?;
        Ok(updates::count_running_it(&self.db, find(&self.db, actor, id).await?.id)
            .await?
            .unsigned_abs())
    }

    /// In the order in which they are updated.
    pub async fn rollout_devices(
        &self,
        actor: &Actor,
        id: RolloutId,
        query: UpdateQuery,
        page: &PageQuery,
    ) -> Result<Page<Update>> {
        require_whole_fleet(actor, Role::Viewer)?;
        find(&self.db, actor, id).await?;
        query
            .state
            .clone()
            .filter(|state| state != "updating")
            .map(UpdateState::try_from)
            .transpose()?;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([-1]));
        let rows = updates::list(&self.db, id, (query.wave, query.state), after, limit + 1).await?;
        let Page { items, next } = Page::cut(rows, limit, |row| row.update.place.to_string());
        Ok(Page {
            items: items.into_iter().map(|row| describe(self, row)).collect::<Result<_>>()?,
            next,
        })
    }

    /// Puts a rollout in a state, with what that means for its devices.
    pub(super) async fn enter_state(
        &self,
        tx: &mut Tx,
        rollout: &mut Rollout,
        state: RolloutState,
    ) -> Result<()> {
        let now_ms = self.clock.now_ms();
        (rollout.state, rollout.can_approve) = (state, state == RolloutState::AwaitingApproval);
        rollout.ended_at = state.has_ended().then(|| rollout.ended_at.unwrap_or(now_ms));
        if state.has_ended() || state == RolloutState::Halted {
            let mut under_way = updates::under_way_in(tx, rollout.id).await?;
            under_way.retain_mut(|update| progress::withdraw(update, now_ms));
            updates::save(tx, &under_way).await?;
        }
        if state.has_ended() {
            (rollout.reason, rollout.soak_ends_at) = (None, None);
            updates::release(tx, rollout.id, progress::ENDED_FIRST, now_ms).await?;
        }
        Ok(())
    }

    pub(super) async fn save_event(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        row: &mut RolloutRow,
        event: Event,
    ) -> Result<()> {
        let Event { action, text, mut details } = event;
        (details["rollout"], details["what"]) = (json!(row.id), json!(text));
        self.people.record(tx, actor, action, row.rollout.title(), details).await?;
        let events = &mut row.rollout.events;
        events.push(RolloutEvent { timestamp: self.clock.now_ms(), by: actor.name.clone(), text });
        events.drain(..events.len().saturating_sub(KEPT_EVENTS));
        Ok(rollouts::save(tx, row).await?)
    }

    pub(super) async fn tell_channels(
        &self,
        tx: &mut Tx,
        rollout: &Rollout,
        message: &str,
    ) -> Result<()> {
        let (what, severity) = match rollout.state {
            RolloutState::Halted => ("has halted", Severity::Critical),
            RolloutState::AwaitingApproval => ("waits for approval", Severity::Info),
            RolloutState::Finished => ("has finished", Severity::Info),
            _ => return Ok(()),
        };
        let notice = Notice {
            event: Happening::Fired,
            timestamp: self.clock.now_ms(),
            alert_id: None,
            rollout_id: Some(rollout.id),
            rule_id: 0,
            rule_name: format!("Rollout {} ({}) {what}", rollout.id, rollout.title()),
            severity: Some(severity),
            product_key: Some(rollout.product_key.clone()),
            device_id: None,
            device_title: None,
            message: message.into(),
        };
        self.notify(tx, &rollout.plan.notify, 0, &notice).await
    }

    /// After a commit that changed a rollout.
    pub(super) async fn announce_change(&self, row: &RolloutRow) -> Result<()> {
        self.live.touch_tenant(row.tenant_id);
        let has_withdrawn =
            row.rollout.state.has_ended() || row.rollout.state == RolloutState::Halted;
        let withdrawn = match has_withdrawn {
            true => {
                updates::list(&self.db, row.id, (None, Some("withdrawn".into())), -1, usize::MAX)
                    .await?
            }
            false => Vec::new(),
        };
        self.updating.remind(withdrawn.iter().map(|found| found.update.device_id));
        Ok(())
    }
}

pub async fn find(on: impl Into<On<'_>>, actor: &Actor, id: RolloutId) -> Result<RolloutRow> {
    let row = rollouts::by_id(on, id).await?.filter(|row| row.tenant_id == actor.tenant);
    row.ok_or_else(|| Problem::not_found("rollout", id))
}

pub fn count(rollout: &mut Rollout, tallies: &[Tally]) {
    for wave in &mut rollout.waves {
        wave.counts = Counts::default();
        for tally in tallies.iter().filter(|tally| tally.wave == i64::from(wave.number)) {
            wave.counts.add(tally.state, tally.devices);
        }
        wave.devices = wave.counts.total();
    }
}

pub fn describe(platform: &Platform, row: Described) -> Result<Update> {
    let Described { update, product_key, name, disabled, version } = row;
    let obstacle = match update.state {
        UpdateState::Waiting if disabled => Some("it is disabled"),
        UpdateState::Waiting if version.is_none() => Some("it has not reported a version"),
        UpdateState::Waiting if !platform.presence.of(update.device_id).0 => Some("it is offline"),
        _ => None,
    };
    let small = |number: i64| u32::try_from(number).unwrap_or_default();
    Ok(Update {
        rollout_id: update.rollout_id,
        device: DeviceAddress::new(&product_key, &name)?,
        wave: small(update.wave),
        state: update.state,
        percent: small(update.percent),
        reason: obstacle.map(String::from).or(update.reason),
        from_version: update.from_version,
        to_version: update.to_version,
        attempts: small(update.attempts),
        offered_at: update.offered_ms,
        changed_at: update.changed_ms,
    })
}
