//! Unknown devices that have published, and their adoption.

use muster_model::{
    DeviceAddress, Page, PageQuery, Problem,
    fleet::{IssuedDevice, NewDevice},
    inbox::Sighting,
    people::Role,
    thing::ThingModel,
};
use muster_store::sightings::{self, SightingRow};

use crate::{Actor, Platform, Result};

impl Platform {
    /// By name.
    pub async fn inbox(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Sighting>> {
        actor.require(Role::Operator)?;
        let limit = page.limit()?;
        let after =
            page.cursor.as_deref().and_then(|cursor| cursor.split_once('.')).unwrap_or_default();
        let rows = sightings::list(&self.db, actor.tenant, after, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| format!("{}.{}", row.product_key, row.name))
            .map(Sighting::from))
    }

    /// A product that does not exist yet is made too, and learns its model from what arrives.
    pub async fn adopt(&self, actor: &Actor, address: &DeviceAddress) -> Result<IssuedDevice> {
        let seen = self.find_sighting(actor, address).await?;
        if let Some(mapping) = seen.via_id.and_then(|login| self.mappings.of_login(login)) {
            return self.adopt_mapped(actor, &mapping, &seen).await;
        }
        let key = address.product_key();
        if self.registry.product(key).await?.is_none()
            && let Err(problem) = self.create_product(actor, ThingModel { key: key.into(), learn: true, ..ThingModel::default() }).await
            // Another adoption may have made it meanwhile.
            && self.registry.product(key).await?.is_none()
        {
            return Err(problem);
        }
        self.create_device(
            actor,
            key,
            NewDevice { name: address.name().into(), ..NewDevice::default() },
        )
        .await
    }

    /// It comes back if it publishes again.
    pub async fn dismiss(&self, actor: &Actor, address: &DeviceAddress) -> Result<()> {
        self.find_sighting(actor, address).await?;
        let mut tx = self.db.begin().await?;
        sightings::delete(&mut tx, address).await?;
        self.commit_change(tx, actor, "inbox.dismiss", address, Default::default()).await
    }

    async fn find_sighting(&self, actor: &Actor, address: &DeviceAddress) -> Result<SightingRow> {
        actor.require(Role::Operator)?;
        let found = sightings::find(&self.db, actor.tenant, address).await?;
        found.ok_or_else(|| Problem::not_found("inbox entry", address))
    }
}
