use muster_broker::bridge;
use muster_model::ProblemKind;
use muster_store::{DataFolder, Db, firmware::Bucket, history::influx, moving, postgres::Opener};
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
    pub backups: Option<crate::BackupSchedule>,
    pub outlets: Outlets,
    pub simulating: Simulating,
}

impl Services {
    /// Whether all that is stored is outside, so that several servers can work on it.
    pub fn can_be_shared(&self) -> bool {
        self.database_url.is_some() && self.broker.is_some() && self.influx.is_some()
    }

    /// A conflict means that another server leads.
    pub(crate) async fn database(&self, folder: &DataFolder, opener: Opener) -> Result<Db> {
        let Some(url) = &self.database_url else { return Ok(folder.database().await?) };
        folder.check_not_moving()?;
        if folder.has_database() && !folder.has_been_moved() {
            tracing::warn!(
                "the data folder has a database of its own, which is not used: muster migrate moves it to PostgreSQL"
            );
        }
        let opening = async {
            let db = Db::postgres(url, opener).await?;
            moving::check_finished(&db).await.map(|()| db)
        };
        let db = opening.await.map_err(|cause| {
            let kind = if matches!(cause, muster_store::Error::Led) {
                ProblemKind::Conflict
            } else {
                ProblemKind::Unavailable
            };
            kind.because(format!("PostgreSQL at {}: {cause}", shown(url)))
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
