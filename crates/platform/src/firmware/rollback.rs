//! Undoing a rollout, by another that gives each device the version that it had.

use std::collections::BTreeSet;

use muster_model::{
    Problem, excerpt,
    firmware::{Rollout, RolloutId, RolloutPlan, RolloutState, UpdateState},
    people::Role,
};
use muster_store::firmware::{
    rollouts,
    updates::{self, Described, UpdateRow},
};
use serde_json::json;

use super::{
    rollouts::{Event, find},
    start::images_of,
};
use crate::{Actor, Platform, Result};

/// Whether the device runs the rollout's image, or may turn out to.
fn may_run_it(Described { update, version, .. }: &Described) -> bool {
    update.state.is_updating()
        || update.state == UpdateState::Missing
        || version.as_ref() == Some(&update.to_version)
}

impl Platform {
    /// Ends the rollout, and returns the one that undoes it. That has one wave, and keeps no window.
    pub async fn roll_back(&self, actor: &Actor, id: RolloutId) -> Result<Rollout> {
        actor.require(Role::Operator)?;
        let product = self
            .find_product(actor, &find(&self.db, actor, id).await?.rollout.product_key)
            .await?
            .id;
        let mut tx = self.db.begin().await?;
        let mut undone = find(&mut tx, actor, id).await?;
        if undone.rollout.rolls_back.is_some() {
            return Err(Problem::conflict(
                "this is itself a rollback: start a new rollout instead",
            ));
        }
        let (images, mut lacking) = (images_of(&mut tx, actor, product).await?, BTreeSet::new());
        let way_back = |Described { update, .. }| {
            let to_version = update.from_version.unwrap_or_default();
            let mut row = UpdateRow {
                device_id: update.device_id,
                wave: 1,
                firmware_id: images.get(&to_version).copied(),
                ..UpdateRow::default()
            };
            if row.firmware_id.is_none() {
                (row.state, row.reason) =
                    (UpdateState::Skipped, Some(format!("there is no image of {to_version}")));
                lacking.insert(excerpt(&to_version));
            }
            UpdateRow { to_version, ..row }
        };
        let offered = updates::offered_in(&mut tx, id).await?;
        let rows = Vec::from_iter(offered.into_iter().filter(may_run_it).map(way_back));
        if rows.iter().all(|row| row.firmware_id.is_none()) {
            return Err(Problem::conflict(match lacking.first() {
                Some(version) => format!(
                    "there is no image of {version}, which the devices ran before: upload it first"
                ),
                None => {
                    "no device runs this rollout's image, so there is nothing to roll back".into()
                }
            }));
        }
        self.enter_state(&mut tx, &mut undone.rollout, RolloutState::RolledBack).await?;
        // It gives up its place among those that have not ended.
        rollouts::save(&mut tx, &undone).await?;
        let Rollout { product_key, version, filter, plan, .. } = undone.rollout.clone();
        let plan = RolloutPlan { waves: Vec::new(), window: None, soak_seconds: 0, ..plan };
        let rollout = Rollout {
            product_key,
            version,
            filter,
            plan,
            rolls_back: Some(id),
            ..Rollout::default()
        };
        let details = json!({"devices": rows.len()});
        let mut row = self.insert_rollout(&mut tx, actor, rollout, rows).await?;
        let event = Event {
            details,
            ..Event::new("rollout.start", format!("started, to undo rollout {id}"))
        };
        self.save_event(&mut tx, actor, &mut row, event).await?;
        undone.rollout.rolled_back_by = Some(row.id);
        let event = Event::new("rollout.rollBack", format!("rolled back, by rollout {}", row.id));
        self.save_event(&mut tx, actor, &mut undone, event).await?;
        tx.commit().await?;
        self.announce_change(&undone).await?;
        self.rollout(actor, row.id).await
    }
}
