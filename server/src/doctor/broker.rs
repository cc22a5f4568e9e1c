use std::time::Duration;

use muster_broker::bridge::{Accounts, PROBE_MESSAGES, Settings};

use super::Findings;

const PATIENCE: Duration = Duration::from_secs(90);

pub async fn examine(settings: &Settings) -> Findings {
    let mut findings = match tokio::time::timeout(PATIENCE, settings.examine()).await {
        Ok(Ok(found)) => {
            let mut findings = Findings { version: found.version, ..Findings::default() };
            findings.require(
                found.may_subscribe,
                "Muster's user may not subscribe to devices' topics",
                "let it subscribe to and read iot/#, with QoS 1",
            );
            findings.require(
                found.may_publish,
                "Muster's user may not send replies and commands",
                "let it publish to iot/+/+/data/reply and iot/+/+/cmd/set",
            );
            if !found.may_update {
                findings.notes.push("firmware cannot be rolled out until Muster's user may read and publish to iot/+/+/ota/#".into());
            }
            match found.kept {
                Some(kept) => findings.require(
                    kept >= PROBE_MESSAGES,
                    format!("its queue is too small: it kept {kept} of {PROBE_MESSAGES} messages for a client that was away, and would drop the rest while Muster is stopped. Those of this trial now count among its dropped messages"),
                    "set max_queued_messages on Mosquitto, or mqtt.max_mqueue_len on EMQX, to 1000000",
                ),
                None => findings.notes.push("its queue was not measured: let Muster's user publish and subscribe to muster/doctor/#".into()),
            }
            findings
        }
        Ok(Err(cause)) => Findings::failed(&cause, fix_for(&cause.to_string(), settings)),
        Err(_) => Findings::failed("it stopped answering", "look at the broker's log"),
    };
    if let Accounts::Emqx(api) = &settings.accounts
        && let Err(cause) = api.check_api().await
    {
        findings.require(false, cause, "correct the key, secret, host or port in --emqx-api-url");
    }
    findings
}

fn fix_for(cause: &str, settings: &Settings) -> &'static str {
    match settings.accounts {
        Accounts::Emqx(_) if cause.contains("password") => {
            "EMQX asks a running Muster server about this login: start it, and give both the same --broker-url and hook secret"
        }
        _ if cause.contains("password") => {
            "correct the user or password in --broker-url, and use the listener for Muster"
        }
        _ if cause.contains("dynamic security") => {
            "load the plugin, and use the admin that `mosquitto_ctrl dynsec init` made"
        }
        _ if cause.contains("TLS") => {
            "use mqtts:// only on a port with TLS, name its certificate authority with --broker-ca, and use the host name that is in its certificate"
        }
        _ => {
            "start the broker, or correct the host and port in --broker-url: it must speak MQTT 5, on the listener for Muster and not the one for devices"
        }
    }
}
