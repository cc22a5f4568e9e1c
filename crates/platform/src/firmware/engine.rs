//! Moves rollouts on. It decides from what it has read, and writes only if the rollout is still as it was.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{
    DeviceId, Problem,
    firmware::{FirmwareId, Rollout, RolloutState},
    people::Role,
};
use muster_store::{
    Tx,
    firmware::{
        self,
        rollouts::{self, RolloutRow},
        updates,
    },
};

use super::{
    progress,
    rollouts::{Event, count},
    steering::{self, Outlook},
};
use crate::{Actor, Platform, Result, history::named_zone};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const SHORTEST_REST: Duration = Duration::from_millis(50);
/// The engine rests this many times as long as it has worked, so that a huge rollout leaves ingest its share.
const REST_FACTOR: u32 = 3;
const REPEAT_EVERY_MS: i64 = 10_000;
/// An external broker begins by repeating what it has no acknowledgement for. Until its newer status follows, a
/// device may then seem to have gone back to its old version.
const REPEATS_MS: i64 = 3_000;
/// Of devices in one read or one transaction.
const STEP: usize = 1_000;
/// An image that takes longer to come from the bucket is waited for over several rounds.
const IMAGE_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Ready {
    devices: Vec<DeviceId>,
    images: HashSet<FirmwareId>,
}

impl Platform {
    pub(crate) async fn drive_rollouts(self: Arc<Self>) {
        let mut repeated_ms = 0;
        loop {
            let started = Instant::now();
            let Some(round) = self.stopping.run_until_cancelled(self.round(&mut repeated_ms)).await
            else {
                return;
            };
            let has_failed = self.log_failure("moving rollouts on", round);
            let rest = (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, 5 * LOOK_EVERY);
            self.pause(if has_failed { LOOK_EVERY } else { rest }).await;
            let news = tokio::time::timeout(LOOK_EVERY, self.updating.news.notified());
            self.stopping.run_until_cancelled(news).await;
        }
    }

    async fn round(&self, repeated_ms: &mut i64) -> Result<()> {
        // Devices cannot be heard then, so nothing may be begun or concluded.
        if self.fault().is_some() {
            return Ok(());
        }
        self.time_out_updates().await?;
        let listened_ms = self.clock.now_ms() - self.presence.listening_since_ms();
        let may_hear_repeats =
            self.broker.bridge().is_some() && (0..REPEATS_MS).contains(&listened_ms);
        let mut outcome = Ok(());
        for row in rollouts::active(&self.db, None).await? {
            if row.rollout.state.is_offering() && !may_hear_repeats {
                outcome = outcome.and(self.steer(row).await);
            }
        }
        let (mut owed, now_ms) =
            (std::mem::take(&mut *self.updating.owed.lock()), self.clock.now_ms());
        if now_ms.abs_diff(*repeated_ms) >= REPEAT_EVERY_MS.unsigned_abs() {
            owed.extend(updates::unanswered(&self.db, now_ms - REPEAT_EVERY_MS / 2).await?);
            *repeated_ms = now_ms;
        }
        self.send_offers(updates::under_way_for(&self.db, &Vec::from_iter(owed)).await?).await?;
        outcome
    }

    async fn time_out_updates(&self) -> Result<()> {
        let (now_ms, since_ms) = (self.clock.now_ms(), self.presence.listening_since_ms());
        while !updates::overdue(&self.db, now_ms, since_ms, 1).await?.is_empty() {
            let mut tx = self.db.begin().await?;
            let mut rows = updates::overdue(&mut tx, now_ms, since_ms, STEP).await?;
            let fetching = Vec::from_iter(
                rows.iter()
                    .filter(|row| row.state.is_fetching())
                    .map(|row| (row.device_id, row.offer_id())),
            );
            for row in &mut rows {
                progress::time_out(row, self.presence.of(row.device_id).0, now_ms);
            }
            updates::save(&mut tx, &rows).await?;
            tx.commit().await?;
            self.touch(rows.iter().map(|row| row.device_id));
            for (device, offer_id) in fetching {
                if let Some(device) = self.registry.by_id(device).await? {
                    self.send_offer(&device, offer_id, None).await?;
                }
            }
        }
        Ok(())
    }

