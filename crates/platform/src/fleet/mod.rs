//! Products, devices, and what is on record about them.

mod devices;
mod export;
mod import;
mod listing;
mod products;
mod records;

use std::sync::Arc;

pub use listing::DeviceState;
use muster_model::{DeviceAddress, Problem};

use crate::{
    Actor, Platform, Result,
    registry::{Known, Product},
};

// Every use case reaches the fleet through these two, so another tenant's looks like nobody's.
impl Platform {
    pub(crate) async fn find_device(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<Known> {
        let device = self
            .registry
            .by_address(address)
            .await?
            .filter(|device| device.row.tenant_id == actor.tenant);
        device.ok_or_else(|| Problem::not_found("device", address))
    }

    pub(crate) async fn find_product(&self, actor: &Actor, key: &str) -> Result<Arc<Product>> {
        let product =
            self.registry.product(key).await?.filter(|product| product.tenant == actor.tenant);
        product.ok_or_else(|| Problem::not_found("product", key))
    }
}
