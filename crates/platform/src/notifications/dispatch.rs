//! The outbox's task: it gathers notices into messages, and tries each until it arrives.
//!
//! A message is marked as sent only after its receiver has said so. After a crash between the two it
//! is sent again, with the same id.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_model::{
    Problem, TenantId, limits,
    notification::{Channel, ChannelKind, Delivery, Message},
    time::{MINUTE_MS, SECOND_MS},
};
use muster_store::outbox::{
    channels,
    deliveries::{self, DeliveryRow, NewDelivery},
    notices, push,
};
use tokio::task::JoinSet;

use super::{Failure, compose::compose, http};
use crate::{Actor, Platform, Result, secrets};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const ATTEMPT_PATIENCE: Duration = Duration::from_secs(20);
/// How long a stop waits for attempts that are under way.
const LAST_ATTEMPTS: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_MS: i64 = 5 * MINUTE_MS;
/// Notices that keep coming hold a message back for at most this many of its channel's gathering times.
const GATHER_PATIENCE: i64 = 12;
const AT_ONCE: usize = 1_000;
/// So that channels that hang cannot take all the places.
const AT_ONCE_PER_CHANNEL: usize = 4;

/// One attempt's worth of a message.
pub(super) struct Letter<'a> {
    pub id: &'a str,
    pub to: &'a str,
    pub message: &'a Message,
    pub link: String,
    pub now_ms: i64,
}

pub(super) struct Recipient {
    name: String,
    /// Of a push, with whose browser that is.
    subscription: Option<(i64, Actor)>,
}

impl Recipient {
    pub fn delivery<'a>(
        &'a self,
        tenant: TenantId,
        channel: &'a Channel,
        message: &'a Message,
    ) -> NewDelivery<'a> {
        NewDelivery {
            tenant,
            message_id: secrets::message_id(),
            channel: Some(channel.id),
            channel_name: &channel.name,
            recipient: &self.name,
            subscription: self.subscription.as_ref().map_or(0, |(id, _)| *id),
            message,
        }
    }
}

impl Platform {
    pub(crate) async fn keep_outbox(self: Arc<Self>) {
        let (mut attempts, mut under_way) = (JoinSet::new(), HashMap::new());
        while !self.stopping.is_cancelled() {
            let step = async {
                for (tenant, channel) in notices::ripe(
                    &self.db,
                    self.clock.now_ms(),
                    GATHER_PATIENCE,
                    limits::NOTICES_PER_MESSAGE,
                )
                .await?
                {
                    self.gather(tenant, channel).await?;
                }
                for row in deliveries::due(&self.db, self.clock.now_ms()).await? {
                    let lane = (row.channel_id, row.id);
                    let of_channel =
                        under_way.values().filter(|(channel, _)| *channel == lane.0).count();
                    if under_way.len() < AT_ONCE
                        && of_channel < AT_ONCE_PER_CHANNEL
                        && !under_way.values().any(|other| *other == lane)
                    {
                        under_way.insert(attempts.spawn(self.clone().attempt(row)).id(), lane);
                    }
                }
                Ok(())
            };
            if let Some(outcome) = self.stopping.run_until_cancelled(step).await {
                self.log_failure("reading the outbox", outcome);
            }
            let mut ended = tokio::select! {
                ended = attempts.join_next_with_id(), if !attempts.is_empty() => ended,
                _ = self.pause(LOOK_EVERY) => None,
            };
            while let Some(attempt) = ended {
                under_way.remove(&attempt.map_or_else(|failed| failed.id(), |(id, ())| id));
                ended = attempts.try_join_next_with_id();
            }
        }
        let _ = tokio::time::timeout(LAST_ATTEMPTS, async {
            while attempts.join_next().await.is_some() {}
        })
        .await;
        attempts.shutdown().await;
    }

    /// A channel with none still has one, so that the log shows what became of its messages.
    pub(super) async fn recipients(
        &self,
        tenant: TenantId,
        channel: &Channel,
    ) -> Result<Vec<Recipient>> {
        let mut found = Vec::new();
        if channel.kind == ChannelKind::Push {
            for (id, user, epoch) in push::of_tenant(&self.db, tenant).await? {
                let is_named = |actor: &Actor| {
                    channel.recipients.is_empty() || channel.recipients.contains(&actor.name)
                };
                let actor = self.people.actor_for((user, epoch)).await?.filter(is_named);
                found.extend(actor.map(|actor| Recipient {
                    name: actor.name.clone(),
                    subscription: Some((id, actor)),
                }));
            }
        } else {
            found.extend(
                channel
                    .recipients
                    .iter()
                    .map(|name| Recipient { name: name.clone(), subscription: None }),
            );
        }
        if found.is_empty() {
            found.push(Recipient { name: String::new(), subscription: None });
        }
        Ok(found)
    }

