//! The topics of mappings on an external broker: what each login may use, and what Muster subscribes to.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use muster_model::{
    DeviceAddress,
    mapping::pattern::{covers, widest},
};
use parking_lot::Mutex;
use rumqttc::v5::{
    AsyncClient,
    mqttbytes::{
        QoS,
        v5::{Filter, RetainForwardRule},
    },
};
use tokio::sync::watch;

use super::Bridge;
use crate::Offer;

/// How long a person's change waits for the broker's answer.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct MappedTopics {
    pub allowed: Arc<[String]>,
    pub read: Vec<String>,
}

pub(super) type Logins = HashMap<DeviceAddress, MappedTopics>;

#[derive(Default)]
pub(super) struct Mappings {
    logins: watch::Sender<Arc<Logins>>,
    /// All that the broker's session may hold, since that outlives a connection.
    held: Mutex<BTreeSet<String>>,
    /// Whether each was granted.
    answers: watch::Sender<BTreeMap<String, bool>>,
}

/// One connection's requests, which are answered in order.
pub(super) struct Subscribing<'a> {
    mappings: &'a Mappings,
    client: AsyncClient,
    unanswered: Mutex<VecDeque<String>>,
}

impl Mappings {
    pub fn logins(&self) -> Arc<Logins> {
        self.logins.borrow().clone()
    }

    fn wanted(&self) -> BTreeSet<String> {
        widest(self.logins().values().flat_map(|topics| topics.read.clone())).into_iter().collect()
    }

    pub fn subscribing(&self, client: AsyncClient) -> Subscribing<'_> {
        Subscribing { mappings: self, client, unanswered: Mutex::default() }
    }
}

impl Subscribing<'_> {
    /// Returns only when the connection has ended.
    pub async fn follow(&self) -> Result<()> {
        let (mut changes, mut asked) = (self.mappings.logins.subscribe(), BTreeSet::new());
        loop {
            let wanted = self.mappings.wanted();
            for filter in wanted.difference(&asked) {
                self.unanswered.lock().push_back(filter.clone());
                self.mappings.held.lock().insert(filter.clone());
                // What is retained tells of the devices that are there already.
                let retain_forward_rule = RetainForwardRule::OnNewSubscribe;
                self.client
                    .subscribe_many([Filter {
                        retain_forward_rule,
                        ..Filter::new(filter, QoS::AtLeastOnce)
                    }])
                    .await?;
            }
            let unwanted = Vec::from_iter(
                self.mappings.held.lock().extract_if(.., |filter| !wanted.contains(filter)),
            );
            for filter in unwanted {
                self.client.unsubscribe(filter).await?;
            }
            self.mappings
                .answers
                .send_modify(|answers| answers.retain(|filter, _| wanted.contains(filter)));
            asked = wanted;
            changes.changed().await?;
        }
    }

    pub fn take_answer(&self, is_granted: bool) {
        let Some(filter) = self.unanswered.lock().pop_front() else { return };
        if !is_granted {
            tracing::error!(
                filter,
                "the broker does not let Muster subscribe to a mapping's topics with QoS 1"
            );
        }
        self.mappings.answers.send_modify(|answers| _ = answers.insert(filter, is_granted));
    }
}

impl Bridge {
    /// Takes the place of all that were set before. Accounts follow when they are next applied.
    pub fn set_mappings(&self, logins: HashMap<DeviceAddress, MappedTopics>) {
        self.mappings.logins.send_replace(Arc::new(logins));
    }

    /// So that a mapping takes messages by the time a person is told of it.
    pub async fn await_subscriptions(&self) {
        let (wanted, mut answers) = (self.mappings.wanted(), self.mappings.answers.subscribe());
        if self.status.borrow().fault.is_none() {
            let answered = answers
                .wait_for(|answers| wanted.iter().all(|filter| answers.contains_key(filter)));
            let _ = tokio::time::timeout(PATIENCE, answered).await;
        }
    }

    pub fn has_refused(&self, filter: &str) -> bool {
        self.mappings
            .answers
            .borrow()
            .iter()
            .any(|(asked, is_granted)| !is_granted && covers(asked, filter))
    }

    /// Turns are kept for the device itself, since its login has many connections.
    pub(crate) fn offer_mapped(&self, topic: &str, offer: &Offer) {
        let device = offer.receipt.device;
        // A broker keeps QoS 1 for a device that is away.
        let qos = if offer.will_be_repeated { QoS::AtMostOnce } else { QoS::AtLeastOnce };
        if self.links.take_turn(device, offer).is_some()
            && !self.send(
                topic.into(),
                qos,
                offer.payload.clone(),
                offer.expires_in_ms,
                Some(offer.receipt.clone()),
            )
        {
            self.links.offer_again(device);
        }
    }
}
