//! Who is connected, keyed by who logged in, and what each connection has been offered.
//!
//! Messages go straight to a device's own connections and never through the broker's router, so
//! no subscription can make one reach another device. Nothing is queued for a device that is away.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use muster_model::{
    DeviceId,
    topic::{self, Downlink},
};
use parking_lot::{Mutex, RwLock};
use rmqtt::{
    codec::{types::Publish as Packet, v5::PublishProperties},
    context::ServerContext,
    session::Session,
    types::{ClientId, From as Sender, FromType, Id, Message, Publish, QoS, Reason, Tx},
    utils::timestamp_millis,
};

use crate::{Login, Offer, Receipt};

/// Past this many, a connection forgets the offers that it has acknowledged.
const REMEMBERED_OFFERS: usize = 4096;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(crate) struct Links(RwLock<Tables>);

#[derive(Default)]
struct Tables {
    /// Includes stored sessions, whose subscriptions wait for their owner's return.
    by_client_id: HashMap<ClientId, Arc<Link>>,
    by_device: HashMap<DeviceId, Vec<Arc<Link>>>,
}

/// One connection, and after it ends its stored session.
pub(crate) struct Link {
    pub login: Login,
    /// It logged in with an access token, and so may use ThingsBoard's topics.
    pub has_token: bool,
    pub session: Id,
    context: ServerContext,
    tx: Tx,
    connected: AtomicBool,
    revoked: AtomicBool,
    subscriptions: Mutex<Vec<Subscription>>,
    offers: Mutex<HashMap<String, Offered>>,
}

#[derive(Clone)]
pub(crate) struct Subscription {
    pub filter: String,
    pub qos: QoS,
    pub identifier: Option<NonZeroU32>,
}

#[derive(Clone, Copy)]
pub(crate) enum Channel<'a> {
    Own(Downlink),
    ThingsBoard(&'a str),
}

struct Offered {
    revision: u64,
    serial: u64,
    /// Taken when the client has the message.
    receipt: Option<Receipt>,
}

impl Links {
    pub fn open(
        &self,
        login: Login,
        has_token: bool,
        session: &Session,
        tx: Tx,
        resumed: bool,
    ) -> Arc<Link> {
        let (context, session) = (session.scx.clone(), session.id.clone());
        let tables = &mut *self.0.write();
        let earlier =
            tables.remove(&session.client_id).filter(|earlier| resumed && earlier.login == login);
        let subscriptions =
            earlier.map(|earlier| earlier.subscriptions.lock().clone()).unwrap_or_default();
        let link = Arc::new(Link {
            login,
            has_token,
            session,
            context,
            tx,
            connected: true.into(),
            revoked: false.into(),
            subscriptions: subscriptions.into(),
            offers: Mutex::default(),
        });
        tables.by_client_id.insert(link.session.client_id.clone(), link.clone());
        tables
            .by_device
            .entry(link.login.device)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(link.clone());
        link
    }

    /// `None` for a connection that another has taken over.
    pub fn of_session(&self, session: &Id) -> Option<Arc<Link>> {
        self.holder_of(&session.client_id).filter(|link| link.session == *session)
    }

    pub fn holder_of(&self, client_id: &str) -> Option<Arc<Link>> {
        self.0.read().by_client_id.get(client_id).cloned()
    }

    pub fn of_device(&self, device: DeviceId) -> Vec<Arc<Link>> {
        self.0.read().by_device.get(&device).cloned().unwrap_or_default()
    }

    pub fn all(&self) -> Vec<Arc<Link>> {
        self.0.read().by_client_id.values().cloned().collect()
    }

    /// Marks the connection as ended, and calls `gone` if it was the device's last. That happens
    /// under the lock, so that it cannot come after the news of a newer connection.
    pub fn disconnect(&self, session: &Id, gone: impl FnOnce(&Login)) {
        let tables = self.0.write();
        let Some(link) =
            tables.by_client_id.get(&session.client_id).filter(|link| link.session == *session)
        else {
            return;
        };
        link.connected.store(false, Ordering::Relaxed);
        if !tables
            .by_device
            .get(&link.login.device)
            .into_iter()
            .flatten()
            .any(|link| link.is_connected())
        {
            gone(&link.login);
        }
    }

    /// Ends a connection or stored session for good.
    pub async fn evict(&self, link: &Link) {
        self.forget(&link.session);
        let mut entry = link.context.extends.shared().await.entry(link.session.clone());
        if let Err(cause) = entry.kick(true, true, true).await {
            tracing::warn!(device = %link.login.address, %cause, "an old session did not end");
        }
    }

    pub fn forget(&self, session: &Id) {
        let mut tables = self.0.write();
        if tables.by_client_id.get(&session.client_id).is_some_and(|link| link.session == *session)
        {
            tables.remove(&session.client_id);
        }
    }
}

impl Tables {
    fn remove(&mut self, client_id: &str) -> Option<Arc<Link>> {
        let link = self.by_client_id.remove(client_id)?;
        let siblings = self.by_device.get_mut(&link.login.device)?;
        siblings.retain(|sibling| !Arc::ptr_eq(sibling, &link));
        if siblings.is_empty() {
            self.by_device.remove(&link.login.device);
        }
        Some(link)
    }
}

impl Link {
    pub fn is_connected(&self) -> bool {
        self.connected.load(Ordering::Relaxed)
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.load(Ordering::Relaxed)
    }

