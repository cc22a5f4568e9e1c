//! Images in an S3-compatible store.

use std::{path::Path as FilePath, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart, aws::AmazonS3Builder,
    path::Path,
};
use percent_encoding::percent_decode_str;
use tokio::io::AsyncReadExt;
use url::Url;

use super::Draft;
use crate::{Error, Result};

const PARTS_AT_ONCE: usize = 2;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    /// With no credentials in it.
    pub address: String,
}

impl Bucket {
    /// `url` is like `https://KEY:SECRET@HOST/BUCKET/PREFIX?region=REGION`.
    pub fn new(url: &Url) -> Result<Self, &'static str> {
        let path = url.path().trim_matches('/');
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        let secret = url.password().filter(|_| !name.is_empty());
        let secret = secret.ok_or("it must be like https://KEY:SECRET@HOST/BUCKET")?;
        if url.query_pairs().any(|(key, _)| key != "region") {
            return Err("its query may only name a region");
        }
        let region = url.query_pairs().next().map_or("us-east-1".into(), |(_, region)| region);
        let (origin, decoded) = (url.origin().ascii_serialization(), |part| {
            percent_decode_str(part).decode_utf8_lossy()
        });
        let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
        let store = AmazonS3Builder::new()
            .with_client_options(options.with_read_timeout(PATIENCE))
            .with_retry(RetryConfig { max_retries: 3, ..RetryConfig::default() })
            .with_endpoint(&origin)
            .with_region(region)
            .with_bucket_name(name)
            .with_access_key_id(decoded(url.username()))
            .with_secret_access_key(decoded(secret));
        Ok(Self {
            store: Arc::new(store.build().map_err(|_| "no client can be made for it")?),
            prefix: Path::from_url_path(prefix)
                .map_err(|_| "its path is not one that S3 allows")?,
            address: format!("{origin}/{path}"),
        })
    }

    /// Writes, reads and deletes a small object.
    pub async fn examine(&self) -> Result<()> {
        let (path, failed) = (self.path_of("muster-doctor"), |cause| self.failed(cause));
        self.store.put(&path, "trial".into()).await.map_err(failed)?;
        self.store.head(&path).await.map_err(failed)?;
        self.store.delete(&path).await.map_err(failed)
    }

    pub(super) async fn put(&self, name: &str, file: &FilePath) -> Result<()> {
        let (mut file, failed) = (tokio::fs::File::open(file).await?, |cause| self.failed(cause));
        let upload = self.store.put_multipart(&self.path_of(name)).await.map_err(failed)?;
        let (mut upload, mut buffer) = (WriteMultipart::new(upload), vec![0; 1 << 20]);
        let copied = async {
            while let length @ 1.. = file.read(&mut buffer).await? {
                upload.wait_for_capacity(PARTS_AT_ONCE).await.map_err(failed)?;
                upload.write(&buffer[..length]);
            }
            Ok(())
        };
        if let Err(cause) = copied.await {
            // The first cause is the one to tell.
            let _ = upload.abort().await;
            return Err(cause);
        }
        upload.finish().await.map(drop).map_err(failed)
    }

    pub(super) async fn get(&self, name: &str, into: &mut Draft) -> Result<()> {
        let failed = |cause| self.failed(cause);
        let mut parts = self.store.get(&self.path_of(name)).await.map_err(failed)?.into_stream();
        while let Some(part) = parts.try_next().await.map_err(failed)? {
            into.write(&part).await?;
        }
        Ok(())
    }

    pub(super) async fn delete(&self, name: &str) -> Result<()> {
        self.store.delete(&self.path_of(name)).await.map_err(|cause| self.failed(cause))
    }

    fn path_of(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    fn failed(&self, cause: object_store::Error) -> Error {
        let cause = match cause {
            object_store::Error::NotFound { .. } => "it has no such bucket or image".into(),
            object_store::Error::PermissionDenied { .. }
            | object_store::Error::Unauthenticated { .. } => "it refuses the key".into(),
            other => anyhow::Error::new(other).root_cause().to_string(),
        };
        Error::service(format!("the S3 store at {}: {cause}", self.address))
    }
}
