use muster_broker::bridge;
use muster_store::{DataFolder, Db, firmware::Bucket, history::influx, postgres::Opener};
use url::Url;

use crate::{Outlets, Result, Simulating};

/// The outside services to use. Each that is absent has a built-in counterpart.
#[derive(Clone, Default)]
pub struct Services {
    pub database_url: Option<Url>,
    pub redis_url: Option<Url>,
    pub influx: Option<influx::Settings>,
    pub broker: Option<bridge::Settings>,
    pub kafka: Option<muster_kafka::Settings>,
    /// The topic to which every stored record goes.
    pub kafka_output: Option<String>,
    /// Where new firmware images go.
    pub bucket: Option<Bucket>,
    /// For one tenant's images, if not the default.
    pub firmware_quota_bytes: Option<u64>,
    pub outlets: Outlets,
    pub simulating: Simulating,
}

impl Services {
    pub(crate) async fn database(&self, folder: &DataFolder) -> Result<Db> {
        let Some(url) = &self.database_url else { return Ok(folder.database().await?) };
        if folder.has_database() {
            tracing::warn!(
                "the data folder has a database of its own, which is neither used nor copied to PostgreSQL"
            );
        }
        let db = Db::postgres(url, Opener::Server).await.map_err(|cause| {
            muster_model::Problem::unavailable(format!("PostgreSQL at {}: {cause}", shown(url)))
        })?;
        folder.note_postgres()?;
        Ok(db)
    }
}

/// Without the parts that may hold a password.
pub fn shown(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!(
        "{}://{}{port}{}",
        url.scheme(),
        url.host_str().unwrap_or_default(),
        url.path().trim_end_matches('/')
    )
}
