use std::collections::BTreeMap;

use muster_model::{Problem, excerpt, thing::ThingModel};
use serde::Deserialize;

use crate::Result;

/// Beyond this a sum of readings could overflow.
pub const LARGEST: f64 = 1e15;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub properties: BTreeMap<String, Shape>,
    pub faults: Faults,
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
    pub fn check(&self, products: &[ThingModel]) -> Result<()> {
        let Faults { dropouts, bad_clocks, repeats, gateway_outage } = self.faults;
        for (name, share) in
            [("dropouts", dropouts), ("bad_clocks", bad_clocks), ("repeats", repeats)]
        {
            if !(0.0..=1.0).contains(&share) {
                return Err(Problem::invalid(format!("{name} is a share, from 0 to 1")));
            }
        }
        if gateway_outage.is_some_and(|outage| outage.after_hours < 0.0 || outage.hours <= 0.0) {
            return Err(Problem::invalid(
                "a gateway_outage begins in the run and lasts for over 0 hours",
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
    fn check(&self, name: &str, products: &[ThingModel]) -> Result<(), &'static str> {
        let having = || {
            products.iter().filter(|model| {
                model.properties.get(name).is_some_and(|property| property.kind.is_number())
            })
        };
        let writable = |name: &String| {
            Vec::from_iter(having().filter_map(|model| {
                model.properties.get(name).filter(|property| property.writable)
            }))
        };
        let numbers = [
            self.mean,
            self.swing,
            self.peak_hour,
            self.noise,
            self.drift_per_day,
            self.switched,
            self.lag_minutes,
        ];
        if having().next().is_none() {
            Err("the fleet has no number of that name")
        } else if numbers.into_iter().flatten().any(|number| number.abs() > LARGEST) {
            Err("its figures must lie within ±1e15")
        } else if self
            .follows
            .as_ref()
            .is_some_and(|name| !writable(name).iter().any(|property| property.kind.is_number()))
        {
            Err("follows must name a writable number")
        } else if self.switch.as_ref().is_some_and(|name| {
            !writable(name).iter().any(|property| property.switch_positions().is_some())
        }) {
            Err("switch must name a writable switch")
        } else {
            Ok(())
        }
    }
}
