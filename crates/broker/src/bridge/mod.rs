//! Muster as a client of an external broker, on two connections so that neither can stall the other.
//!
//! The intake has a persistent session, and acknowledges a message only after its commit. The
//! outlet carries replies, commands and changes to accounts.

mod connect;
pub mod emqx;
mod events;
mod examine;
mod intake;
mod links;
mod mappings;
mod mosquitto;
mod outlet;
mod subscriptions;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
pub use examine::{Examination, PROBE_MESSAGES};
use futures_util::future::BoxFuture;
pub use mappings::MappedTopics;
use muster_model::{
    DeviceAddress, DeviceId, Problem,
    topic::{Downlink, Uplink},
};
use parking_lot::Mutex;
use rand::RngExt;
use rumqttc::v5::mqttbytes::QoS;
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use url::Url;

use self::{links::Links, mappings::Mappings, outlet::Outlet};
use crate::{Login, Offer, Published, Receipt};

const SHORTEST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const LAST_WORK: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Settings {
    /// `mqtt://` or `mqtts://`, with Muster's own user name and password.
    pub url: Url,
    /// A certificate to trust besides the system's, as PEM.
    pub authority: Option<Vec<u8>>,
    pub accounts: Accounts,
    /// Whether to subscribe as a member of a group. With `None`, wherever that is safe.
    pub shared: Option<bool>,
}

/// Who decides which devices may connect.
#[derive(Clone)]
pub enum Accounts {
    /// Whoever runs the broker.
    Owner,
    /// Muster, through the dynamic security plugin.
    Mosquitto,
    /// Muster, by answering hooks.
    Emqx(emqx::Settings),
}

/// Which of an installation's sessions a bridge holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Seat {
    /// That with all topics. Where servers may take turns at it, the term tells their outlets apart.
    Leader { term: Option<i64> },
    /// One with a share of the reports.
    Follower { slot: i64 },
    /// That of a follower that has gone. It is emptied, and sends nothing.
    Vacated { slot: i64 },
}

/// What a device's account on the broker should be.
pub struct Account {
    pub address: DeviceAddress,
    /// `None` if it may not connect.
    pub credential: Option<Credential>,
}

pub struct Credential {
    pub password: String,
    /// Changes with the password, and does not give it away.
    pub fingerprint: String,
}

/// Resolves once a message is on disk.
pub type Commit = BoxFuture<'static, Result<(), Problem>>;

/// The messages of one connection. Once one has failed none after it may be committed, or it
/// would overtake the one that the broker sends again.
#[derive(Clone, Default)]
pub struct Chain(Arc<AtomicBool>);

impl Chain {
    pub fn is_broken(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    pub fn set_broken(&self) {
        self.0.store(true, Ordering::Release);
    }
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Returns when the message is queued, behind all that were accepted before it.
    async fn accept(
        &self,
        address: DeviceAddress,
        channel: Uplink,
        payload: Bytes,
        chain: &Chain,
    ) -> Result<Option<Commit>, Problem>;

    /// Whether a mapping has the topic.
    fn is_mapped(&self, _topic: &str) -> bool {
        false
    }

    /// As [`Self::accept`]. `retain` marks the broker's stored copy of an earlier message.
    async fn accept_mapped(
        &self,
        _message: Published,
        _chain: &Chain,
    ) -> Result<Option<Commit>, Problem> {
        Ok(None)
    }

    /// False while commits fail, so that messages are left with the broker.
    fn is_accepting(&self) -> bool;

    async fn identify(&self, address: &DeviceAddress) -> Result<Option<DeviceId>, Problem>;

    async fn connected(&self, device: DeviceId) -> Result<(), Problem>;

    fn gone(&self, device: DeviceId);

    /// The device may now be able to receive commands.
    fn listening(&self, device: DeviceId);

    async fn delivered(&self, receipt: Receipt);
}

#[derive(Clone, Default, PartialEq)]
pub struct Status {
    /// Why the broker cannot be used.
    pub fault: Option<String>,
    /// The broker's name and version, if it tells.
    pub version: Option<String>,
    /// Rises each time that the broker is reached.
    pub session: u64,
    /// Whether reports are shared with other servers, once [`Bridge::share`] has had its effect.
    pub is_sharing: Option<bool>,
    /// Whether the broker had kept a session for it.
    pub has_resumed: bool,
}

pub struct Bridge {
    settings: Settings,
    installation: String,
    seat: Seat,
    sharing: watch::Sender<bool>,
    pub(crate) links: Links,
    mappings: Mappings,
    outlet: Mutex<Option<Arc<Outlet>>>,
    status: watch::Sender<Status>,
    unsent: AtomicU64,
    unaddressed: AtomicU64,
    stopping: CancellationToken,
    running: Mutex<Option<JoinHandle<()>>>,
}

impl Bridge {
    pub fn new(settings: Settings, installation: String) -> Arc<Self> {
        Self::in_seat(settings, installation, Seat::Leader { term: None })
    }

