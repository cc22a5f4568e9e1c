use std::{path::Path, time::Duration};

use sqlx::{
    migrate::Migrator,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{Db, Pools};
use crate::Result;

pub(crate) static MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");
pub(crate) static HISTORY_MIGRATOR: Migrator = sqlx::migrate!("migrations/history");

impl Db {
    pub(crate) async fn open(path: &Path, migrator: &Migrator) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // On macOS a plain fsync stops at the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("journal_size_limit", "33554432")
            .statement_cache_capacity(256)
            // Rows can be large blocks, so read only a little ahead.
            .row_buffer_size(16);
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                .acquire_timeout(Duration::from_secs(15))
        };
        let writer = pool(1).connect_with(options.clone()).await?;
        migrator.run(&writer).await?;
        // In KiB. Every commit empties the readers' caches, and a long read would only fill them.
        let readers = pool(6).connect_lazy_with(options.pragma("cache_size", "-256"));
        Ok(Self(Pools::Sqlite { readers, writer }))
    }
}

#[cfg(test)]
mod tests {
    use crate::DataFolder;

    #[tokio::test]
    async fn every_commit_waits_for_the_disk() {
        let directory = tempfile::tempdir().unwrap();
        let folder = DataFolder::open(directory.path()).unwrap();
        for db in
            [folder.database().await.unwrap(), folder.history_database("history.db").await.unwrap()]
        {
            let mut tx = db.begin().await.unwrap();
            const FULL: i64 = 2;
            assert_eq!(sql!("PRAGMA synchronous").number(&mut tx).await.unwrap(), FULL);
            assert_eq!(
                sql!("PRAGMA journal_mode").one::<(String,)>(&mut tx).await.unwrap().0,
                "wal"
            );
        }
    }
}
