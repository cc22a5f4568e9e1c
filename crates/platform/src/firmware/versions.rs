//! What the fleet runs, and how each device came to.

use muster_model::{
    DeviceAddress, Page, PageQuery,
    firmware::{FirmwareQuery, RunningVersion, Update, VersionCount},
    people::Role,
};
use muster_store::firmware::{updates, versions};

use super::{require_whole_fleet, rollouts::describe};
use crate::{Actor, Platform, Result};

impl Platform {
    pub async fn fleet_versions(
        &self,
        actor: &Actor,
        query: &FirmwareQuery,
    ) -> Result<Vec<VersionCount>> {
        let product = self.product_in(actor, query).await?;
        Ok(versions::count(&self.db, actor.tenant, product).await?)
    }

    /// With no version, those that have reported none.
    pub async fn devices_running(
        &self,
        actor: &Actor,
        product_key: &str,
        version: Option<String>,
        page: &PageQuery,
    ) -> Result<Page<RunningVersion>> {
        require_whole_fleet(actor, Role::Viewer)?;
        let product = self.find_product(actor, product_key).await?.id;
        let (limit, [after]) = (page.limit()?, page.position()?.unwrap_or([0]));
        let rows = versions::running(&self.db, product, version.clone(), after, limit + 1).await?;
        let Page { items, next } = Page::cut(rows, limit, |(id, ..)| id.to_string());
        let running = |(_, name, since): (_, String, _)| {
            Ok(RunningVersion {
                device: DeviceAddress::new(product_key, &name)?,
                version: version.clone(),
                since,
            })
        };
        Ok(Page { items: items.into_iter().map(running).collect::<Result<_>>()?, next })
    }

    pub async fn running_version(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<RunningVersion> {
        let device = self.find_device(actor, address).await?.id();
        let (version, since) = versions::of_device(&self.db, device).await?.unzip();
        Ok(RunningVersion { device: address.clone(), version, since })
    }

    /// Newest first.
    pub async fn device_updates(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        page: &PageQuery,
    ) -> Result<Page<Update>> {
        let device = self.find_device(actor, address).await?.id();
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = updates::of_device(&self.db, device, before, limit + 1).await?;
        let rows = rows.into_iter().map(|row| describe(self, row)).collect::<Result<_>>()?;
        Ok(Page::cut(rows, limit, |update: &Update| update.rollout_id.to_string()))
    }
}
