//! Mappings: devices with topics and payloads of their own. A mapping's login is a gateway, and its devices are that
//! gateway's children. What they send is put into Muster's own form, and then goes the way of any other report.

mod adoption;
mod checks;
mod downlink;
mod intake;
mod loaded;
mod preview;
mod products;
mod recent;

pub(crate) use intake::Arrival;
pub(crate) use loaded::{Loaded, Mappings};
use muster_model::{
    DeviceAddress, Json, Problem, excerpt, limits,
    mapping::{Definition, LOGIN_PRODUCT, Mapping, NewMapping, Preset},
    people::Role,
    thing::ThingModel,
};
use muster_store::{
    devices::{self, DeviceRow},
    mappings, sightings,
};
use serde_json::json;

use self::products::{numbered, own_product, slug};
use crate::{
    Actor, Platform, Result,
    external::accounts::Access,
    fleet::{check_room, checked_name, renew_credentials},
    people::differences,
    tenants::check_device_quota,
};

/// An external broker does not tell of a login's connections, and its devices may all be quiet for a night.
const LOGIN_SILENCE_SECONDS: u32 = 25 * 60 * 60;

pub fn presets() -> Result<Vec<Preset>> {
    let read = serde_json::from_str(include_str!("presets.json"));
    read.map_err(|cause| Problem::unavailable(format!("the presets cannot be read: {cause}")))
}

/// The mapping's name, its definition, and the product to make if it names none.
fn spelled_out(new: NewMapping) -> Result<(String, Definition, ThingModel)> {
    let mut model = ThingModel { learn: true, ..ThingModel::default() };
    let (name, mut definition) = match (new.preset, new.definition) {
        (None, Some(definition)) => (new.name, definition),
        (Some(key), None) => {
            let presets = presets()?;
            let keys = Vec::from_iter(presets.iter().map(|preset| preset.key.as_str())).join(", ");
            let preset = presets.into_iter().find(|preset| preset.key.eq_ignore_ascii_case(&key));
            let preset = preset.ok_or_else(|| {
                Problem::invalid(format!("there is no preset {}; there are {keys}", excerpt(&key)))
            })?;
            model.offline_after_seconds = preset.offline_after_seconds;
            (if new.name.trim().is_empty() { preset.name } else { new.name }, preset.definition)
        }
        _ => return Err(Problem::invalid("a mapping needs either a preset or a definition")),
    };
    if let Some(prefix) = new.prefix.filter(|prefix| !prefix.trim().is_empty()) {
        definition = definition.under(&prefix)?;
    }
    definition.time_zone = new.time_zone.or(definition.time_zone);
    let name = checked_name("a mapping", &name)?;
    (model.key, model.name) = (slug(&name), name.clone());
    Ok((name, definition, model))
}

impl Platform {
    pub async fn create_mapping(&self, actor: &Actor, new: NewMapping) -> Result<Mapping> {
        actor.require(Role::Operator)?;
        let (name, mut definition, model) = spelled_out(new)?;
        let mut tx = self.db.begin().await?;
        let others = mappings::all(&mut tx).await?;
        let own = Vec::from_iter(others.iter().filter(|other| other.tenant_id == actor.tenant));
        check_room("mappings", own.len() as i64 + 1, limits::MAPPINGS)?;
        if own.iter().any(|other| other.name == name) {
            return Err(Problem::conflict(format!(
                "there is a mapping named {} already",
                excerpt(&name)
            )));
        }
        let logins = ThingModel {
            key: LOGIN_PRODUCT.into(),
            name: "Logins of mappings".into(),
            offline_after_seconds: LOGIN_SILENCE_SECONDS,
            ..ThingModel::default()
        };
        let logins =
            own_product(&mut tx, actor.tenant, &logins, |found| found.name == logins.name).await?;
        if definition.product.is_empty() {
            // One that a deleted mapping has left, so that its devices can be adopted again.
            let is_spare = |found: &ThingModel| {
                found.learn && own.iter().all(|other| other.definition.product != found.key)
            };
            definition.product =
                own_product(&mut tx, actor.tenant, &model, is_spare).await?.model.key;
        }
        self.check_mapping(&mut tx, actor, &definition, None, &others).await?;

        let mut row = DeviceRow {
            tenant_id: actor.tenant,
            product_id: logins.id,
            label: name.clone(),
            gateway: true,
            created_ms: self.clock.now_ms(),
            ..DeviceRow::default()
        };
        let (password, mut login) = (renew_credentials(&mut row), None);
        for free_name in numbered(&model.key, 2) {
            row.name = free_name;
            login = devices::insert(&mut tx, &row).await?;
            if login.is_some() {
                break;
            }
        }
        let login = login
            .ok_or_else(|| Problem::conflict("the name is too much like that of other mappings"))?;
        check_device_quota(&mut tx, actor.tenant).await?;
        let id = mappings::insert(&mut tx, login, &name, &definition).await?;
        let committed = self.commit_change(tx, actor, "mapping.create", &name, Json::Null).await;
        let address = DeviceAddress::new(&logins.model.key, &row.name)?;
        self.registry.forget_absence(&address);
        self.directory.outdate([]);
        self.load_mappings().await.and(committed)?;
        self.adopt_retention().await?;
        self.tell_broker(&address, Access::Granted).await?;
        Ok(Mapping { password: Some(password), ..self.mapping(actor, id).await? })
    }

