use std::collections::{BTreeMap, BTreeSet};

use muster_model::{
    Problem, excerpt,
    thing::{Property, ThingModel},
    time::HOUR_MS,
};
use serde::Deserialize;

use super::{Firmware, guess::is_switch};
use crate::{Plan, Result};

/// Beyond this a sum of readings could overflow.
pub const LARGEST: f64 = 1e15;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub properties: BTreeMap<String, Shape>,
    pub faults: Faults,
    pub firmware: Firmware,
}

/// How a number moves, in stored units. What is absent is guessed from the thing model.
#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    pub mean: Option<f64>,
    /// From the mean to the day's peak.
    pub swing: Option<f64>,
    pub peak_hour: Option<f64>,
    pub noise: Option<f64>,
    pub drift_per_day: Option<f64>,
    /// A writable number that takes the place of the mean.
    pub follows: Option<String>,
    /// A writable switch, and the mean while that is off, or open if it is a valve.
    pub switch: Option<String>,
    pub switched: Option<f64>,
    /// How long it takes to come two thirds of the way after a command.
    pub lag_minutes: Option<f64>,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// The share of its time for which a device is off.
    pub dropouts: f64,
    /// The share of devices whose clock was never set.
    pub bad_clocks: f64,
    /// The share of records that are sent twice.
    pub repeats: f64,
    pub gateway_outage: Option<Outage>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub after_hours: f64,
    pub hours: f64,
}

impl Settings {
    pub fn check(&self, products: &[ThingModel], plan: &Plan) -> Result<()> {
        self.firmware.check()?;
        let Faults { dropouts, bad_clocks, repeats, gateway_outage } = self.faults;
        for (name, share) in
            [("dropouts", dropouts), ("bad_clocks", bad_clocks), ("repeats", repeats)]
        {
            if !(0.0..=1.0).contains(&share) {
                return Err(Problem::invalid(format!("{name} is a share, from 0 to 1")));
            }
        }
        let hours = (plan.time_of(plan.ticks) - plan.start_ms) as f64 / HOUR_MS as f64;
        if gateway_outage.is_some_and(|outage| {
            !(0.0..hours).contains(&outage.after_hours) || outage.hours <= 0.0
        }) {
            return Err(Problem::invalid(
                "a gateway_outage must begin before the run ends, and last for over 0 hours",
            ));
        }
        for (name, shape) in &self.properties {
            shape.check(name, products).map_err(|cause| {
                Problem::invalid(format!("the property {}: {cause}", excerpt(name)))
            })?;
        }
        Ok(())
    }
}

impl Shape {
    fn check(&self, name: &str, products: &[ThingModel]) -> Result<(), String> {
        let having = || {
            let found =
                products.iter().filter_map(|model| Some((model, model.properties.get(name)?)));
            found.filter(|(_, property)| property.kind.is_number())
        };
        if having().next().is_none() {
            return Err("the fleet has no number of that name".into());
        }
        let Self { mean, swing, peak_hour, noise, drift_per_day, switched, lag_minutes, .. } =
            *self;
        if [mean, swing, peak_hour, noise, drift_per_day, switched, lag_minutes]
            .into_iter()
            .flatten()
            .any(|number| number.abs() > LARGEST)
        {
            return Err("its figures must lie within ±1e15".into());
        }
        let is_outside = |mean: f64| {
            having().all(|(_, property)| {
                property.min.is_some_and(|min| mean < min)
                    || property.max.is_some_and(|max| mean > max)
            })
        };
        if mean.is_some_and(is_outside) {
            return Err("its mean is outside the bounds in its thing model".into());
        }
        let names_one =
            |key: &str, given: &Option<String>, what: &str, fits: fn(&Property) -> bool| {
                let fitting = having()
                    .flat_map(|(model, _)| &model.properties)
                    .filter(|(_, other)| fits(other));
                let fitting =
                    Vec::from_iter(BTreeSet::from_iter(fitting.map(|(name, _)| name.as_str())));
                let Some(given) = given.as_deref().filter(|given| !fitting.contains(given)) else {
                    return Ok(());
                };
                let fitting = if fitting.is_empty() { "none".into() } else { fitting.join(", ") };
                Err(format!(
                    "{key} is {}, which is not a writable {what}: its product has {fitting}",
                    excerpt(given)
                ))
            };
        names_one("follows", &self.follows, "number", |other| {
            other.writable && other.kind.is_number()
        })?;
        names_one("switch", &self.switch, "switch", is_switch)
    }
}
