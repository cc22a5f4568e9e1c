use muster_model::{Json, Problem, check_label, excerpt, limits, people::Role};
use muster_platform::{Actor, named_zone};
use muster_store::{
    Tx,
    consumers::{self, endpoints},
    groups,
};
use serde_json::json;
use url::Url;

use crate::{
    Integrations, Result,
    auth::Authority,
    definition::{
        Action, Consumer, Endpoint, Upstream, all_steps, check_name, check_range, check_room,
    },
    flow::upstream::header_of,
};

fn check_consumer_name(name: &str) -> Result<()> {
    check_name("a consumer", name, "-")?;
    if name.len() > limits::CONSUMER_NAME_CHARS || name != name.to_lowercase() {
        let most = limits::CONSUMER_NAME_CHARS;
        return Err(Problem::invalid(format!(
            "a consumer's name is in its URLs: use lower case, and at most {most} characters"
        )));
    }
    Ok(())
}

fn origin(upstream: &Upstream) -> Option<url::Origin> {
    upstream.url.parse().ok().as_ref().map(Url::origin)
}

/// A secret must not follow its upstream to another host.
fn keep_secrets(consumer: &mut Consumer, before: &Consumer) {
    for upstream in &mut consumer.upstreams {
        let old = before.upstream(&upstream.name).filter(|old| origin(old) == origin(upstream));
        let secret = upstream.secret.take().or_else(|| old?.secret.clone());
        (upstream.secret, upstream.has_secret) =
            (secret.filter(|secret| !secret.trim().is_empty()), false);
    }
}

fn audited(consumer: &Consumer) -> Json {
    let upstreams = Vec::from_iter(consumer.upstreams.iter().map(|upstream| &upstream.name));
    json!({"authentication": consumer.authentication.mode, "scope": consumer.scope, "disabled": consumer.disabled, "upstreams": upstreams})
}

impl Integrations {
    pub async fn create_consumer(&self, actor: &Actor, consumer: Consumer) -> Result<Consumer> {
        actor.require(Role::Admin)?;
        let mut tx = self.db().begin().await?;
        let (_, consumer) = self.insert_consumer(&mut tx, actor, consumer).await?;
        self.commit(tx, actor, "consumer.create", &consumer.name, audited(&consumer)).await?;
        Ok(consumer.without_secrets())
    }

    pub(super) async fn insert_consumer(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        mut consumer: Consumer,
    ) -> Result<(i64, Consumer)> {
        check_consumer_name(&consumer.name)?;
        keep_secrets(&mut consumer, &Consumer::default());
        self.check_consumer(tx, actor, &consumer, &Consumer::default()).await?;
        let id = consumers::insert(tx, actor.tenant(), &consumer.name, &consumer).await?;
        let id =
            id.ok_or_else(|| Problem::conflict(format!("the name {} is taken", consumer.name)))?;
        check_room(
            "consumers",
            consumers::count(tx, actor.tenant()).await? as usize,
            limits::CONSUMERS,
        )?;
        Ok((id, consumer))
    }

    pub async fn consumers(&self, actor: &Actor) -> Result<Vec<Consumer>> {
        actor.require(Role::Admin)?;
        let rows = consumers::list::<Consumer>(self.db(), actor.tenant()).await?;
        Ok(rows.into_iter().map(|row| row.definition.without_secrets()).collect())
    }

    pub async fn consumer(&self, actor: &Actor, name: &str) -> Result<Consumer> {
        Ok(self.find(actor, name).await?.definition.clone().without_secrets())
    }

    /// `change` sees the consumer without its secrets, as it is under the write lock.
    pub async fn change_consumer(
        &self,
        actor: &Actor,
        name: &str,
        change: impl FnOnce(Consumer) -> Result<Consumer>,
    ) -> Result<Consumer> {
        let (mut tx, row) = self.begin(actor, name).await?;
        let mut consumer = change(row.definition.clone().without_secrets())?;
        if !["", name].contains(&&*consumer.name) {
            return Err(Problem::invalid(
                "a consumer's name cannot change: export it, and import it under the new name",
            ));
        }
        consumer.name = name.into();
        keep_secrets(&mut consumer, &row.definition);
        self.check_consumer(&mut tx, actor, &consumer, &row.definition).await?;
        for (_, endpoint) in endpoints::list::<Endpoint>(&mut tx, row.id, None)
            .await?
            .iter()
            .flat_map(|row| &row.published)
        {
            let called = all_steps(&endpoint.steps).filter_map(|step| {
                if let Action::Call(call) = &step.action { Some(&call.upstream) } else { None }
            });
            if let Some(gone) = called.into_iter().find(|name| consumer.upstream(name).is_none()) {
                return Err(Problem::conflict(format!(
                    "the published endpoint {} calls the upstream {gone}",
                    endpoint.name
                )));
            }
        }
        consumers::update(&mut tx, row.id, &consumer).await?;
        self.commit(tx, actor, "consumer.change", name, audited(&consumer)).await?;
        Ok(consumer.without_secrets())
    }