    /// Makes one message for each recipient of the notices that wait for the channel.
    pub(super) async fn gather(&self, tenant: TenantId, channel: i64) -> Result<()> {
        let Some(channel) = channels::read(&self.db, tenant, channel).await? else { return Ok(()) };
        let waiting = notices::oldest(&self.db, channel.id, limits::NOTICES_PER_MESSAGE).await?;
        let Some((last, ..)) = waiting.last() else { return Ok(()) };
        let for_reader = |reader: Option<&Actor>| {
            let seen = waiting.iter().filter(|(_, device, _)| {
                reader.is_none_or(|reader| reader.reaches_device(*device))
            });
            compose(&Vec::from_iter(seen.map(|(.., notice)| notice)))
        };
        let mut whole = for_reader(None);
        if let Some(message) = whole.as_mut().filter(|_| channel.kind == ChannelKind::Webhook) {
            message.notices.extend(waiting.iter().map(|(.., notice)| notice.clone()));
        }
        let mut messages = Vec::new();
        for recipient in self.recipients(tenant, &channel).await? {
            let limited = recipient
                .subscription
                .as_ref()
                .map(|(_, reader)| reader)
                .filter(|reader| reader.is_limited());
            let message = if limited.is_some() { for_reader(limited) } else { whole.clone() };
            messages.extend(message.map(|message| (recipient, message)));
        }
        let (mut tx, now_ms) = (self.db.begin().await?, self.clock.now_ms());
        if !notices::delete_through(&mut tx, channel.id, *last).await? {
            return Ok(());
        }
        for (recipient, message) in &messages {
            deliveries::insert(
                &mut tx,
                recipient.delivery(tenant, &channel, message),
                None,
                now_ms,
            )
            .await?;
        }
        if let messages @ 1.. =
            deliveries::shed(&mut tx, channel.id, limits::WAITING_PER_CHANNEL, now_ms).await?
        {
            tracing::warn!(
                channel = channel.name,
                messages,
                "too many messages wait for a channel, so its oldest are given up"
            );
        }
        tx.commit().await?;
        self.live.touch_tenant(tenant);
        Ok(())
    }

    async fn attempt(self: Arc<Self>, row: DeliveryRow) {
        let attempt = async {
            let failure = self.deliver(&row).await?.err();
            let now_ms = self.clock.now_ms();
            match failure {
                Some(failure)
                    if !failure.is_final && now_ms - row.created_ms < limits::DELIVERY_MS =>
                {
                    let pause_ms = (SECOND_MS << row.attempts.min(16)).min(LONGEST_PAUSE_MS);
                    Ok(deliveries::postpone(&self.db, row.id, &failure.cause, now_ms + pause_ms)
                        .await?)
                }
                failure => self.finish(&row, failure).await,
            }
        };
        if self.log_failure("sending a message", attempt.await) {
            self.pause(LOOK_EVERY).await;
        }
        self.live.touch_tenant(row.tenant_id);
    }

    pub(super) async fn try_once(&self, id: i64) -> Result<Option<Delivery>> {
        let Some(row) = deliveries::by_id(&self.db, id).await? else { return Ok(None) };
        self.finish(&row, self.deliver(&row).await?.err()).await?;
        self.live.touch_tenant(row.tenant_id);
        Ok(deliveries::by_id(&self.db, id).await?.map(Delivery::from))
    }

    async fn finish(&self, row: &DeliveryRow, failure: Option<Failure>) -> Result<()> {
        let cause = failure.map(|failure| failure.cause);
        if let Some(reason) = &cause {
            tracing::warn!(
                reason,
                id = row.message_id,
                "a message could not be delivered, and is given up"
            );
        }
        Ok(deliveries::finish(&self.db, row.id, cause, self.clock.now_ms()).await?)
    }

    /// The outer error is Muster's own.
    async fn deliver(&self, row: &DeliveryRow) -> Result<Result<(), Failure>> {
        let gone = || Problem::not_found("delivery", row.id);
        let message = deliveries::message(&self.db, row.id).await?.ok_or_else(gone)?;
        let channel = match row.channel_id {
            Some(id) => channels::read(&self.db, row.tenant_id, id).await?.ok_or_else(gone)?,
            None => Channel::default(),
        };
        let link = format!("{}{}", self.outlets().origin, message.path);
        let letter = Letter {
            id: &row.message_id,
            to: &row.recipient,
            message: &message,
            link,
            now_ms: self.clock.now_ms(),
        };
        let sending = async {
            match channel.kind {
                ChannelKind::Email => {
                    self.people.mailer().map_err(Failure::for_now)?.send(&letter).await
                }
                ChannelKind::Push => self.push(row.subscription, &letter).await,
                _ => {
                    http::judge(
                        channel.kind,
                        self.call_out(http::request(&channel, &letter).map_err(Failure::for_good)?)
                            .await?,
                    )
                    .await
                }
            }
        };
        let late = |_| {
            Err(Failure::for_now(format!("no answer came within {} s", ATTEMPT_PATIENCE.as_secs())))
        };
        Ok(tokio::time::timeout(ATTEMPT_PATIENCE, sending).await.unwrap_or_else(late))
    }
}