    pub fn in_seat(mut settings: Settings, installation: String, seat: Seat) -> Arc<Self> {
        if !matches!(seat, Seat::Leader { .. }) {
            settings.accounts = Accounts::Owner;
        }
        Arc::new(Self {
            settings,
            installation,
            seat,
            sharing: watch::Sender::new(false),
            links: Links::default(),
            mappings: Mappings::default(),
            outlet: Mutex::default(),
            status: watch::Sender::new(Status {
                fault: Some("the broker has not been reached yet".into()),
                ..Status::default()
            }),
            unsent: 0.into(),
            unaddressed: 0.into(),
            stopping: CancellationToken::new(),
            running: Mutex::default(),
        })
    }

    pub fn start(self: &Arc<Self>, backend: Arc<dyn Backend>) {
        *self.running.lock() = Some(tokio::spawn(self.clone().keep_connected(backend)));
    }

    /// Whether to take reports as a member of the group. Otherwise the leader takes all, and a follower none.
    pub fn share(&self, is_wanted: bool) {
        if self
            .sharing
            .send_if_modified(|sharing| std::mem::replace(sharing, is_wanted) != is_wanted)
        {
            self.status.send_modify(|status| status.is_sharing = None);
        }
    }

    /// For the session of a follower that has gone.
    pub fn for_vacated(&self, slot: i64) -> Arc<Self> {
        Self::in_seat(self.settings.clone(), self.installation.clone(), Seat::Vacated { slot })
    }

