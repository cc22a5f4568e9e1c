//! A device's events, refusals and streams, each newest first.

use muster_model::{
    DeviceAddress, Page, PageQuery, Problem,
    fleet::{Event, Rejection},
    stream::StreamAccount,
};
use muster_store::{events, ledger, rejections};

use crate::{Actor, Platform, Result};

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
        let device = self.find_device(actor, address).await?.id();
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = rejections::of_device(&self.db, device, before, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()))
    }

    /// Byte for byte as it was received.
    pub async fn rejected_payload(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
        id: i64,
    ) -> Result<Vec<u8>> {
        let device = self.find_device(actor, address).await?.id();
        rejections::payload(&self.db, device, id)
            .await?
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
