//! Devices made from thing models, with the faults of real ones.

mod device;
mod firmware;
mod guess;
mod settings;
mod signal;

use std::sync::Arc;

pub use device::{Device, Told};
pub use firmware::{Fate, Firmware};
use muster_model::{
    Json, JsonObject, Problem,
    command::CommandMessage,
    excerpt,
    thing::ThingModel,
    time::{HOUR_MS, MINUTE_MS},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::settings::Faults;
use self::{device::Product, settings::Settings};
use crate::{Action, Dice, Plan, Process, Result, Setup, Turn, Twin};

/// The messages that a fleet's twins send.
pub mod kinds {
    /// A record of the device protocol.
    pub const RECORD: &str = "record";
    /// One that is to be sent twice.
    pub const TWICE: &str = "twice";
    /// The answer to a command.
    pub const REPLY: &str = "reply";
    /// The device is off.
    pub const OFF: &str = "off";
    /// Its gateway has no link.
    pub const CUT: &str = "cut";
}

/// A device drops out for this long at a time, or for a tick if that is longer.
const DROPOUT_MS: i64 = 10 * MINUTE_MS;
/// How many ticks of a backlog are sent in one.
const REPLAYED_PER_TICK: u64 = 30;

pub struct Fleet {
    products: Vec<Arc<Product>>,
    faults: Faults,
    generation: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    #[serde(flatten)]
    told: Told,
    /// The tick of its first record. It is in the generation, since a state that the cache has lost counts from 1 again.
    counts_from: Option<u64>,
    /// The last that was used.
    seq: u64,
    /// The first tick that an outage has held back.
    held_from: Option<u64>,
}

impl Fleet {
    /// The one that its `product` parameter names, or else each in turn.
    pub fn product_of<'a>(products: &'a [ThingModel], twin: &Twin) -> Result<&'a ThingModel> {
        pick(products, |model| &model.key, twin)
    }

    /// With a gateway outage among them, its devices must connect through gateways.
    pub fn faults(setup: &Setup) -> Result<Faults> {
        Ok(setup.read_settings::<Settings>()?.faults)
    }

    /// For the sink that connects its devices.
    pub fn firmware(settings: &JsonObject) -> Result<Firmware> {
        let given = settings.get("firmware").map(Firmware::deserialize).transpose();
        Ok(given
            .map_err(|cause| Problem::invalid(format!("settings: {cause}")))?
            .unwrap_or_default())
    }

    fn is_off(&self, device: &Device, plan: &Plan, tick: u64) -> bool {
        let stretch_ms = DROPOUT_MS.max(plan.tick_ms);
        let own_ms =
            plan.time_of(tick) + device.dice.between("phase", 0.0, stretch_ms as f64) as i64;
        device.dice.at((own_ms / stretch_ms) as u64).chance("dropout", self.faults.dropouts)
    }

    fn is_cut(&self, plan: &Plan, tick: u64) -> bool {
        let hours = (plan.time_of(tick) - plan.start_ms) as f64 / HOUR_MS as f64;
        let outage = self.faults.gateway_outage;
        outage.is_some_and(|outage| (0.0..outage.hours).contains(&(hours - outage.after_hours)))
    }

    /// True if it was sent twice.
    fn report(&self, device: &Device, state: &mut State, turn: &mut Turn, time_ms: i64) -> bool {
        state.seq = state.seq.saturating_add(1);
        let (plan, dice, is_replayed) =
            (turn.plan, device.dice.at(time_ms as u64), time_ms < turn.time_ms);
        let generation =
            format!("{}-{}", self.generation, state.counts_from.get_or_insert(turn.tick));
        let daily = turn.hours() / 24.0;
        let record = || {
            let properties = device.properties(&state.told, plan, time_ms);
            let mut record =
                json!({"generation": generation, "seq": state.seq, "properties": properties});
            if device.dice.chance("bad clock", self.faults.bad_clocks) {
                record["timestamp"] = ((time_ms - plan.start_ms) / 1_000).into();
            } else if time_ms <= plan.real_until_ms {
                // A time that is still to come would pass for a bad clock's, so none is sent for it.
                record["timestamp"] = time_ms.into();
            }
            if is_replayed {
                record["replayed"] = true.into();
            }
            let mut events =
                device.product.model.events.iter().filter(|(kind, _)| dice.chance(kind, daily));
            if let Some((kind, described)) = events.next() {
                record["events"] = json!([{"type": kind, "description": described.description.as_deref().unwrap_or_default()}]);
            }
            record
        };
        let is_repeated = dice.chance("repeat", self.faults.repeats);
        turn.send(if is_repeated { kinds::TWICE } else { kinds::RECORD }, record);
        is_repeated
    }
}

