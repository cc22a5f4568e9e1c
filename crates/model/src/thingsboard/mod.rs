//! ThingsBoard's device API: its topics, and what goes down them.

mod payloads;

pub use payloads::{
    AttributeRequest, ChildRequest, Reading, Sender, Telemetry, child_named, reply, telemetry,
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Json, JsonObject, Problem, limits, topic::overlap};

const ATTRIBUTES: &str = "v1/devices/me/attributes";
const GATEWAY_ATTRIBUTES: &str = "v1/gateway/attributes";
const GATEWAY_RPC: &str = "v1/gateway/rpc";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic<'a> {
    Telemetry(Sender),
    Attributes(Sender),
    /// This and the next two have the request's number.
    AttributeRequest(&'a str),
    CallReply(&'a str),
    /// A call of the server.
    Call(&'a str),
    ChildConnect,
    ChildDisconnect,
    ChildAttributeRequest,
    ChildCallReply,
    /// With what it is for.
    Unsupported(&'static str),
}

/// A topic and its payload.
pub type Publication = (String, Json);

impl<'a> Topic<'a> {
    pub fn parse(topic: &'a str) -> Self {
        if let Some(rest) = topic.strip_prefix("v1/devices/me/") {
            let number = |kind: &str| {
                rest.strip_prefix(kind).filter(|number| number.len() <= limits::NAME_CHARS)
            };
            let known = match rest {
                "telemetry" => Some(Self::Telemetry(Sender::Device)),
                "attributes" => Some(Self::Attributes(Sender::Device)),
                _ => (number("attributes/request/").map(Self::AttributeRequest))
                    .or(number("rpc/response/").map(Self::CallReply))
                    .or(number("rpc/request/").map(Self::Call)),
            };
            if let Some(known) = known {
                return known;
            }
        }
        match topic {
            "v1/gateway/telemetry" => Self::Telemetry(Sender::Gateway),
            GATEWAY_ATTRIBUTES => Self::Attributes(Sender::Gateway),
            "v1/gateway/connect" => Self::ChildConnect,
            "v1/gateway/disconnect" => Self::ChildDisconnect,
            "v1/gateway/attributes/request" => Self::ChildAttributeRequest,
            GATEWAY_RPC => Self::ChildCallReply,
            "v1/devices/me/claim" | "v1/gateway/claim" => Self::Unsupported("claiming"),
            _ if topic.starts_with("v2/fw/") || topic.starts_with("v2/sw/") => {
                Self::Unsupported("ThingsBoard's updates")
            }
            _ if topic.starts_with("v2/") => Self::Unsupported("the short topics"),
            _ if topic.starts_with("/provision") => Self::Unsupported("provisioning"),
            _ => Self::Unsupported("this topic"),
        }
    }
}

/// Nothing reaches a connection that was not addressed to its device, so a wide filter does no harm.
pub fn may_subscribe(filter: &str) -> bool {
    ["v1/devices/me/#", "v1/gateway/#"].iter().any(|own| overlap(own, filter))
}

/// Whether commands arrive through the filter.
pub fn takes_commands(filter: &str) -> bool {
    [ATTRIBUTES, "v1/devices/me/rpc/request/+", GATEWAY_ATTRIBUTES, GATEWAY_RPC]
        .iter()
        .any(|topic| overlap(topic, filter))
}

pub fn check_token(token: &str) -> Result<(), Problem> {
    let is_allowed =
        |letter: char| !letter.is_control() && !letter.is_whitespace() && letter != '/';
    if token.is_empty() || token.len() > limits::LABEL_CHARS || !token.chars().all(is_allowed) {
        let most = limits::LABEL_CHARS;
        return Err(Problem::invalid(format!(
            "an access token has 1 to {most} characters, with no space or slash"
        )));
    }
    Ok(())
}

/// Clients read a call's id as a 32-bit number.
pub fn call_number(command_id: &str) -> u32 {
    Sha256::digest(command_id).first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes) >> 1)
}

/// `child` is its name at the gateway, here and below.
pub fn shared_attributes(child: Option<&str>, changes: Json) -> Publication {
    match child {
        Some(child) => (GATEWAY_ATTRIBUTES.into(), json!({"device": child, "data": changes})),
        None => (ATTRIBUTES.into(), changes),
    }
}

pub fn call(child: Option<&str>, command_id: &str, method: &str, params: &Json) -> Publication {
    let number = call_number(command_id);
    match child {
        Some(child) => (
            GATEWAY_RPC.into(),
            json!({"device": child, "data": {"id": number, "method": method, "params": params}}),
        ),
        None => (
            format!("v1/devices/me/rpc/request/{number}"),
            json!({"method": method, "params": params}),
        ),
    }
}

pub fn attribute_answer(number: &str, attributes: Json) -> Publication {
    (format!("{ATTRIBUTES}/response/{number}"), attributes)
}

/// One key is answered with its `value`, and any other number with `values`.
pub fn child_attribute_answer(request: &ChildRequest, mut values: JsonObject) -> Publication {
    let mut answer = json!({"id": request.id, "device": request.device});
    match &request.keys()[..] {
        [only] => answer["value"] = values.remove(only).unwrap_or_default(),
        _ => answer["values"] = values.into(),
    }
    (format!("{GATEWAY_ATTRIBUTES}/response"), answer)
}

pub fn call_answer(number: &str, answer: Json) -> Publication {
    (format!("v1/devices/me/rpc/response/{number}"), answer)
}

/// The answer to `getSessionLimits`, which the makers' clients wait for before they send.
pub fn session_limits() -> Json {
    let none = json!({"messages": null, "telemetryMessages": null, "telemetryDataPoints": null});
    json!({"maxPayloadSize": limits::MESSAGE_BYTES / 2, "maxInflightMessages": 32, "rateLimits": none, "gatewayRateLimits": none})
}