    /// Its endpoints, keys, exports and logs go with it. Files and tables that it wrote stay.
    pub async fn delete_consumer(&self, actor: &Actor, name: &str) -> Result<()> {
        let (mut tx, row) = self.begin(actor, name).await?;
        consumers::delete(&mut tx, row.id).await?;
        self.commit(tx, actor, "consumer.delete", name, Json::Null).await?;
        self.cache.forget_gate(row.id);
        Ok(())
    }

    async fn check_consumer(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        consumer: &Consumer,
        before: &Consumer,
    ) -> Result<()> {
        check_label("the description", &consumer.description)?;
        consumer.time_zone.as_deref().map(named_zone).transpose()?;
        check_range("requestsPerMinute", consumer.limits.requests_per_minute, 1..=100_000_000)?;
        check_range("concurrency", consumer.limits.concurrency, 1..=limits::CONSUMER_CONCURRENCY)?;
        check_range(
            "timeoutSeconds",
            consumer.limits.timeout_seconds,
            1..=limits::CONSUMER_SECONDS,
        )?;
        check_range("bodyKib", consumer.limits.body_kib, 1..=(limits::BODY_BYTES >> 10) as u32)?;
        if let Some(ids) =
            consumer.scope.groups.as_ref().filter(|_| consumer.scope.groups != before.scope.groups)
        {
            check_range(
                "the count of groups",
                ids.len() as u32,
                1..=limits::GROUPS_PER_PERSON as u32,
            )?;
            for id in ids {
                groups::name(&mut *tx, actor.tenant(), *id)
                    .await?
                    .ok_or_else(|| Problem::not_found("group", id))?;
            }
        }
        consumer.authentication.certificate.as_ref().map(Authority::new).transpose()?;
        if let Some(oauth) = &consumer.authentication.oauth {
            let (what, url) = oauth
                .jwks_url
                .as_ref()
                .map_or(("the issuer", &oauth.issuer), |url| ("the key set", url));
            self.check_url(what, url)?;
            if oauth.issuer.is_empty() || oauth.audience.is_empty() {
                return Err(Problem::invalid(
                    "OAuth needs an issuer and an audience, so that a token for another service is refused",
                ));
            }
        }
        check_room("upstreams", consumer.upstreams.len(), limits::PARTS_PER_CONSUMER)?;
        for (place, upstream) in consumer.upstreams.iter().enumerate() {
            check_name("an upstream", &upstream.name, "_-")?;
            if consumer.upstreams[..place].iter().any(|other| other.name == upstream.name) {
                return Err(Problem::conflict(format!(
                    "two upstreams are named {}",
                    upstream.name
                )));
            }
            self.check_upstream(upstream, before.upstream(&upstream.name))?;
        }
        Ok(())
    }

    fn check_upstream(&self, upstream: &Upstream, before: Option<&Upstream>) -> Result<()> {
        // One that the guard has come to refuse fails when it is called, and does not block other edits.
        if before.is_none_or(|before| before.url != upstream.url) {
            self.check_url(&format!("the upstream {}", upstream.name), &upstream.url)?;
        }
        check_range(
            "an upstream's timeoutSeconds",
            upstream.timeout_seconds,
            1..=limits::CONSUMER_SECONDS,
        )?;
        check_range("an upstream's retries", upstream.retries, 0..=limits::UPSTREAM_RETRIES)?;
        let is_header = |secret: &String| {
            secret.len() <= limits::SETTING_BYTES
                && secret.split_once(':').and_then(|(name, value)| header_of(name, value)).is_some()
        };
        if !upstream.secret.as_ref().is_none_or(is_header) {
            return Err(Problem::invalid(
                "an upstream's secret is a header, such as Authorization: Bearer KEY",
            ));
        }
        Ok(())
    }

    fn check_url(&self, what: &str, text: &str) -> Result<()> {
        let url = text.parse::<Url>().ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && text.len() <= limits::SETTING_BYTES
        });
        let url = url.ok_or_else(|| {
            Problem::invalid(format!(
                "{what} needs a URL that starts with https:// or http://, and has {}",
                excerpt(text)
            ))
        })?;
        if url.password().is_some() || !url.username().is_empty() {
            return Err(Problem::invalid(format!(
                "the URL of {what} is shown and exported: put its login in the secret header"
            )));
        }
        self.platform.guard().check(&url).map_err(|blocked| Problem::invalid(blocked.to_string()))
    }
}
