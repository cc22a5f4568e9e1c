use jiff::tz::TimeZone;
use muster_broker::bridge::Accounts;
use muster_model::{
    DeviceAddress, DeviceId, Page, PageQuery, Problem, excerpt, people::Role, thing::ThingModel,
};
use muster_store::{devices, products};

use crate::{Actor, Platform, Result, external::accounts::Access};

impl Platform {
    pub async fn create_product(&self, actor: &Actor, model: ThingModel) -> Result<ThingModel> {
        actor.require(Role::Operator)?;
        self.check_enforceable(&model)?;
        let model = checked(model)?;
        if !products::insert(&self.db, actor.tenant, &model).await? {
            return Err(Problem::conflict(format!(
                "the product key \"{}\" is taken, or was once: keys are never reused",
                model.key
            )));
        }
        self.live.touch([]);
        Ok(model)
    }

    pub async fn product(&self, actor: &Actor, key: &str) -> Result<ThingModel> {
        Ok(self.find_product(actor, key).await?.model.clone())
    }

    pub async fn products(&self, actor: &Actor, page: &PageQuery) -> Result<Page<ThingModel>> {
        let limit = page.limit()?;
        let rows = products::list(
            &self.db,
            actor.tenant,
            page.cursor.as_deref().unwrap_or_default(),
            limit + 1,
        )
        .await?;
        Ok(Page::cut(rows, limit, |row| row.model.key.clone()).map(|row| row.model))
    }

    pub async fn count_devices(&self, actor: &Actor, key: &str) -> Result<u64> {
        let product = self.find_product(actor, key).await?;
        Ok(devices::count_in_product(&self.db, product.id).await?.unsigned_abs())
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
        let model = checked(ThingModel { key: key.into(), ..model })?;
        let members = devices::ids_in_product(&self.db, before.id).await?;
        self.check_types_kept(&before.model, &model, &members).await?;
        let mut tx = self.db.begin().await?;
        products::update(&mut tx, before.id, &model).await?;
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
        let committed = tx.commit().await;
        self.registry.forget_product(key);
        committed?;
        self.presence.adopt_limit(&*self.find_product(actor, key).await?);
        if ends_fixed_passwords {
            members.iter().for_each(|device| self.broker.disconnect(*device));
            self.await_access(change).await;
        }
        self.live.touch(members);
        Ok(model)
    }

    pub async fn delete_product(&self, actor: &Actor, key: &str) -> Result<()> {
        actor.require(Role::Operator)?;
        let product = self.find_product(actor, key).await?;
        let deleted = products::delete(&self.db, product.id).await;
        self.registry.forget_product(key);
        if !deleted? {
            return Err(Problem::conflict("the product still has devices: delete them first"));
        }
        self.live.touch([]);
        Ok(())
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
    if model.name.trim().is_empty() {
        model.name = model.key.clone();
    }
    Ok(model)
}
