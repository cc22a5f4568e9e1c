//! Channels as people set them up, and the log of what went through them. `dispatch` does the sending.

mod compose;
mod dispatch;
mod guard;
mod http;
mod mail;
mod push;
mod settings;

use futures_util::{StreamExt, TryStreamExt, stream};
pub use guard::Guard;
pub use mail::{Mailer, check_address};
use muster_model::{
    DeviceId, Json, Page, PageQuery, Problem, limits,
    notification::{Channel, ChannelKind, Delivery, DeliveryFilter, Message, Notice},
    people::Role,
};
use muster_store::{
    On, Tx,
    outbox::{channels, deliveries, notices},
};
use serde_json::json;

use crate::{Actor, Platform, Result, fleet::check_room, rules::check_unused};

const TESTS_AT_ONCE: usize = 16;

/// How the server reaches people.
#[derive(Clone, Default)]
pub struct Outlets {
    pub mailer: Option<Mailer>,
    pub guard: Guard,
    /// Of the web app, for links. It never comes from a request, whose `Host` anyone can choose.
    pub origin: String,
}

/// Made when they are first needed.
#[derive(Default)]
pub struct Senders {
    client: tokio::sync::OnceCell<reqwest::Client>,
    push_key: tokio::sync::OnceCell<aws_lc_rs::signature::EcdsaKeyPair>,
}

/// Why a message did not arrive.
struct Failure {
    cause: String,
    /// Trying again would not help.
    is_final: bool,
}

impl Failure {
    fn for_good(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_final: true }
    }

    fn for_now(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_final: false }
    }
}

fn without_secrets(channel: Channel) -> Channel {
    Channel { url: None, secret: None, body: None, ..channel }
}

impl Platform {
    /// The answer has a webhook's signing key, if Muster made it.
    pub async fn create_channel(&self, actor: &Actor, channel: Channel) -> Result<Channel> {
        actor.require(Role::Admin)?;
        let made = (channel.kind == ChannelKind::Webhook && channel.secret.is_none())
            .then(http::new_signing_key);
        let mut channel = self
            .checked_channel(actor, Channel { secret: made.clone().or(channel.secret), ..channel })
            .await?;
        let mut tx = self.db.begin().await?;
        channel.id = channels::insert(&mut tx, actor.tenant, &channel).await?;
        check_room(
            "channels",
            channels::list(&mut tx, actor.tenant).await?.len() as i64,
            limits::CHANNELS,
        )?;
        let channel = without_secrets(channel);
        self.commit_change(tx, actor, "channel.create", &channel.name, json!(channel)).await?;
        Ok(Channel { secret: made, ..channel })
    }

    pub async fn replace_channel(
        &self,
        actor: &Actor,
        id: i64,
        channel: Channel,
    ) -> Result<Channel> {
        actor.require(Role::Admin)?;
        let channel = settings::over(channel, find(&self.db, actor, id).await?)?;
        let channel = Channel { id, ..self.checked_channel(actor, channel).await? };
        let mut tx = self.db.begin().await?;
        channels::update(&mut tx, &channel, self.clock.now_ms()).await?;
        let channel = without_secrets(channel);
        self.commit_change(tx, actor, "channel.change", &channel.name, json!(channel)).await?;
        Ok(channel)
    }

    /// What still waits for it is logged as failed.
    pub async fn delete_channel(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Admin)?;
        self.gather(actor.tenant, id).await?;
        let mut tx = self.db.begin().await?;
        let channel = find(&mut tx, actor, id).await?;
        check_unused(&mut tx, actor, |rule| rule.channels().any(|used| used == id)).await?;
        channels::delete(&mut tx, id, self.clock.now_ms()).await?;
        self.commit_change(tx, actor, "channel.delete", channel.name, Json::Null).await
    }

    /// An operator reads them to choose from for a rule.
    pub async fn channels(&self, actor: &Actor) -> Result<Vec<Channel>> {
        actor.require(Role::Operator)?;
        Ok(channels::list(&self.db, actor.tenant).await?.into_iter().map(without_secrets).collect())
    }

    /// Tries each recipient once, at once, and says how it went.
    pub async fn test_channel(&self, actor: &Actor, id: i64) -> Result<Vec<Delivery>> {
        actor.require(Role::Admin)?;
        let channel = find(&self.db, actor, id).await?;
        let message = Message {
            subject: "A test from Muster".into(),
            text: format!("{} has tested the channel {}.", actor.name, channel.name),
            path: "/alerts".into(),
            notices: Vec::new(),
        };
        let (mut ids, recipients) = (Vec::new(), self.recipients(actor.tenant, &channel).await?);
        let mut tx = self.db.begin().await?;
        for recipient in &recipients {
            let new = recipient.delivery(actor.tenant, &channel, &message);
            ids.push(
                deliveries::insert(
                    &mut tx,
                    new,
                    Some("the test has not finished"),
                    self.clock.now_ms(),
                )
                .await?,
            );
        }
        self.commit_change(tx, actor, "channel.test", &channel.name, Json::Null).await?;
        let tries = stream::iter(ids).map(|id| self.try_once(id));
        let tried: Vec<_> = tries.buffered(TESTS_AT_ONCE).try_collect().await?;
        Ok(tried.into_iter().flatten().collect())
    }

    /// Newest first.
    pub async fn deliveries(
        &self,
        actor: &Actor,
        filter: &DeliveryFilter,
        page: &PageQuery,
    ) -> Result<Page<Delivery>> {
        actor.require(Role::Admin)?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = deliveries::list(&self.db, actor.tenant, filter, before, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(Delivery::from))
    }

    pub async fn retry_delivery(&self, actor: &Actor, id: i64) -> Result<()> {
        actor.require(Role::Admin)?;
        let row =
            deliveries::by_id(&self.db, id).await?.filter(|row| row.tenant_id == actor.tenant);
        let row = row.ok_or_else(|| Problem::not_found("delivery", id))?;
        let mut tx = self.db.begin().await?;
        if !deliveries::retry(&mut tx, id, self.clock.now_ms()).await? {
            return Err(Problem::conflict(
                "only a message that is not yet sent and still has its channel can be tried again",
            ));
        }
        self.commit_change(tx, actor, "delivery.retry", row.message_id, Json::Null).await
    }

    pub(crate) async fn notify(
        &self,
        tx: &mut Tx,
        channels: &[i64],
        device: DeviceId,
        notice: &Notice,
    ) -> Result<()> {
        for channel in channels {
            notices::insert(tx, *channel, device, notice, self.clock.now_ms()).await?;
        }
        Ok(())
    }
}

async fn find(on: impl Into<On<'_>>, actor: &Actor, id: i64) -> Result<Channel> {
    channels::read(on, actor.tenant, id).await?.ok_or_else(|| Problem::not_found("channel", id))
}
