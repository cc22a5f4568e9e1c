//! One property's value at any time. It needs no memory of earlier times, so a backlog can be made when it is sent.

use std::f64::consts::TAU;

use muster_model::{
    Value,
    thing::{Property, PropertyType, ThingModel},
    time::{DAY_MS, HOUR_MS},
};

use super::{guess, settings::Shape};
use crate::{Dice, Plan};

pub struct Signal {
    pub name: String,
    pub property: Property,
    mean: f64,
    swing: f64,
    peak_hour: f64,
    noise: f64,
    /// Each twin has its own, between these.
    drift_per_day: [f64; 2],
    /// Places among the product's signals.
    pub follows: Option<usize>,
    pub switch: Option<usize>,
    pub switched: f64,
    pub lag_minutes: f64,
}

impl Signal {
    pub fn new(model: &ThingModel, name: &str, property: &Property, shape: &Shape) -> Self {
        let guessed = guess::shape(model, name, property);
        let swing = shape.swing.or(guessed.swing).unwrap_or_default();
        let place = |name: Option<String>| {
            let (place, _, found) = model.properties.get_full(&name?)?;
            found.writable.then_some(place)
        };
        let drift_per_day = match (shape.drift_per_day, guessed.drift_per_day) {
            (Some(given), _) => [given; 2],
            (None, Some(usual)) => [0.5 * usual, 1.5 * usual],
            (None, None) => [-0.005 * swing, 0.005 * swing],
        };
        Self {
            name: name.into(),
            property: property.clone(),
            mean: shape.mean.or(guessed.mean).unwrap_or_default(),
            swing,
            peak_hour: shape.peak_hour.unwrap_or(15.0),
            noise: shape.noise.unwrap_or(swing / 25.0),
            drift_per_day,
            follows: place(
                shape.follows.clone().or(guessed.follows.filter(|_| shape.mean.is_none())),
            ),
            switch: place(shape.switch.clone().or(guessed.switch)),
            switched: shape.switched.or(guessed.switched).unwrap_or(0.0),
            lag_minutes: shape.lag_minutes.or(guessed.lag_minutes).unwrap_or(0.0),
        }
    }

    /// The middle for one twin of a number that it measures.
    pub fn mean_for(&self, dice: Dice) -> f64 {
        self.mean + self.swing * dice.between("mean", -0.4, 0.4)
    }

    /// What a writable property holds before any command. A valve is closed, and another switch on.
    pub fn first_setting(&self) -> Value {
        let mut choices = self.property.values.iter().map(|value| Value::Text(value.clone()));
        match self.property.kind {
            PropertyType::Float | PropertyType::Int => self.fitted(self.mean),
            PropertyType::Bool => Value::Bool(true),
            _ => {
                choices.find(|value| !guess::is_switched(value)).unwrap_or_else(|| self.state(-1.0))
            }
        }
    }

    /// How far a number is from its mean: the day's cycle, the weather of a few hours, drift and noise.
    pub fn deviation(&self, dice: Dice, plan: &Plan, time_ms: i64) -> f64 {
        let peak_hour = self.peak_hour + dice.between("peak", -1.0, 1.0);
        let cycle = (TAU * (plan.hour_of_day(time_ms) - peak_hour) / 24.0).cos();
        let weather = 0.25 * dice.wander(time_ms as f64 / (5 * HOUR_MS) as f64);
        let drift = dice.between("drift", self.drift_per_day[0], self.drift_per_day[1]);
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
        let size = [self.swing, self.noise].into_iter().find(|size| *size != 0.0).unwrap_or(1.0);
        let steps = 10_f64.powf((2.0 - size.abs().log10().floor()).clamp(1.0, 9.0));
        Value::Float(((number * steps).round() / steps).max(least).min(most))
    }
}
