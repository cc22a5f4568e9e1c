//! Makes the database, which each major version does in its own way. The retention of a database
//! that someone else made is never changed.

use influxdb2::{
    RequestError,
    api::{buckets::ListBucketsRequest, organization::ListOrganizationRequest},
    models::{
        PostBucketRequest,
        retention_rule::{RetentionRule, Type},
    },
};
use reqwest::{Method, StatusCode};
use serde_json::json;

use super::client::{Client, PATIENCE, Written, failure, succeed, unreachable};
use crate::{Error, Result};

/// The name of the policy on 1.x, and the description of the bucket on 2.x, that Muster made.
const MARK: &str = "muster";
const DAY_SECONDS: u32 = 86_400;

impl Client {
    /// Returns the server's version.
    pub async fn set_up(&self) -> Result<String> {
        let version = self.ping().await?.version;
        let outcome = match version.split('.').next() {
            Some("2") => {
                tokio::time::timeout(PATIENCE, self.set_up_bucket()).await.map_err(unreachable)?
            }
            Some("3") => self.set_up_on_3().await,
            _ => self.set_up_policy().await,
        };
        let Err(error) = outcome else { return Ok(version) };
        // Someone who may only write and read has no need to set anything up.
        if self.check_access().await.is_err() {
            return Err(error);
        }
        tracing::warn!(reason = %error, "InfluxDB's database is used as it is, and its retention was not checked");
        Ok(version)
    }

    /// Reads and writes nothing, in a way that needs the right to do both.
    pub async fn check_access(&self) -> Result<()> {
        self.query(Method::GET, "SHOW MEASUREMENTS LIMIT 1").await?;
        self.write(std::iter::empty()).await.map(|_: Written| ())
    }

    /// What InfluxDB itself chooses for a new database.
    fn shard_days(&self) -> u32 {
        if self.retention_days() > 180 { 7 } else { 1 }
    }

    async fn set_up_policy(&self) -> Result<()> {
        let (database, days) = (self.database(), self.retention_days());
        let policies = match self
            .try_query(Method::GET, &format!("SHOW RETENTION POLICIES ON \"{database}\""))
            .await?
        {
            Ok(policies) => policies.values,
            Err(_) => {
                let create =
                    format!("CREATE DATABASE \"{database}\" WITH DURATION {days}d NAME \"{MARK}\"");
                return self.query(Method::POST, &create).await.map(drop);
            }
        };
        let wanted = format!("{}h0m0s", u64::from(days) * 24);
        if policies.iter().any(|policy| matches!(&policy[..], [name, duration, ..] if name == MARK && *duration != wanted)) {
            let shard_days = self.shard_days();
            let alter = format!("ALTER RETENTION POLICY \"{MARK}\" ON \"{database}\" DURATION {days}d SHARD DURATION {shard_days}d");
            self.query(Method::POST, &alter).await?;
        }
        Ok(())
    }

    async fn set_up_bucket(&self) -> Result<()> {
        let org = self.settings.organisation.clone();
        let api = influxdb2::ClientBuilder::new(
            self.base(),
            org.clone().unwrap_or_default(),
            self.secret().unwrap_or_default(),
        );
        let api = api.build().map_err(unreachable)?;
        // Zero means for ever, which is the nearest to more than 68 years.
        let seconds =
            i32::try_from(u64::from(self.retention_days()) * u64::from(DAY_SECONDS)).unwrap_or(0);
        let rules = vec![RetentionRule::new(Type::Expire, seconds)];
        let named = ListBucketsRequest {
            name: Some(self.database().into()),
            org: org.clone(),
            ..Default::default()
        };
        let bucket = match api.list_buckets(Some(named)).await {
            Err(RequestError::Http { status, .. }) if status.as_u16() == 404 => None,
            found => found.map_err(from_2)?.buckets.pop(),
        };
        if let Some(bucket) = bucket {
            let has_rule =
                bucket.retention_rules.first().map_or(0, |rule| rule.every_seconds) == seconds;
            if let (Some(id), Some(MARK), false) =
                (bucket.id, bucket.description.as_deref(), has_rule)
            {
                let change = json!({"retentionRules": [{"type": "expire", "everySeconds": seconds, "shardGroupDurationSeconds": self.shard_days() * DAY_SECONDS}]});
                succeed(
                    self.own_api(Method::PATCH, &format!("api/v2/buckets/{id}"), "Token")
                        .json(&change),
                )
                .await?;
            }
            return Ok(());
        }
        let organisations = api
            .list_organizations(ListOrganizationRequest { org, ..Default::default() })
            .await
            .map_err(from_2)?
            .orgs;
        let [influxdb2::models::Organization { id: Some(id), .. }] = &organisations[..] else {
            return Err(Error::service(format!(
                "the InfluxDB token sees {} organisations: name one with --influx-org",
                organisations.len()
            )));
        };
        let bucket = PostBucketRequest {
            description: Some(MARK.into()),
            retention_rules: rules,
            ..PostBucketRequest::new(id.clone(), self.database().into())
        };
        api.create_bucket(Some(bucket)).await.map_err(from_2)
    }

    /// 3 Core fixes a database's retention when it is made.
    async fn set_up_on_3(&self) -> Result<()> {
        let database = json!({"db": self.database(), "retention_period": format!("{}d", self.retention_days())});
        let response = self
            .own_api(Method::POST, "api/v3/configure/database", "Bearer")
            .json(&database)
            .send()
            .await
            .map_err(unreachable)?;
        match response.status() {
            status if status.is_success() || status == StatusCode::CONFLICT => Ok(()),
            _ => Err(failure(response).await),
        }
    }

    /// A version's own routes take a token, and no user name.
    fn own_api(&self, method: Method, path: &str, scheme: &str) -> reqwest::RequestBuilder {
        let authorization =
            self.secret().and_then(|secret| format!("{scheme} {secret}").parse().ok());
        self.request(method, path).headers(
            authorization
                .into_iter()
                .map(|value| (reqwest::header::AUTHORIZATION, value))
                .collect(),
        )
    }
}

fn from_2(error: RequestError) -> Error {
    match error {
        RequestError::Http { status, text } => {
            Error::service(format!("InfluxDB answers {status}: {}", text.trim()))
        }
        other => unreachable(other),
    }
}
