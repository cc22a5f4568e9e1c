//! Where rmqtt calls Muster. It awaits each hook inline, and sends PUBACK only after the publish
//! hook has allowed the message: that is what lets Muster commit first.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use muster_model::{
    DeviceAddress, Problem, ProblemKind, limits,
    thingsboard::{self, Topic},
    topic::{Downlink, Uplink},
};
use rmqtt::{
    codec::v5::SubscribeAckReason,
    hook::{Handler, HookResult, Parameter, ReturnType, Type},
    session::Session,
    types::{
        AuthResult, ConnectInfo, From as Sender, FromType, LastWill, Publish, PublishAclResult,
        QoS, Reason, Subscribe, SubscribeAclResult, Unsubscribe,
    },
};

use crate::{
    Backend, Delivery, Login,
    claims::Claims,
    links::{Channel, Link, Links, Subscription},
};

/// A connection answers no ping while its hook waits, and rmqtt gives up on a takeover after 5 s.
const LONGEST_WAIT: Duration = Duration::from_secs(4);

/// Starts every filter that rmqtt holds. Nobody can publish under it, so the router matches nothing,
/// and a device's own reports never pile up in a session that it subscribed with `#`.
const UNROUTED: &str = "unrouted/";

/// The channels on which something may be outstanding.
const ORDERS: [Downlink; 2] = [Downlink::CommandSet, Downlink::FirmwareOffer];

pub(crate) const TYPES: [Type; 16] = [
    Type::ClientSubscribe,
    Type::ClientUnsubscribe,
    Type::ClientAuthenticate,
    Type::ClientConnected,
    Type::ClientKeepalive,
    Type::ClientDisconnected,
    Type::SessionTerminated,
    Type::ClientSubscribeCheckAcl,
    Type::SessionSubscribed,
    Type::SessionUnsubscribed,
    Type::MessagePublish,
    Type::MessagePublishCheckAcl,
    Type::MessageExpiryCheck,
    Type::MessageDelivered,
    Type::MessageAcked,
    Type::MessageDropped,
];

#[derive(Clone)]
pub(crate) struct Hooks {
    pub links: Arc<Links>,
    pub claims: Arc<Claims>,
    pub backend: Arc<dyn Backend>,
}

#[async_trait]
impl Handler for Hooks {
    async fn hook(&self, parameter: &Parameter, _: Option<HookResult>) -> ReturnType {
        let verdict = match parameter {
            Parameter::MessagePublishCheckAcl(session, publish) => {
                Some(HookResult::PublishAclResult(self.publish(session, publish).await))
            }
            Parameter::ClientKeepalive(_, false) => None,
            Parameter::MessagePublish(_, sender, _)
                if !matches!(sender.typ(), FromType::LastWill) =>
            {
                None
            }
            // Boxed, so that the hooks above, which run for every message, stay small.
            rarer => Box::pin(self.on_connection_event(rarer)).await,
        };
        (false, verdict)
    }
}

impl Hooks {
    async fn on_connection_event(&self, parameter: &Parameter<'_>) -> Option<HookResult> {
        match parameter {
            Parameter::ClientAuthenticate(connect) => {
                return Some(HookResult::AuthResult(self.authenticate(connect).await));
            }
            Parameter::ClientSubscribe(_, Subscribe { topic_filter, .. })
            | Parameter::ClientUnsubscribe(_, Unsubscribe { topic_filter, .. }) => {
                return Some(HookResult::TopicFilter(Some(
                    format!("{UNROUTED}{topic_filter}").into(),
                )));
            }
            Parameter::ClientSubscribeCheckAcl(session, subscribe) => {
                return Some(HookResult::SubscribeAclResult(
                    self.check_subscription(session, subscribe),
                ));
            }
            Parameter::MessageExpiryCheck(session, sender, _) => {
                let is_wanted = self
                    .links
                    .of_session(&session.id)
                    .is_some_and(|link| link.should_deliver(sender));
                return (!is_wanted).then_some(HookResult::MessageExpiry);
            }
            Parameter::ClientConnected(session) => self.connected(session).await?,
            Parameter::ClientKeepalive(session, _) => {
                self.backend.heard(&self.links.of_session(&session.id)?.login).await
            }
            Parameter::ClientDisconnected(session, _) => {
                self.links.disconnect(&session.id, |login| self.backend.gone(login))
            }
            Parameter::SessionTerminated(session, _) => self.links.forget(&session.id),
            Parameter::SessionSubscribed(session, subscribe) => {
                self.subscribed(session, subscribe).await?
            }
            Parameter::SessionUnsubscribed(session, unsubscribe) => {
                self.links.of_session(&session.id)?.unsubscribe(as_sent(&unsubscribe.topic_filter))
            }
            Parameter::MessagePublish(Some(session), _, will) => self.will(session, will).await?,
            Parameter::MessageDelivered(session, sender, publish)
                if publish.qos == QoS::AtMostOnce =>
            {
                self.delivered(session, sender).await?
            }
            Parameter::MessageAcked(session, sender, _) => self.delivered(session, sender).await?,
            Parameter::MessageDropped(Some(to), _, publish, Reason::MessageQueueFull) => {
                let link = self.links.of_session(to)?;
                tracing::warn!(device = %link.login.address, topic = &*publish.topic, "a device reads too slowly and is disconnected");
                // Its next connection is offered every open command again.
                link.revoke();
            }
            _ => {}
        }
        None
    }

