//! A copy of every shadow in Redis, for other programs to read.
//!
//! Muster itself reads memory, so nothing that happens to Redis can make it show an old value.

use std::time::Duration;

use foldhash::{HashSet, HashSetExt};
use muster_model::{DeviceAddress, DeviceId};
use redis::{AsyncConnectionConfig, aio::MultiplexedConnection};
use url::Url;

use super::Shadows;
use crate::{Db, Result, names::Names};

const PREFIX: &str = "device:shadow:";
/// Exists while Redis has every shadow, so its absence shows a flush.
const COMPLETE: &str = "muster:shadows:complete";
const SHADOWS_PER_CALL: usize = 250;

/// Takes a version and a document for each key. A document's own version is its first.
const SET_IF_NEWER: &str = r#"
for place, key in ipairs(KEYS) do
    local held = redis.pcall('GETRANGE', key, 0, 127)
    local version = type(held) == 'string' and tonumber(string.match(held, '"version":(%d+)'))
    if not version or version < tonumber(ARGV[2 * place - 1]) then
        redis.call('SET', key, ARGV[2 * place])
    end
end"#;

pub struct Mirror {
    client: redis::Client,
    names: Names,
    /// `None` after any failure. Redis may come back with an old snapshot, so a new one rebuilds.
    connection: Option<MultiplexedConnection>,
    version: Option<String>,
}

/// What decides whether a Redis suits Muster.
pub struct Examination {
    pub version: Option<String>,
    pub now_ms: Option<i64>,
    pub evicts: bool,
}

fn key(address: &DeviceAddress) -> String {
    format!("{PREFIX}{address}")
}

async fn connect(client: &redis::Client) -> Result<MultiplexedConnection> {
    let patience = Some(Duration::from_secs(10));
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(patience)
        .set_response_timeout(patience);
    Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
}

/// `None` also where the user may not ask.
async fn info(connection: &mut MultiplexedConnection, section: &str, name: &str) -> Option<String> {
    redis::cmd("INFO").arg(section).query_async::<redis::InfoDict>(connection).await.ok()?.get(name)
}

/// Uses each command that the mirror needs, on a key that no device can have.
pub async fn examine(url: &Url) -> Result<Examination> {
    let connection = &mut connect(&redis::Client::open(url.as_str())?).await?;
    // By itself, because a pipeline's error hides the word NOAUTH.
    redis::cmd("EXISTS").arg(COMPLETE).exec_async(connection).await?;
    let (probe, renamed) = (PREFIX, format!("{COMPLETE}:probe"));
    let mut commands = redis::pipe();
    commands
        .cmd("SCAN")
        .arg(0)
        .mset(&[(probe, "")])
        .cmd("EVAL")
        .arg(SET_IF_NEWER)
        .arg(1)
        .arg(probe)
        .arg(1)
        .arg("")
        .rename(probe, &renamed)
        .del(&renamed);
    commands.exec_async(connection).await?;
    let time = redis::cmd("TIME").query_async::<(i64, i64)>(connection).await;
    let policy = info(connection, "memory", "maxmemory_policy").await;
    Ok(Examination {
        version: info(connection, "server", "redis_version").await,
        now_ms: time.ok().map(|(seconds, micros)| seconds * 1000 + micros / 1000),
        evicts: policy.is_some_and(|policy| policy.starts_with("allkeys")),
    })
}

