use std::time::Duration;

use sqlx::{
    ConnectOptions, PgConnection,
    migrate::Migrator,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use url::Url;

use super::{Db, Pools, writer::Writer};
use crate::{Error, Result};

pub(super) static MIGRATOR: Migrator = sqlx::migrate!("migrations/postgres");

/// Commits wait for the disk, and a client that vanishes gives up its locks within a minute.
pub(super) const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

/// After this a server that has said nothing is taken to be gone.
const PATIENCE: Duration = Duration::from_secs(20);

/// Who opens the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opener {
    /// The leader, of which there is one.
    Server,
    /// A further server, of the leader's own release.
    Follower,
    /// Works beside a running server.
    Tool,
}

/// What decides whether a database suits Muster.
#[derive(sqlx::FromRow)]
pub struct Examination {
    pub version: String,
    pub user: String,
    pub schema: Option<String>,
    pub may_create_tables: bool,
    pub is_read_only: bool,
    pub is_utf8: bool,
    pub syncs: bool,
    pub now_ms: i64,
}

impl Db {
    pub async fn postgres(url: &Url, opener: Opener) -> Result<Self> {
        let writer = Writer::open(options(url)?, opener).await?;
        let readers =
            PgPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5));
        Ok(Self(Pools::Postgres { readers: readers.connect_lazy_with(options(url)?), writer }))
    }
}

/// Changes nothing.
pub async fn examine(url: &Url) -> Result<Examination> {
    let query = sqlx::query_as(
        "SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
                current_user::text AS user,
                current_schema()::text AS schema,
                coalesce(has_schema_privilege(current_schema(), 'CREATE'), false) AS may_create_tables,
                current_setting('transaction_read_only') = 'on' AS is_read_only,
                current_setting('server_encoding') = 'UTF8' AS is_utf8,
                current_setting('fsync') = 'on' AS syncs,
                (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now_ms",
    );
    let mut connection = within(options(url)?.connect()).await?;
    Ok(within(query.fetch_one(&mut connection)).await?)
}

pub(super) fn options(url: &Url) -> Result<PgConnectOptions> {
    Ok(PgConnectOptions::from_url(url)?.application_name("muster").statement_cache_capacity(256))
}

pub(super) async fn within<T>(exchange: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(PATIENCE, exchange).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
}

/// For what cannot bring the tables up to date itself.
pub(super) async fn check_release(connection: &mut PgConnection) -> Result<()> {
    let newest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations");
    let newest: Option<i64> = within(newest.fetch_one(connection)).await?;
    if newest == MIGRATOR.iter().map(|migration| migration.version).max() {
        return Ok(());
    }
    Err(Error::service(
        "its tables are those of another release of Muster: use the release that the server runs",
    ))
}
