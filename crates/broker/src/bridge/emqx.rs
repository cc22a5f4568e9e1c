//! EMQX's side of who may connect: the answers to its two HTTP hooks, and its call for a kick.
//!
//! EMQX reads any status but 200 as no verdict, and may then allow. So every answer here is meant
//! for a 200, and whatever is not allowed is denied in words.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_model::{
    DeviceAddress, Json, limits,
    mapping::{LOGIN_PRODUCT, pattern::covers},
    topic::{self, Downlink, Uplink},
};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use url::Url;

const PAGE: usize = 1_000;

#[derive(Deserialize)]
struct Clients {
    data: Vec<Client>,
}

#[derive(Deserialize)]
struct Client {
    clientid: String,
}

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

    /// A connection with such a client id could displace one of Muster's own.
    pub fn has_musters_client_id(&self) -> bool {
        self.clientid.starts_with("muster-")
    }

    pub fn is_within(&self, mapped_topics: &[String]) -> bool {
        mapped_topics.iter().any(|allowed| covers(allowed, &self.topic))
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

fn rule(permission: &str, action: &str, topic: String) -> Json {
    json!({"permission": permission, "action": action, "topic": topic})
}

pub fn admit_device(device: &DeviceAddress) -> Json {
    let acl = Uplink::ALL
        .map(|channel| rule("allow", "publish", format!("eq {}", channel.topic(device))));
    admit(acl.into_iter().chain([rule("allow", "subscribe", topic::all_of(device))]))
}

pub fn admit_mapped(topics: &[String]) -> Json {
    admit(topics.iter().map(|filter| rule("allow", "all", filter.clone())))
}

/// With its rights, so that EMQX 5.8 need not ask about each topic.
fn admit(rights: impl Iterator<Item = Json>) -> Json {
    let mut acl = Vec::from_iter(rights);
    // What matches no rule would go on to the next source. A # does not match a topic that starts with $.
    acl.extend(["#", "$SYS/#"].map(|topic| rule("deny", "all", topic.into())));
    json!({"result": "allow", "is_superuser": false, "acl": acl})
}

impl Settings {
    pub(super) async fn kick(&self, devices: impl Iterator<Item = &DeviceAddress>) -> Result<()> {
        let http = reqwest::Client::new();
        for device in devices {
            self.call(&http, Method::DELETE, &device.to_string()).await?;
            if device.product_key().starts_with(LOGIN_PRODUCT) {
                self.kick_by_username(&http, device).await?;
            }
        }
        Ok(())
    }

    /// For a mapping's login, whose connections have client ids of their own.
    async fn kick_by_username(&self, http: &reqwest::Client, login: &DeviceAddress) -> Result<()> {
        let mut client_ids = Vec::new();
        for page in 1..=limits::CONNECTIONS_PER_MAPPING.div_ceil(PAGE) {
            let url = format!("{}?username={login}&limit={PAGE}&page={page}", self.clients_url());
            let response = send(http.get(url)).await?;
            ensure!(response.status().is_success(), "EMQX's API answers {}", response.status());
            let Clients { data } = serde_json::from_slice(&response.bytes().await?)?;
            let is_last = data.len() < PAGE;
            client_ids.extend(data.into_iter().map(|client| client.clientid));
            if is_last {
                break;
            }
        }
        for client_id in client_ids {
            self.call(http, Method::DELETE, &client_id).await?;
        }
        Ok(())
    }

    fn clients_url(&self) -> String {
        format!("{}/api/v5/clients", self.api_url.as_str().trim_end_matches('/'))
    }

    /// Asks about a client that cannot exist, since a product key is never empty.
    pub async fn check_api(&self) -> Result<()> {
        self.call(&reqwest::Client::new(), Method::GET, ".muster").await
    }

    async fn call(&self, http: &reqwest::Client, method: Method, client_id: &str) -> Result<()> {
        let mut url = Url::parse(&self.clients_url())?;
        url.path_segments_mut()
            .map_err(|()| anyhow!("EMQX's API has no usable URL"))?
            .push(client_id);
        let response = send(http.request(method, url)).await?;
        let status = response.status();
        // A 404 from anything else, such as a wrong path, has kicked nobody.
        let is_absent = status == StatusCode::NOT_FOUND
            && response.text().await.is_ok_and(|body| body.contains("CLIENTID_NOT_FOUND"));
        ensure!(status.is_success() || is_absent, "EMQX's API answers {status}");
        Ok(())
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
    let response = request.timeout(Duration::from_secs(10)).send().await;
    response.map_err(|cause| {
        anyhow!("EMQX's API does not answer: {}", anyhow::Error::new(cause).root_cause())
    })
}
