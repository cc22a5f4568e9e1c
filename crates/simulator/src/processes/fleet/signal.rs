//! One property's value at any time. It needs no memory of earlier times, so a backlog can be made when it is sent.

use std::f64::consts::TAU;

use muster_model::{
    Json, Value,
    thing::{Property, PropertyType, ThingModel},
    time::{DAY_MS, HOUR_MS},
};

use super::settings::{LARGEST, Shape};
use crate::{Dice, Plan};

/// A usual mean and swing for each unit.
const USUAL: [(&str, f64, f64); 14] = [
    ("°C", 21.0, 4.0),
    ("°F", 70.0, 7.0),
    ("%", 55.0, 12.0),
    ("%RH", 55.0, 12.0),
    ("hPa", 1_013.0, 4.0),
    ("bar", 3.0, 0.4),
    ("ppm", 700.0, 200.0),
    ("lx", 400.0, 350.0),
    ("V", 230.0, 3.0),
    ("A", 2.0, 0.6),
    ("W", 400.0, 120.0),
    ("kW", 2.0, 0.6),
    ("Hz", 50.0, 0.04),
    ("dBm", -70.0, 4.0),
];
/// These fall to nothing when a device is switched off.
const DRAWN_UNITS: [&str; 3] = ["A", "W", "kW"];

pub struct Signal {
    pub name: String,
    pub property: Property,
    mean: f64,
    swing: f64,
    peak_hour: f64,
    noise: f64,
    drift_per_day: Option<f64>,
    /// Places among the product's signals.
    pub follows: Option<usize>,
    pub switch: Option<usize>,
    pub switched: f64,
    pub lag_minutes: f64,
}

impl Signal {
    pub fn new(model: &ThingModel, name: &str, property: &Property, shape: &Shape) -> Self {
        let (mean, swing) = guess(property);
        let swing = shape.swing.unwrap_or(swing);
        let writable = |name: &Option<String>| {
            let (place, _, found) = model.properties.get_full(name.as_ref()?)?;
            found.writable.then_some(place)
        };
        let is_drawn = property.unit.as_deref().is_some_and(|unit| DRAWN_UNITS.contains(&unit));
        let is_power_switch =
            |other: &Property| other.writable && other.switch_positions().is_some();
        let power_switch =
            || model.properties.values().position(is_power_switch).filter(|_| is_drawn);
        Self {
            name: name.into(),
            property: property.clone(),
            mean: shape.mean.unwrap_or(mean),
            swing,
            peak_hour: shape.peak_hour.unwrap_or(15.0),
            noise: shape.noise.unwrap_or(swing / 25.0),
            drift_per_day: shape.drift_per_day,
            follows: writable(&shape.follows),
            switch: writable(&shape.switch).or_else(power_switch),
            switched: shape.switched.unwrap_or(0.0),
            lag_minutes: shape.lag_minutes.unwrap_or(0.0),
        }
    }

    /// The middle for one twin of a number that it measures.
    pub fn mean_for(&self, dice: Dice) -> f64 {
        self.mean + self.swing * dice.between("mean", -0.4, 0.4)
    }

    /// What a writable property holds before any command. A valve is closed, and another switch on.
    pub fn first_setting(&self) -> Value {
        match (self.property.kind, self.property.switch_positions()) {
            (PropertyType::Float | PropertyType::Int, _) => self.fitted(self.mean),
            (PropertyType::Enum, Some([Json::String(off), Json::String(on)])) => {
                Value::Text(if on.eq_ignore_ascii_case("open") { off } else { on })
            }
            (PropertyType::Bool, _) => Value::Bool(true),
            _ => self.state(-1.0),
        }
    }

    /// How far a number is from its mean: the day's cycle, the weather of a few hours, drift and noise.
    pub fn deviation(&self, dice: Dice, plan: &Plan, time_ms: i64) -> f64 {
        let peak_hour = self.peak_hour + dice.between("peak", -1.0, 1.0);
        let cycle = (TAU * (plan.hour_of_day(time_ms) - peak_hour) / 24.0).cos();
        let weather = 0.25 * dice.wander(time_ms as f64 / (5 * HOUR_MS) as f64);
        let drift = self.drift_per_day.unwrap_or(self.swing * dice.between("drift", -0.005, 0.005));
        self.swing * (cycle + weather)
            + drift * (time_ms - plan.start_ms) as f64 / DAY_MS as f64
            + self.noise * dice.at(time_ms as u64).between("noise", -1.0, 1.0)
    }

    /// Of a property that is no number: mostly its first value, and now and then another for a while.
    pub fn state_at(&self, dice: Dice, time_ms: i64) -> Value {
        self.state(dice.wander(time_ms as f64 / (2 * HOUR_MS) as f64))
    }

    fn state(&self, level: f64) -> Value {
        let values = &self.property.values;
        let place = ((level - 0.3).max(0.0) / 0.7 * values.len().saturating_sub(1) as f64).ceil();
        match self.property.kind {
            PropertyType::Bool => Value::Bool(level > 0.3),
            PropertyType::Json => Value::Json("{}".into()),
            _ => Value::Text(values.get(place as usize).map_or("ok", String::as_str).into()),
        }
    }

    /// Rounded as a sensor would, and within the model's bounds.
    pub fn fitted(&self, number: f64) -> Value {
        let (least, most) =
            (self.property.min.unwrap_or(f64::MIN), self.property.max.unwrap_or(f64::MAX));
        if self.property.kind == PropertyType::Int {
            return Value::Int(number.round().max(least.ceil()).min(most.floor()) as i64);
        }
        let steps = 10_f64.powf((2.0 - self.swing.abs().log10().floor()).clamp(1.0, 9.0));
        Value::Float(((number * steps).round() / steps).max(least).min(most))
    }
}

/// A mean and a swing that lie well within the bounds.
fn guess(property: &Property) -> (f64, f64) {
    let usual = USUAL.iter().find(|(unit, ..)| property.unit.as_deref() == Some(unit));
    let [least, most] =
        [property.min, property.max].map(|bound| bound.map(|bound| bound.clamp(-LARGEST, LARGEST)));
    let fits = |(mean, swing): &(f64, f64)| {
        least.is_none_or(|least| least <= mean - swing)
            && most.is_none_or(|most| mean + swing <= most)
    };
    match (usual.map(|(_, mean, swing)| (*mean, *swing)).filter(fits), least, most) {
        (Some(usual), ..) => usual,
        (None, Some(least), Some(most)) => ((least + most) / 2.0, (most - least) / 6.0),
        (None, Some(least), None) => (least + 50.0, 15.0),
        (None, None, Some(most)) => ((most - 30.0).min(50.0), 15.0),
        (None, None, None) => (50.0, 15.0),
    }
}
