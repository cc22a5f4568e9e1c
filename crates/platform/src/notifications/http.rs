//! The request that each kind of channel makes, and what its answer means. No error repeats a URL, which may be a secret.

use std::error::Error;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use muster_model::{
    Json, excerpt,
    notification::{Channel, ChannelKind},
    time::SECOND_MS,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method, Request, Response,
    header::{HeaderName, HeaderValue},
};
use serde_json::json;
use sha2::Sha256;
use url::Url;

use super::{Failure, compose::cut, dispatch::Letter, guard::Blocked};
use crate::Platform;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const KEY_PREFIX: &str = "whsec_";
const SHORTEST_KEY_BYTES: usize = 16;
/// Telegram takes 4,096 UTF-16 units, and a letter may be two.
const CHAT_CHARS: usize = 1_800;
const SMS_CHARS: usize = 300;

pub(super) fn new_signing_key() -> String {
    format!("{KEY_PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>()))
}

/// As the Standard Webhooks specification has it.
fn signature(key: &str, signed: &str) -> Result<String, String> {
    let bytes = key.strip_prefix(KEY_PREFIX).and_then(|key| BASE64_STANDARD.decode(key).ok());
    let signer = bytes
        .filter(|bytes| bytes.len() >= SHORTEST_KEY_BYTES)
        .and_then(|bytes| Hmac::<Sha256>::new_from_slice(&bytes).ok());
    let signer = signer.ok_or("a webhook's secret is whsec_ and at least 16 bytes in base64: leave it out to have one made")?;
    Ok(format!(
        "v1,{}",
        BASE64_STANDARD.encode(signer.chain_update(signed).finalize().into_bytes())
    ))
}

fn in_url(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn in_json(text: &str) -> String {
    let quoted = Json::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// In one pass, so that a value is never read as a placeholder.
fn filled(template: &str, values: &[(&str, &str)], escape: fn(&str) -> String) -> String {
    let mut pieces = template.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let found = values
            .iter()
            .find_map(|(name, value)| Some((value, piece.strip_prefix(name)?.strip_prefix('}')?)));
        text + &found.map_or_else(|| format!("{{{piece}"), |(value, rest)| escape(value) + rest)
    })
}

pub(super) fn build(
    url: &str,
    headers: &[(&str, &str)],
    body: Option<Vec<u8>>,
) -> Result<Request, String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("the URL must be whole, and start with https:// or http://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL cannot hold a user and password: an HTTP channel takes an Authorization header".into());
    }
    let mut request = Request::new(if body.is_some() { Method::POST } else { Method::GET }, url);
    for (name, value) in headers {
        let header =
            HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok());
        request
            .headers_mut()
            .extend([header.ok_or("the header must be one line, as Name: value")?]);
    }
    *request.body_mut() = body.map(Into::into);
    Ok(request)
}

pub(super) fn request(channel: &Channel, letter: &Letter<'_>) -> Result<Request, String> {
    let Letter { id, to, message, link, now_ms } = letter;
    let [url, secret, account, sender] =
        [&channel.url, &channel.secret, &channel.account, &channel.sender]
            .map(|part| part.as_deref().unwrap_or_default());
    let base = |usual| channel.url.as_deref().unwrap_or(usual).trim_end_matches('/');
    let text = format!("{}\n{}", message.subject, message.text);
    let (chat, sms) = (format!("{}\n{link}", cut(&text, CHAT_CHARS)), cut(&text, SMS_CHARS));
    let post_json = |url: &str, body: Json| {
        build(url, &[("content-type", JSON)], Some(body.to_string().into()))
    };
    match channel.kind {
        ChannelKind::Webhook => {
            let body = json!({"id": id, "subject": message.subject, "text": message.text, "link": link, "notices": message.notices});
            let (body, seconds) = (body.to_string(), (now_ms / SECOND_MS).to_string());
            let signature = signature(secret, &format!("{id}.{seconds}.{body}"))?;
            let headers = [
                ("content-type", JSON),
                ("webhook-id", id),
                ("webhook-timestamp", &seconds),
                ("webhook-signature", &signature),
            ];
            build(url, &headers, Some(body.into()))
        }
        ChannelKind::Slack => {
            let text = chat.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            post_json(
                url,
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}),
            )
        }
        ChannelKind::Telegram
            if !secret
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || ":_-".contains(letter)) =>
        {
            Err("a bot's token has only letters, digits, :, _ and -".into())
        }
        ChannelKind::Telegram => post_json(
            &format!("{}/bot{secret}/sendMessage", base("https://api.telegram.org")),
            json!({"chat_id": to, "text": chat, "link_preview_options": {"is_disabled": true}}),
        ),
        ChannelKind::Twilio => {
            let url = format!(
                "{}/2010-04-01/Accounts/{}/Messages.json",
                base("https://api.twilio.com"),
                in_url(account)
            );
            let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{account}:{secret}")));
            let body = format!("To={}&From={}&Body={}", in_url(to), in_url(sender), in_url(&sms));
            build(&url, &[("content-type", FORM), ("authorization", &login)], Some(body.into()))
        }
        _ => from_template(channel, &[("to", to), ("text", &sms), ("id", id)]),
    }
}