fn pick<'a, T>(products: &'a [T], key_of: impl Fn(&T) -> &str, twin: &Twin) -> Result<&'a T> {
    let named = twin.parameter("product").map(|key| key.as_str().unwrap_or_default().trim());
    let found = match named {
        Some(key) => products.iter().find(|product| key_of(product) == key),
        None => products.get(twin.index % products.len().max(1)),
    };
    found.ok_or_else(|| {
        Problem::invalid(format!("the fleet has no product {}", excerpt(named.unwrap_or_default())))
    })
}

impl Process for Fleet {
    const NAME: &'static str = "fleet";
    const DESCRIPTION: &'static str =
        "Devices of your products, with daily cycles, drift, noise and faults";
    type Profile = Device;
    type State = State;

    fn new(setup: &Setup) -> Result<Self> {
        let settings: Settings = setup.read_settings()?;
        if setup.products.is_empty() {
            return Err(Problem::invalid(
                "a fleet is made from a product that has properties, and there is none",
            ));
        }
        settings.check(&setup.products, &setup.plan)?;
        Ok(Self {
            products: setup
                .products
                .iter()
                .map(|model| Product::new(model, &settings).into())
                .collect(),
            faults: settings.faults,
            generation: format!("s{:x}-{:x}", setup.plan.start_ms, setup.plan.real_now_ms()),
        })
    }

    fn profile(&self, twin: &Twin, dice: Dice) -> Result<Device> {
        Device::new(pick(&self.products, |product| &product.model.key, twin)?.clone(), twin, dice)
    }

    fn default_state(&self, _: &Device) -> State {
        State::default()
    }

    fn step(&self, device: &Device, state: &mut State, turn: &mut Turn) -> Action {
        let (plan, tick) = (turn.plan, turn.tick);
        if self.is_off(device, plan, tick) {
            turn.send(kinds::OFF, Json::default);
            return Action::IDLE;
        }
        for (name, value) in device.readings(&state.told, plan, turn.time_ms) {
            turn.metric(name, value.to_json());
        }
        if self.is_cut(plan, tick) {
            state.held_from.get_or_insert(tick);
            turn.send(kinds::CUT, Json::default);
            return Action::now("QUEUE");
        }
        let first = state.held_from.unwrap_or(tick).min(tick);
        let last = tick.min(first + REPLAYED_PER_TICK);
        let mut is_repeated = false;
        for measured in (first..=last).filter(|measured| !self.is_off(device, plan, *measured)) {
            is_repeated = self.report(device, state, turn, plan.time_of(measured));
        }
        state.held_from = (last < tick).then_some(last + 1);
        Action::now(match is_repeated {
            _ if first < tick => "REPLAY",
            true => "REPEAT",
            false => "REPORT",
        })
    }

    fn receive(&self, device: &Device, state: &mut State, message: Json, turn: &mut Turn) {
        let Ok(CommandMessage { id, request, .. }) = serde_json::from_value(message) else {
            return;
        };
        let Some(desired) = request.desired else {
            return turn
                .send(kinds::REPLY, || json!({"id": id, "ok": true, "result": "simulated"}));
        };
        match device.obey(&mut state.told, &desired, turn.plan, turn.time_ms) {
            Err(error) => {
                turn.send(kinds::REPLY, || json!({"id": id, "ok": false, "error": error}))
            }
            Ok(())
                if self.is_off(device, turn.plan, turn.tick)
                    || self.is_cut(turn.plan, turn.tick) => {}
            Ok(()) => _ = self.report(device, state, turn, turn.time_ms),
        }
    }
}
