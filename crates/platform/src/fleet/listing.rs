//! The fleet at a glance, and device by device.

use muster_model::{
    Page, PageQuery, Problem,
    fleet::{Device, DeviceFilter, DeviceStatus, Overview},
    shadow::ShadowDocument,
};
use muster_store::{
    devices::{self, DeviceRow, Selection},
    products, rejections,
};

use crate::{Actor, Platform, Result, metrics::Metrics};

const RECENT_REJECTIONS: usize = 8;

pub struct DeviceState {
    pub device: Device,
    pub shadow: ShadowDocument,
}

impl Platform {
    /// By name.
    pub async fn devices(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
        page: &PageQuery,
    ) -> Result<Page<Device>> {
        let rows = self.select(actor, filter, page, |_| true).await?;
        let mut items = Vec::new();
        for row in &rows.items {
            items.push(self.describe(row).await?);
        }
        Ok(Page { items, next: rows.next })
    }

    /// Devices with their shadows, of the products whose keys `in_product` accepts.
    pub async fn device_states(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
        page: &PageQuery,
        in_product: impl Fn(&str) -> bool,
    ) -> Result<Page<DeviceState>> {
        let rows = self.select(actor, filter, page, in_product).await?;
        self.feed.catch_up(&self.feed.shadow).await;
        let mut items = Vec::new();
        for row in &rows.items {
            items.push(DeviceState {
                device: self.describe(row).await?,
                shadow: self.shadows.get(row.id).document(&row.name),
            });
        }
        Ok(Page { items, next: rows.next })
    }

    pub async fn overview(&self, actor: &Actor) -> Result<Overview> {
        let (now_ms, found) = (self.clock.now_ms(), self.health.found());
        let recent_messages = self.metrics.recent_messages(actor.tenant, now_ms);
        Ok(Overview {
            products: products::count(&self.db, actor.tenant).await?.unsigned_abs(),
            devices: devices::count(&self.db, actor.tenant).await?.unsigned_abs(),
            online: self.presence.count_online(Some(actor.tenant)) as u64,
            messages_per_minute: Metrics::per_minute(&recent_messages, now_ms),
            recent_messages,
            recent_rejections: rejections::newest_of_tenant(
                &self.db,
                actor.tenant,
                RECENT_REJECTIONS,
            )
            .await?,
            fault: self.fault(),
            history_fault: found.why_history_waits(),
        })
    }

    async fn select(
        &self,
        actor: &Actor,
        filter: &DeviceFilter,
        page: &PageQuery,
        in_product: impl Fn(&str) -> bool,
    ) -> Result<Page<DeviceRow>> {
        let limit = page.limit()?;
        let product = match &filter.product {
            Some(key) => Some(self.find_product(actor, key).await?.id),
            None => None,
        };
        let after = match &page.cursor {
            Some(cursor) => cursor
                .split_once('_')
                .and_then(|(product, name)| Some((name, product.parse().ok()?))),
            None => Some(("", 0)),
        };
        let after = after
            .ok_or_else(|| Problem::invalid("cursor must be the `next` of an earlier page"))?;
        let search = filter.search.as_deref().unwrap_or_default().trim();
        muster_model::check_label("search", search)?;
        let status_of = |row: &DeviceRow| match (row.disabled, self.presence.of(row.id).0) {
            (true, _) => DeviceStatus::Disabled,
            (false, true) => DeviceStatus::Online,
            (false, false) => DeviceStatus::Offline,
        };
        let keep = |row: &DeviceRow| {
            in_product(&row.product_key)
                && filter.status.is_none_or(|wanted| wanted == status_of(row))
        };
        let rows = devices::list(
            &self.db,
            Selection { tenant: actor.tenant, product, search, after },
            limit + 1,
            keep,
        )
        .await?;
        Ok(Page::cut(rows, limit, |row| format!("{}_{}", row.product_id, row.name)))
    }
}
