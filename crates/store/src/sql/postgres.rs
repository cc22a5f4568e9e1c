use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, Executor, PgConnection,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use url::Url;

use super::{Db, Pools};
use crate::{Error, Result};

/// The lock makes writers take turns, as they do on SQLite. Its first key spells "must".
pub(super) const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(1836413812, 1)";
const CLAIM: &str = "SELECT pg_try_advisory_lock(1836413812, 2)";

/// Commits wait for the disk, and a client that vanishes gives up its locks within a minute.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const CLAIM_TRIES: u32 = 30;

/// Who opens the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opener {
    /// Keeps other servers out, as their caches would not see each other's changes.
    Server,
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
        // A pool would try again until its time is up, and then hide the cause.
        let mut first = connect(url).await?;
        if opener == Opener::Server {
            claim(&mut first).await?;
        }
        sqlx::migrate!("migrations/postgres").run_direct(None, &mut first, false).await?;
        first.execute("SELECT pg_advisory_unlock_all()").await?;
        first.close().await?;
        let pool = |connections, patience_seconds, claims: bool| {
            PgPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(Duration::from_secs(patience_seconds))
                .after_connect(move |connection, _| {
                    Box::pin(async move {
                        connection.execute(SESSION).await?;
                        if claims
                            && !sqlx::query_scalar::<_, bool>(CLAIM).fetch_one(connection).await?
                        {
                            return Err(sqlx::Error::PoolClosed);
                        }
                        Ok(())
                    })
                })
        };
        let writer = pool(1, 10, opener == Opener::Server).idle_timeout(None).max_lifetime(None);
        let writer = writer.connect_with(options(url)?).await?;
        Ok(Self(Pools::Postgres {
            readers: pool(8, 5, false).connect_lazy_with(options(url)?),
            writer,
        }))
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
    Ok(query.fetch_one(&mut connect(url).await?).await?)
}

fn options(url: &Url) -> Result<PgConnectOptions> {
    Ok(PgConnectOptions::from_url(url)?.application_name("muster").statement_cache_capacity(256))
}

async fn connect(url: &Url) -> Result<PgConnection> {
    let connected = tokio::time::timeout(CONNECT_WITHIN, options(url)?.connect()).await;
    Ok(connected.map_err(|_| sqlx::Error::PoolTimedOut)??)
}

/// Waits a little, because a server that has just been killed may still hold the lock.
async fn claim(connection: &mut PgConnection) -> Result<()> {
    for _ in 0..CLAIM_TRIES {
        if sqlx::query_scalar(CLAIM).fetch_one(&mut *connection).await? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Error::service("another Muster server is using this database"))
}
