//! What the embedded broker's events mean.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use muster_broker::{Backend, Delivery, Login, Published, Receipt};
use muster_model::{
    DeviceAddress, DeviceId, ProblemKind,
    ack::Failure,
    excerpt, signature,
    thingsboard::{Publication, Topic},
    topic::Uplink,
};

use muster_store::retained;

use crate::{
    Platform, Result,
    commit::{Reply, Work},
    ingest::Prepared,
    registry::Known,
    secrets,
    thingsboard::Meaning,
};

pub struct Connections(pub Arc<Platform>);

impl Platform {
    /// The reasons are for the log: an outsider must not learn which devices exist.
    pub(crate) async fn check_device_password(
        &self,
        address: &DeviceAddress,
        password: &[u8],
    ) -> Result<Known> {
        let refuse = |reason: &str| ProblemKind::Unauthenticated.because(reason);
        let device = self
            .registry
            .by_address(address)
            .await?
            .ok_or_else(|| refuse("there is no such device"))?;
        match str::from_utf8(password) {
            Ok(signed) if signed.contains(':') => {
                signature::verify(&device.row.secret, address.name(), signed, self.clock.now_ms())
                    .map_err(refuse)?;
            }
            _ if secrets::digest(password) != device.row.password_hash => {
                return Err(refuse("the password is wrong"));
            }
            _ if device.product.model.require_signature => {
                return Err(refuse("the product requires a signed password"));
            }
            _ => {}
        }
        if device.row.disabled {
            return Err(ProblemKind::Forbidden.because("the device is disabled"));
        }
        Ok(device)
    }

    pub(crate) async fn is_mapped(&self, device: DeviceId) -> bool {
        matches!(self.registry.by_id(device).await, Ok(Some(device)) if self.mappings.of_device(&device.row).is_some())
    }

    pub(crate) async fn record_delivery(&self, receipt: Receipt) {
        let is_final = self.is_mapped(receipt.device).await;
        let work = Work::Delivered { receipt, at_ms: self.clock.now_ms(), is_final };
        if let Err(problem) = async { self.queue.reserve(0).await?.enqueue(work) }.await {
            tracing::warn!(reason = %problem, "a delivery could not be recorded, so its command stays queued");
        }
    }
}

impl Connections {
    async fn note_refusal(&self, login: &Login, payload: Bytes, failure: Failure) {
        let kept =
            async { self.0.keep_refusal(&self.device(login).await?, payload, failure).await };
        if let Err(problem) = kept.await {
            tracing::warn!(device = %login.address, reason = %problem, "a refusal could not be recorded");
        }
    }

    async fn device(&self, login: &Login) -> Result<Known> {
        let device =
            self.0.registry.by_id(login.device).await?.filter(|device| !device.row.disabled);
        device.ok_or_else(|| {
            ProblemKind::Forbidden.because("the device has been disabled or deleted")
        })
    }
}

#[async_trait]
impl Backend for Connections {
    async fn authenticate(&self, address: &DeviceAddress, password: &[u8]) -> Result<DeviceId> {
        Ok(self.0.check_device_password(address, password).await?.id())
    }

    async fn authenticate_token(&self, token: &str) -> Result<Login> {
        self.0.check_token(token).await?.login()
    }

    async fn turned_away(&self, login: &Login, reason: &str) {
        let failure = Failure::permanent(
            "connection_refused",
            format!("its connection was refused: {reason}"),
        );
        self.note_refusal(login, Bytes::new(), failure).await;
    }

    async fn receive_thingsboard(
        &self,
        login: &Login,
        topic: &str,
        payload: Bytes,
        delivery: Delivery,
    ) -> Result<Option<Publication>> {
        let (platform, device) = (&self.0, self.device(login).await?);
        let answer =
            match Box::pin(platform.understand(&device, Topic::parse(topic), &payload)).await? {
                Meaning::Reports(mut reports) => {
                    self.receive(login, Uplink::Report, reports.remove(0), delivery).await?;
                    if !reports.is_empty() {
                        Box::pin(platform.commit_rest(&device, reports)).await?;
                    }
                    return Ok(None);
                }
                Meaning::Reply(reply) => {
                    return self
                        .receive(login, Uplink::CommandReply, reply, delivery)
                        .await
                        .map(|()| None);
                }
                Meaning::Answer(answer) => Some(answer),
                Meaning::Refused(mut failure, answer) => {
                    failure.message = format!("on {}: {}", excerpt(topic), failure.message);
                    Box::pin(platform.keep_refusal(&device, payload, failure)).await?;
                    answer
                }
                Meaning::Nothing => None,
            };
        if delivery != Delivery::Will {
            platform.mark_heard(&device, platform.clock.now_ms());
        }
        Ok(answer)
    }

