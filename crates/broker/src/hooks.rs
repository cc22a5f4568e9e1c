//! Where rmqtt calls Muster. It awaits each hook inline, and sends PUBACK only after the publish
//! hook has allowed the message: that is what lets Muster commit first.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::FutureExt;
use muster_model::{
    Problem,
    thingsboard::{self, Topic},
    topic::{Downlink, Uplink},
};
use rmqtt::{
    codec::v5::SubscribeAckReason,
    hook::{Handler, HookResult, Parameter, ReturnType, Type},
    session::Session,
    types::{
        From as Sender, FromType, Publish, PublishAclResult, QoS, Reason, Subscribe,
        SubscribeAclResult, Unsubscribe,
    },
};

use crate::{
    Backend, Delivery, Login,
    claims::Claims,
    link::{Channel, Dialect, Link, Subscription},
    links::Links,
};

/// A connection answers no ping while its hook waits, and rmqtt gives up on a takeover after 5 s.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(4);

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
                let link = self.links.of_session(&session.id)?;
                self.links.resubscribe(&link, as_sent(&unsubscribe.topic_filter), None)
            }
            Parameter::MessagePublish(Some(session), _, will) => self.will(session, will).await?,
            Parameter::MessageDelivered(session, sender, publish)
                if publish.qos == QoS::AtMostOnce =>
            {
                self.delivered(session, sender).await?
            }
            Parameter::MessageAcked(session, sender, _) => self.delivered(session, sender).await?,
            Parameter::MessageDropped(Some(to), _, _, Reason::MessageQueueFull) => {
                self.links.of_session(to)?.revoke_as_slow()
            }
            _ => {}
        }
        None
    }

    fn check_subscription(&self, session: &Session, subscribe: &Subscribe) -> SubscribeAclResult {
        let is_own = self.links.of_session(&session.id).is_some_and(|link| {
            let filter = as_sent(&subscribe.topic_filter);
            match link.dialect {
                Dialect::Mapped => self.is_in_mapping(&link.login, filter),
                Dialect::ThingsBoard if thingsboard::may_subscribe(filter) => true,
                _ => Downlink::ALL
                    .iter()
                    .any(|channel| channel.is_matched_by(&link.login.address, filter)),
            }
        });
        if is_own {
            SubscribeAclResult::new_success(QoS::AtLeastOnce, None)
        } else {
            SubscribeAclResult::new_failure(SubscribeAckReason::NotAuthorized)
        }
    }

    async fn subscribed(&self, session: &Session, subscribe: &Subscribe) -> Option<()> {
        let link = self.links.of_session(&session.id)?;
        let filter = as_sent(&subscribe.topic_filter);
        let subscription = Subscription {
            filter: filter.into(),
            qos: subscribe.opts.qos(),
            identifier: subscribe.opts.subscription_identifier(),
        };
        self.links.resubscribe(&link, filter, Some(subscription));
        if link.dialect == Dialect::Mapped {
            self.send_retained(&link, filter).await;
        }
        if brings_orders(&link, filter) {
            self.backend.listening(&link.login).await;
        }
        Some(())
    }

    /// A refusal disconnects, because MQTT 3.1.1 has no other way to withhold a PUBACK.
    async fn publish(&self, session: &Session, publish: &Publish) -> PublishAclResult {
        let disconnect = |reason: &str| PublishAclResult::rejected(true, Some(reason.into()));
        let Some(link) = self.links.of_session(&session.id).filter(|link| !link.is_revoked())
        else {
            return disconnect("the connection has been revoked");
        };
        let delivery = if publish.qos == QoS::AtMostOnce {
            Delivery::Unacknowledged
        } else {
            Delivery::Acknowledged
        };
        if link.dialect == Dialect::Mapped {
            let verdict = Box::pin(self.publish_mapped(&link, publish, delivery)).await;
            return verdict.unwrap_or_else(|problem| disconnect(&problem.message));
        }
        let payload = publish.payload.clone();
        let channel = Uplink::parse(&link.login.address, &publish.topic);
        if channel.is_none()
            && !(link.dialect == Dialect::ThingsBoard && is_harmless(&publish.topic))
        {
            let _ = tokio::time::timeout(
                LONGEST_WAIT,
                self.backend.trespassed(&link.login, &publish.topic, payload),
            )
            .await;
            return disconnect("this device may not publish to that topic");
        }
        match self.hand_over(&link, channel, publish, delivery).await {
            Ok(()) => PublishAclResult::allow(),
            Err(problem) => disconnect(&problem.message),
        }
    }

    async fn will(&self, session: &Session, will: &Publish) -> Option<()> {
        let link = self.links.of_session(&session.id).filter(|link| !link.is_revoked())?;
        if link.dialect == Dialect::Mapped {
            return self.publish_mapped(&link, will, Delivery::Will).await.map(drop).ok();
        }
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
        in_time(login, receive).await
    }

    async fn delivered(&self, session: &Session, sender: &Sender) -> Option<()> {
        let receipt = self.links.of_session(&session.id)?.take_receipt(sender)?;
        tokio::time::timeout(LONGEST_WAIT, self.backend.delivered(receipt)).await.ok()
    }
}

/// No `async fn`, which would hold `storage` twice for each of thousands of waiting connections.
pub(crate) fn in_time<T>(
    login: &Login,
    storage: impl Future<Output = Result<T, Problem>>,
) -> impl Future<Output = Result<T, Problem>> {
    tokio::time::timeout(LONGEST_WAIT, storage).map(move |answer| {
        let answer = answer.unwrap_or_else(|_| Err(Problem::unavailable("storage did not answer in time")));
        answer.inspect_err(|problem| tracing::warn!(device = %login.address, reason = %problem, "message not acknowledged"))
    })
}

fn as_sent(filter: &str) -> &str {
    filter.strip_prefix(UNROUTED).unwrap_or(filter)
}

/// Whether the router has no subscription that the topic could meet.
pub(crate) fn is_harmless(topic: &str) -> bool {
    topic.split('/').next() != UNROUTED.split('/').next()
}

pub(crate) fn brings_orders(link: &Link, filter: &str) -> bool {
    link.dialect == Dialect::Mapped
        || link.dialect == Dialect::ThingsBoard && thingsboard::takes_commands(filter)
        || ORDERS.iter().any(|channel| channel.is_matched_by(&link.login.address, filter))
}
