//! Choosing a rollout's devices, and starting it.

use std::collections::{HashMap, HashSet};

use muster_model::{
    DeviceId, Problem, ProductId, excerpt,
    filter::DeviceFilter,
    firmware::{FirmwareId, NewRollout, Rollout, RolloutPreview, Wave},
    limits,
    people::Role,
    time::SECOND_MS,
};
use muster_store::{
    On, Tx,
    firmware::{
        self,
        rollouts::{self, RolloutRow},
        updates::{self, UpdateRow},
        versions,
    },
    outbox::channels,
};
use rand::seq::SliceRandom;
use serde_json::json;

use super::rollouts::Event;
use crate::{Actor, Platform, Result, fleet::check_room, history::named_zone, secrets};

struct Chosen {
    product: ProductId,
    filter: DeviceFilter,
    /// In the order in which they are to be updated.
    devices: Vec<DeviceId>,
    preview: RolloutPreview,
}

impl Platform {
    /// What starting it would mean. Nothing is changed.
    pub async fn preview_rollout(&self, actor: &Actor, new: &NewRollout) -> Result<RolloutPreview> {
        let Chosen { devices, preview, .. } = self.choose(actor, new).await?;
        check_free(&self.db, actor, &devices).await?;
        Ok(preview)
    }

    pub async fn start_rollout(&self, actor: &Actor, new: NewRollout) -> Result<Rollout> {
        let Chosen { product, filter, devices, preview } = self.choose(actor, &new).await?;
        let NewRollout { product: product_key, version, plan, expect, .. } = new;
        if let Some(expected) = expect.filter(|expected| *expected != preview.devices) {
            return Err(Problem::conflict(format!(
                "nothing was started: {expected} devices were confirmed, and now {} match",
                preview.devices
            )));
        }
        if devices.is_empty() {
            return Err(Problem::conflict(match preview.already_running {
                0 => "no device matches".into(),
                _ => format!("every device that matches already runs {}", excerpt(&version)),
            }));
        }
        let mut tx = self.db.begin().await?;
        let image = images_of(&mut tx, actor, product).await?.get(&version).copied();
        let firmware_id =
            Some(image.ok_or_else(|| Problem::not_found("image of version", &version))?);
        let existing =
            HashSet::<_>::from_iter(muster_store::devices::ids_in_product(&mut tx, product).await?);
        let waves =
            (1..).zip(&preview.waves).flat_map(|(wave, size)| (0..*size).map(move |_| wave));
        let update = |(device_id, wave)| UpdateRow {
            device_id,
            wave,
            firmware_id,
            to_version: version.clone(),
            ..UpdateRow::default()
        };
        let rows = devices
            .into_iter()
            .zip(waves)
            .filter(|(id, _)| existing.contains(id))
            .map(update)
            .collect();
        let details = json!({"filter": filter, "plan": plan, "devices": preview.devices});
        let sizes = Vec::from_iter(preview.waves.iter().map(u64::to_string)).join(", ");
        let rollout = Rollout { product_key, version, filter, plan, ..Rollout::default() };
        let mut row = self.insert_rollout(&mut tx, actor, rollout, rows).await?;
        let event = Event {
            details,
            ..Event::new("rollout.start", format!("started, in waves of {sizes}"))
        };
        self.save_event(&mut tx, actor, &mut row, event).await?;
        tx.commit().await?;
        self.announce_change(&row).await?;
        self.rollout(actor, row.id).await
    }

