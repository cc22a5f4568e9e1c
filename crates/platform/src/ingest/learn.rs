//! `"learn": true`: undeclared properties join the model.

use muster_model::{
    Json, limits,
    message::SentRecord,
    thing::{Property, PropertyType, check_property_name},
};
use muster_store::products;

use crate::{
    Platform, Result,
    registry::{Known, Product},
};

/// The record's properties that the product lacks and can take.
pub fn learnable<'a>(
    product: &'a Product,
    record: &'a SentRecord,
) -> impl Iterator<Item = (String, Property)> {
    let properties = record
        .properties
        .as_ref()
        .filter(|_| product.model.learn)
        .and_then(Json::as_object)
        .into_iter()
        .flatten();
    let new = properties
        .filter(|(name, _)| product.would_learn(name) && check_property_name(name).is_ok());
    new.filter_map(|(name, sent)| Some((name.clone(), Property::inferred_from(sent)?)))
}

impl Platform {
    /// Leaves `device` with the grown model.
    pub(crate) async fn learn(
        &self,
        device: &mut Known,
        new: Vec<(String, Property)>,
    ) -> Result<()> {
        let key = &device.row.product_key;
        let mut tx = self.db.begin().await?;
        // Read again under the write lock: another message or a person may have changed it.
        let Some(current) = products::by_key(&mut tx, key).await?.map(Product::from) else {
            return Ok(());
        };
        let (mut model, held) = (current.model.clone(), self.shadows.get(device.id()).reported);
        let room = limits::PROPERTIES_PER_PRODUCT.saturating_sub(model.properties.len());
        let new = new.into_iter().filter(|(name, _)| current.would_learn(name));
        model.properties.extend(new.take(room).map(|(name, mut property)| {
            // One that was removed from the model comes back as the type that it was stored in.
            let stored = held.get(&name).and_then(|held| {
                PropertyType::ALL.into_iter().find(|kind| kind.stores(&held.value))
            });
            property.kind = stored.unwrap_or(property.kind);
            (name, property)
        }));
        products::update(&mut tx, current.id, &model).await?;
        let committed = tx.commit().await;
        self.registry.forget_product(key);
        committed?;
        if let Some(product) = self.registry.product(key).await? {
            device.product = product;
        }
        Ok(())
    }
}
