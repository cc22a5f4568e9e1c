//! Opens one MQTT 5 connection. An event loop is never used for a second, because rumqttc would
//! send acknowledgements there that were meant for the first.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use muster_model::limits;
use percent_encoding::percent_decode_str;
use rumqttc::{
    NetworkOptions, TlsConfiguration, Transport,
    v5::{
        AsyncClient, ConnectionError, Event, EventLoop, MqttOptions,
        mqttbytes::v5::{ConnAckProperties, ConnectReturnCode, Packet},
    },
};

use super::Settings;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Room for the replies to the largest commit.
const REQUESTS: usize = 1 << 16;

pub struct Connection {
    pub client: AsyncClient,
    pub events: EventLoop,
    pub has_session: bool,
    pub granted: Option<ConnAckProperties>,
}

impl Settings {
    /// With no credentials in it, so that it can be shown.
    pub fn address(&self) -> String {
        format!(
            "{}://{}:{}",
            self.url.scheme(),
            self.url.host_str().unwrap_or_default(),
            self.port()
        )
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "mqtts"
    }

    pub fn port(&self) -> u16 {
        self.url.port().unwrap_or(if self.is_secure() { 8883 } else { 1883 })
    }

    /// Muster's own user name and password.
    pub fn credentials(&self) -> [String; 2] {
        [self.url.username(), self.url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into())
    }

    pub(super) fn options(&self, client_id: &str) -> Result<MqttOptions> {
        let mut options = MqttOptions::new(
            client_id,
            self.url.host_str().context("its URL has no host")?,
            self.port(),
        );
        let [username, password] = self.credentials();
        if !username.is_empty() {
            options.set_credentials(username, password);
        }
        if self.is_secure() {
            options.set_transport(Transport::Tls(match self.authority.clone() {
                Some(ca) => TlsConfiguration::SimpleNative { ca, client_auth: None },
                None => TlsConfiguration::Native,
            }));
        }
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        // Said aloud, so that the broker leaves out a larger packet and does not send it for ever.
        options.set_max_packet_size(Some(limits::PACKET_BYTES as u32 + 1024));
        options
            .set_keep_alive(KEEP_ALIVE)
            .set_connection_timeout(10)
            .set_network_options(network)
            .set_outgoing_inflight_upper_limit(1000);
        Ok(options)
    }
}

impl Connection {
    pub async fn open(options: MqttOptions) -> Result<Self> {
        let (client, mut events) = AsyncClient::new(options, REQUESTS);
        let Event::Incoming(Packet::ConnAck(answer)) = events.poll().await.map_err(explain)? else {
            bail!("it did not answer as an MQTT 5 broker");
        };
        Ok(Self { client, events, has_session: answer.session_present, granted: answer.properties })
    }

    pub async fn next(&mut self) -> Result<Event> {
        self.events.poll().await.map_err(explain)
    }
}

fn explain(error: ConnectionError) -> Error {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
    match error {
        ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized) => {
            anyhow!("it refuses Muster's user name or password")
        }
        ConnectionError::ConnectionRefused(code) => anyhow!("it refuses the connection: {code:?}"),
        ConnectionError::Timeout(_) => anyhow!("it does not answer"),
        ConnectionError::Tls(cause) => anyhow!("TLS failed: {}", Error::new(cause).root_cause()),
        other => anyhow!("{}", Error::new(other).root_cause()),
    }
}