    async fn authenticate(&self, connect: &ConnectInfo) -> AuthResult {
        let checked = async {
            let login = self.login(connect).await?;
            let checked = self.check_connection(&login, connect).await;
            if let Err(problem) = &checked {
                let _ = tokio::time::timeout(
                    LONGEST_WAIT,
                    self.backend.turned_away(&login, &problem.message),
                )
                .await;
            }
            checked
        };
        let Err(problem) = checked.await else { return AuthResult::Allow(false, None) };
        // A username that names no device might be a password typed in the wrong place.
        let device = address_of(connect).map(String::from);
        tracing::info!(device, from = connect.ipaddress().map(tracing::field::display), reason = %problem, "connection refused");
        match problem.kind {
            ProblemKind::Unauthenticated => AuthResult::BadUsernameOrPassword,
            _ => AuthResult::NotAuthorized,
        }
    }

    async fn login(&self, connect: &ConnectInfo) -> Result<Login, Problem> {
        let Some(address) = address_of(connect) else {
            let login = self
                .backend
                .authenticate_token(connect.username().map_or("", |username| username))
                .await;
            return login.map_err(|problem| match problem.kind {
                ProblemKind::Unauthenticated => problem.kind.because("the username must be productKey.deviceName with a password, or an access token"),
                _ => problem,
            });
        };
        let password = connect.password().map(|password| password.as_ref()).unwrap_or_default();
        Ok(Login { device: self.backend.authenticate(&address, password).await?, address })
    }

    async fn check_connection(&self, login: &Login, connect: &ConnectInfo) -> Result<(), Problem> {
        let forbidden = |reason: &str| Err(ProblemKind::Forbidden.because(reason));
        // Wills skip the publish check, so this is the only chance.
        let will_topic = connect.last_will().map(|will| match will {
            LastWill::V3(will) => &will.topic,
            LastWill::V5(will) => &will.topic,
        });
        let has_token = address_of(connect).is_none();
        let is_allowed = |topic: &str| {
            Uplink::parse(&login.address, topic).is_some() || has_token && is_harmless(topic)
        };
        if will_topic.is_some_and(|topic| !is_allowed(topic)) {
            return forbidden("the will's topic is not one that this device may publish to");
        }
        let client_id: &str = connect.client_id();
        let is_held = || {
            self.links
                .holder_of(client_id)
                .is_some_and(|link| link.login.device != login.device && !link.is_revoked())
        };
        match client_id.parse::<DeviceAddress>() {
            Ok(named) if named == login.address => {}
            Ok(named) if self.backend.is_registered(&named).await? => {
                return forbidden("the client id is another device's");
            }
            _ if !client_id.is_empty() && !self.claims.claim(client_id, login.device, is_held) => {
                return forbidden("another device is using the client id");
            }
            _ => {}
        }
        let mut others = self.links.of_device(login.device);
        others.retain(|link| link.session.client_id != client_id);
        if others.len() >= limits::CONNECTIONS_PER_DEVICE {
            // Firmware that picks a new client id each time leaves old sessions behind: drop one.
            let oldest = others.iter().find(|link| !link.is_connected()).or(others.first());
            if let Some(oldest) = oldest {
                self.links.evict(oldest).await;
            }
        }
        Ok(())
    }

    async fn connected(&self, session: &Session) -> Option<()> {
        let connect = session.connect_info().await.ok()?;
        let tx = session.scx.extends.shared().await.entry(session.id.clone()).tx()?;
        let Ok(login) = self.login(&connect).await else {
            return tx
                .unbounded_send(rmqtt::types::Message::Closed(Reason::ConnectKicked(true)))
                .ok();
        };
        let link = self.links.open(
            login,
            address_of(&connect).is_none(),
            session,
            tx,
            session.session_present().await.unwrap_or(false),
        );
        self.claims.release(&session.id.client_id);
        // From here on a revocation finds the link. One that came just before is caught by this.
        if self.login(&connect).await.is_err() {
            link.revoke();
            return None;
        }
        self.backend.heard(&link.login).await;
        if link.has_subscription(|filter| brings_orders(&link, filter)) {
            self.backend.listening(&link.login).await;
        }
        Some(())
    }

