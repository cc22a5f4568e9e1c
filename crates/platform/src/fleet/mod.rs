//! Products, devices, and what is on record about them.

mod bulk;
mod devices;
mod directory;
mod export;
mod groups;
mod import;
mod listing;
mod model_file;
mod products;
mod records;
mod selection;
mod uptime;

use std::sync::Arc;

pub use bulk::Jobs;
pub(crate) use devices::renew_credentials;
pub use directory::Directory;
pub use import::{DeviceEntry, Saving};
pub use listing::DeviceState;
pub use model_file::templates;
use muster_model::{DeviceAddress, Problem, check_label};

use crate::{
    Actor, Platform, Result,
    registry::{Known, Product},
};

// Every use case reaches the fleet through these two, so what is not the actor's looks like nobody's.
impl Platform {
    pub(crate) async fn find_device(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<Known> {
        let device = self.registry.by_address(address).await?.filter(|device| {
            device.row.tenant_id == actor.tenant && actor.reaches_device(device.id())
        });
        device.ok_or_else(|| Problem::not_found("device", address))
    }

    pub(crate) async fn find_product(&self, actor: &Actor, key: &str) -> Result<Arc<Product>> {
        let product =
            self.registry.product(key).await?.filter(|product| {
                product.tenant == actor.tenant && actor.reaches_product(product.id)
            });
        product.ok_or_else(|| Problem::not_found("product", key))
    }
}

/// `what` has its article, as in "a group".
pub(crate) fn checked_name(what: &str, name: &str) -> Result<String> {
    check_label(&format!("the name of {what}"), name)?;
    match name.trim() {
        "" => Err(Problem::invalid(format!("{what} needs a name"))),
        name => Ok(name.into()),
    }
}

/// `count` includes the one that is being added.
pub(crate) fn check_room(what: &str, count: i64, most: usize) -> Result<()> {
    if count > most as i64 {
        return Err(Problem::conflict(format!("there may be at most {most} {what}")));
    }
    Ok(())
}
