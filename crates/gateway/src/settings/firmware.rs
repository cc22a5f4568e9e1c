use std::net::SocketAddr;

use anyhow::{Result, ensure};
use muster_model::firmware::signing::PublicKey;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Firmware {
    /// For images, besides the queue's quota.
    pub budget_mib: u32,
    /// With any, an image must be signed by one of them.
    pub public_keys: Vec<PublicKey>,
    /// Without it, children download over MQTT.
    pub listen: Option<SocketAddr>,
    /// How children reach `listen`.
    url: Option<String>,
}

impl Default for Firmware {
    fn default() -> Self {
        Self { budget_mib: 256, public_keys: Vec::new(), listen: None, url: None }
    }
}

impl Firmware {
    pub fn budget_bytes(&self) -> u64 {
        u64::from(self.budget_mib) << 20
    }

    /// What children's links start with.
    pub fn origin(&self) -> Option<String> {
        let own = self.listen.map(|listen| format!("http://{listen}"));
        self.url.as_ref().map(|url| url.trim_end_matches('/').into()).or(own)
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some(url) = &self.url else {
            ensure!(
                self.listen.is_none_or(|listen| !listen.ip().is_unspecified()),
                "it listens on every address, so url must say which one children use"
            );
            return Ok(());
        };
        ensure!(self.listen.is_some(), "url needs listen");
        ensure!(
            Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())),
            "url must be like http://HOST:PORT"
        );
        Ok(())
    }
}
