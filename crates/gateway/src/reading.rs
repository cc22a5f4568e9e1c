//! What a source hands to the queue. Its meaning is checked by the server, which has the thing model.

use muster_model::{DeviceAddress, Json, JsonObject, excerpt};

use crate::clock::Moment;

pub const CONTENT_BYTES: usize = 128 * 1024;
pub const READINGS_PER_MESSAGE: usize = 5_000;
/// Far enough below what the server reads that a batch around it still can be.
const DEEPEST: usize = 64;

#[derive(Debug, Clone)]
pub struct Reading {
    pub device: DeviceAddress,
    pub content: String,
    pub event_types: Vec<String>,
    pub has_timestamp: bool,
    pub received: Moment,
}

impl Reading {
    /// Reads a report, or `{"records": […]}`. `sender` is the device where the report names none.
    pub fn parse_all(
        payload: &[u8],
        sender: Option<&DeviceAddress>,
        received: Moment,
    ) -> Result<Vec<Self>, String> {
        let mut body =
            muster_model::message::parse_object(payload).map_err(|failure| failure.message)?;
        match body.remove("records") {
            None => Ok(vec![Self::new(body, sender, received)?]),
            Some(Json::Array(records)) if records.len() <= READINGS_PER_MESSAGE => {
                let read = |(index, record)| match record {
                    Json::Object(record) => Self::new(record, sender, received)
                        .map_err(|cause| format!("records[{index}]: {cause}")),
                    _ => Err(format!("records[{index}] must be an object")),
                };
                records.into_iter().enumerate().map(read).collect()
            }
            Some(_) => Err(format!("records must be a list of at most {READINGS_PER_MESSAGE}")),
        }
    }

    pub fn new(
        mut report: JsonObject,
        sender: Option<&DeviceAddress>,
        received: Moment,
    ) -> Result<Self, String> {
        let named = |key: &str, own: Option<&str>| {
            report.get(key).and_then(Json::as_str).or(own).map(String::from)
        };
        let names = named("productKey", sender.map(DeviceAddress::product_key))
            .zip(named("deviceId", sender.map(DeviceAddress::name)));
        let (product_key, name) =
            names.ok_or("the report names no device: give it productKey and deviceId")?;
        let device = DeviceAddress::new(&product_key, &name).map_err(|problem| problem.message)?;
        report.retain(|key, value| {
            ["timestamp", "properties", "events"].contains(&key.as_str()) && !value.is_null()
        });
        let has_timestamp = report.contains_key("timestamp");
        if report.len() == usize::from(has_timestamp) {
            return Err("the report has neither properties nor events".into());
        }
        if report.values().any(|value| is_deeper_than(value, DEEPEST)) {
            return Err(format!("the report is nested more than {DEEPEST} deep"));
        }
        let events = report.get("events").and_then(Json::as_array).into_iter().flatten();
        let event_types =
            events.filter_map(|event| Some(event["type"].as_str()?.to_owned())).collect();
        let content = Json::Object(report).to_string();
        if content.len() > CONTENT_BYTES {
            return Err(format!(
                "the report has {} bytes; the limit is {CONTENT_BYTES}",
                content.len()
            ));
        }
        Ok(Self { device, content, event_types, has_timestamp, received })
    }

    /// For input that cannot be read and whose sender cannot be told: it reaches Muster as an event.
    pub fn unreadable(
        device: DeviceAddress,
        payload: &[u8],
        cause: &str,
        received: Moment,
    ) -> Self {
        let start = String::from_utf8_lossy(&payload[..payload.len().min(4096)]);
        let event = serde_json::json!({"type": "unreadable", "description": excerpt(cause).trim_matches('"'), "payload": start});
        Self {
            device,
            content: serde_json::json!({"events": [event]}).to_string(),
            event_types: Vec::new(),
            has_timestamp: false,
            received,
        }
    }

    pub fn time_quality(&self) -> &'static str {
        match (self.has_timestamp, self.received.is_trusted) {
            (true, _) => "source",
            (false, true) => "gateway",
            (false, false) => "unsynced",
        }
    }
}

fn is_deeper_than(value: &Json, depth: usize) -> bool {
    match value {
        Json::Array(items) => {
            depth == 0 || items.iter().any(|item| is_deeper_than(item, depth - 1))
        }
        Json::Object(members) => {
            depth == 0 || members.values().any(|member| is_deeper_than(member, depth - 1))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_report_causes_a_panic() {
        let seeds = [
            r#"{"productKey":"p","deviceId":"d","timestamp":1800000000000,"properties":{"t":[1.5]}}"#,
            r#"{"records":[{"productKey":"p","deviceId":"d","events":[{"type":"door"}]}]}"#,
        ];
        let received = Moment { wall_ms: 0, tick_ms: 0, is_trusted: true };
        muster_testbed::fuzz(&seeds, |input| Reading::parse_all(input, None, received).is_ok());
    }
}
