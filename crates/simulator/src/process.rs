//! What a domain gives the engine.

use muster_model::{Json, JsonObject, Problem, thing::ThingModel, time::HOUR_MS};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Batch, Dice, Helpers, Message, Plan, Result, Twin};

pub trait Process: Sized + Send + Sync + 'static {
    /// The `process_type`.
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    /// A twin's fixed parameters.
    type Profile: Send + 'static;
    /// What changes. A warmer's answer is laid over the default's JSON.
    type State: Serialize + DeserializeOwned + Send + 'static;

    fn new(setup: &Setup) -> Result<Self>;

    /// What the loader has not given is left to the dice.
    fn profile(&self, twin: &Twin, dice: Dice) -> Result<Self::Profile>;

    fn default_state(&self, profile: &Self::Profile) -> Self::State;

    /// One tick of one twin. It must depend on its arguments alone.
    fn step(&self, profile: &Self::Profile, state: &mut Self::State, turn: &mut Turn) -> Action;

    /// Between ticks, for a message from outside, such as a command.
    fn receive(&self, _: &Self::Profile, _: &mut Self::State, _message: Json, _: &mut Turn) {}

    /// Its own loader, warmer and executor. Those of a request take their place.
    fn helpers(&self) -> Helpers {
        Helpers::default()
    }
}

/// What a process is made from.
pub struct Setup {
    pub plan: Plan,
    pub settings: JsonObject,
    /// For a process that makes devices.
    pub products: Vec<ThingModel>,
}

impl Setup {
    pub fn read_settings<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(self.settings.clone().into())
            .map_err(|cause| Problem::invalid(format!("settings: {cause}")))
    }
}

/// What a twin has decided on. Any but [`Action::IDLE`] becomes an intent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Action {
    pub name: &'static str,
    /// From the start of the tick until it happens.
    pub after_ms: u32,
}

impl Action {
    pub const IDLE: Self = Self::now("IDLE");

    pub const fn now(name: &'static str) -> Self {
        Self { name, after_ms: 0 }
    }
}

/// One twin's moment, and where its output goes.
pub struct Turn<'a> {
    pub plan: &'a Plan,
    pub tick: u64,
    pub time_ms: i64,
    /// The twin's own, for this tick.
    pub dice: Dice,
    pub(crate) twin: usize,
    pub(crate) batch: &'a mut Batch,
}

impl Turn<'_> {
    /// The tick's length.
    pub fn hours(&self) -> f64 {
        self.plan.tick_ms as f64 / HOUR_MS as f64
    }

    /// Adds to the event's `metrics`.
    pub fn metric(&mut self, name: &str, value: impl Into<Json>) {
        self.batch.add_metric(name, &value.into());
    }

    /// Passes a message to a sink that acts for the twins. For any other sink it is not even made.
    pub fn send(&mut self, kind: &'static str, body: impl FnOnce() -> Json) {
        if let Some(messages) = &mut self.batch.messages {
            messages.push(Message { twin: self.twin, kind, body: body() });
        }
    }
}
