//! EMQX's side of who may connect: the answers to its two HTTP hooks, and its call for a kick.
//!
//! EMQX reads any status but 200 as no verdict, and may then allow. So every answer here is meant
//! for a 200, and whatever is not allowed is denied in words.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_model::{
    DeviceAddress, Json,
    topic::{self, Downlink, Uplink},
};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use url::Url;

#[derive(Clone)]
pub struct Settings {
    /// What the broker sends as its bearer token.
    pub hook_secret: String,
    /// The management API, with a key and its secret as user and password.
    pub api_url: Url,
}

/// The body of either hook.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Question {
    pub clientid: String,
    pub username: String,
    pub password: String,
    pub action: String,
    pub topic: String,
}

impl Question {
    /// A device's client id must be its user name, which is how it is kicked and how its events are known.
    pub fn device(&self) -> Option<DeviceAddress> {
        self.username.parse().ok().filter(|_| self.clientid == self.username)
    }

    pub fn is_within_rights_of(&self, device: &DeviceAddress) -> bool {
        match self.action.as_str() {
            "publish" => Uplink::parse(device, &self.topic).is_some(),
            "subscribe" => {
                Downlink::ALL.iter().any(|channel| channel.is_matched_by(device, &self.topic))
            }
            _ => false,
        }
    }
}

pub fn verdict(is_allowed: bool) -> Json {
    json!({"result": if is_allowed { "allow" } else { "deny" }})
}

pub fn admit_muster() -> Json {
    json!({"result": "allow", "is_superuser": true})
}

/// With its rights, so that EMQX 5.8 need not ask about each topic.
pub fn admit_device(device: &DeviceAddress) -> Json {
    let rule = |permission: &str, action: &str, topic: String| json!({"permission": permission, "action": action, "topic": topic});
    let mut acl = Uplink::ALL
        .map(|channel| rule("allow", "publish", format!("eq {}", channel.topic(device))))
        .to_vec();
    acl.push(rule("allow", "subscribe", topic::all_of(device)));
    // What matches no rule would go on to the next source. A # does not match a topic that starts with $.
    acl.extend(["#", "$SYS/#"].map(|topic| rule("deny", "all", topic.into())));
    json!({"result": "allow", "is_superuser": false, "acl": acl})
}

impl Settings {
    pub(super) async fn kick(&self, devices: impl Iterator<Item = &DeviceAddress>) -> Result<()> {
        let http = reqwest::Client::new();
        for device in devices {
            self.call(&http, Method::DELETE, device).await?;
        }
        Ok(())
    }

    /// Asks about a client that cannot exist, since a product key is never empty.
    pub async fn check_api(&self) -> Result<()> {
        self.call(&reqwest::Client::new(), Method::GET, &".muster").await
    }

    async fn call(
        &self,
        http: &reqwest::Client,
        method: Method,
        client_id: &(dyn std::fmt::Display + Sync),
    ) -> Result<()> {
        let url =
            format!("{}/api/v5/clients/{client_id}", self.api_url.as_str().trim_end_matches('/'));
        let response = http.request(method, url).timeout(Duration::from_secs(10)).send().await;
        let response = response.map_err(|cause| {
            anyhow!("EMQX's API does not answer: {}", anyhow::Error::new(cause).root_cause())
        })?;
        let status = response.status();
        // A 404 from anything else, such as a wrong path, has kicked nobody.
        let is_absent = status == StatusCode::NOT_FOUND
            && response.text().await.is_ok_and(|body| body.contains("CLIENTID_NOT_FOUND"));
        ensure!(status.is_success() || is_absent, "EMQX's API answers {status}");
        Ok(())
    }
}
