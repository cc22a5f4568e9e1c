//! What a person can do to a rollout.

use muster_model::{
    Problem,
    firmware::{Rollout, RolloutId, RolloutState},
    people::Role,
};
use muster_store::firmware::{rollouts, updates};
use serde::Deserialize;

use super::{
    rollouts::{Event, find},
    steering,
};
use crate::{Actor, Platform, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Control {
    Pause,
    /// After a halt, what has gone wrong so far no longer counts.
    Resume,
    Approve,
    Cancel,
    /// Offers the image again to those that failed, and resumes after a halt.
    Retry,
}

impl Control {
    pub fn applies_to(self, rollout: &Rollout) -> bool {
        use RolloutState::{Cancelled, Halted, Paused, RolledBack};
        match self {
            Self::Pause => rollout.state.is_offering(),
            Self::Resume => matches!(rollout.state, Paused | Halted),
            Self::Approve => rollout.can_approve,
            Self::Cancel => !rollout.state.has_ended(),
            Self::Retry => !matches!(rollout.state, Cancelled | RolledBack),
        }
    }

    fn refusal(self) -> &'static str {
        match self {
            Self::Pause => "only a rollout that is running can be paused",
            Self::Resume => "only a rollout that is paused or halted can be resumed",
            Self::Approve => "the rollout is not waiting for approval",
            Self::Cancel => "the rollout has already ended",
            Self::Retry => "the rollout was cancelled or rolled back: start a new one",
        }
    }
}

impl Platform {
    pub async fn control_rollout(
        &self,
        actor: &Actor,
        id: RolloutId,
        control: Control,
    ) -> Result<Rollout> {
        use RolloutState::{Cancelled, Halted, Paused, Running};
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let mut row = find(&mut tx, actor, id).await?;
        let (was, rollout) = (row.rollout.state, &mut row.rollout);
        if !control.applies_to(rollout) {
            return Err(Problem::conflict(control.refusal()));
        }
        let (state, event) = match control {
            Control::Pause => (Paused, Event::new("rollout.pause", "paused")),
            Control::Resume => (Running, Event::new("rollout.resume", "resumed")),
            Control::Cancel => (Cancelled, Event::new("rollout.cancel", "cancelled")),
            Control::Approve => {
                steering::begin_next_wave(rollout);
                (Running, Event::new("rollout.approve", format!("approved wave {}", rollout.wave)))
            }
            Control::Retry => {
                let devices @ 1.. = updates::retry(&mut tx, id, self.clock.now_ms()).await? else {
                    return Err(Problem::conflict(
                        "no device has failed that could be tried again",
                    ));
                };
                rollout.soak_ends_at = None;
                let text = format!("retried the {devices} that failed");
                (if was == Paused { Paused } else { Running }, Event::new("rollout.retry", text))
            }
        };
        rollout.reason = None;
        self.enter_state(&mut tx, rollout, state).await?;
        if state == Running && (was == Halted || was.has_ended()) {
            updates::excuse(&mut tx, id).await?;
            row.alerts_after = rollouts::newest_alert(&mut tx).await?;
        }
        self.save_event(&mut tx, actor, &mut row, event).await?;
        tx.commit().await?;
        self.announce_change(&row).await?;
        self.rollout(actor, id).await
    }
}
