//! What ThingsBoard's devices send.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use crate::{Json, JsonObject, ack::Failure, check_label, excerpt, limits, message};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Device,
    /// Its payload has a member for each child.
    Gateway,
}

#[derive(Debug, Default)]
pub struct Telemetry {
    pub readings: Vec<Reading>,
    /// Why the first part that was left out was. It spoils no other.
    pub fault: Option<Failure>,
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
        if payload.is_empty() { Ok(Self::default()) } else { typed(payload) }
    }
}

impl ChildRequest {
    pub fn keys(&self) -> Vec<String> {
        self.key.iter().chain(&self.keys).cloned().collect()
    }
}

fn typed<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_value(message::parse_object(payload)?.into()).map_err(|cause| {
        Failure::invalid(format!("the message could not be read: {}", excerpt(&cause.to_string())))
    })
}

pub fn child_named(payload: &[u8]) -> Result<ChildRequest, Failure> {
    typed(payload)
        .and_then(|request: ChildRequest| check_child_name(&request.device).map(|()| request))
}

fn check_child_name(name: &str) -> Result<(), Failure> {
    check_label("a device's name", name).map_err(|problem| Failure::invalid(problem.message))
}

/// For attributes too, which have no time: among them `ts` is a key like any other.
pub fn telemetry(payload: &[u8], sender: Sender, has_times: bool) -> Result<Telemetry, Failure> {
    let (sent, is_lenient) = parse(payload)?;
    let by_child = match (sender, sent) {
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
    let Telemetry { mut readings, mut fault } = Telemetry::default();
    for (child, own) in by_child {
        if let Some(Err(failure)) = child.as_deref().map(check_child_name) {
            fault.get_or_insert(failure);
            continue;
        }
        for item in if let Json::Array(items) = own { items } else { vec![own] } {
            let Json::Object(mut properties) = item else {
                fault.get_or_insert_with(|| {
                    Failure::invalid("readings must be an object, or a list of objects")
                });
                continue;
            };
            let mut timestamp = None;
            if has_times
                && properties.get("values").is_some_and(Json::is_object)
                && properties.contains_key("ts")
            {
                timestamp = properties.remove("ts").filter(|time| !time.is_null());
                if let Some(Json::Object(values)) = properties.remove("values") {
                    properties.extend(values);
                }
            }
            // The lenient parser makes null of NaN, which is how a broken sensor shows.
            if let Some((key, _)) =
                properties.iter().find(|(_, value)| is_lenient && value.is_null())
            {
                fault.get_or_insert_with(|| {
                    Failure::invalid(format!("{} is null, or no finite number", excerpt(key)))
                });
            }
            properties.retain(|_, value| !value.is_null());
            if !properties.is_empty() {
                readings.push(Reading { child: child.clone(), timestamp, properties });
            }
            if readings.len() > limits::THINGSBOARD_READINGS {
                return Err(Failure::too_large(format!(
                    "the message has over {} records",
                    limits::THINGSBOARD_READINGS
                )));
            }
        }
    }
    Ok(Telemetry { readings, fault })
}

/// ThingsBoard reads JSON leniently, and its own guides send `{temperature:25}`. True if that was needed.
fn parse(payload: &[u8]) -> Result<(Json, bool), Failure> {
    message::parse_json(payload).map(|json| (json, false)).or_else(|failure| {
        let is_shallow =
            payload.iter().filter(|byte| b"[{".contains(byte)).count() <= limits::VALUE_DEPTH;
        let text = str::from_utf8(payload)
            .ok()
            .filter(|_| is_shallow && payload.len() <= limits::VALUE_BYTES);
        text.and_then(|text| Some((json5::from_str(text).ok()?, true))).ok_or(failure)
    })
}

/// As on `cmd/reply`. Any answer is a success, unless it has an `error` or says `"success": false`.
pub fn reply(command_id: &str, answer: Json) -> Json {
    match answer
        .get("error")
        .filter(|error| ![Json::Null, false.into(), 0.into(), "".into()].contains(error))
    {
        None if answer["success"] != false => {
            json!({"id": command_id, "ok": true, "result": answer})
        }
        error => json!({"id": command_id, "ok": false, "error": error.unwrap_or(&answer)}),
    }
}
