//! The settings for outside services, checked against each other. No message repeats a URL, since
//! it may hold a password.

use std::{
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_app::server::DeviceEndpoint;
use muster_broker::bridge::{self, Accounts, emqx};
use muster_model::time::HOUR_MS;
use muster_platform::{BackupSchedule, Guard, Mailer, Outlets, Services, Simulating};
use muster_store::{firmware::Bucket, history::influx, profile_table::ProfileDatabase};
use url::Url;

use super::{BrokerAccounts, Options};

const SHORTEST_SECRET_CHARS: usize = 16;

impl Options {
    pub(crate) fn services(&self) -> Result<Services> {
        let (database_url, redis_url) =
            (self.postgres_url()?, url("redis-url", &self.redis_url, &["redis", "rediss"])?);
        let bucket =
            url("s3-url", &self.s3_url, &["https", "http"])?.as_ref().map(Bucket::new).transpose();
        let services = Services {
            database_url,
            redis_url,
            influx: self.influx()?,
            broker: self.broker()?,
            kafka: self.kafka()?,
            kafka_output: given(&self.kafka_output).map(String::from),
            bucket: bucket.map_err(|cause| anyhow!("--s3-url: {cause}"))?,
            firmware_quota_bytes: self.firmware_quota_mib.map(|mib| u64::from(mib.get()) << 20),
            backups: self.backups()?,
            outlets: self.outlets()?,
            simulating: self.simulating()?,
        };
        let has_any = services.database_url.is_some()
            || services.redis_url.is_some()
            || services.influx.is_some()
            || services.broker.is_some()
            || services.kafka.is_some()
            || services.bucket.is_some();
        ensure!(
            !(has_any && self.demo == Some(true)),
            "--demo runs by itself, so that made-up devices never reach a real service: leave out the URLs"
        );
        Ok(services)
    }

    /// The origin is known only once the server listens.
    fn outlets(&self) -> Result<Outlets> {
        let mailer = match (given(&self.smtp_url), given(&self.mail_from)) {
            (Some(url), Some(from)) => Some(Mailer::new(url, from).map_err(anyhow::Error::msg)?),
            (None, None) => None,
            _ => bail!("--smtp-url and --mail-from need each other"),
        };
        let guard = Guard::allowing(given(&self.allow_networks).unwrap_or_default());
        Ok(Outlets {
            mailer,
            guard: guard.map_err(|cause| anyhow!("--allow-networks: {cause}"))?,
            origin: String::new(),
        })
    }

    fn backups(&self) -> Result<Option<BackupSchedule>> {
        let Some(folder) = self.backup_folder.clone().filter(|path| !path.as_os_str().is_empty())
        else {
            ensure!(
                self.backup_every_hours.or(self.backup_keep).is_none(),
                "--backup-every-hours and --backup-keep need --backup-folder"
            );
            return Ok(None);
        };
        ensure!(folder.is_dir(), "--backup-folder {} is not a folder", folder.display());
        let every_ms = i64::from(self.backup_every_hours.map_or(24, NonZeroU32::get)) * HOUR_MS;
        Ok(Some(BackupSchedule {
            folder,
            every_ms,
            keep: self.backup_keep.map_or(7, NonZeroU32::get) as usize,
        }))
    }

    fn kafka(&self) -> Result<Option<muster_kafka::Settings>> {
        let Some(url) = given(&self.kafka_url) else {
            ensure!(
                given(&self.kafka_output).is_none() && self.kafka_ca.is_none(),
                "--kafka-output and --kafka-ca need --kafka-url"
            );
            return Ok(None);
        };
        let is_topic = |name: &str| {
            name.len() < 250 && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        ensure!(
            given(&self.kafka_output).is_none_or(is_topic),
            "--kafka-output names a topic: use up to 249 letters, digits and any of ._-"
        );
        let settings = muster_kafka::Settings::new(url, read(&self.kafka_ca)?.as_deref());
        settings.map(Some).map_err(|cause| anyhow!("--kafka-url: {cause}"))
    }

    /// The broker is known only once the server listens.
    fn simulating(&self) -> Result<Simulating> {
        let profile_database = match given(&self.profile_database) {
            Some(text) if text.contains("://") => {
                url("profile-database", &self.profile_database, &["postgres", "postgresql"])?
                    .map(ProfileDatabase::Postgres)
            }
            Some(path) => {
                ensure!(
                    Path::new(path).is_file(),
                    "--profile-database is neither a postgres:// URL nor a file"
                );
                Some(ProfileDatabase::Sqlite(path.into()))
            }
            None => None,
        };
        let usual = Simulating::default();
        let quota_bytes =
            self.simulation_quota_mib.map_or(usual.quota_bytes, |mib| u64::from(mib.get()) << 20);
        Ok(Simulating { quota_bytes, profile_database, ..usual })
    }

    /// The port for certificates is known only once the server listens.
    pub(crate) fn integrations(&self) -> Result<muster_integrations::Settings> {
        let export_folder = self.export_folder.clone().filter(|path| !path.as_os_str().is_empty());
        if let Some(folder) = &export_folder {
            ensure!(folder.is_dir(), "--export-folder {} is not a folder", folder.display());
        }
        let worker = match &self.jq_worker {
            Some(worker) => worker.clone(),
            // This one, even after an upgrade has replaced the file.
            None if cfg!(target_os = "linux") => "/proc/self/exe".into(),
            None => std::env::current_exe()?,
        };
        let export_database =
            url("export-database", &self.export_database, &["postgres", "postgresql"])?;
        Ok(muster_integrations::Settings {
            worker,
            export_folder,
            export_database,
            certificate_port: None,
        })
    }

    pub(crate) fn postgres_url(&self) -> Result<Option<Url>> {
        url("database-url", &self.database_url, &["postgres", "postgresql"])
    }

    pub(crate) fn influx(&self) -> Result<Option<influx::Settings>> {
        let Some(url) = url("influx-url", &self.influx_url, &["http", "https"])? else {
            let has_details = [&self.influx_token, &self.influx_database, &self.influx_org]
                .into_iter()
                .any(|text| given(text).is_some());
            ensure!(
                !has_details,
                "--influx-token, --influx-database and --influx-org need --influx-url"
            );
            return Ok(None);
        };
        let database = given(&self.influx_database).unwrap_or("muster");
        let is_plain = database.len() <= 64
            && database.starts_with(|c: char| c.is_ascii_alphanumeric())
            && database.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        ensure!(
            is_plain,
            "--influx-database is {database:?}: use up to 64 letters, digits, _ and -, and start with a letter or digit"
        );
        Ok(Some(influx::Settings {
            url,
            token: given(&self.influx_token).map(String::from),
            database: database.into(),
            organisation: given(&self.influx_org).map(String::from),
            retention_days: self.platform_settings().retention_days,
        }))
    }

    fn broker(&self) -> Result<Option<bridge::Settings>> {
        let is_emqx = self.broker_accounts == Some(BrokerAccounts::Emqx);
        ensure!(
            is_emqx || given(&self.emqx_secret).or(given(&self.emqx_api_url)).is_none(),
            "--emqx-secret and --emqx-api-url need --broker-accounts emqx"
        );
        let Some(broker_url) = url("broker-url", &self.broker_url, &["mqtt", "mqtts"])? else {
            let has_details = self.broker_accounts.is_some()
                || self.broker_ca.is_some()
                || self.broker_shared.is_some();
            ensure!(
                !has_details,
                "--broker-accounts, --broker-ca and --broker-shared need --broker-url"
            );
            return Ok(None);
        };
        let accounts = match self.broker_accounts {
            None | Some(BrokerAccounts::Owner) => Accounts::Owner,
            Some(_) if broker_url.username().is_empty() || broker_url.password().is_none() => {
                bail!("to manage the broker's accounts Muster needs one of its own: --broker-url mqtt://USER:PASSWORD@HOST:PORT")
            }
            Some(BrokerAccounts::Mosquitto) => Accounts::Mosquitto,
            Some(BrokerAccounts::Emqx) => Accounts::Emqx(emqx::Settings {
                hook_secret: given(&self.emqx_secret)
                    .filter(|secret| secret.len() >= SHORTEST_SECRET_CHARS)
                    .with_context(|| format!("--broker-accounts emqx needs an --emqx-secret of at least {SHORTEST_SECRET_CHARS} characters"))?
                    .into(),
                api_url: url("emqx-api-url", &self.emqx_api_url, &["http", "https"])?
                    .context("--broker-accounts emqx needs --emqx-api-url http://KEY:SECRET@HOST:18083, to disconnect revoked devices")?,
            }),
        };
        ensure!(
            self.broker_ca.is_none() || broker_url.scheme() == "mqtts",
            "--broker-ca needs a --broker-url that starts with mqtts://"
        );
        Ok(Some(bridge::Settings {
            url: broker_url,
            authority: read(&self.broker_ca)?,
            accounts,
            shared: self.broker_shared,
        }))
    }

    /// Where people are told to point their devices, if that has been set.
    pub(crate) fn public_endpoint(&self) -> Result<Option<DeviceEndpoint>> {
        let Some(text) = given(&self.public_mqtt) else { return Ok(None) };
        if let Ok(port) = text.parse() {
            return Ok(Some(DeviceEndpoint { host: None, port, is_secure: false }));
        }
        let url = if text.contains("://") { text.into() } else { format!("mqtt://{text}") };
        let url = Url::parse(&url)
            .ok()
            .filter(|url| ["mqtt", "mqtts"].contains(&url.scheme()) && url.has_host());
        url.as_ref().map(endpoint_of).map(Some).with_context(|| {
            format!("--public-mqtt is {text:?}: use a port, HOST:PORT or mqtts://HOST:PORT")
        })
    }
}

pub(crate) fn endpoint_of(url: &Url) -> DeviceEndpoint {
    let is_secure = url.scheme() == "mqtts";
    let host = url.host_str().map(|host| host.trim_matches(['[', ']']).into());
    DeviceEndpoint {
        host,
        port: url.port().unwrap_or(if is_secure { 8883 } else { 1883 }),
        is_secure,
    }
}

fn read(path: &Option<PathBuf>) -> Result<Option<Vec<u8>>> {
    path.as_ref()
        .map(|path| fs::read(path).with_context(|| format!("cannot read {}", path.display())))
        .transpose()
}

/// A variable that a compose file passes on empty is not set.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn url(flag: &str, text: &Option<String>, schemes: &[&str]) -> Result<Option<Url>> {
    let Some(text) = given(text) else { return Ok(None) };
    // A database may be reached by a socket, which its URL names in the query.
    let is_whole = |url: &Url| {
        schemes.contains(&url.scheme())
            && (url.has_host() || url.query().is_some())
            && url.fragment().is_none()
            && !url.path().contains('@')
    };
    Url::parse(text).ok().filter(is_whole).map(Some).with_context(|| {
        format!("--{flag} must be like {}://USER:PASSWORD@HOST:PORT, with any / ? # or % in the password percent-encoded", schemes[0])
    })
}
