//! A `mosquitto_pub` line that works as pasted into a POSIX shell.

use muster_model::{
    DeviceAddress, Json, JsonObject, Problem, Value,
    fleet::IssuedDevice,
    thing::{Property, PropertyType, ThingModel},
    topic::Uplink,
};
use serde_json::json;

use crate::server::{Logins, Site};

const SAMPLE_PROPERTIES: usize = 5;

pub fn mosquitto_pub(
    issued: &IssuedDevice,
    model: &ThingModel,
    host: &str,
    site: &Site,
) -> Result<String, Problem> {
    let IssuedDevice { device, username, secret, password } = issued;
    let topic = Uplink::Report.topic(&DeviceAddress::new(&device.product_key, &device.name)?);
    let password = if model.require_signature {
        let name = &device.name;
        format!(
            r#""$(t=$(date +%s)000; printf %s: "$t"; printf %s "{name}$t" | openssl dgst -sha256 -hmac {secret} -r | cut -c1-64)""#
        )
    } else {
        password.clone()
    };
    let sample = |(name, property): (&String, &Property)| {
        (name.clone(), property.for_device(&sample(property), device.overrides.get(name)))
    };
    let properties: JsonObject =
        model.properties.iter().take(SAMPLE_PROPERTIES).map(sample).collect();
    let report: Json = if properties.is_empty() {
        json!({"events": [{"type": "hello"}]})
    } else {
        json!({"properties": properties})
    };
    let (host, report) = (quoted(host), quoted(&report.to_string()));
    let (port, tls) =
        (site.mqtt.port, if site.mqtt.is_secure { " --capath /etc/ssl/certs" } else { "" });
    let client_id =
        if site.logins == Logins::One { format!(" -i {username}") } else { String::new() };
    Ok(format!(
        "mosquitto_pub -h {host} -p {port}{tls}{client_id} -u {username} -P {password} -q 1 -t {topic} -m {report}"
    ))
}

fn sample(property: &Property) -> Value {
    let within = |usual: f64, min: Option<f64>, max: Option<f64>| {
        usual.max(min.unwrap_or(usual)).min(max.unwrap_or(f64::MAX))
    };
    match property.kind {
        PropertyType::Float => Value::Float(within(21.5, property.min, property.max)),
        PropertyType::Int => {
            Value::Int(within(1.0, property.min.map(f64::ceil), property.max.map(f64::floor)) as i64)
        }
        PropertyType::Bool => Value::Bool(false),
        PropertyType::String => Value::Text("hello".into()),
        PropertyType::Enum => Value::Text(property.values.last().cloned().unwrap_or_default()),
        PropertyType::Json => Value::Json("{}".into()),
    }
}

fn quoted(text: &str) -> String {
    if text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-:".contains(letter)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
