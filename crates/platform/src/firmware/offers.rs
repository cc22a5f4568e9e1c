//! `ota/offer`, and the links in it.

use std::collections::{HashMap, hash_map::Entry};

use hmac::{Hmac, KeyInit, Mac};
use muster_model::{
    DeviceId, ProblemKind,
    firmware::{Image, Offer},
    limits,
    topic::Downlink,
};
use muster_store::firmware::{
    self, FirmwareRow, rollouts,
    updates::{self, UpdateRow},
};
use sha2::Sha256;

use crate::{Platform, Result, registry::Known};

/// The device's secret is in it, so that replacing its credentials ends its links.
fn mac(link_key: &str, device: &Known, claim: &str) -> Option<Hmac<Sha256>> {
    let mac = Hmac::new_from_slice(link_key.as_bytes()).ok()?;
    Some(mac.chain_update(claim).chain_update(" ").chain_update(&device.row.secret))
}

impl Platform {
    /// What the links in offers start with.
    pub fn download_origin(&self) -> &str {
        &self.outlets().origin
    }

    /// Each is told what its state calls for: the offer, its withdrawal, or nothing.
    pub(super) async fn send_offers(&self, rows: Vec<UpdateRow>) -> Result<()> {
        let mut sources = HashMap::new();
        for row in rows.into_iter().filter(|row| row.state.is_updating() && !row.began_install) {
            let Some(device) = self.registry.by_id(row.device_id).await? else { continue };
            let source = match sources.entry((row.rollout_id, row.firmware_id)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.source_of(&row).await?),
            };
            let source = source.as_ref().filter(|_| row.state.is_fetching());
            let image = source
                .map(|(link_key, image)| self.image_for(&device, &row, link_key, image.clone()));
            self.send_offer(&device, row.offer_id(), image).await?;
        }
        Ok(())
    }

    /// With no image it takes the offer back.
    pub(super) async fn send_offer(
        &self,
        device: &Known,
        id: String,
        image: Option<Image>,
    ) -> Result<()> {
        if image.is_none() {
            self.updating.downloads.end_all(device.id());
        }
        let mut offer =
            Offer { id, product_key: None, device_id: None, cancel: image.is_none(), image };
        let recipient = match self.gateway_of(device).await? {
            Some(gateway) if !self.broker.is_listening(device.id()) => {
                (offer.product_key, offer.device_id) =
                    (Some(device.row.product_key.clone()), Some(device.row.name.clone()));
                gateway
            }
            _ => device.login()?,
        };
        if !device.row.disabled {
            self.broker.send_firmware(
                &recipient,
                Downlink::FirmwareOffer,
                serde_json::json!(offer).to_string().into(),
            );
        }
        Ok(())
    }

    /// The device whose link this is, and its image.
    pub(super) async fn follow_link(&self, token: &str) -> Result<(DeviceId, FirmwareRow)> {
        let unknown =
            || ProblemKind::NotFound.because("this is no link of an update that is under way");
        let (claim, signature) = token.rsplit_once('.').ok_or_else(unknown)?;
        let [device, offer_id, expires_ms] = Vec::from_iter(claim.splitn(3, '.'))[..] else {
            return Err(unknown());
        };
        let device = self.registry.by_id(device.parse().map_err(|_| unknown())?).await?;
        let device = device.filter(|device| !device.row.disabled).ok_or_else(unknown)?;
        let (row, (link_key, image)) =
            self.fetchable(device.id(), offer_id).await?.ok_or_else(unknown)?;
        let (mac, signature) =
            mac(&link_key, &device, claim).zip(hex::decode(signature).ok()).ok_or_else(unknown)?;
        mac.verify_slice(&signature).map_err(|_| unknown())?;
        if expires_ms.parse::<i64>().is_ok_and(|expires_ms| expires_ms > self.clock.now_ms()) {
            self.note_fetch(&row).await?;
            return Ok((device.id(), image));
        }
        Err(ProblemKind::Forbidden.because(
            "the link has expired: report your version on ota/status to be sent a new one",
        ))
    }

    /// The device's update with its link key and image, if it is at a stage that fetches.
    pub(super) async fn fetchable(
        &self,
        device: DeviceId,
        offer_id: &str,
    ) -> Result<Option<(UpdateRow, (String, FirmwareRow))>> {
        let under_way = updates::under_way_for(&self.db, &[device]).await?;
        match under_way.iter().find(|row| row.state.is_fetching() && row.offer_id() == offer_id) {
            Some(row) => Ok(self.source_of(row).await?.map(|source| (row.clone(), source))),
            None => Ok(None),
        }
    }

    async fn source_of(&self, row: &UpdateRow) -> Result<Option<(String, FirmwareRow)>> {
        let link_key =
            rollouts::by_id(&self.db, row.rollout_id).await?.map(|rollout| rollout.link_key);
        Ok(link_key.zip(firmware::by_id(&self.db, row.firmware_id.unwrap_or_default()).await?))
    }

    fn image_for(
        &self,
        device: &Known,
        row: &UpdateRow,
        link_key: &str,
        image: FirmwareRow,
    ) -> Image {
        let expires_ms = self.clock.now_ms() + limits::DOWNLOAD_LINK_MS;
        let claim = format!("{}.{}.{expires_ms}", device.id(), row.offer_id());
        let url = mac(link_key, device, &claim).map(|mac| {
            format!(
                "{}/ota/{claim}.{}",
                self.download_origin(),
                hex::encode(mac.finalize().into_bytes())
            )
        });
        let FirmwareRow { version, size, sha256, signature, .. } = image;
        Image { version, size, sha256, signature, url, expires_at: Some(expires_ms) }
    }
}
