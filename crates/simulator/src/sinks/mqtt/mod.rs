//! A fleet's twins as MQTT clients like any other.

mod link;
mod updater;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use muster_model::{Problem, simulation::TwinLogin};
use rumqttc::{TlsConfiguration, Transport};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
};

use self::link::{Link, Shared};
use super::Sink;
use crate::{Batch, Letter, Message, Plan, Progress, Result, processes::fleet::Firmware};

/// For each twin. What has gathered goes in one report, so a twin that is behind catches up.
const WAITING_MESSAGES: usize = 32;
/// More would overflow a listener's backlog.
const CONNECTING_AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct Endpoint {
    host: String,
    port: u16,
    transport: Transport,
    /// How long a login may be refused at first, while the broker learns of new accounts.
    pub grace: Duration,
    /// Of records that are not answered yet. A whole fleet's in one commit would time out every other sender.
    pub records_in_flight: u32,
    firmware: Firmware,
}

pub struct MqttSink {
    /// Each twin's way to its connection.
    ways: Vec<mpsc::Sender<Message>>,
    links: JoinSet<()>,
    letters: Option<mpsc::Receiver<Letter>>,
}

impl Endpoint {
    pub fn plain(host: &str, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            transport: Transport::Tcp,
            grace: Duration::ZERO,
            records_in_flight: 1_000,
            firmware: Firmware::default(),
        }
    }

    /// For devices that run and update as `firmware` says.
    pub fn updating(self, firmware: Firmware) -> Self {
        Self { firmware, ..self }
    }

    /// `authority` is PEM, and is trusted besides the system's.
    pub fn secured(self, authority: Option<Vec<u8>>) -> Self {
        let own = |ca| TlsConfiguration::SimpleNative { ca, client_auth: None };
        Self { transport: Transport::Tls(authority.map_or(TlsConfiguration::Native, own)), ..self }
    }
}

impl MqttSink {
    /// A connection is made when its twin first has something to say.
    pub fn new(
        endpoint: Endpoint,
        logins: Vec<TwinLogin>,
        plan: Plan,
        progress: Arc<Progress>,
    ) -> Self {
        let twins: usize = logins.iter().map(|login| login.devices.len()).sum();
        let (post, letters) = mpsc::channel(1_024 + 4 * twins);
        let shared = Arc::new(Shared {
            in_flight: Semaphore::new(endpoint.records_in_flight as usize),
            endpoint,
            plan,
            progress,
            post,
            connecting: Semaphore::new(CONNECTING_AT_ONCE),
        });
        let (mut ways, mut links) = (Vec::new(), JoinSet::new());
        for login in logins {
            let (first_twin, count) = (ways.len(), login.devices.len());
            let (way, messages) = mpsc::channel(WAITING_MESSAGES.max(2 * count));
            ways.resize(first_twin + count, way);
            links.spawn(Link::new(shared.clone(), login, first_twin).serve(messages));
        }
        Self { ways, links, letters: Some(letters) }
    }
}

#[async_trait]
impl Sink for MqttSink {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        let gone = || Problem::unavailable("a twin has no connection");
        for message in batch.messages.unwrap_or_default() {
            self.ways
                .get(message.twin)
                .ok_or_else(gone)?
                .send(message)
                .await
                .map_err(|_| gone())?;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.ways.clear();
        while self.links.join_next().await.is_some() {}
        Ok(())
    }

    fn acts_for_twins(&self) -> bool {
        true
    }

    fn letters(&mut self) -> Option<mpsc::Receiver<Letter>> {
        self.letters.take()
    }
}
