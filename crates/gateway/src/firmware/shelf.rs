//! The images on disk, each named by its SHA-256. None is served before it has been hashed, so none needs syncing.

use std::{
    collections::HashSet,
    fs,
    io::{self, SeekFrom},
    ops::Range,
    path::PathBuf,
};

use muster_model::firmware::Image;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::{
    fs::File,
    io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, BufReader, Take},
    sync::Notify,
};

pub struct Shelf {
    folder: PathBuf,
    budget_bytes: u64,
    verified: Mutex<HashSet<String>>,
    doubted: Mutex<HashSet<String>>,
    /// An image may need fetching or hashing.
    pub work: Notify,
}

impl Shelf {
    pub fn new(folder: PathBuf, budget_bytes: u64) -> Self {
        Self {
            folder,
            budget_bytes,
            verified: Mutex::default(),
            doubted: Mutex::default(),
            work: Notify::new(),
        }
    }

    pub fn is_verified(&self, image: &Image) -> bool {
        self.verified.lock().contains(&image.sha256)
    }

    pub fn needs_work(&self, image: &Image) -> bool {
        !self.is_verified(image) || self.doubted.lock().contains(&image.sha256)
    }

    /// It is hashed again, and served meanwhile, since one child's failure is seldom the image's fault.
    pub fn doubt(&self, image: &Image) {
        self.doubted.lock().insert(image.sha256.clone());
        self.work.notify_one();
    }

    fn distrust(&self, image: &Image) {
        self.verified.lock().remove(&image.sha256);
        self.work.notify_one();
    }

    /// Opens the file to be added to, after deleting the oldest others that are not `wanted` until it fits.
    pub async fn make_room(&self, image: &Image, wanted: &HashSet<String>) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let mut others = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let (name, facts) =
                (entry.file_name().to_string_lossy().into_owned(), entry.metadata()?);
            others.extend((name != image.sha256).then_some((facts.modified()?, name, facts.len())));
        }
        others.sort();
        let mut bytes = image.size + others.iter().map(|(.., bytes)| bytes).sum::<u64>();
        for (_, name, freed) in others.iter().filter(|(_, name, _)| !wanted.contains(name)) {
            if bytes > self.budget_bytes {
                self.verified.lock().remove(name);
                fs::remove_file(self.folder.join(name))?;
                bytes -= freed;
            }
        }
        if bytes > self.budget_bytes {
            return Err(io::Error::other(
                "its budget is taken up by images that other children still need",
            ));
        }
        let path = self.folder.join(&image.sha256);
        if !fs::metadata(&path).is_ok_and(|facts| facts.len() == image.size) {
            self.distrust(image);
        }
        File::options().create(true).append(true).open(path).await
    }

    /// A file that fails is deleted.
    pub async fn verify(&self, image: &Image) -> io::Result<bool> {
        self.doubted.lock().remove(&image.sha256);
        let (mut reader, mut hash) = (
            BufReader::with_capacity(1 << 18, self.read(image, 0..u64::MAX).await?),
            Sha256::new(),
        );
        while let block @ [_, ..] = reader.fill_buf().await? {
            hash.update(block);
            let length = block.len();
            reader.consume(length);
        }
        if hex::encode(hash.finalize()) != image.sha256 {
            self.distrust(image);
            return fs::remove_file(self.folder.join(&image.sha256)).map(|()| false);
        }
        self.verified.lock().insert(image.sha256.clone());
        Ok(true)
    }

    pub async fn read(&self, image: &Image, range: Range<u64>) -> io::Result<Take<File>> {
        let opened = File::open(self.folder.join(&image.sha256)).await;
        let mut file = opened.inspect_err(|_| self.distrust(image))?;
        file.seek(SeekFrom::Start(range.start.min(image.size))).await?;
        Ok(file.take(range.end - range.start))
    }
}