    fn mapped_topics(&self, device: DeviceId) -> Option<Arc<[String]>> {
        self.0.mappings.of_login(device).map(|mapping| mapping.filters.clone())
    }

    async fn receive_mapped(
        &self,
        login: &Login,
        message: &Published,
        delivery: Delivery,
    ) -> Result<()> {
        let mapping = self.0.mappings.of_login(login.device);
        let mapping = mapping
            .ok_or_else(|| ProblemKind::Forbidden.because("the mapping has been deleted"))?;
        self.0.receive_mapped(&mapping, message, delivery).await
    }

    async fn retained(&self, login: &Login, filter: &str) -> Result<Vec<(String, Vec<u8>)>> {
        Ok(retained::matching(&self.0.db, login.device, filter).await?)
    }

    async fn is_registered(&self, address: &DeviceAddress) -> Result<bool> {
        Ok(self.0.registry.by_address(address).await?.is_some())
    }

    async fn heard(&self, login: &Login) {
        if let Ok(device) = self.device(login).await {
            self.0.mark_heard(&device, self.0.clock.now_ms());
        }
    }

    fn gone(&self, login: &Login) {
        self.0.mark_offline(login.device);
    }

    async fn listening(&self, login: &Login) {
        let sent = async { self.0.send_outstanding(&self.device(login).await?, false).await };
        if let Err(problem) = sent.await {
            tracing::warn!(device = %login.address, reason = %problem, "commands could not be sent, so the device must reconnect");
            self.0.broker.disconnect(login.device);
        }
    }

    async fn receive(
        &self,
        login: &Login,
        channel: Uplink,
        payload: Bytes,
        delivery: Delivery,
    ) -> Result<()> {
        let platform = &self.0;
        let device = self.device(login).await?;
        let received_ms = platform.clock.now_ms();
        if delivery != Delivery::Will {
            platform.mark_heard(&device, received_ms);
        }
        let over_quota =
            (channel == Uplink::Report).then(|| platform.admit(&device, received_ms).err());
        let room = platform.queue.reserve(payload.len()).await?;
        if let Some(problem) = over_quota.flatten() {
            // Only a message that waits for its acknowledgement is sent again.
            return match delivery {
                Delivery::Acknowledged => Err(problem),
                _ => {
                    let refusal = Prepared::over_quota(device, payload, received_ms, problem);
                    Box::pin(room.enqueue_in_turn(Work::Report(refusal))).await
                }
            };
        }
        // Boxed, so that their state is gone while thousands of connections wait for the commit.
        let work = match channel {
            Uplink::Report => {
                Work::Report(Box::pin(platform.prepare_report(device, payload, received_ms)).await?)
            }
            Uplink::CommandReply => {
                Box::pin(platform.prepare_reply(device, payload, received_ms)).await?
            }
            Uplink::CommandGet => return Box::pin(platform.send_outstanding(&device, true)).await,
            Uplink::FirmwareStatus => {
                Box::pin(platform.prepare_status(device, payload, received_ms)).await?
            }
            Uplink::ChunkRequest => {
                let Some(refusal) =
                    Box::pin(platform.ask_for_chunk(device, payload, received_ms)).await?
                else {
                    return Ok(());
                };
                refusal
            }
            Uplink::Online => return Ok(()),
            Uplink::Offline => {
                platform.mark_offline(device.id());
                return Ok(());
            }
        };
        match delivery {
            Delivery::Acknowledged => room.commit(work, Reply::OverMqtt).await.map(drop),
            Delivery::Unacknowledged | Delivery::Will => Box::pin(room.enqueue_in_turn(work)).await,
        }
    }

    async fn trespassed(&self, login: &Login, topic: &str, payload: Bytes) {
        let report_topic = Uplink::Report.topic(&login.address);
        let reason = format!(
            "this device may not publish to {}, and was disconnected; its reports go to {report_topic}",
            excerpt(topic)
        );
        self.note_refusal(login, payload, Failure::permanent("forbidden_topic", reason)).await;
    }

    async fn delivered(&self, receipt: Receipt) {
        self.0.record_delivery(receipt).await;
    }
}
