//! Thing models from the `exposes` lists of Zigbee2MQTT.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::decode::as_text;
use crate::{
    Json, allowed_property_name, as_label, limits,
    thing::{Property, PropertyType},
};

const PUBLISHED: u8 = 1;
const SETTABLE: u8 = 2;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ZigbeeDevice {
    pub name: String,
    /// The maker's number for it, which devices of one product share.
    pub model: String,
    pub title: String,
    pub properties: IndexMap<String, Property>,
}

#[derive(Deserialize)]
struct Listed {
    friendly_name: String,
    /// The coordinator and devices that are not supported have none.
    definition: Option<Described>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Described {
    model: String,
    vendor: String,
    exposes: Vec<Exposed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exposed {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    property: Option<String>,
    label: Option<String>,
    endpoint: Option<String>,
    access: u8,
    unit: Option<String>,
    value_min: Option<f64>,
    value_max: Option<f64>,
    value_on: Json,
    value_off: Json,
    values: Vec<Json>,
    features: Vec<Exposed>,
}

pub fn devices(payload: &[u8]) -> Result<Vec<ZigbeeDevice>, String> {
    let listed: Vec<Listed> = serde_json::from_slice(payload)
        .map_err(|cause| format!("it is not Zigbee2MQTT's list of devices: {cause}"))?;
    let device = |Listed { friendly_name, definition }| {
        let (Described { model, vendor, exposes }, mut properties) = (definition?, IndexMap::new());
        exposes.into_iter().for_each(|exposed| exposed.add_to(&mut properties));
        properties.truncate(limits::PROPERTIES_PER_PRODUCT);
        let title = as_label(format!("{vendor} {model}").trim());
        Some(ZigbeeDevice { name: friendly_name, model, title, properties })
    };
    Ok(listed.into_iter().filter_map(device).collect())
}

impl Exposed {
    /// What is never published is left out, since no report could confirm a command for it.
    fn add_to(mut self, properties: &mut IndexMap<String, Property>) {
        // No report confirms a cover's STOP, which would then be sent again into a later movement.
        if self.kind == "cover" && self.features.iter().any(|feature| feature.name == "position") {
            let states = self.features.iter_mut().filter(|feature| feature.name == "state");
            states.for_each(|state| state.access &= !SETTABLE);
        }
        let Some(name) = &self.property else {
            return self.features.into_iter().for_each(|feature| feature.add_to(properties));
        };
        let access =
            self.features.iter().fold(self.access, |access, feature| access | feature.access);
        let writable = access & SETTABLE != 0;
        let (kind, values) = match self.kind.as_str() {
            "binary" if self.value_on.is_boolean() => (PropertyType::Bool, Vec::new()),
            "binary" => {
                (PropertyType::Enum, vec![as_text(&self.value_on), as_text(&self.value_off)])
            }
            "enum" if writable => (PropertyType::Enum, self.values.iter().map(as_text).collect()),
            "numeric" => (PropertyType::Float, Vec::new()),
            // A button's list of actions is often incomplete.
            "enum" | "text" => (PropertyType::String, Vec::new()),
            _ => (PropertyType::Json, Vec::new()),
        };
        let bound = |bound: Option<f64>| bound.filter(|_| writable && kind.is_number());
        let label = self.label.map(|label| {
            self.endpoint.iter().fold(label, |label, endpoint| format!("{label} {endpoint}"))
        });
        let property = Property {
            kind,
            label,
            values,
            writable,
            unit: self.unit,
            min: bound(self.value_min),
            max: bound(self.value_max),
            ..Property::default()
        };
        if access & PUBLISHED != 0 && property.validate().is_ok() {
            properties.entry(allowed_property_name(name)).or_insert(property);
        }
    }
}
