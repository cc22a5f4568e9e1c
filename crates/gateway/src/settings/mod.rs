//! The one TOML file.

mod firmware;
pub mod modbus;

use std::{
    collections::HashSet,
    fmt, fs,
    net::SocketAddr,
    num::{NonZeroU32, NonZeroU64},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use muster_model::{DeviceAddress, limits};
use rumqttc::v5::MqttOptions;
use serde::Deserialize;

use crate::mqtt;

const SMALLEST_QUOTA_MIB: u32 = 4;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The queue's folder. A relative path starts at this file.
    pub data: PathBuf,
    pub server: Server,
    #[serde(default)]
    pub queue: Queue,
    #[serde(default)]
    pub replay: Replay,
    #[serde(default)]
    pub firmware: firmware::Firmware,
    #[serde(default, rename = "source")]
    pub sources: Vec<Source>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Server {
    pub url: String,
    pub username: DeviceAddress,
    pub password: String,
    pub ca: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Queue {
    pub quota_mib: u32,
    pub max_records: Option<NonZeroU64>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Replay {
    pub records_per_second: Option<NonZeroU32>,
    pub batch_records: usize,
    pub live: Live,
    /// With `share`: the live readings' part, in percent.
    pub live_weight: u32,
    pub urgent_events: Vec<String>,
    reply_timeout_seconds: NonZeroU32,
    longest_backoff_seconds: NonZeroU32,
    status_seconds: NonZeroU32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Live {
    Behind,
    First,
    Share,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overflow {
    Refuse,
    Slow,
    #[default]
    DropOldest,
    DropNewest,
    Aggregate,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Source {
    /// Its type, unless given.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub overflow: Overflow,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "type", deny_unknown_fields, rename_all = "kebab-case")]
pub enum Kind {
    Http { listen: SocketAddr, token: Option<String> },
    Mqtt { url: String, ca: Option<PathBuf> },
    Stdin { device: Option<DeviceAddress> },
    Modbus(modbus::Unit),
}

impl Default for Queue {
    fn default() -> Self {
        Self { quota_mib: 320, max_records: None }
    }
}

impl Default for Replay {
    fn default() -> Self {
        let seconds = |count: u32| NonZeroU32::MIN.saturating_add(count - 1);
        Self {
            records_per_second: None,
            batch_records: 500,
            live: Live::First,
            live_weight: 50,
            urgent_events: Vec::new(),
            reply_timeout_seconds: seconds(30),
            longest_backoff_seconds: seconds(60),
            status_seconds: seconds(10),
        }
    }
}

impl Replay {
    pub fn reply_timeout(&self) -> Duration {
        Duration::from_secs(self.reply_timeout_seconds.get().into())
    }

    pub fn longest_backoff(&self) -> Duration {
        Duration::from_secs(self.longest_backoff_seconds.get().into())
    }

    pub fn status_every(&self) -> Duration {
        Duration::from_secs(self.status_seconds.get().into())
    }
}

impl Server {
    pub fn options(&self) -> Result<MqttOptions> {
        let username = self.username.to_string();
        let mut options = mqtt::options(&self.url, self.ca.as_deref(), &username)?;
        options.set_credentials(username, &self.password);
        Ok(options)
    }
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let text = fs::read_to_string(path)?;
            // Only the message and the line, because the line itself may hold the password.
            let mut settings: Self = toml::from_str(&text).map_err(|error| {
                let line = error
                    .span()
                    .and_then(|span| text.get(..span.start))
                    .map_or(1, |before| before.matches('\n').count() + 1);
                anyhow::anyhow!("line {line}: {}", error.message())
            })?;
            settings.data = std::path::absolute(path.with_file_name("").join(&settings.data))?;
            settings.check().map(|()| settings)
        };
        read().with_context(|| path.display().to_string())
    }

    fn check(&mut self) -> Result<()> {
        self.server.options().context("[server]")?;
        self.firmware.check().context("[firmware]")?;
        ensure!(
            self.queue.quota_mib >= SMALLEST_QUOTA_MIB,
            "quota-mib must be at least {SMALLEST_QUOTA_MIB}"
        );
        ensure!(
            (1..=limits::RECORDS_PER_MESSAGE).contains(&self.replay.batch_records),
            "batch-records must be from 1 to {}",
            limits::RECORDS_PER_MESSAGE
        );
        ensure!((1..=99).contains(&self.replay.live_weight), "live-weight must be from 1 to 99");
        ensure!(!self.sources.is_empty(), "there is no [[source]]");
        ensure!(
            self.sources.iter().filter(|source| matches!(source.kind, Kind::Stdin { .. })).count()
                <= 1,
            "only one source can read standard input"
        );
        let mut names = HashSet::new();
        for source in &mut self.sources {
            if source.name.is_empty() {
                source.name = match &source.kind {
                    Kind::Http { .. } => "http".into(),
                    Kind::Mqtt { .. } => "mqtt".into(),
                    Kind::Stdin { .. } => "stdin".into(),
                    Kind::Modbus(unit) => unit.device.to_string(),
                };
            }
            ensure!(
                names.insert(source.name.clone()),
                "two sources are called {:?}: give each a name",
                source.name
            );
            source.check().with_context(|| format!("source {:?}", source.name))?;
        }
        Ok(())
    }
}

impl Source {
    fn check(&self) -> Result<()> {
        let can_be_told = matches!(self.kind, Kind::Http { .. } | Kind::Stdin { .. });
        ensure!(
            can_be_told || self.overflow != Overflow::Refuse,
            "it cannot be told of a refusal: use another overflow, such as \"slow\""
        );
        match &self.kind {
            Kind::Mqtt { url, ca } => mqtt::options(url, ca.as_deref(), "check").map(drop),
            Kind::Modbus(unit) => unit.check(),
            Kind::Http { .. } | Kind::Stdin { .. } => Ok(()),
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "The settings are sound.\nQueue    {}, up to {} MiB",
            self.data.display(),
            self.queue.quota_mib
        )?;
        let (host, port) = self.server.options().map_err(|_| fmt::Error)?.broker_address();
        writeln!(out, "Server   {host}:{port}, as {}", self.server.username)?;
        let (firmware, links) =
            (&self.firmware, self.firmware.origin().map(|origin| format!(" and at {origin}")));
        writeln!(
            out,
            "Firmware up to {} MiB, {}, served over MQTT{}",
            firmware.budget_mib,
            if firmware.public_keys.is_empty() { "signed or not" } else { "only if signed" },
            links.unwrap_or_default()
        )?;
        for Source { name, overflow, .. } in &self.sources {
            let consequence = match overflow {
                Overflow::Refuse => "is refused",
                Overflow::Slow => "waits",
                Overflow::DropOldest => "loses its oldest records",
                Overflow::DropNewest => "loses its newest records",
                Overflow::Aggregate => "has its oldest records summarised",
            };
            writeln!(out, "Source   {name}, which {consequence} when the queue is full")?;
        }
        Ok(())
    }
}
