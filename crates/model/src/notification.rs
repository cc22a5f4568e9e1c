//! Where notices go, what they say, and what became of them.

use serde::{Deserialize, Serialize};

use crate::{alert::Severity, rule::RuleId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum ChannelKind {
    #[default]
    Email,
    Push,
    Webhook,
    Slack,
    Telegram,
    Twilio,
    /// A request made from a template, as for an SMS gateway.
    Http,
}

/// `url`, `secret` and `body` are never shown again. When a channel is replaced without them, they stay.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Channel {
    /// Given by the server.
    pub id: i64,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ChannelKind,
    /// Mail addresses, usernames, chat ids or phone numbers. Push goes to every user unless some are given.
    pub recipients: Vec<String>,
    /// A message waits until no notice has come for this long: 10 unless given, and at most 600.
    pub gather_seconds: u32,
    /// Where to post. For Telegram and Twilio it takes the place of their own address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A webhook's signing key, which is made and shown once unless given; a bot's token; Twilio's auth token; or
    /// for `http` a header, as `Name: value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// For `http`: JSON or a form, with `{to}`, `{text}` and `{id}`. With none the request is a GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// Twilio's account SID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The number that Twilio sends from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// Of the URL. Given by the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Default for Channel {
    fn default() -> Self {
        Self {
            id: 0,
            name: String::new(),
            kind: ChannelKind::Email,
            recipients: Vec::new(),
            gather_seconds: 10,
            url: None,
            secret: None,
            body: None,
            account: None,
            sender: None,
            host: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Happening {
    Escalated,
    Opened,
    /// Of a rule that raises no alert.
    Fired,
    Cleared,
}

/// One thing to tell. A webhook gets it as this JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub event: Happening,
    pub timestamp: i64,
    pub alert_id: Option<i64>,
    /// Of news from a rollout, whose `rule_id` is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout_id: Option<i64>,
    pub rule_id: RuleId,
    pub rule_name: String,
    pub severity: Option<Severity>,
    pub product_key: Option<String>,
    pub device_id: Option<String>,
    pub device_title: Option<String>,
    pub message: String,
}

/// What the outbox holds for one recipient.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    pub subject: String,
    pub text: String,
    /// A page of the web app.
    pub path: String,
    /// Kept only for a webhook.
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum DeliveryStatus {
    Waiting,
    Sent,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub id: i64,
    /// The same in every attempt, so that the receiver can drop a repeat.
    pub message_id: String,
    /// Null for an invitation or a password reset, and once the channel is deleted.
    pub channel: Option<i64>,
    pub channel_name: String,
    pub recipient: String,
    pub subject: String,
    pub status: DeliveryStatus,
    pub attempts: u32,
    /// Of the last attempt, if it failed.
    pub error: Option<String>,
    pub created_at: i64,
    pub next_attempt_at: Option<i64>,
    pub finished_at: Option<i64>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct DeliveryFilter {
    /// A channel's id.
    pub channel: Option<i64>,
    pub status: Option<DeliveryStatus>,
}

/// Where one browser takes pushes. The keys are in unpadded base64url.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PushSubscription {
    pub endpoint: String,
    pub p256dh: String,
    pub auth: String,
}

impl ChannelKind {
    pub const ALL: [Self; 7] = [
        Self::Email,
        Self::Push,
        Self::Webhook,
        Self::Slack,
        Self::Telegram,
        Self::Twilio,
        Self::Http,
    ];
}

impl DeliveryStatus {
    pub const ALL: [Self; 3] = [Self::Waiting, Self::Sent, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Sent => "sent",
            Self::Failed => "failed",
        }
    }
}
