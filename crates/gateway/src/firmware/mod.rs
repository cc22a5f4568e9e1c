//! Updates for children. An image is fetched once over the uplink and verified, and only then is its offer passed on.

mod fetch;
pub mod http;
mod mailbox;
mod shelf;

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use indexmap::IndexMap;
pub use mailbox::Mailbox;
use muster_model::{
    DeviceAddress,
    firmware::{Chunk, ChunkRequest, Image, Offer, Stage, Status, signing},
    topic::Uplink,
};
use parking_lot::Mutex;
use rumqttc::v5::{AsyncClient, mqttbytes::QoS};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use self::shelf::Shelf;
use crate::settings::Settings;

const CHILDREN: usize = 20_000;
/// Of one child's, while the link is down. An update has no more stages than this.
const WAITING_STATUSES: usize = 6;
/// An offer that its child never takes up stops holding its image after this.
const OFFER_LASTS: Duration = Duration::from_secs(24 * 60 * 60);

/// A connection that had swallowed a status would not have lasted this long.
const SURELY_ARRIVED_AFTER: Duration = Duration::from_secs(5 * 60);

pub struct Depot {
    settings: Arc<Settings>,
    shelf: Shelf,
    offers: Mutex<IndexMap<DeviceAddress, Pending>>,

    /// One for each broker on site.
    sites: Mutex<Vec<Arc<Mailbox<Offer>>>>,
    statuses: Mailbox<Vec<Status>>,
    /// Sent again on the next connection, since this one may swallow them.
    last_statuses: Mutex<HashMap<DeviceAddress, (Status, Instant)>>,
    request: watch::Sender<Option<ChunkRequest>>,
    chunk: watch::Sender<Vec<u8>>,
}

#[derive(Clone)]
struct Pending {
    id: String,
    image: Image,
    is_passed_on: bool,
    since: Instant,
}

impl Depot {
    pub fn new(settings: Arc<Settings>) -> Arc<Self> {
        Arc::new(Self {
            shelf: Shelf::new(settings.data.join("firmware"), settings.firmware.budget_bytes()),
            settings,
            offers: Mutex::default(),

            sites: Mutex::default(),
            statuses: Mailbox::default(),
            last_statuses: Mutex::default(),
            request: watch::Sender::default(),
            chunk: watch::Sender::default(),
        })
    }

    /// The offers for a broker on site.
    pub fn subscribe(&self) -> Arc<Mailbox<Offer>> {
        let site = Arc::<Mailbox<_>>::default();
        self.sites.lock().push(site.clone());
        site
    }

    /// From the server.
    pub fn take_offer(&self, payload: &[u8]) {
        let Ok(offer) = serde_json::from_slice::<Offer>(payload) else {
            return tracing::warn!("an offer of firmware could not be read");
        };
        let Some(child) = offer.child() else {
            return self.fail(
                &self.settings.server.username,
                &offer.id,
                "the gateway does not update itself",
            );
        };
        let Some(image) = offer.image else { return self.cancel(&child, offer.id) };
        if let Err(reason) = self.check(&child, &image) {
            return self.fail(&child, &offer.id, &reason);
        }
        let pending = Pending { id: offer.id, image, is_passed_on: false, since: Instant::now() };
        let mut offers = self.offers.lock();
        let is_passed_on =
            offers.get(&child).is_some_and(|last| last.id == pending.id && last.is_passed_on);
        offers.insert(child.clone(), Pending { is_passed_on, ..pending });
        drop(offers);
        self.pass_on(&child);
        self.shelf.work.notify_one();
    }

    /// From the server.
    pub fn take_chunk(&self, payload: &[u8]) {
        self.chunk.send_replace(payload.into());
    }

    /// From a child. The first half of its download is the gateway's.
    pub fn take_status(&self, child: &DeviceAddress, status: Status) {
        let is_done = |pending: &Pending| match &status.id {
            Some(id) => {
                *id == pending.id
                    && matches!(
                        status.state,
                        Some(Stage::Installing | Stage::Succeeded | Stage::Failed)
                    )
            }
            None => status.version.as_ref() == Some(&pending.image.version),
        };
        let mut offers = self.offers.lock();
        if offers.get(child).is_some_and(is_done)
            && let Some(pending) = offers.swap_remove(child)
            && status.state == Some(Stage::Failed)
        {
            self.shelf.doubt(&pending.image);
        }
        drop(offers);
        self.tell(
            child,
            Status { percent: status.percent.map(|percent| 50.0 + percent / 2.0), ..status },
        );
    }

    /// For a child. `None` if it has no such offer, or the image is not here yet.
    pub async fn read_chunk(
        &self,
        child: &DeviceAddress,
        request: &ChunkRequest,
    ) -> Option<Vec<u8>> {
        let image = self.ready_for(child).filter(|pending| pending.id == request.id)?.image;
        let (mut chunk, offset) = (Chunk::header(&image.sha256, request.offset), request.offset);
        let read = async {
            let mut reader =
                self.shelf.read(&image, offset..offset.saturating_add(request.length)).await?;
            tokio::io::AsyncReadExt::read_to_end(&mut reader, &mut chunk).await
        };
        let length = read
            .await
            .inspect_err(|cause| tracing::warn!(%cause, "an image could not be read"))
            .ok()?;
        (length > 0).then_some(chunk)
    }

