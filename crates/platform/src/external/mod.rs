//! What an external broker's messages and events mean.

pub mod accounts;
mod emqx;
mod inbox;
pub mod returns;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use muster_broker::{
    Delivery, Published, Receipt,
    bridge::{Backend, Chain, Commit},
};
use muster_model::{DeviceAddress, DeviceId, ack::Failure, limits, topic::Uplink};
use muster_store::sightings::SightingRow;

use crate::{Platform, Result, commit::Work, ingest::Prepared, mappings::Arrival, registry::Known};

pub struct Bridged(pub Arc<Platform>);

impl Bridged {
    /// `None` if it leaves nothing to store.
    async fn work_for(
        &self,
        device: Known,
        channel: Uplink,
        payload: Bytes,
        received_ms: i64,
    ) -> Result<Option<Work>> {
        let platform = &self.0;
        if device.row.disabled {
            // The broker has acknowledged it, so the device will not send it again.
            let failure = Failure::retryable("disabled", "the device is disabled");
            let is_kept =
                matches!(channel, Uplink::Report | Uplink::CommandReply | Uplink::FirmwareStatus);
            return Ok(is_kept.then(|| {
                Work::Report(Prepared::refused(
                    device,
                    channel.suffix(),
                    payload,
                    received_ms,
                    failure,
                ))
            }));
        }
        if channel == Uplink::Offline {
            platform.mark_offline(device.id());
            return Ok(None);
        }
        // A broker need not tell of connections, so these are the signs that a device can hear again.
        let is_back = platform.mark_heard(&device, received_ms)
            || channel == Uplink::Online && !platform.broker.vouches_for(device.id());
        if platform.broker.bridge().is_some_and(|bridge| {
            bridge.heard(
                device.id(),
                is_back,
                matches!(channel, Uplink::Online | Uplink::CommandGet),
            )
        }) || channel == Uplink::CommandGet
        {
            platform.returns.add(device.id(), channel == Uplink::CommandGet);
        }
        Ok(match channel {
            Uplink::Report => Some(Work::Report(match platform.admit(&device, received_ms) {
                Ok(()) => platform.prepare_report(device, payload, received_ms).await?,
                Err(problem) => Prepared::over_quota(device, payload, received_ms, problem),
            })),
            // Boxed, because the state of this function is copied for every report.
            Uplink::CommandReply => {
                Some(Box::pin(platform.prepare_reply(device, payload, received_ms)).await?)
            }
            Uplink::FirmwareStatus => {
                Some(Box::pin(platform.prepare_status(device, payload, received_ms)).await?)
            }
            Uplink::ChunkRequest => {
                Box::pin(platform.ask_for_chunk(device, payload, received_ms)).await?
            }
            _ => None,
        })
    }
}

#[async_trait]
impl Backend for Bridged {
    async fn accept(
        &self,
        address: DeviceAddress,
        channel: Uplink,
        payload: Bytes,
        chain: &Chain,
    ) -> Result<Option<Commit>> {
        let platform = &self.0;
        platform.keep_registry_fresh().await?;
        let room = platform.queue.reserve(payload.len()).await?;
        let now_ms = platform.clock.now_ms();
        let work = match platform.registry.by_address(&address).await? {
            Some(device) => self.work_for(device, channel, payload, now_ms).await?,
            None => {
                let kept_bytes = if channel == Uplink::Report {
                    payload.len().min(limits::INBOX_SAMPLE_BYTES)
                } else {
                    0
                };
                let sample = payload[..kept_bytes].to_vec();
                Some(Work::Sighted(Box::new(SightingRow {
                    product_key: address.product_key().into(),
                    name: address.name().into(),
                    first_ms: now_ms,
                    last_ms: now_ms,
                    messages: 1,
                    sample,
                    via_id: None,
                    alias: None,
                })))
            }
        };
        Ok(work.map(|work| Box::pin(room.commit_in(chain.clone(), work)) as Commit))
    }

    fn is_mapped(&self, topic: &str) -> bool {
        !self.0.mappings.with_topic(topic).is_empty()
    }

    async fn accept_mapped(&self, message: Published, chain: &Chain) -> Result<Option<Commit>> {
        let Published { topic, payload, retain } = message;
        let Some(mapping) = self.0.mappings.for_message(&topic, &payload) else { return Ok(None) };
        let room = self.0.queue.reserve(payload.len()).await?;
        // The broker has acknowledged it, whatever its QoS.
        let arrival = if retain { Arrival::Stored } else { Arrival::Now(Delivery::Unacknowledged) };
        let work = self.0.work_for_mapped(&mapping, &topic, &payload, arrival).await?;
        Ok(work.map(|work| Box::pin(room.commit_in(chain.clone(), work)) as Commit))
    }

    fn is_accepting(&self) -> bool {
        self.0.commit_fault().is_none() && self.0.db.tenure() == muster_store::Tenure::Held
    }

    async fn identify(&self, address: &DeviceAddress) -> Result<Option<DeviceId>> {
        Ok(self
            .0
            .registry
            .by_address(address)
            .await?
            .filter(|device| !device.row.disabled)
            .map(|device| device.id()))
    }

    async fn connected(&self, device: DeviceId) -> Result<()> {
        if let Some(device) = self.0.registry.by_id(device).await? {
            self.0.mark_heard(&device, self.0.clock.now_ms());
        }
        Ok(())
    }

    fn gone(&self, device: DeviceId) {
        self.0.mark_offline(device);
    }

    fn listening(&self, device: DeviceId) {
        self.0.returns.add(device, false);
    }

    async fn delivered(&self, receipt: Receipt) {
        // The broker keeps a call for a device that is away, which is not yet a delivery.
        if !receipt.commands.is_empty()
            && (self.0.presence.of(receipt.device).0 || self.0.is_mapped(receipt.device).await)
        {
            self.0.record_delivery(receipt).await;
        }
    }
}
