//! The demo's products, and how their devices behave.

use std::f64::consts::TAU;

use muster_model::{
    Json, JsonObject,
    fleet::NewDevice,
    thing::ThingModel,
    time::{DAY_MS, HOUR_MS},
};
use serde_json::json;

#[derive(Clone, Copy)]
pub enum Kind {
    Thermostat,
    Plug { watts: f64 },
    Tank,
}

pub struct Member {
    pub kind: Kind,
    pub name: &'static str,
    pub label: &'static str,
    pub tag: &'static str,
    /// It fell silent two hours before the demo began.
    pub is_dead: bool,
}

const fn member(kind: Kind, name: &'static str, label: &'static str, tag: &'static str) -> Member {
    Member { kind, name, label, tag, is_dead: false }
}

pub const MEMBERS: [Member; 8] = [
    member(Kind::Thermostat, "climate-01", "Greenhouse north", "greenhouse"),
    member(Kind::Thermostat, "climate-02", "Greenhouse south", "greenhouse"),
    member(Kind::Thermostat, "climate-03", "Seedling room", "nursery"),
    Member { is_dead: true, ..member(Kind::Thermostat, "climate-04", "Potting shed", "yard") },
    member(Kind::Plug { watts: 420.0 }, "plug-01", "Grow lights", "nursery"),
    member(Kind::Plug { watts: 85.0 }, "plug-02", "Circulation fan", "greenhouse"),
    member(Kind::Plug { watts: 36.0 }, "plug-03", "Yard lamp", "yard"),
    member(Kind::Tank, "tank-01", "Rainwater tank", "yard"),
];

/// It reports through the gateway.
pub const CHILD: Member = member(Kind::Tank, "tank-02", "Orchard tank", "orchard");

impl Member {
    pub fn device(&self) -> NewDevice {
        NewDevice {
            name: self.name.into(),
            label: Some(self.label.into()),
            tags: Some(vec![self.tag.into()]),
            ..NewDevice::default()
        }
    }
}

pub fn products() -> serde_json::Result<Vec<ThingModel>> {
    serde_json::from_str(include_str!("products.json"))
}

impl Kind {
    pub fn product_key(self) -> &'static str {
        match self {
            Self::Thermostat => "thermostat",
            Self::Plug { .. } => "plug",
            Self::Tank => "tank",
        }
    }

    pub fn first_state(self) -> JsonObject {
        let state = match self {
            Self::Thermostat => {
                json!({"temperature": 19.0, "humidity": 60.0, "heating": "on", "target": rand::random_range(19..=23)})
            }
            Self::Plug { .. } => json!({"on": true, "power": 0.0}),
            Self::Tank => json!({"level": 70.0, "valve": "closed"}),
        };
        state.as_object().cloned().unwrap_or_default()
    }

    /// Moves `state` on by `step_ms`, and returns an event if one happened.
    pub fn advance(self, state: &mut JsonObject, time_ms: i64, step_ms: i64) -> Option<Json> {
        let hours = step_ms as f64 / HOUR_MS as f64;
        let daylight =
            -(TAU * (time_ms - 2 * HOUR_MS).rem_euclid(DAY_MS) as f64 / DAY_MS as f64).cos();
        let noise = |size: f64| rand::random_range(-size..size);
        let number = |name: &str| state[name].as_f64().unwrap_or_default();
        let drift = |name: &str, towards: f64, per_hour: f64| {
            number(name) + (towards - number(name)) * (1.0 - (-per_hour * hours).exp())
        };
        let (readings, event) = match self {
            Self::Thermostat => {
                let unheated = 18.0 + 7.0 * daylight;
                let towards = if state["heating"] == "on" {
                    unheated.max(number("target") + 0.6 * daylight)
                } else {
                    unheated
                };
                let temperature = drift("temperature", towards, 3.0) + noise(0.05 + hours);
                let humidity =
                    drift("humidity", 62.0 - 12.0 * daylight, 1.0) + noise(0.1 + 10.0 * hours);
                let is_hot = temperature >= 24.0 && number("temperature") < 24.0;
                (
                    vec![("temperature", temperature), ("humidity", humidity)],
                    is_hot.then_some(("threshold_exceeded", "Warmer than 24 °C")),
                )
            }
            Self::Plug { watts } => (
                vec![(
                    "power",
                    if state["on"] == true {
                        watts * (1.0 + 0.04 * daylight + noise(0.01))
                    } else {
                        0.0
                    },
                )],
                None,
            ),
            Self::Tank => {
                let level = if state["valve"] == "open" {
                    drift("level", 5.0, 2.0)
                } else {
                    drift("level", 68.0 - 25.0 * daylight, 0.5)
                } + noise(0.05);
                (
                    vec![("level", level)],
                    (level < 50.0 && number("level") >= 50.0)
                        .then_some(("level_low", "Less than half full")),
                )
            }
        };
        state.extend(
            readings
                .into_iter()
                .map(|(name, value)| (name.into(), ((value * 100.0).round() / 100.0).into())),
        );
        event.map(|(kind, description)| json!({"type": kind, "description": description}))
    }
}
