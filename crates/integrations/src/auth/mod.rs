//! Who is calling.

mod certificate;
mod oauth;

use axum::http::{HeaderMap, header};
pub(crate) use certificate::Authority;
use headers::{
    Authorization, HeaderMapExt,
    authorization::{Basic, Bearer},
};
use muster_platform::secrets;
pub(crate) use oauth::Issuer;

use crate::{
    Integrations, Visitor,
    data::{self, Val},
    definition::AuthenticationMode,
    failure::{Failure, Outcome},
    live::Live,
};

pub(crate) const KEY_PREFIX: &str = "mx_";

#[derive(Default)]
pub(crate) struct Caller {
    /// How it was recognised, and as whom.
    pub known: Option<(&'static str, String)>,
    pub claims: Val,
    pub token: Option<String>,
}

impl Caller {
    pub fn named(by: &'static str, name: impl Into<String>) -> Self {
        Self { known: Some((by, name.into())), ..Self::default() }
    }

    /// `$caller`.
    pub fn as_value(&self) -> Val {
        let Some((by, name)) = &self.known else { return Val::Null };
        data::record([
            ("by", data::text(*by)),
            ("name", data::text(name)),
            ("claims", self.claims.clone()),
        ])
    }
}

fn unknown(message: impl Into<String>) -> Failure {
    Failure::new(401, message).with_header(header::WWW_AUTHENTICATE, "Bearer")
}

fn by_key(consumer: &Live, key: &[u8]) -> Outcome<Caller> {
    let hash = secrets::digest(key);
    let row = consumer.keys.iter().find(|row| row.hash == hash);
    Ok(Caller::named(
        "key",
        &row.ok_or_else(|| unknown("the API key is wrong or has been revoked"))?.name,
    ))
}

impl Integrations {
    pub(crate) async fn identify(
        &self,
        consumer: &Live,
        headers: &HeaderMap,
        visitor: &Visitor,
    ) -> Outcome<Caller> {
        let settings = &consumer.definition.authentication;
        let bearer =
            headers.typed_get::<Authorization<Bearer>>().map(|bearer| bearer.token().to_owned());
        // A key of Muster's is no token, and must never reach an upstream.
        let is_key = |token: &String| token.starts_with(KEY_PREFIX) || token.starts_with("mk_");
        let (bearer_key, token) =
            (bearer.clone().filter(is_key), bearer.filter(|token| !is_key(token)));
        let password =
            || headers.typed_get::<Authorization<Basic>>().map(|login| login.password().to_owned());
        let key = headers
            .get("x-api-key")
            .map(|key| key.as_bytes().to_vec())
            .or_else(|| Some(bearer_key.or_else(password)?.into()));
        let certified = consumer.authority.as_ref().filter(|_| !visitor.certificates.is_empty());
        let caller = match (settings.oauth.as_ref().zip(token.as_ref()), key, certified) {
            _ if settings.mode == AuthenticationMode::None => Caller::default(),
            (Some((oauth, token)), ..) => {
                Box::pin(consumer.issuer.verify(self, oauth, token)).await?
            }
            (_, Some(key), _) => by_key(consumer, &key)?,
            (.., Some(authority)) => authority.verify(&visitor.certificates, self.now_ms())?,
            _ if settings.mode == AuthenticationMode::Optional
                && !headers.contains_key(header::AUTHORIZATION) =>
            {
                Caller::default()
            }
            _ => {
                let port = self.settings.certificate_port.filter(|_| consumer.authority.is_some());
                let ways = [
                    Some("an API key as X-API-Key".into()),
                    settings.oauth.as_ref().map(|_| "a bearer token".into()),
                    port.map(|port| format!("a client certificate on port {port}")),
                ];
                return Err(unknown(format!(
                    "send {}",
                    Vec::from_iter(ways.into_iter().flatten()).join(", or ")
                )));
            }
        };
        Ok(Caller { token, ..caller })
    }
}
