//! One simulated device: what it measures, and what it has been told.

use std::{collections::BTreeMap, sync::Arc};

use muster_model::{Json, JsonObject, Problem, Value, excerpt, thing::ThingModel, time::MINUTE_MS};
use serde::{Deserialize, Serialize};

use super::{
    guess::is_switched,
    settings::{LARGEST, Settings},
    signal::Signal,
};
use crate::{Dice, Plan, Result, Twin};

pub struct Product {
    pub model: ThingModel,
    signals: Vec<Signal>,
}

pub struct Device {
    pub(super) product: Arc<Product>,
    pub(super) dice: Dice,
    /// By the signal's place: a number's mean, or a setting's first value.
    given: BTreeMap<usize, Value>,
}

/// What commands have done to a device.
#[derive(Default, Serialize, Deserialize)]
pub struct Told {
    /// In stored units.
    settings: JsonObject,
    /// The numbers that are still on their way: when they set out, and how far they had to go.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lagging: BTreeMap<String, (i64, f64)>,
}

impl Product {
    pub fn new(model: &ThingModel, settings: &Settings) -> Self {
        let signal = |(name, property): (&String, _)| {
            Signal::new(
                model,
                name,
                property,
                &settings.properties.get(name).cloned().unwrap_or_default(),
            )
        };
        Self { model: model.clone(), signals: model.properties.iter().map(signal).collect() }
    }
}

impl Device {
    pub(super) fn new(product: Arc<Product>, twin: &Twin, dice: Dice) -> Result<Self> {
        let mut given = BTreeMap::new();
        for (place, Signal { name, property, .. }) in product.signals.iter().enumerate() {
            // That parameter names the twin's product.
            let value = match twin.parameter(name).filter(|_| !name.eq_ignore_ascii_case("product"))
            {
                Some(value) if property.writable => Some(
                    property
                        .read_desired(value)
                        .map_err(|cause| Problem::invalid(format!("{name} {cause}")))?,
                ),
                Some(_) if property.kind.is_number() => {
                    twin.number(name, -LARGEST, LARGEST)?.map(Value::Float)
                }
                _ => None,
            };
            given.extend(value.map(|value| (place, value)));
        }
        Ok(Self { product, dice, given })
    }

    /// Each property's name, and its value in stored units.
    pub(super) fn readings<'a>(
        &'a self,
        told: &'a Told,
        plan: &'a Plan,
        time_ms: i64,
    ) -> impl Iterator<Item = (&'a str, Value)> {
        self.product.signals.iter().enumerate().map(move |(place, signal)| {
            let dice = self.dice.named(&signal.name);
            let value = if signal.property.writable {
                self.setting(told, place)
            } else if signal.property.kind.is_number() {
                let (mean, is_live) = self.aim(told, place);
                let deviation = if is_live { signal.deviation(dice, plan, time_ms) } else { 0.0 };
                signal.fitted(mean + deviation + told.still_to_go(signal, time_ms))
            } else {
                signal.state_at(dice, time_ms)
            };
            (signal.name.as_str(), value)
        })
    }

    /// The same in the device's own units, as it reports them.
    pub fn properties(&self, told: &Told, plan: &Plan, time_ms: i64) -> JsonObject {
        let readings = self.readings(told, plan, time_ms).zip(&self.product.signals);
        readings
            .map(|((name, value), signal)| (name.into(), signal.property.for_device(&value, None)))
            .collect()
    }

    /// `desired` is in the device's own units. It is taken whole or not at all.
    pub(super) fn obey(
        &self,
        told: &mut Told,
        desired: &JsonObject,
        plan: &Plan,
        time_ms: i64,
    ) -> Result<(), String> {
        let read = |(name, value): (&String, &Json)| {
            let property =
                self.product.model.properties.get(name).filter(|property| property.writable);
            let value = property
                .ok_or("cannot be set".into())
                .and_then(|property| property.read(value, None));
            Ok((
                name.clone(),
                value.map_err(|cause: String| format!("{} {cause}", excerpt(name)))?.to_json(),
            ))
        };
        let settings = desired.iter().map(read).collect::<Result<Vec<_>, String>>()?;
        let numbers = |told: &Told| {
            Vec::from_iter(self.readings(told, plan, time_ms).map(|(_, value)| value.as_number()))
        };
        let before = numbers(told);
        told.settings.extend(settings);
        told.lagging.clear();
        for ((signal, before), after) in self.product.signals.iter().zip(before).zip(numbers(told))
        {
            if let Some((before, after)) = before.zip(after).filter(|_| signal.lag_minutes > 0.0) {
                told.lagging.insert(signal.name.clone(), (time_ms, before - after));
            }
        }
        Ok(())
    }

    fn first_setting(&self, place: usize) -> Value {
        self.given
            .get(&place)
            .cloned()
            .unwrap_or_else(|| self.product.signals[place].first_setting())
    }

    fn setting(&self, told: &Told, place: usize) -> Value {
        let Signal { name, property, .. } = &self.product.signals[place];
        let commanded = told.settings.get(name).and_then(|value| property.read_desired(value).ok());
        commanded.unwrap_or_else(|| self.first_setting(place))
    }

    /// The middle of a measured number, and whether it moves about it.
    fn aim(&self, told: &Told, place: usize) -> (f64, bool) {
        let signal = &self.product.signals[place];
        if signal.switch.is_some_and(|switch| is_switched(&self.setting(told, switch))) {
            return (signal.switched, signal.switched != 0.0);
        }
        let followed = signal.follows.map(|followed| self.setting(told, followed));
        let mean = followed.as_ref().or(self.given.get(&place)).and_then(Value::as_number);
        (mean.unwrap_or_else(|| signal.mean_for(self.dice.named(&signal.name))), true)
    }
}

impl Told {
    fn still_to_go(&self, signal: &Signal, time_ms: i64) -> f64 {
        let lagging = self.lagging.get(&signal.name).filter(|_| signal.lag_minutes > 0.0);
        lagging.map_or(0.0, |(since_ms, gap)| {
            let minutes = time_ms.saturating_sub(*since_ms).max(0) as f64 / MINUTE_MS as f64;
            gap * (-minutes / signal.lag_minutes).exp()
        })
    }
}
