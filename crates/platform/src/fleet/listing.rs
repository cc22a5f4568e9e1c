//! The fleet at a glance, and device by device.

use std::collections::{HashMap, HashSet};

use muster_model::{
    DeviceId, Page, PageQuery,
    fleet::{Device, DeviceFilter, Overview},
    shadow::ShadowDocument,
};
use muster_store::{
    devices::{self, DeviceRow},
    products, rejections,
};

use crate::{Actor, Platform, Result, metrics::Metrics};

const RECENT_REJECTIONS: usize = 8;

pub struct DeviceState {
    pub device: Device,
    pub shadow: ShadowDocument,
}

impl Platform {
    pub async fn devices(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
        page: &PageQuery,
    ) -> Result<Page<Device>> {
        let columns = filter.columns();

        let Page { items: ids, next } = self.matcher(actor, filter).await?.page(page).await?;
        let mut items = Vec::new();
        for row in self.rows_of(&ids).await? {
            let values = self.shadows.with_readings(|readings| {
                let value =
                    |name: &&str| Some((name.to_string(), readings.get(row.id, name)?.to_json()));
                filter.columns.as_ref().map(|_| columns.iter().filter_map(value).collect())
            });
            items.push(Device { values, ..self.describe(actor, &row).await? });
        }
        Ok(Page { items, next })
    }

    /// Devices with their shadows. `of_products` narrows a filter that names no product.
    pub async fn device_states(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
        page: &PageQuery,
        of_products: Option<&[&str]>,
    ) -> Result<Page<DeviceState>> {
        let mut matcher = self.matcher(actor, filter).await?;
        if let Some(keys) = of_products {
            let mut products = HashSet::new();
            for key in keys {
                products.insert(self.find_product(actor, key).await?.id);
            }
            matcher.products.get_or_insert(products);
        }
        let Page { items: ids, next } = matcher.page(page).await?;
        self.feed.catch_up(&self.feed.shadow).await;
        let mut items = Vec::new();
        for row in self.rows_of(&ids).await? {
            items.push(DeviceState {
                device: self.describe(actor, &row).await?,
                shadow: self.shadows.get(row.id).document(&row.name),
            });
        }
        Ok(Page { items, next })
    }

    pub async fn overview(&self, actor: &Actor) -> Result<Overview> {
        let (fault, history_fault) = (self.fault(), self.health.found().why_history_waits());
        if let Some(reach) = &actor.reach {
            // Rates and refusals are kept for the whole tenant.
            let presences = self.presences(actor, &DeviceFilter::default()).await?;
            return Ok(Overview {
                products: reach.products.len() as u64,
                devices: presences.total(),
                online: presences.online,
                recent_messages: Vec::new(),
                messages_per_minute: 0,
                recent_rejections: Vec::new(),
                fault,
                history_fault,
            });
        }
        let now_ms = self.clock.now_ms();
        let recent_messages = self.metrics.recent_messages(actor.tenant, now_ms);
        let refusals = rejections::newest_of_tenant(&self.db, actor.tenant, RECENT_REJECTIONS);
        Ok(Overview {
            products: products::count(&self.db, actor.tenant).await?.unsigned_abs(),
            devices: devices::count(&self.db, actor.tenant).await?.unsigned_abs(),
            online: self.presence.count_online(Some(actor.tenant)) as u64,
            messages_per_minute: Metrics::per_minute(&recent_messages, now_ms),
            recent_messages,
            recent_rejections: refusals.await?,
            fault,
            history_fault,
        })
    }

    /// In the order given, without any that has gone meanwhile.
    pub(super) async fn rows_of(&self, ids: &[DeviceId]) -> Result<Vec<DeviceRow>> {
        let rows = devices::by_ids(&self.db, ids).await?.into_iter();
        let mut rows: HashMap<_, _> = rows.map(|row| (row.id, row)).collect();
        Ok(ids.iter().filter_map(|id| rows.remove(id)).collect())
    }
}
