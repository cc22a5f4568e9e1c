//! One connection: what it is subscribed to, and what it has been offered.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use bytes::Bytes;
use muster_model::topic::{self, Downlink};
use parking_lot::Mutex;
use rmqtt::{
    codec::{types::Publish as Packet, v5::PublishProperties},
    context::ServerContext,
    session::Session,
    types::{From as Sender, FromType, Id, Message, Publish, QoS, Reason, Tx},
    utils::timestamp_millis,
};

use crate::{Login, Offer, Receipt, unread::Unread};

/// Past this many, a connection forgets the offers that it has acknowledged.
const REMEMBERED_OFFERS: usize = 4096;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// One connection, and after it ends its stored session.
pub(crate) struct Link {
    pub login: Login,
    pub dialect: Dialect,
    pub session: Id,
    pub context: ServerContext,
    tx: Tx,
    connected: AtomicBool,
    revoked: AtomicBool,
    pub subscriptions: Mutex<Vec<Subscription>>,
    offers: Mutex<HashMap<String, Offered>>,
    unread: Unread,
}

/// Which topics a connection may use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Own,
    /// It logged in with an access token, and has ThingsBoard's topics besides its own.
    ThingsBoard,
    /// Only those of its mapping.
    Mapped,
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
    Mapped { topic: &'a str, is_retained: bool, is_reliable: bool },
}

struct Offered {
    revision: u64,
    serial: u64,
    /// Taken when the client has the message.
    receipt: Option<Receipt>,
}

impl Link {
    pub fn new(
        login: Login,
        dialect: Dialect,
        session: &Session,
        tx: Tx,
        resumed: Option<&Self>,
    ) -> Self {
        let subscriptions = resumed.map(|earlier| earlier.subscriptions.lock().clone());
        Self {
            login,
            dialect,
            session: session.id.clone(),
            context: session.scx.clone(),
            tx,
            connected: true.into(),
            revoked: false.into(),
            subscriptions: subscriptions.unwrap_or_default().into(),
            unread: resumed.map(|earlier| earlier.unread.clone()).unwrap_or_default(),
            offers: Mutex::default(),
        }
    }

    pub fn mark_ended(&self) {
        self.connected.store(false, Ordering::Relaxed);
    }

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

    /// Its next connection is offered every open command again.
    pub fn revoke_as_slow(&self) {
        if !self.is_revoked() {
            tracing::warn!(device = %self.login.address, "a device reads too slowly and is disconnected");
            self.revoke();
        }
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
        let earlier = offers.insert(
            offer.slot.clone(),
            Offered { revision: offer.revision, serial, receipt: Some(offer.receipt.clone()) },
        );
        let (payload, tag) = (offer.payload.clone(), format!("{serial} {}", offer.slot));
        // A gateway that returns is offered all for its children at once, which says nothing of how fast it reads.
        match earlier.is_some_and(|earlier| earlier.receipt.is_some()) {
            true => self.send(channel, payload, &tag, offer.expires_in_ms),
            false => self.forward(channel, payload, &tag, offer.expires_in_ms),
        }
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
                    Channel::ThingsBoard(topic) => {
                        self.dialect == Dialect::ThingsBoard && topic::overlap(topic, filter)
                    }
                    Channel::Mapped { topic, .. } => {
                        self.dialect == Dialect::Mapped && topic::overlap(topic, filter)
                    }
                }
        };
        self.subscriptions.lock().iter().filter(matches).cloned().collect()
    }

    /// Ends the connection instead, if too much is unread.
    pub fn send(&self, channel: Channel, payload: Bytes, tag: &str, expires_in_ms: Option<i64>) {
        match self.unread.count(payload, self.dialect) {
            Some(payload) => self.forward(channel, payload, tag, expires_in_ms),
            None if self.subscriptions_to(channel).is_empty() => {}
            None => self.revoke_as_slow(),
        }
    }

    /// The tag travels as the sender's client id, which the broker hands back to every hook.
    fn forward(&self, channel: Channel, payload: Bytes, tag: &str, expires_in_ms: Option<i64>) {
        let subscriptions = self.subscriptions_to(channel);
        if subscriptions.is_empty() {
            return;
        }
        let may_be_reliable = match channel {
            // These are asked for or offered again, and must not wait in a stored session.
            Channel::Own(own) => !Downlink::FIRMWARE.contains(&own),
            Channel::ThingsBoard(_) => true,
            Channel::Mapped { is_reliable, .. } => is_reliable,
        };
        let is_reliable = may_be_reliable
            && subscriptions.iter().any(|subscription| subscription.qos != QoS::AtMostOnce);
        // At least 2, because the broker rounds what remains down and leaves out a zero.
        let expiry_seconds = |ms: i64| {
            NonZeroU32::new(u32::try_from(ms.max(1).unsigned_abs().div_ceil(1000).max(2)).ok()?)
        };
        let packet = Packet {
            dup: false,
            retain: matches!(channel, Channel::Mapped { is_retained: true, .. }),
            qos: if is_reliable { QoS::AtLeastOnce } else { QoS::AtMostOnce },
            topic: match channel {
                Channel::Own(channel) => channel.topic(&self.login.address).into(),
                Channel::ThingsBoard(topic) | Channel::Mapped { topic, .. } => topic.into(),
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
