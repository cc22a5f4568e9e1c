//! What each kind of channel needs to be given.

use muster_model::{
    Problem, check_label, excerpt, limits,
    notification::{Channel, ChannelKind, Message},
};
use muster_store::users;

use super::{check_address, dispatch::Letter, http};
use crate::{Actor, Platform, Result, fleet::checked_name};

/// Fills in what is never shown.
pub(super) fn over(new: Channel, old: Channel) -> Result<Channel> {
    if new.kind != old.kind {
        return Err(Problem::invalid("a channel keeps its type: add another"));
    }
    // A webhook's key only signs. Any other secret is sent, so a new URL would be a way to read it.
    let lacks = new.secret.is_none() && old.secret.is_some() && new.kind != ChannelKind::Webhook
        || new.body.is_none() && old.body.is_some();
    if new.url.is_some() && new.url != old.url && lacks {
        return Err(Problem::invalid(
            "with a new URL, give the secret and the body again if the channel has them",
        ));
    }
    Ok(Channel {
        url: new.url.or(old.url),
        secret: new.secret.or(old.secret),
        body: new.body.or(old.body),
        ..new
    })
}

impl Platform {
    /// Returns it as it is stored.
    pub(super) async fn checked_channel(
        &self,
        actor: &Actor,
        mut channel: Channel,
    ) -> Result<Channel> {
        (channel.id, channel.host, channel.name) =
            (0, None, checked_name("a channel", &channel.name)?);
        check_parts(&mut channel)?;
        let mut recipients = Vec::new();
        for typed in &channel.recipients {
            let recipient = self.checked_recipient(actor, channel.kind, typed.trim()).await?;
            if !recipients.contains(&recipient) {
                recipients.push(recipient);
            }
        }
        channel.recipients = recipients;
        match channel.kind {
            ChannelKind::Email => drop(self.people.mailer()?),
            ChannelKind::Push => {}
            _ => {
                let (message, to) =
                    (Message::default(), channel.recipients.first().map_or("", String::as_str));
                let letter =
                    Letter { id: "", to, message: &message, link: String::new(), now_ms: 0 };
                let url = http::request(&channel, &letter).map_err(Problem::invalid)?.url().clone();
                self.outlets()
                    .guard
                    .check(&url)
                    .map_err(|blocked| Problem::invalid(blocked.to_string()))?;
                channel.host = url.host_str().map(String::from);
            }
        }
        Ok(channel)
    }

    async fn checked_recipient(
        &self,
        actor: &Actor,
        kind: ChannelKind,
        typed: &str,
    ) -> Result<String> {
        check_label("a recipient", typed)?;
        match kind {
            _ if typed.is_empty() => Err(Problem::invalid("a recipient is empty")),
            ChannelKind::Email => check_address(typed).map(|()| typed.to_lowercase()),
            ChannelKind::Push => {
                let user = users::by_name(&self.db, &typed.to_lowercase()).await?;
                let user = user.filter(|user| user.tenant_id == actor.tenant);
                user.map(|user| user.username).ok_or_else(|| Problem::not_found("user", typed))
            }
            ChannelKind::Twilio => {
                let number = typed.replace([' ', '-', '(', ')', '.'], "");
                let is_number =
                    number.strip_prefix('+').is_some_and(|digits| digits.parse::<u64>().is_ok());
                is_number.then_some(number).ok_or_else(|| {
                    Problem::invalid(format!(
                        "{} is not a phone number with + and its country code",
                        excerpt(typed)
                    ))
                })
            }
            _ => Ok(typed.into()),
        }
    }
}

fn check_parts(channel: &mut Channel) -> Result<()> {
    let (needed, optional): (&[&str], &[&str]) = match channel.kind {
        ChannelKind::Email => (&["recipients"], &[]),
        ChannelKind::Push => (&[], &["recipients"]),
        ChannelKind::Webhook => (&["url", "secret"], &[]),
        ChannelKind::Slack => (&["url"], &[]),
        ChannelKind::Telegram => (&["recipients", "secret"], &["url"]),
        ChannelKind::Twilio => (&["recipients", "secret", "account", "sender"], &["url"]),
        ChannelKind::Http => (&["url"], &["recipients", "secret", "body"]),
    };
    let Channel { url, secret, body, account, sender, recipients, gather_seconds, .. } = channel;
    let mut given = Vec::from_iter((!recipients.is_empty()).then_some("recipients"));
    for (name, part) in
        [("url", url), ("secret", secret), ("body", body), ("account", account), ("sender", sender)]
    {
        *part = part.take().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        if part.as_ref().is_some_and(|text| text.len() > limits::SETTING_BYTES) {
            return Err(Problem::invalid(format!(
                "{name} is longer than {} bytes",
                limits::SETTING_BYTES
            )));
        }
        given.extend(part.as_ref().map(|_| name));
    }
    let cause = if let Some(name) = needed.iter().find(|name| !given.contains(name)) {
        format!("this type of channel needs its {name}")
    } else if let Some(name) =
        given.iter().find(|name| !needed.contains(name) && !optional.contains(name))
    {
        format!("this type of channel takes no {name}")
    } else if recipients.len() > limits::RECIPIENTS_PER_CHANNEL {
        format!("a channel has at most {} recipients", limits::RECIPIENTS_PER_CHANNEL)
    } else if *gather_seconds > limits::GATHER_SECONDS {
        format!("a channel gathers for at most {} seconds", limits::GATHER_SECONDS)
    } else {
        return Ok(());
    };
    Err(Problem::invalid(cause))
}
