//! The products that are made for mappings, and how much of one a device has.

use muster_model::{DeviceAddress, Json, Problem, TenantId, thing::ThingModel};
use muster_store::{
    Tx,
    products::{self, ProductRow},
};

use super::downlink::name_in_topics;
use crate::{Actor, Platform, Result};

/// Leaves room in a key for a number.
const SLUG_CHARS: usize = 52;

/// A key or a device's name that reads like `text`.
pub(super) fn slug(text: &str) -> String {
    let words =
        text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = Vec::from_iter(words).join("-").to_ascii_lowercase();
    slug.truncate(SLUG_CHARS);
    if matches!(slug.as_str(), "" | "import") { "devices".into() } else { slug }
}

/// The name itself, and then with each number from `first`.
pub(super) fn numbered(name: &str, first: i64) -> impl Iterator<Item = String> {
    std::iter::once(name.into())
        .chain((first..first + 1_000).map(move |number| format!("{name}-{number}")))
}

/// The tenant's product with this key or one like it, or else a new one. Keys are unique on the server.
pub(super) async fn own_product(
    tx: &mut Tx,
    tenant: TenantId,
    model: &ThingModel,
    is_usable: impl Fn(&ThingModel) -> bool,
) -> Result<ProductRow> {
    for key in Vec::from_iter(numbered(&model.key, tenant.max(2))) {
        let model = ThingModel { key, ..model.clone() };
        let is_new = products::insert(&mut *tx, tenant, &model).await?;
        let found = products::by_key(&mut *tx, &model.key).await?;
        if let Some(found) =
            found.filter(|found| is_new || found.tenant_id == tenant && is_usable(&found.model))
        {
            return Ok(found);
        }
    }
    Err(Problem::conflict(format!("no product key like \"{}\" is free", model.key)))
}

impl Platform {
    /// Its product's model, as far as it is the device's. A mapping's own product learns the properties of unlike
    /// devices, and only what a mapping has a command for can be set.
    pub async fn device_model(&self, actor: &Actor, address: &DeviceAddress) -> Result<ThingModel> {
        let device = self.find_device(actor, address).await?;
        let mut model = device.product.model.clone();
        let Some(mapping) = self.mappings.of_device(&device.row) else { return Ok(model) };
        self.feed.catch_up(&self.feed.shadow).await;
        let (definition, shadow) = (&mapping.definition, self.shadows.get(device.id()));
        let is_mixed = model.learn && model.key == definition.product;
        model.properties.retain(|name, property| {
            // Someone has declared it, perhaps for a relay that never reports.
            let is_declared = property.writable && definition.described(name).is_none();
            property.writable &= definition.set(name_in_topics(&device), name, &Json::Null).is_ok();
            !is_mixed
                || is_declared
                || shadow.reported.contains_key(name)
                || shadow.desired.contains_key(name)
        });
        Ok(model)
    }
}
