//! A device's events, refusals and streams, each newest first.

use indexmap::IndexMap;
use muster_model::{
    DeviceAddress, Json, Page, PageQuery, Problem,
    fleet::{Event, Rejection},
    limits,
    message::Message,
    stream::StreamAccount,
    thing::{Property, PropertyType, check_property_name},
    topic::Uplink,
};
use muster_store::{events, ledger, rejections};

use crate::{Actor, Platform, Result, ingest::as_message, registry::Known};

/// How much of a page's long payloads is read to find the properties that the model lacks.
const SUGGESTION_BYTES: u64 = 4 << 20;

impl Platform {
    pub async fn events(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        page: &PageQuery,
    ) -> Result<Page<Event>> {
        let device = self.find_device(actor, address).await?.id();
        let (limit, before) = (page.limit()?, page.position()?.unwrap_or([i64::MAX; 2]));
        let rows = events::list(&self.db, device, before, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| format!("{}_{}", row.time_ms, row.id)).map(Event::from))
    }

    pub async fn rejections(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        page: &PageQuery,
    ) -> Result<Page<Rejection>> {
        let device = self.find_device(actor, address).await?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        if !may_read_input(actor, &device) {
            return Ok(Page { items: Vec::new(), next: None });
        }
        let mut rows = rejections::of_device(&self.db, device.id(), before, limit + 1).await?;
        let mut unread_bytes = SUGGESTION_BYTES;
        for row in rows.iter_mut().filter(|row| row.channel == Uplink::Report.suffix()) {
            let payload = match unread_bytes.checked_sub(row.payload_bytes) {
                _ if row.payload_bytes <= row.payload.len() as u64 => row.payload.clone().into(),
                Some(left) => {
                    unread_bytes = left;
                    rejections::payload(&self.db, device.id(), row.id).await?.unwrap_or_default()
                }
                None => continue,
            };
            row.undeclared = undeclared(&device, payload);
        }
        Ok(Page::cut(rows, limit, |row| row.id.to_string()))
    }

    /// Byte for byte as it was received.
    pub async fn rejected_payload(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        id: i64,
    ) -> Result<Vec<u8>> {
        let device = self.find_device(actor, address).await?;
        rejections::payload(&self.db, device.id(), id)
            .await?
            .filter(|_| may_read_input(actor, &device))
            .ok_or_else(|| Problem::not_found("rejection", id))
    }

    pub async fn streams(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        page: &PageQuery,
    ) -> Result<Page<StreamAccount>> {
        let device = self.find_device(actor, address).await?.id();
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = ledger::list(&self.db, device, before, limit + 1).await?;
        Ok(Page::cut(rows, limit, |(id, ..)| id.to_string())
            .map(|(_, generation, stream)| stream.account(generation)))
    }
}

/// A gateway's messages hold the readings of all that it carries.
fn may_read_input(actor: &Actor, device: &Known) -> bool {
    !(actor.is_limited() && device.row.gateway)
}

fn undeclared(device: &Known, payload: Vec<u8>) -> IndexMap<String, PropertyType> {
    let records =
        Message::parse(&as_message(payload)).map(|message| message.records).unwrap_or_default();
    let own = records.iter().flatten().filter(|record| {
        record.origin.product_key.as_ref().is_none_or(|key| *key == device.row.product_key)
    });
    let mut found = IndexMap::new();
    for (name, sent) in
        own.filter_map(|record| record.properties.as_ref().and_then(Json::as_object)).flatten()
    {
        if found.len() < limits::REASONS_PER_MESSAGE
            && device.product.property(name).is_none()
            && check_property_name(name).is_ok()
        {
            found.extend(
                Property::inferred_from(sent).map(|property| (name.clone(), property.kind)),
            );
        }
    }
    found
}
