//! Reading an image out. A reader gets its next block only once the last has left, so that a slow one holds no more.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, future::OptionFuture, stream::try_unfold};
use muster_model::{firmware::Firmware, limits};
use muster_store::firmware::FirmwareRow;

use tokio::sync::{Semaphore, oneshot};

use super::turns::Turn;
use crate::{Platform, Result};

const BLOCK_BYTES: u64 = 96 * 1024;
/// Each takes a thread.
static READS_AT_ONCE: Semaphore = Semaphore::const_new(4);

pub struct Download {
    pub firmware: Firmware,
    file: Arc<File>,
    turn: Option<Turn>,
}

struct Watched {
    data: Vec<u8>,
    _gone: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Platform {
    /// For the token in a device's link.
    pub async fn download(&self, token: &str) -> Result<Download> {
        let (device, image) = self.follow_link(token).await?;
        let turn = self.updating.downloads.take_over(device, limits::DOWNLOADS_AT_ONCE);
        self.open_download(image, Some(turn)).await
    }

    pub(super) async fn open_download(
        &self,
        image: FirmwareRow,
        turn: Option<Turn>,
    ) -> Result<Download> {
        let file = self.updating.images.read(&image).await?.into();
        Ok(Download { firmware: image.into(), file, turn })
    }
}

impl Download {
    pub fn stream(
        self,
        range: Range<u64>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
        try_unfold(
            (self, range, None),
            async |(download, range, last): (Self, Range<u64>, Option<oneshot::Receiver<()>>)| {
                if range.is_empty() {
                    return Ok(None);
                }
                let has_left = OptionFuture::from(last);
                match &download.turn {
                    Some(turn) => {
                        turn.run(has_left).await.ok_or(io::ErrorKind::ConnectionAborted)?
                    }
                    None => has_left.await,
                };
                let end = range.end.min(range.start + BLOCK_BYTES);
                let (block, gone) = download.read(Vec::new(), range.start..end).await?;
                Ok(Some((block, (download, end..range.end, Some(gone)))))
            },
        )
    }

    /// The bytes follow `header`. The receiver ends when they are dropped.
    pub(super) async fn read(
        &self,
        header: Vec<u8>,
        range: Range<u64>,
    ) -> io::Result<(Bytes, oneshot::Receiver<()>)> {
        let (_place, file) = (READS_AT_ONCE.acquire().await, self.file.clone());
        let (start, mut data) = (header.len(), header);
        data.resize(start + (range.end - range.start) as usize, 0);
        let read = move || file.read_exact_at(&mut data[start..], range.start).map(|()| data);
        let (data, (_gone, gone)) = (tokio::task::spawn_blocking(read).await??, oneshot::channel());
        Ok((Bytes::from_owner(Watched { data, _gone }), gone))
    }
}
