//! Real servers on loopback, each with a folder and ports of its own, that end when they are dropped.

mod fuzz;
mod process;
mod proxy;
mod s3;
mod services;

use anyhow::Result;
pub use fuzz::{fuzz, fuzz_text};
pub use process::{Service, free_port};
pub use proxy::{Link, Proxy};
pub use services::{PASSWORD, USER};

/// All four, with Mosquitto on the settings in `deploy/`.
pub struct Stack {
    pub postgres: Service,
    pub redis: Service,
    pub influx: Service,
    pub mosquitto: Service,
    /// Mosquitto's listener for the devices of mappings.
    pub mappings_port: u16,
}

impl Stack {
    pub fn start() -> Result<Self> {
        Self::with_device_port(free_port())
    }

    pub fn with_device_port(port: u16) -> Result<Self> {
        let mappings_port = free_port();
        Ok(Self {
            mappings_port,
            postgres: Service::postgres()?,
            redis: Service::redis()?,
            influx: Service::influx("")?,
            mosquitto: Service::mosquitto(port, mappings_port)?,
        })
    }

    /// What makes Muster use it.
    pub fn variables(&self) -> [(&'static str, String); 7] {
        [
            ("MUSTER_DATABASE_URL", self.postgres.url.clone()),
            ("MUSTER_REDIS_URL", self.redis.url.clone()),
            ("MUSTER_INFLUX_URL", self.influx.url.clone()),
            ("MUSTER_BROKER_URL", self.mosquitto.url.clone()),
            ("MUSTER_BROKER_ACCOUNTS", "mosquitto".into()),
            ("MUSTER_PUBLIC_MQTT", self.mosquitto.address.to_string()),
            ("MUSTER_PUBLIC_MAPPINGS_PORT", self.mappings_port.to_string()),
        ]
    }
}
