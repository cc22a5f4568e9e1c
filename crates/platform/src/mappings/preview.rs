//! What a definition makes of a mapping's recent messages. Nothing is stored.

use muster_model::{
    Json, JsonObject, allowed_device_name, allowed_property_name, excerpt,
    mapping::{Decoded, Definition, MappedMessage, Meaning, pattern::covers},
    time::{self, Claim},
};

use super::intake::{learnt, why_outside};
use crate::{Actor, Platform, Result, named_zone, registry::Product};

impl Platform {
    /// Newest first. With a `draft`, they are read by that and not by the mapping's own definition.
    pub async fn mapped_messages(
        &self,
        actor: &Actor,
        id: i64,
        draft: Option<Definition>,
    ) -> Result<Vec<MappedMessage>> {
        let mapping = self.find_mapping(actor, id)?;
        let mut definition = draft.unwrap_or_else(|| mapping.definition.clone());
        definition.check()?;
        definition.time_zone.as_deref().map(named_zone).transpose()?;
        if definition.product.is_empty() {
            definition.product.clone_from(&mapping.definition.product);
        }
        let usual_product = self.find_product(actor, &definition.product).await?;
        let (zone, filters) = (self.zone_of(&definition).await?, definition.filters());
        let (recent, mut messages) = (mapping.activity.recent.lock().newest_first(), Vec::new());
        for seen in recent {
            let Decoded { device: given, meaning } =
                definition.decode(&seen.topic, &seen.payload, zone.as_ref());
            let device = match given {
                Some(given) => {
                    self.registry.child(mapping.login.device, &allowed_device_name(given)).await?
                }
                None => None,
            };
            let mut message = MappedMessage {
                topic: seen.topic.clone(),
                payload: String::from_utf8_lossy(&seen.payload).into(),
                received_at: seen.received_ms,
                device: given.map(String::from),
                adopted_as: device.as_ref().map(|device| device.address()).transpose()?,
                ..MappedMessage::default()
            };
            match (
                why_outside(filters.iter().any(|filter| covers(filter, &seen.topic)), &seen.topic),
                meaning,
            ) {
                (Some(cause), _) => message.notes.push(cause),
                (_, Meaning::Nothing(cause)) => message.notes.push(cause.into()),
                (_, Meaning::ZigbeeDevices) => {
                    message.notes.push("it lists the devices, and models are made from it".into())
                }
                _ if !seen.is_whole => message.notes.push("it is too long to try here".into()),
                (_, Meaning::Unreadable(cause)) => message.notes.push(cause),
                (_, Meaning::Presence(is_online)) => message.online = Some(is_online),
                (_, Meaning::Reading { timestamp, properties, missing }) => {
                    message.notes.extend(
                        missing.iter().map(|path| format!("it has no path {}", excerpt(path))),
                    );
                    let product = device.as_ref().map_or(&usual_product, |device| &device.product);
                    read_time(&mut message, product, timestamp);
                    let overrides = device
                        .as_ref()
                        .map(|device| device.row.overrides.clone())
                        .unwrap_or_default();
                    read_values(&mut message, &definition, product, &overrides, properties);
                }
            }
            messages.push(message);
        }
        Ok(messages)
    }
}

fn read_time(message: &mut MappedMessage, product: &Product, timestamp: Option<Json>) {
    let timestamp = timestamp.as_ref().filter(|_| product.model.trust_clock);
    let fixed =
        Claim { timestamp, ..Claim::default() }.fix(message.received_at, product.zone.as_ref());
    message.timestamp = fixed.is_own.then_some(fixed.time_ms);
    let doubt = match timestamp.map(|time| time::parse(time, product.zone.as_ref())) {
        Some(Ok(time_ms)) if !fixed.is_own => {
            Some(format!("its time is {}, which cannot be, so that of receipt is used: check timeZone and the device's clock", time::rfc3339(time_ms)))
        }
        _ => fixed.late.then(|| "its time is over 5 minutes old, so no rule acts on it: check timeZone and the device's clock".into()),
    };
    message.notes.extend(fixed.notice.or(doubt));
}

fn read_values(
    message: &mut MappedMessage,
    definition: &Definition,
    product: &Product,
    overrides: &muster_model::thing::Overrides,
    sent: JsonObject,
) {
    for (key, value) in sent {
        let name = allowed_property_name(&key);
        let declared =
            product.property(&name).map(|(name, property)| (name.clone(), property.clone()));
        let new = || {
            Some((
                name.clone(),
                learnt(definition, &key, &value).filter(|_| product.would_learn(&name))?,
            ))
        };
        let read = match declared.or_else(new) {
            Some((name, property)) => {
                property.read(&value, overrides.get(&name)).map(|value| (name, value))
            }
            None => Err("is not in the product's model".into()),
        };
        match read {
            Ok((name, value)) => drop(message.properties.insert(name, value.to_json())),
            Err(cause) => message.notes.push(format!("property {} {cause}", excerpt(&key))),
        }
    }
}