fn from_template(channel: &Channel, values: &[(&str, &str)]) -> Result<Request, String> {
    let url = channel.url.as_deref().unwrap_or_default();
    if url.split(['/', '?']).nth(2).is_some_and(|host| host.contains('{')) {
        return Err("the URL's host cannot have a placeholder".into());
    }
    if !channel
        .body
        .iter()
        .map(String::as_str)
        .chain([url])
        .any(|template| template.contains("{text}"))
    {
        return Err("the URL or the body needs {text}, where the message goes".into());
    }
    let mut headers = Vec::new();
    let body = match channel.body.as_deref() {
        Some(template) if template.starts_with(['{', '[']) => {
            let body = filled(template, values, in_json);
            body.parse::<Json>()
                .map_err(|_| "the body is not JSON: put each placeholder inside quotes")?;
            headers.push(("content-type", JSON));
            Some(body)
        }
        Some(template) if template.contains('=') && !template.starts_with('<') => {
            headers.push(("content-type", FORM));
            Some(filled(template, values, in_url))
        }
        Some(_) => {
            return Err("the body must be JSON, or a form such as to={to}&text={text}".into());
        }
        None => None,
    };
    headers
        .extend(channel.secret.as_deref().map(|header| header.split_once(':').unwrap_or_default()));
    build(&filled(url, values, in_url), &headers, body.map(String::into_bytes))
}

impl Platform {
    pub(super) async fn call_out(&self, request: Request) -> Result<Response, Failure> {
        let guard = &self.outlets().guard;
        guard.check(request.url()).map_err(Failure::for_good)?;
        let client = self.senders.client.get_or_try_init(async || guard.client());
        client.await.map_err(Failure::for_now)?.execute(request).await.map_err(|error| {
            let error = error.without_url();
            match std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source())
                .last()
            {
                Some(cause) if cause.is::<Blocked>() => Failure::for_good(cause),
                cause => {
                    Failure::for_now(format!("it cannot be reached: {}", cause.unwrap_or(&error)))
                }
            }
        })
    }
}

pub(super) async fn judge(kind: ChannelKind, mut response: Response) -> Result<(), Failure> {
    let reason_key = match kind {
        ChannelKind::Telegram => Some("description"),
        ChannelKind::Twilio => Some("message"),
        _ => None,
    };
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    if status.is_redirection() {
        return Err(Failure::for_good(format!(
            "it answered {status}, and a redirect is not followed"
        )));
    }
    let mut cause = format!("it answered {status}");
    // Any other answer may repeat the request, with its secrets.
    if let Some(key) = reason_key {
        let start = response.chunk().await.ok().flatten().unwrap_or_default();
        let said = serde_json::from_slice::<Json>(&start).unwrap_or_default();
        cause.extend(said[key].as_str().map(|reason| format!(": {}", excerpt(reason))));
    }
    // These are about the message. Any other may pass, or be put right in the channel's settings.
    Err(Failure { cause, is_final: matches!(status.as_u16(), 400 | 410 | 413 | 415 | 422) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_read_as_a_placeholder() {
        let values = [("to", "{text}"), ("text", "a\"b{to}")];
        let body = filled(r#"{"to": "{to}", "x": {"t": "{text}"}}"#, &values, in_json);
        assert_eq!(body.parse::<Json>().unwrap(), json!({"to": "{text}", "x": {"t": "a\"b{to}"}}));
    }
}
