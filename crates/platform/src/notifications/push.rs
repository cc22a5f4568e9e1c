//! Web Push: encrypted for one browser (RFC 8291), and signed with the server's key (RFC 8292).

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use muster_model::{
    Problem, ProblemKind, UserId, limits,
    notification::{ChannelKind, PushSubscription},
    time::{HOUR_MS, SECOND_MS},
};
use muster_store::outbox::push;
use reqwest::{Request, StatusCode};
use serde_json::json;

use super::{Failure, compose::cut, dispatch::Letter, http};
use crate::{Actor, Platform, Result};

const SIGNATURE_MS: i64 = 12 * HOUR_MS;
/// How long the push service keeps a message for a phone that is off.
const KEPT_SECONDS: &str = "86400";
/// At four bytes a letter, both fit in the 4,096 that a push service must take.
const TITLE_CHARS: usize = 150;
const BODY_CHARS: usize = 600;

fn user_of(actor: &Actor) -> Result<UserId> {
    actor
        .user
        .ok_or_else(|| ProblemKind::Forbidden.because("only a user's browser can take pushes"))
}

fn unusable(cause: impl std::fmt::Display) -> Problem {
    Problem::unavailable(format!("the server's push key cannot be used: {cause}"))
}

impl Platform {
    /// The public key that a browser subscribes with.
    pub async fn push_key(&self) -> Result<String> {
        Ok(BASE64.encode(self.key_pair().await?.public_key()))
    }

    pub async fn subscribe(&self, actor: &Actor, new: PushSubscription) -> Result<()> {
        let user = user_of(actor)?;
        if new.endpoint.len() > limits::SETTING_BYTES {
            return Err(Problem::invalid(format!(
                "the endpoint is longer than {} bytes",
                limits::SETTING_BYTES
            )));
        }
        let request = self.push_request(&new, b"{}", 0).await?;
        self.outlets()
            .guard
            .check(request.url())
            .map_err(|blocked| Problem::invalid(blocked.to_string()))?;
        Ok(push::subscribe(&self.db, user, &new, limits::BROWSERS_PER_USER).await?)
    }

    pub async fn unsubscribe(&self, actor: &Actor, endpoint: &str) -> Result<()> {
        Ok(push::unsubscribe(&self.db, user_of(actor)?, endpoint).await?)
    }

    pub async fn subscribed_browsers(&self, actor: &Actor) -> Result<u64> {
        Ok(push::count(&self.db, user_of(actor)?).await?.unsigned_abs())
    }

    async fn key_pair(&self) -> Result<&EcdsaKeyPair> {
        let load = async || {
            let algorithm = &ECDSA_P256_SHA256_FIXED_SIGNING;
            let candidate =
                EcdsaKeyPair::generate_pkcs8(algorithm, &SystemRandom::new()).map_err(unusable)?;
            EcdsaKeyPair::from_pkcs8(algorithm, &push::key(&self.db, candidate.as_ref()).await?)
                .map_err(unusable)
        };
        self.senders.push_key.get_or_try_init(load).await
    }

    async fn push_request(
        &self,
        to: &PushSubscription,
        payload: &[u8],
        now_ms: i64,
    ) -> Result<Request> {
        let keys = BASE64.decode(&to.p256dh).ok().zip(BASE64.decode(&to.auth).ok());
        let body = keys.and_then(|(public, auth)| ece::encrypt(&public, &auth, payload).ok());
        let body =
            body.ok_or_else(|| Problem::invalid("the subscription's keys cannot be used"))?;
        let audience =
            http::build(&to.endpoint, &[], None).map_err(Problem::invalid)?.url().origin();
        let claims = json!({
            "aud": audience.ascii_serialization(),
            "exp": (now_ms + SIGNATURE_MS) / SECOND_MS,
            "sub": self.outlets().origin,
        });
        let signed = [json!({"typ": "JWT", "alg": "ES256"}), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let signature = self
            .key_pair()
            .await?
            .sign(&SystemRandom::new(), signed.as_bytes())
            .map_err(unusable)?;
        let authorization =
            format!("vapid t={signed}.{}, k={}", BASE64.encode(signature), self.push_key().await?);
        let headers = [
            ("authorization", authorization.as_str()),
            ("content-encoding", "aes128gcm"),
            ("content-type", "application/octet-stream"),
            ("ttl", KEPT_SECONDS),
            ("urgency", "high"),
        ];
        http::build(&to.endpoint, &headers, Some(body)).map_err(Problem::invalid)
    }

    pub(super) async fn push(&self, subscription: i64, letter: &Letter<'_>) -> Result<(), Failure> {
        let to = push::by_id(&self.db, subscription).await.map_err(Failure::for_now)?;
        let to = to.ok_or_else(|| {
            Failure::for_good(
                "no browser is subscribed: each user turns that on under Your account",
            )
        })?;
        let message = letter.message;
        let payload = json!({"id": letter.id, "title": cut(&message.subject, TITLE_CHARS), "body": cut(&message.text, BODY_CHARS), "path": message.path});
        let request = self.push_request(&to, payload.to_string().as_bytes(), letter.now_ms).await;
        let response = self.call_out(request.map_err(Failure::for_now)?).await?;
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE) {
            push::delete(&self.db, subscription).await.map_err(Failure::for_now)?;
            return Err(Failure::for_good("the browser has ended its subscription"));
        }
        http::judge(ChannelKind::Push, response).await
    }
}