    async fn steer(&self, mut row: RolloutRow) -> Result<()> {
        let tallies = updates::tally(&self.db, row.id).await?;
        count(&mut row.rollout, &tallies);
        let (before, alerting) = (row.rollout.clone(), updates::alerting(&self.db, &row).await?);
        let rollout = &mut row.rollout;
        (rollout.reason, rollout.can_approve) =
            (None, rollout.state == RolloutState::AwaitingApproval);
        let (mut admitted, mut turn) = (Vec::new(), None);
        if let Some(reason) = steering::reason_to_halt(rollout, &tallies, &alerting) {
            turn = Some((
                RolloutState::Halted,
                Event::new("rollout.halt", format!("halted: {reason}")),
            ));
            rollout.reason = Some(reason);
        } else {
            let room = u64::from(rollout.plan.at_once).saturating_sub(rollout.counts().updating);
            let Ready { devices, images } = self.ready_in(rollout, STEP.min(room as usize)).await?;
            if devices.is_empty() {
                let outlook = self.outlook(rollout).await?;
                turn = steering::go_on(rollout, outlook);
            } else if let Err(obstacle) = self.check_may_offer(rollout, images).await {
                rollout.reason = Some(obstacle.message);
            } else {
                admitted = devices;
            }
        }
        if admitted.is_empty() && turn.is_none() && *rollout == before {
            return Ok(());
        }
        let mut tx = self.db.begin().await?;
        if rollouts::by_id(&mut tx, row.id).await?.is_none_or(|now| now.revision != row.revision) {
            return Ok(());
        }
        let offered = self.admit_devices(&mut tx, &row.rollout, &admitted).await?;
        let has_turned = turn.is_some();
        match turn {
            Some((state, event)) => {
                self.enter_state(&mut tx, &mut row.rollout, state).await?;
                self.tell_channels(&mut tx, &row.rollout, &event.text).await?;
                let muster = Actor::new("Muster".into(), Role::Operator, row.tenant_id);
                self.save_event(&mut tx, &muster, &mut row, event).await?;
            }
            None => rollouts::save(&mut tx, &row).await?,
        }
        tx.commit().await?;
        self.touch(admitted);
        self.send_offers(offered).await?;
        if has_turned && row.rollout.state == RolloutState::Halted {
            tracing::warn!(rollout = row.id, reason = row.rollout.reason, "a rollout has halted");
        }
        self.announce_change(&row).await
    }

    async fn outlook(&self, rollout: &Rollout) -> Result<Outlook> {
        let now_ms = self.clock.now_ms();
        let may_advance = rollout.state == RolloutState::Running
            && rollout.counts().updating == 0
            && rollout.soak_ends_at.is_none_or(|end_ms| end_ms <= now_ms);
        let updated = match may_advance {
            true => updates::succeeded_in(&self.db, rollout.id, rollout.wave).await?,
            false => Vec::new(),
        };
        let gone = updated.into_iter().filter(|device| !self.presence.of(*device).0).count() as u64;
        Ok(Outlook { now_ms, listening_since_ms: self.presence.listening_since_ms(), gone })
    }

    /// Only a device that is online takes a place, so that those that are away hold up nobody.
    async fn ready_in(&self, rollout: &Rollout, most: usize) -> Result<Ready> {
        let mut ready = Ready::default();
        for wave in rollout
            .waves
            .iter()
            .filter(|wave| wave.number <= rollout.wave && wave.counts.waiting > 0)
        {
            let (mut after, mut page) = (-1, 2 * most);
            while ready.devices.len() < most {
                let found =
                    updates::eligible(&self.db, rollout.id, wave.number, after, page).await?;
                let online = found.iter().filter(|(device, ..)| self.presence.of(*device).0);
                for (device, _, image) in online.take(most - ready.devices.len()) {
                    ready.devices.push(*device);
                    ready.images.extend(*image);
                }
                let Some((_, last, _)) = found.get(page - 1) else { break };
                (after, page) = (*last, STEP);
            }
        }
        Ok(ready)
    }

    async fn check_may_offer(&self, rollout: &Rollout, images: HashSet<FirmwareId>) -> Result<()> {
        if let Some(window) = &rollout.plan.window
            && !window.is_open(self.clock.now_ms(), &named_zone(&window.time_zone)?)
        {
            return Err(Problem::unavailable(format!("it waits for its window, {window}")));
        }
        for id in images {
            let image = firmware::by_id(&self.db, id)
                .await?
                .ok_or_else(|| Problem::not_found("image", id))?;
            let read =
                tokio::time::timeout(IMAGE_PATIENCE, self.updating.images.read(&image)).await;
            read.map_err(|_| {
                Problem::unavailable("it waits for the image to come from the S3 store")
            })??;
        }
        Ok(())
    }

    /// The limit is checked here, where nothing else writes.
    async fn admit_devices(
        &self,
        tx: &mut Tx,
        rollout: &Rollout,
        devices: &[DeviceId],
    ) -> Result<Vec<updates::UpdateRow>> {
        let mut room =
            i64::from(rollout.plan.at_once) - updates::count_under_way(tx, rollout.id).await?;
        let mut rows = Vec::new();
        for mut found in updates::waiting(tx, devices).await? {
            if room > 0 && !found.disabled {
                room -= i64::from(progress::offer(
                    &mut found.update,
                    found.version,
                    self.clock.now_ms(),
                ));
                rows.push(found.update);
            }
        }
        updates::save(tx, &rows).await?;
        Ok(rows)
    }
}
