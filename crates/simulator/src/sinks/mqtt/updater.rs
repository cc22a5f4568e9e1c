//! The updates of one connection's twins. An image really is fetched and hashed, once for all that wait for it.

use std::{collections::VecDeque, time::Duration};

use indexmap::IndexMap;
use muster_model::{
    DeviceAddress,
    firmware::{Chunk, ChunkRequest, Image, Offer, Stage, Status},
    simulation::TwinLogin,
    topic::Uplink,
};
use rumqttc::QoS;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::{
    Dice,
    processes::fleet::{Fate, Firmware},
};

const CHUNK_BYTES: u64 = 64 * 1024;
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(10);

pub struct Updater {
    firmware: Firmware,
    dice: Dice,
    first_twin: usize,
    twins: Vec<Twin>,
    /// By the twin's place.
    offers: IndexMap<usize, (String, Image)>,
    download: Option<Download>,
    /// All that the connection has yet to publish, in order.
    pub outbox: VecDeque<(Uplink, QoS, String)>,
}

struct Twin {
    address: DeviceAddress,
    /// `None` once it has disappeared.
    version: Option<String>,
    /// The last offer that it saw through, and what it said of it.
    answered: Option<(String, Status)>,
}

struct Download {
    image: Image,
    offset: u64,
    hash: Sha256,
    asked: Instant,
}

impl Updater {
    pub fn new(firmware: Firmware, dice: Dice, login: &TwinLogin, first_twin: usize) -> Self {
        let twin = |address: &DeviceAddress| Twin {
            address: address.clone(),
            version: Some(firmware.version.clone()),
            answered: None,
        };
        let twins = login.devices.iter().map(twin).collect();
        Self {
            firmware,
            dice,
            first_twin,
            twins,
            offers: IndexMap::new(),
            download: None,
            outbox: VecDeque::new(),
        }
    }

    pub fn has_disappeared(&self, place: usize) -> bool {
        self.twins.get(place).is_some_and(|twin| twin.version.is_none())
    }

    /// For each new connection. What the last one had not sent is said again by the version, or when it is offered again.
    pub fn greet(&mut self) {
        self.outbox.clear();
        for place in 0..self.twins.len() {
            if let Some(version) = self.twins[place].version.clone() {
                self.tell(place, Status::running(&version));
            }
        }
        // A gateway's first report would otherwise wait for a commit for each of its children.
        self.outbox.iter_mut().for_each(|(_, qos, _)| *qos = QoS::AtMostOnce);
        self.ask();
    }

    pub fn take_offer(&mut self, payload: &[u8]) -> Option<()> {
        let offer: Offer = serde_json::from_slice(payload).ok()?;
        let place = match offer.child() {
            Some(child) => self.twins.iter().position(|twin| twin.address == child)?,
            None => 0,
        };
        let twin = self.twins.get(place).filter(|twin| twin.version.is_some())?;
        match (twin.answered.clone().filter(|(id, _)| *id == offer.id), offer.image) {
            (Some((_, answer)), _) => self.tell(place, answer),
            (None, None) => {
                self.offers.shift_remove(&place);
                self.tell(place, Status::failed(&offer.id, "cancelled"));
            }
            (None, Some(image)) => {
                self.tell(place, Status::downloading(&offer.id, 0));
                self.offers.insert(place, (offer.id, image));
            }
        }
        if self.download.is_none() {
            self.ask();
        }
        Some(())
    }

    pub fn take_chunk(&mut self, payload: &[u8]) -> Option<()> {
        let Download { image, offset, hash, .. } = self.download.as_mut()?;
        let data = Chunk::data(payload, &image.sha256, *offset)?;
        let before = 10 * *offset / image.size;
        hash.update(data);
        *offset += data.len() as u64;
        let (tenths, sha256) = (10 * *offset / image.size, image.sha256.clone());
        let is_sound =
            (tenths >= 10).then(|| hex::encode(std::mem::take(hash).finalize()) == sha256);
        let concerned =
            self.offers.iter().filter(|(_, (_, image))| image.sha256 == sha256 && tenths > before);
        for (place, (id, image)) in
            Vec::from_iter(concerned.map(|(place, offer)| (*place, offer.clone())))
        {
            match is_sound {
                Some(is_sound) => self.install(place, id, image, is_sound),
                None => self.tell(place, Status::downloading(&id, 10 * tenths)),
            }
        }
        self.ask();
        Some(())
    }

    pub fn ask_again_at(&self) -> Option<Instant> {
        Some(self.download.as_ref()?.asked + ASK_AGAIN_AFTER)
    }

    /// For the next chunk of the image that has waited longest.
    pub fn ask(&mut self) {
        let so_far = self.download.take();
        let Some((place, (id, image))) = self.offers.first() else { return };
        let so_far = so_far.filter(|download| {
            download.image.sha256 == image.sha256 && download.offset < image.size
        });
        let (offset, hash) =
            so_far.map(|download| (download.offset, download.hash)).unwrap_or_default();
        let address = &self.twins[*place].address;
        let (product_key, device_id) =
            (Some(address.product_key().into()), Some(address.name().into()));
        let request =
            ChunkRequest { product_key, device_id, id: id.clone(), offset, length: CHUNK_BYTES };
        self.outbox.push_back((Uplink::ChunkRequest, QoS::AtMostOnce, json!(request).to_string()));
        self.download =
            Some(Download { image: image.clone(), offset, hash, asked: Instant::now() });
    }

    fn install(&mut self, place: usize, id: String, image: Image, is_sound: bool) {
        self.offers.shift_remove(&place);
        self.tell(place, Status::at(&id, Stage::Verifying));
        let answer = if is_sound {
            self.tell(place, Status::at(&id, Stage::Installing));
            match self
                .firmware
                .fate(&image.version, self.dice.at((self.first_twin + place) as u64).named(&id))
            {
                Fate::Fails => Status::failed(&id, "the simulated installation failed"),
                Fate::Disappears => return self.twins[place].version = None,
                Fate::Works => {
                    self.tell(place, Status::at(&id, Stage::Succeeded));
                    self.twins[place].version = Some(image.version.clone());
                    Status::running(&image.version)
                }
            }
        } else {
            Status::failed(&id, "the image's SHA-256 is wrong")
        };
        self.twins[place].answered = Some((id, answer.clone()));
        self.tell(place, answer);
    }

    fn tell(&mut self, place: usize, status: Status) {
        let status = status.of(&self.twins[place].address);
        self.outbox.push_back((
            Uplink::FirmwareStatus,
            QoS::AtLeastOnce,
            json!(status).to_string(),
        ));
    }
}