    /// For as long as one connection to the server lasts.
    pub async fn send_up(&self, client: &AsyncClient) -> Result<Infallible> {
        for (child, (last, _)) in self.last_statuses.lock().drain() {
            self.statuses.change(&child, |waiting| waiting.insert(0, last));
        }
        let (own, mut requests) = (&self.settings.server.username, self.request.subscribe());
        requests.mark_changed();
        let mut forgetting = tokio::time::interval(SURELY_ARRIVED_AFTER / 4);
        loop {
            tokio::select! {
                (child, statuses) = self.statuses.next() => for status in statuses {
                    let payload = json!(status.clone().of(&child)).to_string();
                    self.last_statuses.lock().insert(child.clone(), (status, Instant::now()));
                    client.publish(Uplink::FirmwareStatus.topic(own), QoS::AtLeastOnce, false, payload).await?;
                },
                _ = forgetting.tick() => self.last_statuses.lock().retain(|_, (_, sent)| sent.elapsed() < SURELY_ARRIVED_AFTER),
                _ = requests.changed() => {
                    let request = requests.borrow_and_update().as_ref().map(|request| json!(request).to_string());
                    if let Some(request) = request {
                        client.publish(Uplink::ChunkRequest.topic(own), QoS::AtMostOnce, false, request).await?;
                    }
                }
            }
        }
    }

    fn check(&self, child: &DeviceAddress, image: &Image) -> Result<(), String> {
        let firmware = &self.settings.firmware;
        if self.sites.lock().is_empty() {
            return Err("the gateway has no MQTT source that reaches this device".into());
        }
        // It becomes the name of a file.
        if hex::decode(&image.sha256).ok().is_none_or(|hash| hash.len() != 32) {
            return Err("the offer has no SHA-256".into());
        }
        if image.size > firmware.budget_bytes() {
            return Err(format!(
                "the image is larger than the gateway's budget of {} MiB",
                firmware.budget_mib
            ));
        }
        signing::verify(&firmware.public_keys, child.product_key(), image)
            .map_err(|cause| format!("the gateway refuses it: {cause}"))
    }

    fn cancel(&self, child: &DeviceAddress, id: String) {
        let mut offers = self.offers.lock();
        let is_current = offers.get(child).is_some_and(|pending| pending.id == id);
        let pending = is_current.then(|| offers.swap_remove(child)).flatten();
        drop(offers);
        match pending {
            Some(Pending { is_passed_on: false, .. }) => {
                self.tell(child, Status::failed(&id, "cancelled"))
            }
            _ => self.post(
                child,
                Offer { id, product_key: None, device_id: None, image: None, cancel: true },
            ),
        }
    }

    fn ready_for(&self, child: &DeviceAddress) -> Option<Pending> {
        self.offers
            .lock()
            .get(child)
            .filter(|pending| self.shelf.is_verified(&pending.image))
            .cloned()
    }

    /// Does nothing until the image is verified.
    fn pass_on(&self, child: &DeviceAddress) {
        let Some(Pending { id, image, .. }) = self.ready_for(child) else { return };
        self.offers.lock().entry(child.clone()).and_modify(|pending| pending.is_passed_on = true);
        let link = |origin| format!("{origin}/ota/{child}/{}", self.token(child, &id));
        let image =
            Image { url: self.settings.firmware.origin().map(link), expires_at: None, ..image };
        self.post(
            child,
            Offer { id, product_key: None, device_id: None, image: Some(image), cancel: false },
        );
    }

    /// The same after a restart, so that a child can resume.
    fn token(&self, child: &DeviceAddress, id: &str) -> String {
        hex::encode(Sha256::digest(format!("{child} {id} {}", self.settings.server.password)))
    }

    fn post(&self, child: &DeviceAddress, offer: Offer) {
        self.sites.lock().iter().for_each(|site| site.put(child, offer.clone()));
    }

    fn fail(&self, device: &DeviceAddress, id: &str, reason: &str) {
        tracing::warn!(%device, reason, "an update has failed");
        self.offers.lock().swap_remove(device);
        self.tell(device, Status::failed(id, reason));
    }

    fn tell(&self, child: &DeviceAddress, status: Status) {
        let mut last_statuses = self.last_statuses.lock();
        if last_statuses.len() >= CHILDREN {
            last_statuses.clear();
        }
        self.statuses.change(child, |waiting| {
            waiting.pop_if(|last| last.state == status.state && last.id == status.id);
            waiting.push(status);
            waiting.drain(..waiting.len().saturating_sub(WAITING_STATUSES));
        });
    }
}
