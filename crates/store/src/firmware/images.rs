//! The files of images. One that lives in a bucket is copied here once and served from here, so
//! that a thousand downloads cost the store one.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::PathBuf,
    sync::Arc,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::{Bucket, FirmwareRow};
use crate::{DataFolder, Error, Result};

type Fetch = Shared<BoxFuture<'static, Result<(), String>>>;

pub struct Images {
    kept: PathBuf,
    /// Unfinished uploads, and copies from the bucket.
    scratch: PathBuf,
    bucket: Option<Bucket>,
    fetches: Mutex<HashMap<String, Fetch>>,
}

/// A file that is being written. It is deleted unless it is kept.
pub struct Draft {
    file: BufWriter<tokio::fs::File>,
    path: TempPath,
    hash: Sha256,
    pub size: u64,
}

impl Draft {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hash.update(bytes);
        self.size += bytes.len() as u64;
        Ok(self.file.write_all(bytes).await?)
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.hash.clone().finalize())
    }
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

impl Images {
    pub fn open(folder: &DataFolder, bucket: Option<Bucket>) -> Result<Arc<Self>> {
        let (kept, fetches) = (folder.firmware(), Mutex::default());
        let scratch = kept.join("scratch");
        unless_absent(fs::remove_dir_all(&scratch))?;
        Ok(Arc::new(Self { kept, scratch, bucket, fetches }))
    }

    pub fn has_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    pub fn draft(&self) -> Result<Draft> {
        fs::create_dir_all(&self.scratch)?;
        let (file, path) = NamedTempFile::new_in(&self.scratch)?.into_parts();
        let file = BufWriter::with_capacity(1 << 18, file.into());
        Ok(Draft { file, path, hash: Sha256::new(), size: 0 })
    }

    /// Returns once it would outlast a power cut.
    pub async fn keep(&self, mut draft: Draft, row: &FirmwareRow) -> Result<()> {
        draft.file.flush().await?;
        if row.in_bucket {
            self.bucket()?.put(&row.file, &draft.path).await?;
            return Ok(draft.path.persist(self.path_of(row)).map_err(io::Error::from)?);
        }
        draft.file.get_ref().sync_all().await?;
        draft.path.persist(self.path_of(row)).map_err(io::Error::from)?;
        for folder in self.kept.ancestors().take(2) {
            tokio::fs::File::open(folder).await?.sync_all().await?;
        }
        Ok(())
    }

    /// A fetch from the bucket goes on if the caller stops waiting.
    pub async fn read(self: &Arc<Self>, row: &FirmwareRow) -> Result<File> {
        let path = self.path_of(row);
        if row.in_bucket && !path.exists() {
            let fetch = self
                .fetches
                .lock()
                .entry(row.file.clone())
                .or_insert_with(|| self.fetch(row.clone()))
                .clone();
            fetch.await.map_err(Error::Service)?;
        }
        let unusable = |cause: String| {
            Error::service(format!("the file of the image {} {cause}", row.version))
        };
        let file =
            File::open(path).map_err(|cause| unusable(format!("cannot be read: {cause}")))?;
        match file.metadata()?.len() {
            size if size == row.size => Ok(file),
            size => Err(unusable(format!("has {size} bytes, and should have {}", row.size))),
        }
    }

    pub async fn delete(&self, row: &FirmwareRow) -> Result<()> {
        unless_absent(tokio::fs::remove_file(self.path_of(row)).await)?;
        if row.in_bucket { self.bucket()?.delete(&row.file).await } else { Ok(()) }
    }

    /// Deletes the copies of all other images.
    pub async fn keep_copies_of(&self, files: &[String]) -> Result<()> {
        for entry in fs::read_dir(&self.scratch).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // A draft's name starts with a dot.
            if !name.starts_with('.') && !files.contains(&name) {
                unless_absent(tokio::fs::remove_file(entry.path()).await)?;
            }
        }
        Ok(())
    }

    fn fetch(self: &Arc<Self>, row: FirmwareRow) -> Fetch {
        let images = self.clone();
        let task = tokio::spawn(async move {
            let copied = images.copy(&row).await;
            images.fetches.lock().remove(&row.file);
            copied.map_err(|cause| cause.to_string())
        });
        task.map(|ended| ended.map_err(|cause| cause.to_string())?).boxed().shared()
    }

    async fn copy(&self, row: &FirmwareRow) -> Result<()> {
        let mut draft = self.draft()?;
        self.bucket()?.get(&row.file, &mut draft).await?;
        if draft.sha256() != row.sha256 {
            return Err(Error::service(format!(
                "the image {} has been changed in the S3 store",
                row.version
            )));
        }
        draft.file.flush().await?;
        Ok(draft.path.persist(self.path_of(row)).map_err(io::Error::from)?)
    }

    fn bucket(&self) -> Result<&Bucket> {
        self.bucket
            .as_ref()
            .ok_or_else(|| Error::service("the image is in an S3 store: give --s3-url"))
    }

    fn path_of(&self, row: &FirmwareRow) -> PathBuf {
        if row.in_bucket { &self.scratch } else { &self.kept }.join(&row.file)
    }
}
