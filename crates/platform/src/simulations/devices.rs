//! The devices that a simulation makes. Each is marked with its run, and only that mark decides what a removal deletes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_model::{
    DeviceAddress, Problem, excerpt, limits,
    people::Role,
    simulation::{SimulatedDevices, TwinLogin, check_process_id, check_twins},
};
use muster_store::{
    Tx, account_changes,
    devices::{self, DeviceRow},
    products, sightings, simulations, tenants,
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{Actor, Platform, Result, fleet::renew_credentials, tenants::check_device_quota};

/// Ingest waits while a step's transaction is open.
const MADE_PER_STEP: usize = 10 * limits::TWINS_PER_GATEWAY;
const DELETED_PER_STEP: usize = 25;
/// Leaves room in a device's name for its number.
const PREFIX_CHARS: usize = 50;

impl Platform {
    /// For twins that run in another program. Removing the simulation of that name deletes them.
    pub async fn create_simulated_devices(
        self: &Arc<Self>,
        actor: &Actor,
        process_id: &str,
        wanted: SimulatedDevices,
    ) -> Result<Vec<TwinLogin>> {
        actor.require(Role::Operator)?;
        check_process_id(process_id)?;
        check_twins(wanted.twins)?;
        self.find_product(actor, &wanted.product).await?;
        let _claim = self.claim(actor, process_id)?;
        let is_taken = simulations::by_name(&self.db, actor.tenant, process_id).await?.is_some()
            || !devices::of_simulation(&self.db, actor.tenant, process_id, 1).await?.is_empty();
        if is_taken {
            return Err(Problem::conflict(format!(
                "there is a simulation {}: remove it, or choose another id",
                excerpt(process_id)
            )));
        }
        let keys = vec![wanted.product.as_str(); wanted.twins];
        let made =
            self.make_simulated(actor, process_id, &keys, wanted.gateways, &self.stopping).await;
        let (logins, change) = made?;
        self.await_access(change).await;
        Ok(logins)
    }

    /// For a device that the caller has made, and drives itself.
    pub async fn mark_simulated(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        process_id: &str,
    ) -> Result<()> {
        actor.require(Role::Admin)?;
        let device = self.find_device(actor, address).await?.id();
        let marked = devices::mark_simulated(&self.db, device, process_id).await;
        self.registry.forget_device(device);
        Ok(marked?)
    }

    /// A device for each product key, in order, or after a failure none. Also returns the last change of the broker's accounts.
    pub(super) async fn make_simulated(
        &self,
        actor: &Actor,
        process_id: &str,
        keys: &[&str],
        has_gateways: bool,
        stop: &CancellationToken,
    ) -> Result<(Vec<TwinLogin>, Option<i64>)> {
        let made = self.make_in_steps(actor, process_id, keys, has_gateways, stop).await;
        if made.is_err() {
            self.delete_simulated(actor, process_id).await?;
        }
        made
    }

    /// Those of an earlier run of that name will have gone.
    pub(super) async fn check_device_room(
        &self,
        actor: &Actor,
        process_id: &str,
        twins: usize,
        has_gateways: bool,
    ) -> Result<()> {
        let wanted =
            twins + if has_gateways { twins.div_ceil(limits::TWINS_PER_GATEWAY) } else { 0 };
        match tenants::room_for_simulation(&self.db, actor.tenant, process_id).await? {
            Some(room) if room < wanted as i64 => Err(Problem::conflict(format!(
                "the run needs {wanted} devices, and the tenant's quota leaves room for {}",
                room.max(0)
            ))),
            _ => Ok(()),
        }
    }

    async fn make_in_steps(
        &self,
        actor: &Actor,
        process_id: &str,
        keys: &[&str],
        has_gateways: bool,
        stop: &CancellationToken,
    ) -> Result<(Vec<TwinLogin>, Option<i64>)> {
        let prefix = process_id.get(..PREFIX_CHARS).unwrap_or(process_id);
        let (mut logins, mut change) = (Vec::new(), None);
        for first in (0..keys.len()).step_by(MADE_PER_STEP) {
            if stop.is_cancelled() {
                break;
            }
            let mut addresses = Vec::new();
            for (place, key) in keys.iter().enumerate().skip(first).take(MADE_PER_STEP) {
                addresses.push(DeviceAddress::new(key, &format!("{prefix}-{:05}", place + 1))?);
            }
            let mut maker = Maker {
                platform: self,
                actor,
                process_id,
                tx: self.db.begin().await?,
                made: Vec::new(),
            };
            if has_gateways {
                for carried in addresses.chunks(limits::TWINS_PER_GATEWAY) {
                    logins.push(
                        maker
                            .gateway(&format!("{prefix}-gw{:03}", logins.len() + 1), carried)
                            .await?,
                    );
                }
            } else {
                logins.extend(maker.add(&addresses, DeviceRow::default()).await?);
            }
            let Maker { mut tx, made, .. } = maker;
            check_device_quota(&mut tx, actor.tenant).await?;
            sightings::delete_many(&mut tx, &made).await?;
            change = self.note_new_logins(&mut tx, &made).await?;
            let committed = self
                .commit_change(
                    tx,
                    actor,
                    "simulation.makeDevices",
                    process_id,
                    json!({"created": made.len()}),
                )
                .await;
            made.iter().for_each(|address| self.registry.forget_absence(address));
            self.directory.outdate([]);
            committed?;
        }
        Ok((logins, change))
    }

    pub(super) async fn until_broker_knows(&self, change: Option<i64>) {
        self.await_access(change).await;
        while let Some(change) = change
            && account_changes::is_waiting(&self.db, change).await.unwrap_or(true)
        {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Returns how many there were.
    pub(super) async fn delete_simulated(&self, actor: &Actor, process_id: &str) -> Result<usize> {
        let mut deleted = 0;
        loop {
            let mut tx = self.db.begin().await?;
            let rows =
                devices::of_simulation(&mut tx, actor.tenant, process_id, DELETED_PER_STEP).await?;
            if rows.is_empty() {
                return Ok(deleted);
            }
            deleted += rows.len();
            self.remove_devices(tx, &rows).await?;
        }
    }
}

struct Maker<'a> {
    platform: &'a Platform,
    actor: &'a Actor,
    process_id: &'a str,
    tx: Tx,
    made: Vec<DeviceAddress>,
}

impl Maker<'_> {
    /// It is of the product of the first device that it carries.
    async fn gateway(&mut self, name: &str, carried: &[DeviceAddress]) -> Result<TwinLogin> {
        let address = DeviceAddress::new(carried[0].product_key(), name)?;
        let login = self
            .add(
                std::slice::from_ref(&address),
                DeviceRow { gateway: true, ..DeviceRow::default() },
            )
            .await?
            .remove(0);
        let via_id = devices::by_address(&mut self.tx, &address).await?.map(|gateway| gateway.id);
        self.add(carried, DeviceRow { via_id, ..DeviceRow::default() }).await?;
        Ok(TwinLogin { devices: carried.into(), ..login })
    }

    async fn add(
        &mut self,
        addresses: &[DeviceAddress],
        pattern: DeviceRow,
    ) -> Result<Vec<TwinLogin>> {
        let pattern = DeviceRow {
            tenant_id: self.actor.tenant,
            tags: vec![self.process_id.into()],
            simulation: Some(self.process_id.into()),
            created_ms: self.platform.clock.now_ms(),
            ..pattern
        };
        let (mut by_product, mut logins) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (place, address) in addresses.iter().enumerate() {
            let mut row = DeviceRow { name: address.name().into(), ..pattern.clone() };
            let password = renew_credentials(&mut row);
            logins.push(TwinLogin {
                username: address.clone(),
                password,
                secret: None,
                devices: vec![address.clone()],
            });
            by_product.entry(address.product_key()).or_default().push((place, row));
        }
        for (key, rows) in by_product {
            let (places, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
            let product = products::by_key(&mut self.tx, key)
                .await?
                .ok_or_else(|| Problem::not_found("product", key))?;
            let names = Vec::from_iter(rows.iter().map(|row| row.name.as_str()));
            if let Some(taken) =
                devices::by_names(&mut self.tx, product.id, names.into_iter()).await?.first()
            {
                return Err(Problem::conflict(format!(
                    "the device {key}.{} already exists: choose another process_id",
                    taken.name
                )));
            }
            devices::save_many(&mut self.tx, product.id, &rows).await?;
            for (place, row) in places.into_iter().zip(rows) {
                logins[place].secret = product.model.require_signature.then_some(row.secret);
            }
        }
        self.made.extend_from_slice(addresses);
        Ok(logins)
    }
}
