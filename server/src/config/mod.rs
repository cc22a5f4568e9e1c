//! Settings. A flag wins over its variable, and that over the file.

mod place;
mod services;

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use axum::http::Uri;
use clap::{Args, ValueEnum, builder::BoolishValueParser};
use muster_broker::{Certificate, Transport};
use muster_platform::Settings;
pub(crate) use place::Place;
use serde::{Deserialize, Serialize};
pub(crate) use services::{endpoint_of, given};

#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// The folder for all data that no outside service holds [default: data]
    #[arg(long, env = "MUSTER_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Where the web app and the API listen [default: 127.0.0.1:8080]
    #[arg(long, env = "MUSTER_HTTP", value_name = "ADDR")]
    pub http: Option<String>,
    /// Where devices connect [default: 127.0.0.1:1883]
    #[arg(long, env = "MUSTER_MQTT", value_name = "ADDR")]
    pub mqtt: Option<String>,
    /// Also accept MQTT over TLS here
    #[arg(long, env = "MUSTER_MQTT_TLS", value_name = "ADDR")]
    pub mqtt_tls: Option<String>,
    /// Also accept MQTT over WebSocket here
    #[arg(long, env = "MUSTER_MQTT_WS", value_name = "ADDR")]
    pub mqtt_ws: Option<String>,
    /// Also accept MQTT over secure WebSocket here
    #[arg(long, env = "MUSTER_MQTT_WSS", value_name = "ADDR")]
    pub mqtt_wss: Option<String>,
    /// Serve HTTPS in place of HTTP
    #[arg(long, env = "MUSTER_HTTPS", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    pub https: Option<bool>,
    /// Also serve consumers' endpoints here, over TLS, and ask for client certificates
    #[arg(long, env = "MUSTER_CONSUMERS_TLS", value_name = "ADDR")]
    pub consumers_tls: Option<String>,
    /// The certificate chain for HTTPS and MQTT, as PEM
    #[arg(long, env = "MUSTER_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "MUSTER_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The address that browsers use, and that devices' download links start with
    #[arg(long, env = "MUSTER_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<String>,
    /// The address that devices use, when Muster cannot know it
    #[arg(long, env = "MUSTER_PUBLIC_MQTT", value_name = "ADDR")]
    pub public_mqtt: Option<String>,
    /// The port that the devices of mappings use, if an external broker has another for them
    #[arg(long, env = "MUSTER_PUBLIC_MAPPINGS_PORT", value_name = "PORT")]
    pub public_mappings_port: Option<u16>,
    /// Keep the registry, users and journal in PostgreSQL: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "MUSTER_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Keep shadows in Redis too: redis://:PASSWORD@HOST
    #[arg(long, env = "MUSTER_REDIS_URL", hide_env_values = true, value_name = "URL")]
    pub redis_url: Option<String>,
    /// Keep history in InfluxDB: http://HOST:8086, with USER:PASSWORD@ for 1.x
    #[arg(long, env = "MUSTER_INFLUX_URL", hide_env_values = true, value_name = "URL")]
    pub influx_url: Option<String>,
    /// The token for InfluxDB 2.x or 3
    #[arg(long, env = "MUSTER_INFLUX_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub influx_token: Option<String>,
    /// The database or bucket, which is made if need be [default: muster]
    #[arg(long, env = "MUSTER_INFLUX_DATABASE", value_name = "NAME")]
    pub influx_database: Option<String>,
    /// The organisation on InfluxDB 2.x, if the token sees several
    #[arg(long, env = "MUSTER_INFLUX_ORG", value_name = "NAME")]
    pub influx_org: Option<String>,
    /// Use this broker in place of the embedded one: mqtt://USER:PASSWORD@HOST:PORT, or mqtts://
    #[arg(long, env = "MUSTER_BROKER_URL", hide_env_values = true, value_name = "URL")]
    pub broker_url: Option<String>,
    /// A certificate authority to trust for it, as PEM
    #[arg(long, env = "MUSTER_BROKER_CA", value_name = "FILE")]
    pub broker_ca: Option<PathBuf>,
    /// Who decides which devices may connect to it [default: owner]
    #[arg(long, env = "MUSTER_BROKER_ACCOUNTS", ignore_case = true)]
    pub broker_accounts: Option<BrokerAccounts>,
    /// Use a shared subscription [default: where the broker has them, and on Mosquitto only with followers]
    #[arg(long, env = "MUSTER_BROKER_SHARED", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    pub broker_shared: Option<bool>,
    /// The bearer token with which EMQX calls Muster's hooks
    #[arg(long, env = "MUSTER_EMQX_SECRET", hide_env_values = true, value_name = "SECRET")]
    pub emqx_secret: Option<String>,
    /// EMQX's management API: http://KEY:SECRET@HOST:18083
    #[arg(long, env = "MUSTER_EMQX_API_URL", hide_env_values = true, value_name = "URL")]
    pub emqx_api_url: Option<String>,
    /// Kafka, for simulations and --kafka-output: kafka://HOST:9092, or kafkas://USER:PASSWORD@HOST:9093?sasl=scram-sha-512
    #[arg(long, env = "MUSTER_KAFKA_URL", hide_env_values = true, value_name = "URL")]
    pub kafka_url: Option<String>,
    /// The certificate authority to trust for it, as PEM
    #[arg(long, env = "MUSTER_KAFKA_CA", value_name = "FILE")]
    pub kafka_ca: Option<PathBuf>,
    /// Send every stored record to this topic
    #[arg(long, env = "MUSTER_KAFKA_OUTPUT", value_name = "TOPIC")]
    pub kafka_output: Option<String>,
    /// Keep firmware images in an S3-compatible store: https://KEY:SECRET@HOST/BUCKET?region=REGION
    #[arg(long, env = "MUSTER_S3_URL", hide_env_values = true, value_name = "URL")]
    pub s3_url: Option<String>,
    /// Where simulations may read twins' profiles: postgres://USER:PASSWORD@HOST/DATABASE, or a SQLite file
    #[arg(long, env = "MUSTER_PROFILE_DATABASE", hide_env_values = true, value_name = "URL")]
    pub profile_database: Option<String>,
    /// The folder in which scheduled exports may write files
    #[arg(long, env = "MUSTER_EXPORT_FOLDER", value_name = "DIR")]
    pub export_folder: Option<PathBuf>,
    /// The database in which they may write tables: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "MUSTER_EXPORT_DATABASE", hide_env_values = true, value_name = "URL")]
    pub export_database: Option<String>,
    /// The `muster` binary, in which jq programs run, for a program that embeds the server
    #[arg(skip)]
    #[serde(skip)]
    pub jq_worker: Option<PathBuf>,
    /// Send mail through this relay: smtps://USER:PASSWORD@HOST, or smtp://HOST:587?tls=required
    #[arg(long, env = "MUSTER_SMTP_URL", hide_env_values = true, value_name = "URL")]
    pub smtp_url: Option<String>,
    /// The address that mail comes from
    #[arg(long, env = "MUSTER_MAIL_FROM", value_name = "ADDRESS")]
    pub mail_from: Option<String>,
    /// Loopback, private or link-local addresses that channels, upstreams and simulations may reach, such as 10.1.0.0/16,127.0.0.1
    #[arg(long, env = "MUSTER_ALLOW_NETWORKS", value_name = "LIST")]
    pub allow_networks: Option<String>,
    /// The host by which further servers on the stack reach this one [default: that of --http, or as PostgreSQL sees it]
    #[arg(long, env = "MUSTER_PEER_HOST", value_name = "HOST")]
    pub peer_host: Option<String>,
    /// Take backups into this folder, which must exist
    #[arg(long, env = "MUSTER_BACKUP_FOLDER", value_name = "DIR")]
    pub backup_folder: Option<PathBuf>,
    /// The time between two of them [default: 24]
    #[arg(long, env = "MUSTER_BACKUP_EVERY_HOURS", value_name = "HOURS")]
    pub backup_every_hours: Option<NonZeroU32>,
    /// How many of them are kept [default: 7]
    #[arg(long, env = "MUSTER_BACKUP_KEEP", value_name = "COUNT")]
    pub backup_keep: Option<NonZeroU32>,
    /// How long history, events and commands are kept, unless a product says otherwise [default: 30]
    #[arg(long, env = "MUSTER_RETENTION_DAYS", value_name = "DAYS")]
    pub retention_days: Option<NonZeroU32>,
    /// The size of the journal at which ingest stops acknowledging [default: 1024]
    #[arg(long, env = "MUSTER_JOURNAL_QUOTA_MIB", value_name = "MIB")]
    pub journal_quota_mib: Option<NonZeroU32>,
    /// How much refused input is kept [default: 64]
    #[arg(long, env = "MUSTER_REJECTION_QUOTA_MIB", value_name = "MIB")]
    pub rejection_quota_mib: Option<NonZeroU32>,
    /// How much one tenant's firmware images may take [default: 10240]
    #[arg(long, env = "MUSTER_FIRMWARE_QUOTA_MIB", value_name = "MIB")]
    pub firmware_quota_mib: Option<NonZeroU32>,
    /// How much the files of all simulations may take [default: 2048]
    #[arg(long, env = "MUSTER_SIMULATION_QUOTA_MIB", value_name = "MIB")]
    pub simulation_quota_mib: Option<NonZeroU32>,
    /// [default: text]
    #[arg(long, env = "MUSTER_LOG_FORMAT")]
    pub log_format: Option<LogFormat>,
    /// error, warn, info or debug [default: info]
    #[arg(long, env = "MUSTER_LOG_LEVEL", value_name = "LEVEL")]
    pub log_level: Option<String>,
    /// Run a small simulated fleet, in a temporary folder unless --data names an unused one
    #[arg(long, env = "MUSTER_DEMO", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    pub demo: Option<bool>,
}