impl Mirror {
    /// Redis need not be up.
    pub fn new(db: &Db, url: &Url, shadows: &Shadows) -> Result<Self> {
        shadows.state.write().unmirrored.get_or_insert_default();
        Ok(Self {
            client: redis::Client::open(url.as_str())?,
            names: Names::new(db),
            connection: None,
            version: None,
        })
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Afterwards Redis has all that `shadows` had before the call.
    pub async fn update(&mut self, shadows: &Shadows) -> Result<()> {
        let changed = shadows.state.write().unmirrored.replace(HashSet::new()).unwrap_or_default();
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let mut connection = connect(&self.client).await?;
                self.version = info(&mut connection, "server", "redis_version").await;
                redis::cmd("DEL").arg(COMPLETE).exec_async(&mut connection).await?;
                connection
            }
        };
        match redis::cmd("EXISTS").arg(COMPLETE).query_async(&mut connection).await? {
            true => self.write_changes(&mut connection, shadows, changed).await?,
            false => self.rebuild(&mut connection, shadows).await?,
        }
        self.connection = Some(connection);
        Ok(())
    }

    async fn write_changes(
        &self,
        connection: &mut MultiplexedConnection,
        shadows: &Shadows,
        changed: HashSet<DeviceId>,
    ) -> Result<()> {
        let (present, removed): (Vec<_>, Vec<_>) =
            changed.into_iter().partition(|device| shadows.has(*device));
        // First, because a new device may have taken the name.
        let removed: Vec<String> = removed
            .into_iter()
            .filter_map(|device| self.names.forget(device))
            .map(|address| key(&address))
            .collect();
        if !removed.is_empty() {
            redis::cmd("DEL").arg(removed).exec_async(connection).await?;
        }
        // Calls are short, because Redis does nothing else during one, and several share a round trip.
        for round in present.chunks(8 * SHADOWS_PER_CALL) {
            let mut calls = redis::pipe();
            for call in self.documents(shadows, round).await?.chunks(SHADOWS_PER_CALL) {
                calls.cmd("EVAL").arg(SET_IF_NEWER).arg(call.len());
                call.iter().fold(&mut calls, |calls, (key, ..)| calls.arg(key));
                call.iter().fold(&mut calls, |calls, (_, version, document)| {
                    calls.arg(version).arg(document)
                });
            }
            if !calls.is_empty() {
                calls.exec_async(connection).await?;
            }
        }
        Ok(())
    }

    /// Overwrites whatever is there, which may be from a database that has since been restored.
    async fn rebuild(
        &self,
        connection: &mut MultiplexedConnection,
        shadows: &Shadows,
    ) -> Result<()> {
        // A flush in the middle takes this key with it, and the rename at the end then fails.
        let started = format!("{COMPLETE}:soon");
        redis::cmd("SET").arg(&started).arg(1).exec_async(connection).await?;
        let devices: Vec<DeviceId> = shadows.state.read().shadows.keys().copied().collect();
        let mut written = HashSet::with_capacity(devices.len());
        for step in devices.chunks(SHADOWS_PER_CALL) {
            let pairs: Vec<_> = self
                .documents(shadows, step)
                .await?
                .into_iter()
                .map(|(key, _, document)| (key, document))
                .collect();
            if !pairs.is_empty() {
                redis::cmd("MSET").arg(&pairs).exec_async(connection).await?;
            }
            written.extend(pairs.into_iter().map(|(key, _)| key.into_bytes()));
        }
        let mut cursor = 0_u64;
        loop {
            let mut keys: Vec<Vec<u8>>;
            let mut scan = redis::cmd("SCAN");
            (cursor, keys) = scan
                .arg(cursor)
                .arg("MATCH")
                .arg(format!("{PREFIX}*"))
                .arg("COUNT")
                .arg(1000)
                .query_async(connection)
                .await?;
            keys.retain(|key| !written.contains(key));
            if !keys.is_empty() {
                redis::cmd("DEL").arg(keys).exec_async(connection).await?;
            }
            if cursor == 0 {
                tracing::info!(shadows = written.len(), "Redis has every shadow");
                return Ok(redis::cmd("RENAME")
                    .arg(started)
                    .arg(COMPLETE)
                    .exec_async(connection)
                    .await?);
            }
        }
    }

    /// Each with its key and version.
    async fn documents(
        &self,
        shadows: &Shadows,
        devices: &[DeviceId],
    ) -> Result<Vec<(String, u64, String)>> {
        let mut documents = Vec::with_capacity(devices.len());
        for device in devices {
            let Some(address) = self.names.of(*device).await? else { continue };
            let Some(document) = shadows
                .state
                .read()
                .shadows
                .get(device)
                .map(|shadow| shadow.document(address.name()))
            else {
                continue;
            };
            documents.push((key(&address), document.version, serde_json::to_string(&document)?));
        }
        Ok(documents)
    }
}
