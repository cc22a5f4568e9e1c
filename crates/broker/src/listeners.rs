use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use muster_model::limits;
use rmqtt::net::{Builder, Listener};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Tls,
    WebSocket,
    SecureWebSocket,
}

/// PEM files: the certificate chain and its private key.
#[derive(Debug, Clone)]
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

/// Sockets that are bound, and accept nobody until the broker starts.
#[derive(Default)]
pub struct Listeners(pub(crate) Vec<Listener>);

const IN_FLIGHT: NonZeroU16 = NonZeroU16::new(32).expect("not zero");

impl Transport {
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Tcp => "mqtt",
            Self::Tls => "mqtts",
            Self::WebSocket => "ws",
            Self::SecureWebSocket => "wss",
        }
    }
}

impl Listeners {
    /// Returns the bound address, which differs from `address` when its port is 0.
    pub fn bind(
        &mut self,
        transport: Transport,
        address: SocketAddr,
        certificate: Option<&Certificate>,
    ) -> Result<SocketAddr> {
        let bound = bind(transport, address, certificate);
        let listener = bound
            .with_context(|| format!("cannot listen on {}://{address}", transport.scheme()))?;
        let address = listener.local_addr()?;
        self.0.push(listener);
        Ok(address)
    }
}

fn bind(
    transport: Transport,
    address: SocketAddr,
    certificate: Option<&Certificate>,
) -> Result<Listener> {
    let builder = Builder::new()
        .name(transport.scheme())
        .laddr(address)
        .reuseaddr(Some(true))
        .backlog(4096)
        .nodelay(true)
        .allow_anonymous(false)
        .max_packet_size(limits::PACKET_BYTES as u32)
        .max_clientid_len(256)
        .max_subscriptions(limits::SUBSCRIPTIONS_PER_CONNECTION)
        .max_topic_levels(limits::TOPIC_LEVELS)
        .max_inflight(IN_FLIGHT)
        // Room for a gateway that returns to commands for thousands of children.
        .max_mqueue_len(10_000)
        .handshake_timeout(Duration::from_secs(15))
        .session_expiry_interval(Duration::from_secs(24 * 60 * 60))
        .max_session_expiry_interval(Duration::from_secs(7 * 24 * 60 * 60))
        // Muster keeps commands, expires them and sends them again itself.
        .message_retry_interval(Duration::ZERO)
        .message_expiry_interval(Duration::ZERO)
        .tls_cert(certificate.map(|certificate| certificate.chain.to_string_lossy()))
        .tls_key(certificate.map(|certificate| certificate.key.to_string_lossy()));
    let listener = builder.bind()?;
    match transport {
        Transport::Tcp => listener.tcp(),
        Transport::Tls => listener.tls(),
        Transport::WebSocket => listener.ws(),
        Transport::SecureWebSocket => listener.wss(),
    }
}
