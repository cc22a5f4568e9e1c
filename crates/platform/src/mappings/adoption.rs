//! From the inbox to the fleet, for the devices that a mapping has seen or that Zigbee2MQTT lists.

use std::collections::BTreeMap;

use muster_model::{
    DeviceAddress, Json, Problem, allowed_device_name,
    fleet::IssuedDevice,
    limits,
    mapping::{
        Adopted,
        zigbee::{self, ZigbeeDevice},
    },
    thing::ThingModel,
};
use muster_store::{
    devices::{self, DeviceRow},
    mappings, products,
    sightings::{self, SightingRow},
};

use super::{
    Arrival, Loaded,
    intake::sighting,
    products::{own_product, slug},
};
use crate::{
    Actor, Platform, Result, commit::Reply, external::accounts::Access, fleet::renew_credentials,
    registry::Known, tenants::check_device_quota,
};

impl Platform {
    /// All of the mapping's that wait. At one that cannot be adopted it stops, and those before it stay.
    pub async fn adopt_waiting(&self, actor: &Actor, id: i64) -> Result<Adopted> {
        let mapping = self.find_mapping(actor, id)?;
        let catalogue = mappings::catalogue(&self.db, id).await?;
        let waiting = sightings::through(&self.db, actor.tenant, mapping.login.device).await?;
        for seen in &waiting {
            self.adopt_listed(actor, &mapping, seen, &catalogue).await?;
        }
        Ok(Adopted { adopted: waiting.len() as u64 })
    }

    pub(crate) async fn adopt_mapped(
        &self,
        actor: &Actor,
        mapping: &Loaded,
        seen: &SightingRow,
    ) -> Result<IssuedDevice> {
        self.adopt_listed(actor, mapping, seen, &mappings::catalogue(&self.db, mapping.id).await?)
            .await
    }

    async fn adopt_listed(
        &self,
        actor: &Actor,
        mapping: &Loaded,
        seen: &SightingRow,
        catalogue: &[ZigbeeDevice],
    ) -> Result<IssuedDevice> {
        let given = seen.alias.as_ref().unwrap_or(&seen.name);
        let (listed, key) =
            (catalogue.iter().find(|listed| listed.name == *given), &mapping.definition.product);
        let mut tx = self.db.begin().await?;
        let mut product = products::by_key(&mut tx, key)
            .await?
            .ok_or_else(|| Problem::not_found("product", key))?;
        if let Some(listed) = listed {
            let model = ThingModel {
                key: slug(&format!("{key:.24} {}", listed.model)),
                name: if listed.title.is_empty() {
                    product.model.name.clone()
                } else {
                    listed.title.clone()
                },
                properties: listed.properties.clone(),
                learn: true,
                ..product.model
            };
            product = own_product(&mut tx, actor.tenant, &model, |_| true).await?;
        }
        let address = DeviceAddress::new(&product.model.key, &seen.name)?;
        let (via_id, alias) = (Some(mapping.login.device), seen.alias.clone());
        let (row, password) = match devices::by_address(&mut tx, &address).await? {
            Some(row) if row.via_id.is_some() || row.gateway => {
                return Err(Problem::conflict(format!(
                    "the device {address} exists, and is a gateway or has one"
                )));
            }
            Some(row) => {
                let row = DeviceRow { via_id, alias, ..row };
                devices::update(&mut tx, &row).await?;
                (DeviceRow { secret: String::new(), ..row }, String::new())
            }
            None => {
                let mut row = DeviceRow {
                    tenant_id: actor.tenant,
                    product_id: product.id,
                    product_key: product.model.key.clone(),
                    name: seen.name.clone(),
                    label: alias.clone().unwrap_or_default(),
                    via_id,
                    alias,
                    created_ms: self.clock.now_ms(),
                    ..DeviceRow::default()
                };
                let password = renew_credentials(&mut row);
                row.id = devices::insert(&mut tx, &row).await?.unwrap_or_default();
                check_device_quota(&mut tx, actor.tenant).await?;
                self.note_access(&mut tx, &address, Access::Granted).await?;
                (row, password)
            }
        };
        sightings::delete(&mut tx, &DeviceAddress::new(&seen.product_key, &seen.name)?).await?;
        let committed = self.commit_change(tx, actor, "device.adopt", &address, Json::Null).await;
        self.registry.forget_absence(&address);
        self.registry.forget_device(row.id);
        self.directory.outdate([row.id]);
        committed?;
        if let Some(listed) = listed {
            self.adopt_retention().await?;
            self.add_exposed(self.find_device(actor, &address).await?, listed).await?;
        }
        // So that it does not stand empty until it next reports.
        let earlier = mapping.activity.recent.lock().claim(given);
        for message in earlier {
            let (room, arrival) = (
                self.queue.reserve(message.payload.len()).await?,
                Arrival::Earlier(message.received_ms),
            );
            if let Some(work) =
                self.work_for_mapped(mapping, &message.topic, &message.payload, arrival).await?
            {
                room.commit(work, Reply::ToCaller).await?;
            }
        }
        self.greet_soon(row.id);
        self.issue(actor, row, password).await
    }

    /// Keeps Zigbee2MQTT's list for later adoptions, and puts its new devices in the inbox.
    pub(super) async fn take_catalogue(
        &self,
        mapping: &Loaded,
        payload: &[u8],
    ) -> Result<Result<(), String>> {
        let catalogue = match zigbee::devices(payload) {
            Ok(catalogue) => catalogue,
            Err(cause) => return Ok(Err(cause)),
        };
        let mut new = BTreeMap::new();
        for listed in &catalogue {
            let name = allowed_device_name(&listed.name);
            match self.registry.child(mapping.login.device, &name).await? {
                Some(device) => self.add_exposed(device, listed).await?,
                None => drop(new.insert(
                    name,
                    sighting(
                        mapping,
                        &listed.name,
                        listed.title.as_bytes(),
                        0,
                        self.clock.now_ms(),
                    ),
                )),
            }
        }
        let mut tx = self.db.begin().await?;
        mappings::save_catalogue(&mut tx, mapping.id, &catalogue).await?;
        sightings::record(&mut tx, new.into_values().collect(), limits::INBOX_DEVICES).await?;
        tx.commit().await?;
        self.live.touch_tenant(mapping.tenant);
        Ok(Ok(()))
    }

    /// What the model has is left as it is, since someone may have changed it.
    async fn add_exposed(&self, mut device: Known, listed: &ZigbeeDevice) -> Result<()> {
        let mut new = Vec::from_iter(listed.properties.clone());
        new.retain(|(name, _)| device.product.would_learn(name));
        if new.is_empty() { Ok(()) } else { self.learn(&mut device, new).await }
    }
}