    /// Whether the broker has said that a device is not connected.
    pub fn knows_gone(&self, device: DeviceId) -> bool {
        self.links.is_gone(device)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Messages that the broker says it has dropped since it started.
    pub fn dropped(&self) -> Option<u64> {
        self.outlet.lock().as_ref()?.dropped()
    }

    /// Replies and commands that the broker could not be given.
    pub fn unsent(&self) -> u64 {
        self.unsent.load(Ordering::Relaxed)
    }

    /// Messages whose topic holds a name that no device can have.
    pub fn unaddressed(&self) -> u64 {
        self.unaddressed.load(Ordering::Relaxed)
    }

    /// A message from the device has come. True if what is outstanding should be offered again.
    pub fn heard(&self, device: DeviceId, is_back: bool, is_listening: bool) -> bool {
        self.links.heard(device, is_back, is_listening)
    }

    pub(crate) fn reply(&self, login: &Login, payload: Bytes) {
        self.send(Downlink::Reply.topic(&login.address), QoS::AtLeastOnce, payload, None, None);
    }

    pub(crate) fn send_firmware(&self, login: &Login, channel: Downlink, payload: Bytes) {
        self.send(channel.topic(&login.address), QoS::AtMostOnce, payload, None, None);
    }

    pub(crate) fn offer(&self, login: &Login, offer: &Offer) {
        let Some(is_heard) = self.links.take_turn(login.device, offer) else { return };
        // A broker keeps QoS 1 for a device that is away.
        let qos = if offer.will_be_repeated { QoS::AtMostOnce } else { QoS::AtLeastOnce };
        // Only with QoS 1 does the broker say whether anyone is subscribed.
        let receipt = (is_heard || qos == QoS::AtLeastOnce).then(|| offer.receipt.clone());
        if !self.send(
            Downlink::CommandSet.topic(&login.address),
            qos,
            offer.payload.clone(),
            offer.expires_in_ms,
            receipt,
        ) {
            self.links.offer_again(login.device);
        }
    }

    fn send(
        &self,
        topic: String,
        qos: QoS,
        payload: Bytes,
        expires_in_ms: Option<i64>,
        receipt: Option<Receipt>,
    ) -> bool {
        let sent = self
            .outlet()
            .and_then(|outlet| outlet.publish(topic, qos, payload, expires_in_ms, receipt));
        sent.inspect_err(|cause| {
            count_and_warn(&self.unsent, "a reply or command was not sent", cause)
        })
        .is_ok()
    }

    fn outlet(&self) -> Result<Arc<Outlet>> {
        self.outlet.lock().clone().context("the broker is not connected")
    }

    /// Sets each account as given, and ends its connection.
    pub async fn apply_accounts(&self, accounts: &[Account]) -> Result<()> {
        match &self.settings.accounts {
            Accounts::Owner => Ok(()),
            Accounts::Mosquitto => {
                mosquitto::apply(
                    &*self.outlet()?,
                    &self.installation,
                    &self.mappings.logins(),
                    accounts,
                )
                .await
            }
            Accounts::Emqx(api) => api.kick(accounts.iter().map(|account| &account.address)).await,
        }
    }

    /// The accounts that this installation has made on Mosquitto, each with its fingerprint unless
    /// someone has changed it.
    pub async fn list_accounts(&self) -> Result<HashMap<DeviceAddress, Option<String>>> {
        mosquitto::list(&*self.outlet()?, &self.installation, &self.mappings.logins()).await
    }

    /// Acknowledges what has been taken in, so that none of it comes twice.
    pub async fn stop(&self) {
        self.stopping.cancel();
        let running = self.running.lock().take();
        if let Some(mut running) = running
            && tokio::time::timeout(LAST_WORK, &mut running).await.is_err()
        {
            running.abort();
        }
    }

    async fn keep_connected(self: Arc<Self>, backend: Arc<dyn Backend>) {
        let mut backoff = SHORTEST_BACKOFF;
        loop {
            let started = Instant::now();
            let ended = self.session(&backend).await;
            *self.outlet.lock() = None;
            self.links.clear();
            let Err(cause) = ended else { return };
            let fault = Some(format!("the broker: {cause}"));
            if self.status.borrow().fault != fault {
                tracing::error!(reason = %cause, "the broker cannot be used, and will be tried again");
            }
            self.status.send_modify(|status| status.fault = fault);
            backoff = if started.elapsed() > 4 * LONGEST_BACKOFF {
                SHORTEST_BACKOFF
            } else {
                (backoff * 2).min(LONGEST_BACKOFF)
            };
            let jittered = backoff.mul_f64(rand::rng().random_range(0.25..1.0));
            if self.stopping.run_until_cancelled(tokio::time::sleep(jittered)).await.is_none() {
                return;
            }
        }
    }

    /// Returns when a connection is lost, or with no error when the bridge stops.
    async fn session(&self, backend: &Arc<dyn Backend>) -> Result<()> {
        let ending = match self.seat {
            Seat::Leader { term: None } => String::new(),
            Seat::Leader { term: Some(term) } => format!("-term-{term}"),
            Seat::Follower { slot } => format!("-{slot}"),
            Seat::Vacated { .. } => return self.take_in(backend, None).await,
        };
        let client_id = format!("muster-{}-out{ending}", self.installation);
        let opening = Outlet::open(&self.settings, &client_id, Some(backend.clone()));
        let Some(opened) = self.stopping.run_until_cancelled(opening).await else { return Ok(()) };
        let (outlet, mut running) = opened?;
        *self.outlet.lock() = Some(outlet.clone());
        tokio::select! {
            lost = &mut running => return Err(lost?),
            taken = self.take_in(backend, outlet.version()) => taken?,
        }
        outlet.close();
        running.await.map(drop).map_err(Into::into)
    }
}

/// Logs the 1st, 2nd, 4th, 8th and so on, so that a flood cannot fill the log.
fn count_and_warn(counter: &AtomicU64, what: &str, reason: &dyn std::fmt::Display) {
    let count = counter.fetch_add(1, Ordering::Relaxed) + 1;
    if count.is_power_of_two() {
        tracing::warn!(%reason, count, "{what}");
    }
}
