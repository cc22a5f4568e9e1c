//! Fetches one image at a time, in chunks over the uplink, so that a site needs no second way out.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_model::{
    DeviceAddress,
    firmware::{Chunk, ChunkRequest, Image, Status},
    limits,
};
use tokio::io::AsyncWriteExt;

use super::{Depot, OFFER_LASTS};

const SMALLEST_CHUNK_BYTES: u64 = 4 * 1024;
/// Chunks are sized to take about this long, since a batch's acknowledgement waits behind one.
const CHUNK_TIME: Duration = Duration::from_secs(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(10);
const TELL_EVERY: Duration = Duration::from_secs(2);

enum Fetched {
    Verified,
    Corrupt,
    /// No child wants it any more, or what was here from before was no good.
    Dropped,
}

impl Depot {
    pub async fn fetch_images(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            self.offers.lock().retain(|_, pending| pending.since.elapsed() < OFFER_LASTS);
            let lacking = self
                .offers
                .lock()
                .values()
                .map(|pending| &pending.image)
                .find(|image| self.shelf.needs_work(image))
                .cloned();
            let Some(image) = lacking else {
                self.shelf.work.notified().await;
                continue;
            };
            let fetched = self.fetch(&image).await;
            self.request.send_replace(None);
            for (child, id) in self.wanting(&image) {
                match &fetched {
                    Ok(Fetched::Verified) => self.pass_on(&child),
                    Ok(Fetched::Corrupt) => self.fail(
                        &child,
                        &id,
                        "the gateway refuses it: the image's SHA-256 is wrong",
                    ),
                    Ok(Fetched::Dropped) => {}
                    Err(cause) => self.fail(
                        &child,
                        &id,
                        &format!("the gateway cannot keep the image: {cause}"),
                    ),
                }
            }
        }
    }

    /// Each child, with its offer's id.
    fn wanting(&self, image: &Image) -> Vec<(DeviceAddress, String)> {
        let offers = self.offers.lock();
        let wanting = offers.iter().filter(|(_, pending)| pending.image.sha256 == image.sha256);
        wanting.map(|(child, pending)| (child.clone(), pending.id.clone())).collect()
    }

    async fn fetch(&self, image: &Image) -> io::Result<Fetched> {
        let wanted =
            self.offers.lock().values().map(|pending| pending.image.sha256.clone()).collect();
        let mut file = self.shelf.make_room(image, &wanted).await?;
        let had = file.metadata().await?.len();
        let (mut offset, mut length, mut told) = (had, 4 * SMALLEST_CHUNK_BYTES, None::<Instant>);
        while offset < image.size {
            let wanting = self.wanting(image);
            let Some((child, id)) = wanting.first() else { return Ok(Fetched::Dropped) };
            if told.is_none_or(|told| told.elapsed() >= TELL_EVERY) {
                told = Some(Instant::now());
                wanting.iter().for_each(|(child, id)| {
                    self.tell(child, Status::downloading(id, 50 * offset / image.size))
                });
            }
            let (product_key, device_id) =
                (Some(child.product_key().into()), Some(child.name().into()));
            let (asked, mut chunks) = (Instant::now(), self.chunk.subscribe());
            self.request.send_replace(Some(ChunkRequest {
                product_key,
                device_id,
                id: id.clone(),
                offset,
                length,
            }));
            let data =
                |payload: &[u8]| Chunk::data(payload, &image.sha256, offset).map(<[u8]>::to_vec);
            let answered = async {
                chunks.changed().await.ok()?;
                data(
                    &chunks
                        .wait_for(|payload| Chunk::data(payload, &image.sha256, offset).is_some())
                        .await
                        .ok()?,
                )
            };
            if let Ok(Some(data)) = tokio::time::timeout(ASK_AGAIN_AFTER, answered).await {
                file.write_all(&data).await?;
                offset += data.len() as u64;
            }
            length = if asked.elapsed() < CHUNK_TIME { length * 2 } else { length / 2 }
                .clamp(SMALLEST_CHUNK_BYTES, limits::CHUNK_BYTES);
        }
        file.flush().await?;
        Ok(match self.shelf.verify(image).await? {
            true => Fetched::Verified,
            false if had > 0 => Fetched::Dropped,
            false => Fetched::Corrupt,
        })
    }
}
