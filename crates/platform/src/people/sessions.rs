//! tower-sessions, kept in SQL under a hash of the cookie's value.

use async_trait::async_trait;
use muster_store::{Db, sign_in};
use tower_sessions::{
    SessionStore,
    cookie::time::OffsetDateTime,
    session::{Id, Record},
    session_store::{Error, Result},
};

use super::People;
use crate::{Clock, secrets};

#[derive(Clone)]
pub struct SqlSessions {
    db: Db,
    clock: Clock,
}

impl People {
    pub fn sessions(&self) -> SqlSessions {
        SqlSessions { db: self.db.clone(), clock: self.clock.clone() }
    }
}

impl std::fmt::Debug for SqlSessions {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SqlSessions")
    }
}

#[async_trait]
impl SessionStore for SqlSessions {
    async fn create(&self, record: &mut Record) -> Result<()> {
        sign_in::insert_session(&self.db, &key(&record.id), data(record)?, expires_ms(record))
            .await
            .map_err(failed)
    }

    async fn save(&self, record: &Record) -> Result<()> {
        sign_in::update_session(&self.db, &key(&record.id), data(record)?, expires_ms(record))
            .await
            .map_err(failed)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let Some((data, expires_ms)) =
            sign_in::session(&self.db, &key(id), self.clock.now_ms()).await.map_err(failed)?
        else {
            return Ok(None);
        };
        let expiry_date =
            OffsetDateTime::from_unix_timestamp(expires_ms / 1_000).map_err(failed)?;
        Ok(Some(Record {
            id: *id,
            data: serde_json::from_str(&data).map_err(failed)?,
            expiry_date,
        }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        sign_in::delete_session(&self.db, &key(id)).await.map_err(failed)
    }
}

fn key(id: &Id) -> Vec<u8> {
    secrets::digest(id.0.to_le_bytes())
}

fn data(record: &Record) -> Result<String> {
    serde_json::to_string(&record.data).map_err(failed)
}

fn expires_ms(record: &Record) -> i64 {
    record.expiry_date.unix_timestamp() * 1_000
}

fn failed(cause: impl ToString) -> Error {
    Error::Backend(cause.to_string())
}