    /// Oldest first.
    pub async fn mappings(&self, actor: &Actor) -> Result<Vec<Mapping>> {
        actor.require(Role::Operator)?;
        let mut found = Vec::new();
        for mapping in self.mappings.of_tenant(actor.tenant) {
            found.push(self.describe_mapping(&mapping).await?);
        }
        Ok(found)
    }

    pub async fn mapping(&self, actor: &Actor, id: i64) -> Result<Mapping> {
        self.describe_mapping(&*self.find_mapping(actor, id)?).await
    }

    /// Its devices are disconnected if its topics change, so that they subscribe anew.
    pub async fn replace_mapping(
        &self,
        actor: &Actor,
        id: i64,
        mut definition: Definition,
    ) -> Result<Mapping> {
        let before = self.find_mapping(actor, id)?;
        if definition.product.is_empty() {
            definition.product.clone_from(&before.definition.product);
        }
        let mut tx = self.db.begin().await?;
        let others = mappings::all(&mut tx).await?;
        self.check_mapping(&mut tx, actor, &definition, Some(&before), &others).await?;
        mappings::update(&mut tx, id, &definition).await?;
        let changed = differences(&json!(before.definition), &json!(definition));
        let committed =
            self.commit_change(tx, actor, "mapping.change", &before.name, changed).await;
        self.load_mappings().await.and(committed)?;
        if *before.filters != definition.filters() {
            self.broker.disconnect(before.login.device);
            self.tell_broker(&before.login.address, Access::Revoked).await?;
        } else if let Some(bridge) = self.broker.bridge() {
            bridge.await_subscriptions().await;
        }
        self.mapping(actor, id).await
    }

    /// With its login. Its devices and their history stay.
    pub async fn delete_mapping(&self, actor: &Actor, id: i64) -> Result<()> {
        self.delete_device(actor, &self.find_mapping(actor, id)?.login.address).await
    }

    /// Only once the mapping is loaded, since an account is made from its topics. After a crash between the two,
    /// the comparison of accounts at the start makes up for it.
    async fn tell_broker(&self, login: &DeviceAddress, access: Access) -> Result<()> {
        let Some(bridge) = self.broker.bridge() else { return Ok(()) };
        let mut tx = self.db.begin().await?;
        let change = self.note_access(&mut tx, login, access).await?;
        tx.commit().await?;
        self.await_access(change).await;
        bridge.await_subscriptions().await;
        Ok(())
    }

    fn find_mapping(&self, actor: &Actor, id: i64) -> Result<std::sync::Arc<Loaded>> {
        actor.require(Role::Operator)?;
        let found =
            self.mappings.of_tenant(actor.tenant).into_iter().find(|mapping| mapping.id == id);
        found.ok_or_else(|| Problem::not_found("mapping", id))
    }

    async fn describe_mapping(&self, mapping: &Loaded) -> Result<Mapping> {
        let mut refused_topics = mapping.definition.uplink_filters();
        refused_topics
            .retain(|filter| self.broker.bridge().is_some_and(|bridge| bridge.has_refused(filter)));
        Ok(Mapping {
            id: mapping.id,
            name: mapping.name.clone(),
            login: mapping.login.address.clone(),
            password: None,
            definition: mapping.definition.clone(),
            topics: mapping.filters.to_vec(),
            refused_topics,
            devices: devices::count_children(&self.db, mapping.login.device).await?.unsigned_abs(),
            waiting: sightings::through(&self.db, mapping.tenant, mapping.login.device).await?.len()
                as u64,
        })
    }
}
