//! What ThingsBoard's devices send.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use crate::{Json, JsonObject, ack::Failure, limits, message};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Device,
    /// Its payload has a member for each child.
    Gateway,
}

/// The properties have the device's own names, which Muster may not allow.
#[derive(Debug, PartialEq)]
pub struct Reading {
    pub child: Option<String>,
    pub timestamp: Option<Json>,
    pub properties: JsonObject,
}

/// Each is a list with commas between. With neither, all attributes are asked for.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttributeRequest {
    pub client_keys: Option<String>,
    pub shared_keys: Option<String>,
}

/// Whatever a gateway says about one child.
#[derive(Debug, Deserialize)]
pub struct ChildRequest {
    pub device: String,
    /// On connecting.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    pub id: Json,
    /// Whether client attributes are asked for, and not shared ones.
    #[serde(default)]
    pub client: bool,
    key: Option<String>,
    #[serde(default)]
    keys: Vec<String>,
    /// The answer to a call.
    #[serde(default)]
    pub data: Json,
}

impl AttributeRequest {
    pub fn parse(payload: &[u8]) -> Result<Self, Failure> {
        typed(payload)
    }
}

impl ChildRequest {
    pub fn keys(&self) -> Vec<String> {
        self.key.iter().chain(&self.keys).cloned().collect()
    }
}

fn typed<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_value(message::parse_object(payload)?.into()).map_err(|cause| {
        Failure::invalid(format!(
            "the message could not be read: {}",
            crate::excerpt(&cause.to_string())
        ))
    })
}

pub fn child_named(payload: &[u8]) -> Result<ChildRequest, Failure> {
    typed(payload)
}

/// For attributes too, which have no time: among them `ts` is a key like any other.
pub fn telemetry(payload: &[u8], sender: Sender, has_times: bool) -> Result<Vec<Reading>, Failure> {
    let by_child = match (sender, parse(payload)?) {
        (Sender::Device, own) => vec![(None, own)],
        (Sender::Gateway, Json::Object(children)) => {
            children.into_iter().map(|(name, own)| (Some(name), own)).collect()
        }
        _ => {
            return Err(Failure::invalid(
                "a gateway's message must be an object with a member for each device",
            ));
        }
    };
    let mut readings = Vec::with_capacity(1);
    for (child, own) in by_child {
        for item in if let Json::Array(items) = own { items } else { vec![own] } {
            let Json::Object(mut properties) = item else {
                return Err(Failure::invalid("readings must be an object, or a list of objects"));
            };
            let mut timestamp = None;
            if has_times
                && properties.get("values").is_some_and(Json::is_object)
                && properties.contains_key("ts")
            {
                timestamp = properties.remove("ts").filter(|time| !time.is_null());
                properties = properties
                    .remove("values")
                    .and_then(|values| serde_json::from_value(values).ok())
                    .unwrap_or_default();
            }
            properties.retain(|_, value| !value.is_null());
            readings.push(Reading { child: child.clone(), timestamp, properties });
            if readings.len() > limits::RECORDS_PER_MESSAGE {
                return Err(Failure::too_large(format!(
                    "the message has over {} records",
                    limits::RECORDS_PER_MESSAGE
                )));
            }
        }
    }
    Ok(readings)
}

/// ThingsBoard reads JSON leniently, and its own guides send `{temperature:25}`.
fn parse(payload: &[u8]) -> Result<Json, Failure> {
    message::parse_json(payload).or_else(|failure| {
        let is_shallow =
            payload.iter().filter(|byte| b"[{".contains(byte)).count() <= limits::VALUE_DEPTH;
        let text = str::from_utf8(payload)
            .ok()
            .filter(|_| is_shallow && payload.len() <= limits::VALUE_BYTES);
        text.and_then(|text| json5::from_str(text).ok()).ok_or(failure)
    })
}

/// As on `cmd/reply`. Any answer is a success, unless it has an `error` or says `"success": false`.
pub fn reply(command_id: &str, answer: Json) -> Json {
    match answer.get("error").filter(|error| !error.is_null()) {
        None if answer["success"] != false => {
            json!({"id": command_id, "ok": true, "result": answer})
        }
        error => json!({"id": command_id, "ok": false, "error": error.unwrap_or(&answer)}),
    }
}
