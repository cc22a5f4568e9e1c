//! OAuth 2 bearer tokens: JWTs that are signed with a key that their issuer publishes.

use std::{sync::Arc, time::Duration};

use axum::http::header;
use jaq_std::ValT;
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Validation,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use muster_model::{
    Json, excerpt, limits,
    time::{DAY_MS, MINUTE_MS, SECOND_MS},
};
use parking_lot::Mutex;
use url::Url;

use super::{Caller, unknown};
use crate::{
    Integrations,
    data::{Data, Val},
    definition::{Method, OAuth},
    failure::{Failure, Outcome},
    flow::upstream::root_cause,
};

/// After this the keys are fetched again, which is how a withdrawn one stops working.
const FRESH_MS: i64 = 5 * MINUTE_MS;
/// How long they serve while the issuer is down.
const USABLE_MS: i64 = DAY_MS;
/// A token with an unknown key sets off a fetch, but no oftener than this.
const BETWEEN_FETCHES_MS: i64 = 5 * SECOND_MS;
const CLOCK_SKEW_MS: i64 = 30 * SECOND_MS;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Issuer {
    keys: Mutex<Arc<Keys>>,
    /// When the last fetch ended, and why it failed.
    fetch: tokio::sync::Mutex<(i64, Option<String>)>,
}

#[derive(Default)]
struct Keys {
    fetched_ms: i64,
    /// With their ids.
    all: Vec<(Option<String>, DecodingKey)>,
}

impl Keys {
    fn find(&self, id: Option<&String>, now_ms: i64) -> Vec<&DecodingKey> {
        let named = self.all.iter().filter(|(own, _)| id.is_none() || own.as_ref() == id);
        named.filter(|_| now_ms - self.fetched_ms < USABLE_MS).map(|(_, key)| key).collect()
    }
}

fn invalid(cause: &str) -> Failure {
    unknown(format!("the token {cause}"))
        .with_header(header::WWW_AUTHENTICATE, "Bearer error=\"invalid_token\"")
}

impl Issuer {
    pub async fn verify(
        &self,
        hub: &Integrations,
        settings: &OAuth,
        token: &str,
    ) -> Outcome<Caller> {
        let head =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("is not a signed JWT"))?;
        let keys = self.keys_for(hub, settings, head.kid.as_ref()).await?;
        let mut validation = Validation::new(head.alg);
        validation.set_issuer(&[&settings.issuer]);
        validation.set_audience(&[&settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        // Times are judged below, by the server's one clock.
        validation.validate_exp = false;
        let tries = keys
            .find(head.kid.as_ref(), hub.now_ms())
            .into_iter()
            .map(|key| jsonwebtoken::decode::<Val>(token, key, &validation));
        let foreign = || invalid("is not signed by the issuer that this consumer trusts");
        let claims =
            tries.reduce(Result::or).ok_or_else(foreign)?.map_err(|cause| match cause.kind() {
                ErrorKind::InvalidIssuer => {
                    invalid(&format!("is not from the issuer {}", settings.issuer))
                }
                ErrorKind::InvalidAudience => {
                    invalid(&format!("is not for the audience {}", settings.audience))
                }
                ErrorKind::MissingRequiredClaim(claim) => invalid(&format!("has no {claim}")),
                _ => foreign(),
            });
        let claims = claims?.claims;
        let time_ms = |claim| {
            claims.get(claim).and_then(Val::as_f64).map(|seconds| (seconds * 1000.0) as i64)
        };
        if time_ms("exp").is_none_or(|end_ms| end_ms < hub.now_ms() - CLOCK_SKEW_MS) {
            return Err(invalid("has expired"));
        }
        if time_ms("nbf").is_some_and(|start_ms| start_ms > hub.now_ms() + CLOCK_SKEW_MS) {
            return Err(invalid("is not valid yet"));
        }
        let granted = ["scope", "scp"]
            .into_iter()
            .filter_map(|claim| claims.get(claim))
            .flat_map(Data::items);
        let granted = Vec::from_iter(granted.map(Data::shown)).join(" ");
        if let Some(scope) =
            settings.scopes.iter().find(|scope| !granted.split(' ').any(|given| given == *scope))
        {
            let failure =
                Failure::new(403, format!("the token lacks the scope {}", excerpt(scope)));
            return Err(failure
                .with_header(header::WWW_AUTHENTICATE, "Bearer error=\"insufficient_scope\""));
        }
        let name = ["preferred_username", "sub", "client_id", "azp"]
            .into_iter()
            .find_map(|claim| claims.get(claim));
        let caller = Caller::named("token", name.map(Data::shown).unwrap_or_default());
        Ok(Caller { claims, ..caller })
    }

    async fn keys_for(
        &self,
        hub: &Integrations,
        settings: &OAuth,
        id: Option<&String>,
    ) -> Outcome<Arc<Keys>> {
        let held = self.keys.lock().clone();
        let mut fetch = match (held.find(id, hub.now_ms()).is_empty(), self.fetch.try_lock()) {
            (false, _) if hub.now_ms() - held.fetched_ms < FRESH_MS => return Ok(held),
            // One request waits for the issuer, and those whose key is known go on.
            (false, Err(_)) => return Ok(held),
            (_, Ok(fetch)) => fetch,
            (true, Err(_)) => self.fetch.lock().await,
        };
        if (hub.now_ms() - fetch.0).abs() >= BETWEEN_FETCHES_MS {
            let fetched = fetch_keys(hub, settings).await;
            let stored = fetched
                .map(|all| *self.keys.lock() = Arc::new(Keys { fetched_ms: hub.now_ms(), all }));
            *fetch = (hub.now_ms(), stored.err());
        }
        let held = self.keys.lock().clone();
        match &fetch.1 {
            Some(cause) if held.find(id, hub.now_ms()).is_empty() => Err(Failure::new(
                503,
                "the token cannot be checked, since its issuer's keys cannot be fetched",
            )
            .caused_by(cause)),
            _ => Ok(held),
        }
    }
}

async fn fetch_keys(
    hub: &Integrations,
    settings: &OAuth,
) -> Result<Vec<(Option<String>, DecodingKey)>, String> {
    let url = match &settings.jwks_url {
        Some(url) => url.clone(),
        None => {
            let url = format!(
                "{}/.well-known/openid-configuration",
                settings.issuer.trim_end_matches('/')
            );
            fetch(hub, &url).await?["jwks_uri"]
                .as_str()
                .ok_or("its OpenID configuration has no jwks_uri")?
                .into()
        }
    };
    let set = fetch(hub, &url).await?;
    // A set may also hold keys for encryption, and of kinds that are not known here.
    let keys = set["keys"].as_array().ok_or("its key set has no keys")?.iter().filter_map(|key| {
        let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = jwk.common.public_key_use != Some(PublicKeyUse::Encryption)
            && key.family() != AlgorithmFamily::Hmac;
        signs.then_some((jwk.common.key_id, key))
    });
    Ok(keys.collect())
}

async fn fetch(hub: &Integrations, url: &str) -> Result<Json, String> {
    let url: Url = url.parse().map_err(|_| format!("{} is not a URL", excerpt(url)))?;
    let sent = hub.outside(Method::Get, &url).await?.timeout(PATIENCE).send().await;
    let (mut response, mut body) =
        (sent.and_then(reqwest::Response::error_for_status).map_err(root_cause)?, Vec::new());
    while let Some(chunk) =
        response.chunk().await.map_err(root_cause)?.filter(|_| body.len() < limits::MESSAGE_BYTES)
    {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).map_err(|cause| format!("{} is not JSON: {cause}", url.path()))
}
