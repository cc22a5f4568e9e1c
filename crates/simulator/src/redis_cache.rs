//! Twins' states in Redis: one hash for a run, read and written a chunk at a time.

use std::{sync::Arc, time::Duration};

use muster_model::Problem;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, Pipeline, RedisResult,
    aio::MultiplexedConnection,
};
use tokio::sync::Mutex;
use url::Url;

use crate::{Progress, Result};

/// Longer than the slowest tick. It clears up after a server that never came back.
const KEPT_SECONDS: i64 = 14 * 24 * 60 * 60;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(10));

pub struct RedisCache {
    client: Client,
    key: String,
    /// `None` after any failure.
    connection: Mutex<Option<MultiplexedConnection>>,
}

fn problem(cause: redis::RedisError) -> Problem {
    Problem::unavailable(format!("Redis: {cause}"))
}

impl RedisCache {
    /// `run` must be no other run's name in this Redis.
    pub fn new(url: &Url, run: &str) -> Result<Self> {
        let client = Client::open(url.as_str()).map_err(problem)?;
        Ok(Self { client, key: format!("muster:twins:{run}"), connection: Mutex::default() })
    }

    pub async fn clear(&self) -> Result<()> {
        self.ask(redis::pipe().unlink(&self.key).ignore()).await.map_err(problem)
    }

    pub(crate) async fn load(&self, ids: &[Arc<str>], progress: &Progress) -> Vec<Option<Vec<u8>>> {
        let ids = Vec::from_iter(ids.iter().map(|id| &**id));
        let (states,) =
            self.insist(redis::pipe().cmd("HMGET").arg(&self.key).arg(ids), progress).await;
        states
    }

    pub(crate) async fn save(&self, ids: &[Arc<str>], states: Vec<Vec<u8>>, progress: &Progress) {
        let fields = Vec::from_iter(ids.iter().map(|id| &**id).zip(states));
        let mut commands = redis::pipe();
        commands
            .hset_multiple(&self.key, &fields)
            .ignore()
            .expire(&self.key, KEPT_SECONDS)
            .ignore();
        self.insist(&commands, progress).await
    }

    /// An outage holds the run up, and changes nothing in it.
    async fn insist<T: FromRedisValue>(&self, commands: &Pipeline, progress: &Progress) -> T {
        loop {
            let cause = match self.ask(commands).await {
                Ok(answer) => return answer,
                Err(cause) => problem(cause),
            };
            *self.connection.lock().await = None;
            progress.hold_up(cause).await;
        }
    }

    async fn ask<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let mut held = self.connection.lock().await;
        let mut connection = match &*held {
            Some(connection) => connection.clone(),
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(PATIENCE)
                    .set_response_timeout(PATIENCE);
                held.insert(
                    self.client.get_multiplexed_async_connection_with_config(&config).await?,
                )
                .clone()
            }
        };
        drop(held);
        commands.query_async(&mut connection).await
    }
}