    fn check_subscription(&self, session: &Session, subscribe: &Subscribe) -> SubscribeAclResult {
        let is_own = self.links.of_session(&session.id).is_some_and(|link| {
            let filter = as_sent(&subscribe.topic_filter);
            link.has_token && thingsboard::may_subscribe(filter)
                || Downlink::ALL
                    .iter()
                    .any(|channel| channel.is_matched_by(&link.login.address, filter))
        });
        if is_own {
            SubscribeAclResult::new_success(QoS::AtLeastOnce, None)
        } else {
            SubscribeAclResult::new_failure(SubscribeAckReason::NotAuthorized)
        }
    }

    async fn subscribed(&self, session: &Session, subscribe: &Subscribe) -> Option<()> {
        let link = self.links.of_session(&session.id)?;
        link.subscribe(Subscription {
            filter: as_sent(&subscribe.topic_filter).into(),
            qos: subscribe.opts.qos(),
            identifier: subscribe.opts.subscription_identifier(),
        });
        if brings_orders(&link, as_sent(&subscribe.topic_filter)) {
            self.backend.listening(&link.login).await;
        }
        Some(())
    }

    /// Every refusal disconnects, because MQTT 3.1.1 has no other way to withhold a PUBACK.
    async fn publish(&self, session: &Session, publish: &Publish) -> PublishAclResult {
        let disconnect = |reason: &str| PublishAclResult::rejected(true, Some(reason.into()));
        let Some(link) = self.links.of_session(&session.id).filter(|link| !link.is_revoked())
        else {
            return disconnect("the connection has been revoked");
        };
        let payload = publish.payload.clone();
        let channel = Uplink::parse(&link.login.address, &publish.topic);
        if channel.is_none() && !(link.has_token && is_harmless(&publish.topic)) {
            let _ = tokio::time::timeout(
                LONGEST_WAIT,
                self.backend.trespassed(&link.login, &publish.topic, payload),
            )
            .await;
            return disconnect("this device may not publish to that topic");
        }
        let delivery = if publish.qos == QoS::AtMostOnce {
            Delivery::Unacknowledged
        } else {
            Delivery::Acknowledged
        };
        match self.hand_over(&link, channel, publish, delivery).await {
            Ok(()) => PublishAclResult::allow(),
            Err(problem) => disconnect(&problem.message),
        }
    }

    async fn will(&self, session: &Session, will: &Publish) -> Option<()> {
        let link = self.links.of_session(&session.id).filter(|link| !link.is_revoked())?;
        // The end of the connection already says "offline", and does so only if it was the last.
        let channel = Uplink::parse(&link.login.address, &will.topic);
        let has_content = match channel {
            Some(channel) => matches!(channel, Uplink::Report | Uplink::CommandReply),
            None => matches!(Topic::parse(&will.topic), Topic::Telemetry(_) | Topic::Attributes(_)),
        };
        has_content.then_some(())?;
        self.hand_over(&link, channel, will, Delivery::Will).await.ok()
    }

    /// With no `channel` it is for ThingsBoard's API.
    async fn hand_over(
        &self,
        link: &Link,
        channel: Option<Uplink>,
        publish: &Publish,
        delivery: Delivery,
    ) -> Result<(), Problem> {
        let (login, payload) = (&link.login, publish.payload.clone());
        let receive = async {
            if let Some(channel) = channel {
                return self.backend.receive(login, channel, payload, delivery).await;
            }
            let answer =
                self.backend.receive_thingsboard(login, &publish.topic, payload, delivery).await?;
            if let Some((topic, answer)) = answer {
                link.send(Channel::ThingsBoard(&topic), answer.to_string().into(), "", None);
            }
            Ok(())
        };
        let received = tokio::time::timeout(LONGEST_WAIT, receive).await;
        let received = received
            .unwrap_or_else(|_| Err(Problem::unavailable("storage did not answer in time")));
        received.inspect_err(|problem| tracing::warn!(device = %login.address, reason = %problem, "message not acknowledged"))
    }

    async fn delivered(&self, session: &Session, sender: &Sender) -> Option<()> {
        let receipt = self.links.of_session(&session.id)?.take_receipt(sender)?;
        tokio::time::timeout(LONGEST_WAIT, self.backend.delivered(receipt)).await.ok()
    }
}

fn as_sent(filter: &str) -> &str {
    filter.strip_prefix(UNROUTED).unwrap_or(filter)
}

/// Whether the router has no subscription that the topic could meet.
fn is_harmless(topic: &str) -> bool {
    topic.split('/').next() != UNROUTED.split('/').next()
}

fn brings_orders(link: &Link, filter: &str) -> bool {
    link.has_token && thingsboard::takes_commands(filter)
        || ORDERS.iter().any(|channel| channel.is_matched_by(&link.login.address, filter))
}

/// `None` if the username can only be an access token.
fn address_of(connect: &ConnectInfo) -> Option<DeviceAddress> {
    connect.password().filter(|password| !password.is_empty())?;
    connect.username()?.parse().ok()
}