#[derive(Debug, Clone, Copy, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BrokerAccounts {
    /// Whoever runs the broker
    Owner,
    /// Muster, through Mosquitto's dynamic security plugin
    Mosquitto,
    /// Muster, by answering EMQX's HTTP hooks
    Emqx,
}

impl Options {
    /// Fills what is not set from a TOML file.
    pub(crate) fn over_file(self, path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(self) };
        let merged = || -> Result<Self> {
            let file: toml::Table = fs::read_to_string(path)?.parse()?;
            let mut table: toml::Table =
                file.into_iter().map(|(key, value)| (key.replace('_', "-"), value)).collect();
            table.extend(toml::Table::try_from(&self)?);
            Ok(table.try_into()?)
        };
        merged().with_context(|| format!("the settings file {}", path.display()))
    }

    pub(crate) fn data_path(&self) -> &Path {
        self.data.as_deref().unwrap_or(Path::new("data"))
    }

    pub(crate) fn platform_settings(&self) -> Settings {
        let mib = |given: Option<NonZeroU32>, default| {
            u64::from(given.map_or(default, NonZeroU32::get)) << 20
        };
        Settings {
            retention_days: self.retention_days.map_or(30, NonZeroU32::get),
            journal_quota_bytes: mib(self.journal_quota_mib, 1024),
            rejection_quota_bytes: mib(self.rejection_quota_mib, 64),
        }
    }

    pub(crate) fn http_address(&self) -> Result<SocketAddr> {
        address("http", self.http.as_deref().unwrap_or("8080"))
    }

    pub(crate) fn consumers_address(&self) -> Result<Option<SocketAddr>> {
        self.consumers_tls.as_deref().map(|text| address("consumers-tls", text)).transpose()
    }

    /// Plain MQTT comes first.
    pub(crate) fn mqtt_addresses(&self) -> Result<Vec<(Transport, SocketAddr)>> {
        let wanted = [
            (Transport::Tcp, "mqtt", self.mqtt.as_deref().or(Some("1883"))),
            (Transport::Tls, "mqtt-tls", self.mqtt_tls.as_deref()),
            (Transport::WebSocket, "mqtt-ws", self.mqtt_ws.as_deref()),
            (Transport::SecureWebSocket, "mqtt-wss", self.mqtt_wss.as_deref()),
        ];
        wanted
            .into_iter()
            .filter_map(|(transport, flag, text)| {
                Some(address(flag, text?).map(|address| (transport, address)))
            })
            .collect()
    }

    pub(crate) fn certificate(&self) -> Result<Option<Certificate>> {
        let is_needed = self.https == Some(true)
            || [&self.mqtt_tls, &self.mqtt_wss, &self.consumers_tls]
                .iter()
                .any(|flag| flag.is_some());
        match (&self.tls_cert, &self.tls_key, is_needed) {
            (None, None, false) => Ok(None),
            (Some(chain), Some(key), true) => {
                for path in [chain, key] {
                    fs::File::open(path)
                        .with_context(|| format!("cannot read {}", path.display()))?;
                }
                Ok(Some(Certificate { chain: chain.clone(), key: key.clone() }))
            }
            (_, _, true) => {
                bail!(
                    "--https, --mqtt-tls, --mqtt-wss and --consumers-tls need both --tls-cert and --tls-key"
                )
            }
            (_, _, false) => {
                bail!(
                    "nothing would use the certificate: add --https, --mqtt-tls, --mqtt-wss or --consumers-tls"
                )
            }
        }
    }

    /// As a browser writes it in `Origin`.
    pub(crate) fn public_origin(&self) -> Result<Option<String>> {
        let Some(url) = &self.public_url else { return Ok(None) };
        let uri = url.to_ascii_lowercase().parse::<Uri>().ok().filter(|uri| uri.path() == "/");
        match uri.as_ref().and_then(|uri| Some((uri.scheme_str()?, uri.host()?, uri.port_u16()))) {
            Some(
                (scheme @ "http", host, None | Some(80))
                | (scheme @ "https", host, None | Some(443)),
            ) => Ok(Some(format!("{scheme}://{host}"))),
            Some((scheme @ ("http" | "https"), host, Some(port))) => {
                Ok(Some(format!("{scheme}://{host}:{port}")))
            }
            _ => bail!("--public-url must be like https://muster.example.org, with no path"),
        }
    }
}

/// A port alone means loopback.
fn address(flag: &str, text: &str) -> Result<SocketAddr> {
    let port = text.parse().ok().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    port.or_else(resolved).with_context(|| {
        format!("--{flag} is {text:?}: use a port, or an address such as 0.0.0.0:8080")
    })
}
