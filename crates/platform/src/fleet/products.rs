use jiff::tz::TimeZone;
use muster_broker::bridge::Accounts;
use muster_model::{
    DeviceAddress, DeviceId, Json, Page, PageQuery, Problem, excerpt,
    filter::DeviceFilter,
    people::Role,
    thing::{Property, PropertyType, ThingModel},
};
use muster_store::{devices, mappings, products, unrolled};
use serde_json::json;

use crate::{Actor, Platform, Result, external::accounts::Access, people::differences};

impl Platform {
    pub async fn create_product(&self, actor: &Actor, model: ThingModel) -> Result<ThingModel> {
        actor.require(Role::Operator)?;
        self.check_enforceable(&model)?;
        let model = checked(model)?;
        let mut tx = self.db.begin().await?;
        if !products::insert(&mut tx, actor.tenant, &model).await? {
            return Err(Problem::conflict(format!(
                "the product key \"{}\" is taken, or was once: keys are never reused",
                model.key
            )));
        }
        self.commit_change(tx, actor, "product.create", &model.key, Json::Null).await?;
        self.adopt_retention().await?;
        Ok(model)
    }

    pub async fn product(&self, actor: &Actor, key: &str) -> Result<ThingModel> {
        Ok(self.find_product(actor, key).await?.model.clone())
    }

    pub async fn products(&self, actor: &Actor, page: &PageQuery) -> Result<Page<ThingModel>> {
        let limit = page.limit()?;
        let after = page.cursor.as_deref().unwrap_or_default();
        let read = if actor.is_limited() { usize::MAX } else { limit + 1 };
        let mut rows = products::list(&self.db, actor.tenant, after, read).await?;
        rows.retain(|row| actor.reaches_product(row.id));
        Ok(Page::cut(rows, limit, |row| row.model.key.clone()).map(|row| row.model))
    }

    pub async fn count_devices(&self, actor: &Actor, key: &str) -> Result<u64> {
        if actor.is_limited() {
            let filter = DeviceFilter { product: Some(key.into()), ..DeviceFilter::default() };
            return Ok(self.presences(actor, &filter).await?.total());
        }
        let product = self.find_product(actor, key).await?;
        Ok(devices::count_in_product(&self.db, product.id).await?.unsigned_abs())
    }

    /// Adds a property, or replaces the one of that name.
    pub async fn put_property(
        &self,
        actor: &Actor,
        key: &str,
        name: String,
        property: Property,
    ) -> Result<ThingModel> {
        actor.require(Role::Operator)?;
        let mut model = self.product(actor, key).await?;
        model.properties.insert(name, property);
        self.replace_product(actor, key, model).await
    }

    pub async fn replace_product(
        &self,
        actor: &Actor,
        key: &str,
        model: ThingModel,
    ) -> Result<ThingModel> {
        actor.require(Role::Operator)?;
        let before = self.find_product(actor, key).await?;
        if !model.key.is_empty() && model.key != key {
            return Err(Problem::invalid("a product's key cannot change"));
        }
        let retention = model.retention.or(before.model.retention);
        let model = checked(ThingModel { key: key.into(), retention, ..model })?;
        let members = devices::ids_in_product(&self.db, before.id).await?;
        self.check_types_kept(&before.model, &model, &members).await?;
        let mut tx = self.db.begin().await?;
        products::update(&mut tx, before.id, &model).await?;
        let was_text =
            |name| before.property(name).is_some_and(|(_, was)| was.kind == PropertyType::String);
        if model.properties.iter().any(|(name, now)| now.kind.is_rolled_up() && was_text(name)) {
            unrolled::mark_product(&mut tx, before.id).await?;
        }
        let mut change = None;
        let ends_fixed_passwords = model.require_signature && !before.model.require_signature;
        if ends_fixed_passwords {
            self.check_enforceable(&model)?;
            for name in devices::names_in_product(&mut tx, before.id).await? {
                change = self
                    .note_access(&mut tx, &DeviceAddress::new(key, &name)?, Access::Revoked)
                    .await?;
            }
        }
        let changed = differences(&json!(before.model), &json!(model));
        let committed = self.commit_change(tx, actor, "product.change", key, changed).await;
        // First, or InfluxDB would leave out an old record that ingest already accepts.
        let adopted = self.adopt_retention().await;
        self.registry.forget_product(key);
        committed.and(adopted)?;
        self.presence.adopt_limit(&*self.find_product(actor, key).await?);
        if ends_fixed_passwords {
            members.iter().for_each(|device| self.broker.disconnect(*device));
            self.await_access(change).await;
        }
        self.touch(members);
        Ok(model)
    }

    pub async fn delete_product(&self, actor: &Actor, key: &str) -> Result<()> {
        actor.require(Role::Operator)?;
        let product = self.find_product(actor, key).await?;
        let mut tx = self.db.begin().await?;
        if let Some(mapping) =
            mappings::all(&mut tx).await?.iter().find(|mapping| mapping.definition.product == key)
        {
            return Err(Problem::conflict(format!(
                "the mapping {} adds its devices to this product",
                excerpt(&mapping.name)
            )));
        }
        if !products::delete(&mut tx, product.id).await? {
            return Err(Problem::conflict("the product still has devices: delete them first"));
        }
        Self::check_no_images(&mut tx, actor.tenant, Some(product.id)).await?;
        let committed = self.commit_change(tx, actor, "product.delete", key, Json::Null).await;
        self.registry.forget_product(key);
        committed?;
        self.adopt_retention().await
    }

    fn check_enforceable(&self, model: &ThingModel) -> Result<()> {
        if model.require_signature
            && matches!(self.account_keeper(), Some(Accounts::Mosquitto | Accounts::Owner))
        {
            return Err(Problem::invalid(
                "requireSignature needs a broker that asks Muster about each login: the embedded one, or EMQX",
            ));
        }
        Ok(())
    }

    async fn check_types_kept(
        &self,
        before: &ThingModel,
        model: &ThingModel,
        members: &[DeviceId],
    ) -> Result<()> {
        self.feed.catch_up(&self.feed.shadow).await;
        self.feed.catch_up(&self.feed.history).await;
        for (name, property) in &model.properties {
            let kind_before = before.properties.get(name).map(|property| property.kind);
            if kind_before == Some(property.kind) {
                continue;
            }
            for device in members {
                // Shadows remember a property that has left the model, and history what never reached them.
                let mut stored =
                    self.shadows.get(*device).reported.remove(name).map(|held| held.value);
                if stored.is_none() && kind_before.is_some() {
                    let last = self.history.last_in(*device, name, 0..i64::MAX).await?;
                    stored = last.and_then(|record| record.value(name).cloned());
                }
                if stored.is_some_and(|value| !property.kind.stores(&value)) {
                    let kind = property.kind.name();
                    return Err(Problem::conflict(format!(
                        "\"{name}\" has stored readings that are not of type {kind}: add a property under a new name, with \"{name}\" as its alias"
                    )));
                }
            }
        }
        Ok(())
    }
}

fn checked(mut model: ThingModel) -> Result<ThingModel> {
    model.validate()?;
    if let Some(zone) = model.time_zone.as_deref().filter(|zone| TimeZone::get(zone).is_err()) {
        return Err(Problem::invalid(format!(
            "timeZone {} is not an IANA name such as Europe/Berlin",
            excerpt(zone)
        )));
    }
    model.retention.take_if(|retention| *retention == Default::default());
    if model.name.trim().is_empty() {
        model.name = model.key.clone();
    }
    Ok(model)
}