    /// Ends the connection. Whatever it has sent and the broker has not yet read is refused.
    pub fn revoke(&self) {
        self.revoked.store(true, Ordering::Relaxed);
        // It fails only when the connection has already ended.
        let _ = self.tx.unbounded_send(Message::Closed(Reason::ConnectKicked(true)));
    }

    pub fn subscribe(&self, subscription: Subscription) {
        self.unsubscribe(&subscription.filter);
        self.subscriptions.lock().push(subscription);
    }

    pub fn unsubscribe(&self, filter: &str) {
        self.subscriptions.lock().retain(|subscription| subscription.filter != filter);
    }

    pub fn listens_to(&self, channel: Downlink) -> bool {
        !self.subscriptions_to(Channel::Own(channel)).is_empty()
    }

    pub fn has_subscription(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.subscriptions.lock().iter().any(|subscription| is_wanted(&subscription.filter))
    }

    pub fn reply(&self, payload: Bytes) {
        self.send(Channel::Own(Downlink::Reply), payload, "", None);
    }

    pub fn offer(&self, channel: Channel, offer: &Offer) {
        if self.subscriptions_to(channel).is_empty() {
            return;
        }
        let mut offers = self.offers.lock();
        if !offer.again
            && offers.get(&offer.slot).is_some_and(|offered| offered.revision >= offer.revision)
        {
            return;
        }
        if offers.len() >= REMEMBERED_OFFERS && offers.len().is_multiple_of(REMEMBERED_OFFERS) {
            offers.retain(|_, offered| offered.receipt.is_some());
        }
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        offers.insert(
            offer.slot.clone(),
            Offered { revision: offer.revision, serial, receipt: Some(offer.receipt.clone()) },
        );
        self.send(
            channel,
            offer.payload.clone(),
            &format!("{serial} {}", offer.slot),
            offer.expires_in_ms,
        );
    }

    /// Takes back an offer that has not yet been written to the connection.
    pub fn withdraw(&self, slot: &str) {
        self.offers.lock().remove(slot);
    }

    /// False for a command that a newer one replaced or that was meant for an earlier connection,
    /// and for anything that Muster did not address to this device.
    pub fn should_deliver(&self, sender: &Sender) -> bool {
        let is_ours =
            matches!(sender.typ(), FromType::Admin) && sender.id.username == self.session.username;
        is_ours
            && !self.is_revoked()
            && (sender.id.client_id.is_empty() || self.with_offer(sender, |_| ()).is_some())
    }

    pub fn take_receipt(&self, sender: &Sender) -> Option<Receipt> {
        self.with_offer(sender, |offered| offered.receipt.take())?
    }

    fn with_offer<T>(
        &self,
        sender: &Sender,
        use_offer: impl FnOnce(&mut Offered) -> T,
    ) -> Option<T> {
        let (serial, slot) = sender.id.client_id.split_once(' ')?;
        self.offers
            .lock()
            .get_mut(slot)
            .filter(|offered| serial.parse() == Ok(offered.serial))
            .map(use_offer)
    }

    fn subscriptions_to(&self, channel: Channel) -> Vec<Subscription> {
        let matches = |Subscription { filter, .. }: &&Subscription| {
            self.is_connected()
                && match channel {
                    Channel::Own(channel) => channel.is_matched_by(&self.login.address, filter),
                    Channel::ThingsBoard(topic) => self.has_token && topic::overlap(topic, filter),
                }
        };
        self.subscriptions.lock().iter().filter(matches).cloned().collect()
    }

    /// The tag travels as the sender's client id, which the broker hands back to every hook.
    pub fn send(&self, channel: Channel, payload: Bytes, tag: &str, expires_in_ms: Option<i64>) {
        let subscriptions = self.subscriptions_to(channel);
        if subscriptions.is_empty() {
            return;
        }
        // These are asked for or offered again, and must not wait in a stored session.
        let is_reliable = !matches!(channel, Channel::Own(own) if Downlink::FIRMWARE.contains(&own))
            && subscriptions.iter().any(|subscription| subscription.qos != QoS::AtMostOnce);
        // At least 2, because the broker rounds what remains down and leaves out a zero.
        let expiry_seconds = |ms: i64| {
            NonZeroU32::new(u32::try_from(ms.max(1).unsigned_abs().div_ceil(1000).max(2)).ok()?)
        };
        let packet = Packet {
            dup: false,
            retain: false,
            qos: if is_reliable { QoS::AtLeastOnce } else { QoS::AtMostOnce },
            topic: match channel {
                Channel::Own(channel) => channel.topic(&self.login.address).into(),
                Channel::ThingsBoard(topic) => topic.into(),
            },
            packet_id: None,
            payload,
            properties: Some(PublishProperties {
                message_expiry_interval: expires_in_ms.and_then(expiry_seconds),
                subscription_ids: subscriptions
                    .iter()
                    .filter_map(|subscription| subscription.identifier)
                    .collect(),
                ..PublishProperties::default()
            }),
        };
        let sender = Sender::from_admin(Id::new(
            0,
            0,
            None,
            None,
            tag.into(),
            self.session.username.clone(),
        ));
        let publish = Publish::new(Box::new(packet), None, None, Some(timestamp_millis()));
        // It fails only when the connection has just ended, and the next one is offered all anew.
        let _ = self.tx.unbounded_send(Message::Forward(sender, publish));
    }
}
