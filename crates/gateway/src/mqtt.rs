//! An MQTT 5 connection, to Muster or to the broker on site.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Error, Result, anyhow, ensure};
use muster_model::limits;
use percent_encoding::percent_decode_str;
use rumqttc::{
    NetworkOptions, TlsConfiguration, Transport,
    v5::{
        ConnectionError, Event, EventLoop, MqttOptions,
        mqttbytes::{
            QoS,
            v5::{ConnectReturnCode, SubAck, SubscribeReasonCode},
        },
    },
};
use url::Url;

pub fn options(url: &str, authority: Option<&Path>, client_id: &str) -> Result<MqttOptions> {
    let url = Url::parse(url).ok().filter(|url| ["mqtt", "mqtts"].contains(&url.scheme()));
    let (url, host) = url
        .as_ref()
        .and_then(|url| Some((url, url.host_str()?)))
        .context("url must be like mqtt://HOST:PORT or mqtts://HOST:PORT")?;
    let is_secure = url.scheme() == "mqtts";
    ensure!(is_secure || authority.is_none(), "ca needs a url that starts with mqtts://");
    let mut options = MqttOptions::new(
        client_id,
        host,
        url.port().unwrap_or(if is_secure { 8883 } else { 1883 }),
    );
    if let Some(password) = url.password() {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
        options.set_credentials(decoded(url.username()), decoded(password));
    }
    if is_secure {
        let authority = authority
            .map(|path| fs::read(path).with_context(|| format!("cannot read {}", path.display())))
            .transpose()?;
        options.set_transport(Transport::Tls(authority.map_or(TlsConfiguration::Native, |ca| {
            TlsConfiguration::SimpleNative { ca, client_auth: None }
        })));
    }
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    options
        .set_network_options(network)
        .set_connection_timeout(15)
        .set_keep_alive(Duration::from_secs(60));
    options
        .set_max_packet_size(Some(limits::PACKET_BYTES as u32))
        .set_outgoing_inflight_upper_limit(64);
    Ok(options)
}

pub async fn next(events: &mut EventLoop) -> Result<Event> {
    events.poll().await.map_err(|error| match error {
        ConnectionError::ConnectionRefused(
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
        ) => anyhow!("the user name or password is refused"),
        other => anyhow!("{}", Error::new(other).root_cause()),
    })
}

pub fn check_granted(answer: &SubAck) -> Result<()> {
    ensure!(
        answer
            .return_codes
            .iter()
            .all(|code| *code == SubscribeReasonCode::Success(QoS::AtLeastOnce)),
        "a subscription with QoS 1 is refused"
    );
    Ok(())
}

/// Everything else works without those topics.
pub fn grants_firmware(answer: &SubAck, broker: &str) -> bool {
    check_granted(answer)
        .inspect_err(|_| {
            tracing::warn!("{broker} refuses the ota topics, so children cannot be updated")
        })
        .is_ok()
}