    /// `rows` are in order.
    pub(super) async fn insert_rollout(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        rollout: Rollout,
        mut rows: Vec<UpdateRow>,
    ) -> Result<RolloutRow> {
        check_free(&mut *tx, actor, &Vec::from_iter(rows.iter().map(|row| row.device_id))).await?;
        let active = rollouts::active(&mut *tx, Some(actor.tenant)).await?.len() as i64;
        check_room("rollouts that have not ended", active + 1, limits::ROLLOUTS_AT_ONCE)?;
        let (now_ms, last_wave) =
            (self.clock.now_ms(), rows.last().map_or(1, |row| row.wave as u32));
        let rollout = Rollout {
            wave: 1,
            waves: (1..=last_wave).map(|number| Wave { number, ..Wave::default() }).collect(),
            created_at: now_ms,
            created_by: actor.name.clone(),
            ..rollout
        };
        let timeout_ms = i64::from(rollout.plan.timeout_seconds) * SECOND_MS;
        let inserted = rollouts::insert(tx, actor.tenant, secrets::token(32), rollout).await?;
        for (place, row) in (0..).zip(&mut rows) {
            (row.rollout_id, row.place, row.held) = (inserted.id, place, true);
            (row.timeout_ms, row.changed_ms) = (timeout_ms, now_ms);
        }
        updates::save(tx, &rows).await?;
        Ok(inserted)
    }

    async fn choose(&self, actor: &Actor, new: &NewRollout) -> Result<Chosen> {
        actor.require(Role::Operator)?;
        let NewRollout { product: key, version, plan, .. } = new;
        let product = self.find_product(actor, key).await?.id;
        let images = images_of(&self.db, actor, product).await?;
        images.get(version).ok_or_else(|| Problem::not_found("image of version", version))?;
        plan.check()?;
        plan.window.as_ref().map(|window| named_zone(&window.time_zone)).transpose()?;
        for id in &plan.notify {
            channels::read(&self.db, actor.tenant, *id)
                .await?
                .ok_or_else(|| Problem::not_found("channel", id))?;
        }
        let mut filter = new.filter.clone().unwrap_or_default();
        if filter.product.get_or_insert_with(|| key.clone()) != key {
            return Err(Problem::invalid("the filter names another product than the image's"));
        }
        let (mut devices, mut preview) =
            (self.device_ids(actor, &filter).await?, RolloutPreview::default());
        let running = versions::in_product(&self.db, product).await?;
        devices.retain(|device| match running.get(device) {
            // A gateway that says nothing of firmware only carries devices of its product.
            None | Some((None, true)) => false,
            Some((None, false)) => {
                preview.without_version += 1;
                true
            }
            Some((Some(current), _)) => {
                preview.already_running += u64::from(current == version);
                preview.without_way_back += u64::from(!images.contains_key(current));
                current != version
            }
        });
        if devices.len() > limits::ROLLOUT_DEVICES {
            let most = limits::ROLLOUT_DEVICES;
            return Err(Problem::invalid(format!(
                "a rollout takes at most {most} devices: narrow it by a group or filter"
            )));
        }
        // The first waves are a sample of the whole, from those that can answer.
        devices.shuffle(&mut rand::rng());
        devices.sort_by_cached_key(|device| {
            (
                running.get(device).is_some_and(|(current, _)| current.is_none()),
                !self.presence.of(*device).0,
            )
        });
        preview.devices = devices.len() as u64;
        preview.waves = plan.wave_sizes(preview.devices);
        Ok(Chosen { product, filter, devices, preview })
    }
}

/// By version.
pub async fn images_of(
    on: impl Into<On<'_>>,
    actor: &Actor,
    product: ProductId,
) -> Result<HashMap<String, FirmwareId>> {
    let rows = firmware::list(on, actor.tenant, Some(product), i64::MAX, limits::IMAGES).await?;
    Ok(rows.into_iter().map(|row| (row.version, row.id)).collect())
}

async fn check_free(on: impl Into<On<'_>>, actor: &Actor, devices: &[DeviceId]) -> Result<()> {
    let held = HashMap::<_, _>::from_iter(updates::held(on, actor.tenant).await?);
    let mut holders = devices.iter().filter_map(|device| held.get(device));
    let Some(rollout) = holders.next() else { return Ok(()) };
    Err(Problem::conflict(format!(
        "a device is in one rollout at a time, and rollout {rollout} has {} of these, and has to finish or be cancelled first",
        1 + holders.filter(|other| *other == rollout).count()
    )))
}
