//! A Kafka producer. It returns once every in-sync replica has the messages, and does not try for long:
//! its callers know what waiting means for them.

mod settings;

use std::{collections::HashMap, time::Duration};

use futures_util::future::try_join_all;
use muster_model::Problem;
use rskafka::{
    BackoffConfig,
    chrono::DateTime,
    client::{
        Client,
        error::Error,
        partition::{Compression, PartitionClient, UnknownTopicHandling},
    },
    record::Record,
};
pub use settings::Settings;

/// Brokers refuse a batch of over 1 MiB, unless they are set otherwise.
pub const BATCH_BYTES: usize = 900 * 1024;
/// What a record adds to a batch besides its key and value, at most.
const RECORD_OVERHEAD: usize = 32;
/// For each request, and not for a whole send, which a slow cluster would else be sent again for ever.
const PATIENCE: Duration = Duration::from_secs(60);
const BROKERS_CHOICE: i16 = -1;

pub struct Message {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub struct Producer {
    settings: Settings,
    /// `None` after any failure, since leaders may have moved.
    session: Option<Session>,
}

struct Session {
    client: Client,
    topics: HashMap<String, Vec<PartitionClient>>,
}

impl Producer {
    pub fn new(settings: Settings) -> Self {
        Self { settings, session: None }
    }

    /// Messages of one key stay in order. After an error some may have arrived. With none, it only connects.
    pub async fn send(
        &mut self,
        topic: &str,
        messages: &[Message],
        now_ms: i64,
    ) -> Result<(), Problem> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => within_patience(Session::open(&self.settings)).await?,
        };
        session.send(topic, messages, now_ms).await?;
        self.session = Some(session);
        Ok(())
    }
}

/// Logs in and asks for the topics, and changes nothing.
pub async fn examine(settings: &Settings) -> Result<(), Problem> {
    within_patience(Session::open(settings)).await.map(drop)
}

async fn within_patience<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Problem> {
    match tokio::time::timeout(PATIENCE, work).await {
        Ok(done) => done.map_err(|cause| Problem::unavailable(format!("Kafka: {cause}"))),
        Err(_) => Err(Problem::unavailable("Kafka does not answer")),
    }
}

impl Session {
    async fn open(settings: &Settings) -> Result<Self, Error> {
        let briefly =
            BackoffConfig { deadline: Some(Duration::from_millis(500)), ..Default::default() };
        let client = settings.builder().backoff_config(briefly).build().await?;
        Ok(Self { client, topics: HashMap::new() })
    }

    async fn send(
        &mut self,
        topic: &str,
        messages: &[Message],
        now_ms: i64,
    ) -> Result<(), Problem> {
        if !self.topics.contains_key(topic) {
            self.topics.insert(topic.into(), within_patience(self.partitions_of(topic)).await?);
        }
        let partitions = &self.topics[topic];
        let mut shares = vec![Vec::new(); partitions.len()];
        for message in messages {
            // As Kafka's Java client chooses, so that a key is where other programs expect it.
            let hash = murmur2::murmur2(&message.key, murmur2::KAFKA_SEED) & 0x7fff_ffff;
            shares[hash as usize % partitions.len()].push(message);
        }
        let sends = partitions.iter().zip(shares).map(|(to, share)| produce(to, share, now_ms));
        try_join_all(sends).await.map(drop)
    }

    /// At least one. A topic that is missing is made, with the cluster's defaults.
    async fn partitions_of(&self, topic: &str) -> Result<Vec<PartitionClient>, Error> {
        let open =
            |number| self.client.partition_client(topic, number, UnknownTopicHandling::Error);
        // Asking for a topic makes it, on a cluster that is set so.
        if let Err(missing) = open(0).await {
            let controller = self.client.controller_client()?;
            let made = controller.create_topic(topic, BROKERS_CHOICE.into(), BROKERS_CHOICE, 5_000);
            made.await.map_err(|_| missing)?;
        }
        let listed = self.client.list_topics().await?.into_iter().find(|found| found.name == topic);
        match listed.filter(|listed| !listed.partitions.is_empty()) {
            Some(listed) => try_join_all(listed.partitions.into_iter().map(open)).await,
            None => Err(Error::InvalidResponse(format!("the topic {topic} is not ready"))),
        }
    }
}

async fn produce(
    to: &PartitionClient,
    messages: Vec<&Message>,
    now_ms: i64,
) -> Result<(), Problem> {
    let timestamp = DateTime::from_timestamp_millis(now_ms).unwrap_or_default();
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for Message { key, value } in messages {
        let size = key.len() + value.len() + RECORD_OVERHEAD;
        if bytes + size > BATCH_BYTES {
            within_patience(to.produce(std::mem::take(&mut batch), Compression::NoCompression))
                .await?;
            bytes = 0;
        }
        bytes += size;
        let (key, value) = (Some(key.clone()), Some(value.clone()));
        batch.push(Record { key, value, headers: Default::default(), timestamp });
    }
    within_patience(to.produce(batch, Compression::NoCompression)).await.map(drop)
}
