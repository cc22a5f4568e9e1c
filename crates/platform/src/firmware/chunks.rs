//! `ota/get` and `ota/chunk`. A device is sent one chunk at a time, and its newest request takes the place of one that waits.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use muster_model::{
    DeviceId, Problem,
    ack::Failure,
    firmware::{Chunk, ChunkRequest},
    message::Origin,
    topic::{Downlink, Uplink},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::progress::refusal;
use crate::{Platform, Result, commit::Work, registry::Known};

/// Half of what may wait for an external broker, so that chunks never crowd out replies.
const UNSENT_BYTES: usize = 16 << 20;
/// A chunk that has not left by then gives up its room.
const LEAVES_WITHIN: Duration = Duration::from_secs(10);

pub struct Requests {
    /// Each device that is being served, with the request that is next.
    serving: Mutex<HashMap<DeviceId, Option<Asked>>>,
    room: Semaphore,
}

struct Asked {
    sender: Known,
    request: ChunkRequest,
    payload: Bytes,
}

impl Default for Requests {
    fn default() -> Self {
        Self { serving: Mutex::default(), room: Semaphore::new(UNSENT_BYTES) }
    }
}

impl Platform {
    /// Returns what is to be kept of a request that is refused.
    pub(crate) async fn ask_for_chunk(
        self: &Arc<Self>,
        sender: Known,
        payload: Bytes,
        at_ms: i64,
    ) -> Result<Option<Work>> {
        let refuse = |failure| {
            Ok(Some(refusal(sender.clone(), Uplink::ChunkRequest, payload.clone(), at_ms, failure)))
        };
        let mut request = match ChunkRequest::parse(&payload) {
            Ok(request) => request,
            Err(failure) => return refuse(failure),
        };
        let origin =
            Origin { product_key: request.product_key.take(), device_id: request.device_id.take() };
        let device = match self.carried_by(&sender, &origin).await? {
            Ok(device) => device,
            Err(failure) => return refuse(failure),
        };
        let asked = Asked { sender, request, payload };
        match self.updating.chunks.serving.lock().entry(device.id()) {
            Entry::Occupied(mut next) => drop(next.insert(Some(asked))),
            Entry::Vacant(place) => {
                place.insert(Some(asked));
                self.tasks.spawn(self.clone().serve_chunks(device));
            }
        }
        Ok(None)
    }

    async fn serve_chunks(self: Arc<Self>, device: Known) {
        let next = || {
            let mut serving = self.updating.chunks.serving.lock();
            let asked = serving.remove(&device.id())??;
            serving.insert(device.id(), None);
            Some(asked)
        };
        while let Some(asked) = next() {
            let sent = self.stopping.run_until_cancelled(self.send_chunk(&device, asked)).await;
            // The device asks again.
            self.log_failure("sending a chunk of firmware", sent.unwrap_or(Ok(())));
        }
    }

    async fn send_chunk(
        &self,
        device: &Known,
        Asked { sender, request, payload }: Asked,
    ) -> Result<()> {
        let ChunkRequest { id, offset, length, .. } = request;
        let Some((row, (_, image))) = self.fetchable(device.id(), &id).await? else {
            return self.send_offer(device, id, None).await;
        };
        self.note_fetch(&row).await?;
        if offset >= image.size {
            let failure =
                Failure::invalid(format!("offset must be below the image's size, {}", image.size));
            let room = self.queue.reserve(payload.len()).await?;
            return room.enqueue(refusal(
                sender,
                Uplink::ChunkRequest,
                payload,
                self.clock.now_ms(),
                failure,
            ));
        }
        let (header, range) =
            (Chunk::header(&image.sha256, offset), offset..image.size.min(offset + length));
        let download = self.open_download(image, None).await?;
        let _room = self.updating.chunks.room.acquire_many(length as u32).await;
        let read = download.read(header, range).await;
        let (chunk, gone) = read
            .map_err(|cause| Problem::unavailable(format!("the image cannot be read: {cause}")))?;
        self.broker.send_firmware(&sender.login()?, Downlink::Chunk, chunk);
        let _ = tokio::time::timeout(LEAVES_WITHIN, gone).await;
        Ok(())
    }
}
