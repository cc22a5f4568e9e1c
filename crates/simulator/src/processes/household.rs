//! People who get hungry, cook what the fridge holds, and shop when it runs low.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Action, Dice, Process, Result, Setup, Turn, Twin};

/// Each with the hours for which it keeps.
const GROCERIES: [(&str, f64); 6] = [
    ("bread", 96.0),
    ("vegetables", 120.0),
    ("fish", 48.0),
    ("chicken", 72.0),
    ("eggs", 336.0),
    ("cheese", 400.0),
];
const WAKING_HOURS: f64 = 16.0;
const HUNGRY_FROM: f64 = 55.0;
const TOO_STRESSED_TO_COOK: f64 = 75.0;
/// The moments of a tick at which something can happen: every five minutes of an hour.
const SLOTS: i64 = 12;

pub struct Household;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoSettings {}

pub struct Profile {
    people: u32,
    /// Hunger gained in a waking hour.
    appetite: f64,
    /// Stress gained in a working hour.
    workload: f64,
    wake_hour: f64,
    /// How many meals a shopping trip is for.
    meals_per_trip: u32,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    /// From 0 to 100, as is `stress`.
    hunger: f64,
    stress: f64,
    fridge: Vec<Item>,
    /// Cooked portions.
    leftovers: u32,
}

#[derive(Serialize, Deserialize)]
struct Item {
    name: Cow<'static, str>,
    portions: u16,
    /// It keeps for ever if there are none.
    hours_left: Option<f64>,
}

impl Process for Household {
    const NAME: &'static str = "household";
    const DESCRIPTION: &'static str =
        "People with hunger, stress and a fridge, who shop, cook and eat";
    type Profile = Profile;
    type State = State;

    fn new(setup: &Setup) -> Result<Self> {
        setup.read_settings().map(|NoSettings {}| Self)
    }

    fn profile(&self, twin: &Twin, dice: Dice) -> Result<Profile> {
        let number = |name, [least, most]: [f64; 2], [low, high]: [f64; 2]| {
            Ok::<_, muster_model::Problem>(
                twin.number(name, least, most)?.unwrap_or(dice.between(name, low, high)),
            )
        };
        Ok(Profile {
            people: number("people", [1.0, 100.0], [1.0, 6.0])? as u32,
            appetite: number("appetite", [0.0, 100.0], [7.0, 12.0])?,
            workload: number("workload", [0.0, 100.0], [2.0, 9.0])?,
            wake_hour: number("wake_hour", [0.0, 24.0], [5.5, 8.5])?,
            meals_per_trip: number("meals_per_trip", [1.0, 100.0], [4.0, 13.0])? as u32,
        })
    }

    fn default_state(&self, profile: &Profile) -> State {
        let mut state = State { hunger: 20.0, stress: 20.0, fridge: Vec::new(), leftovers: 0 };
        state.stock(profile.people * profile.meals_per_trip.div_ceil(2), 0);
        state
    }

    fn step(&self, profile: &Profile, state: &mut State, turn: &mut Turn) -> Action {
        let hour = turn.plan.hour_of_day(turn.time_ms);
        let up_for = (hour - profile.wake_hour).rem_euclid(24.0);
        // A tick that is longer than a night always has a waking part.
        let is_awake = up_for < WAKING_HOURS || turn.hours() > 24.0 - WAKING_HOURS;
        let (hunger, stress) = match up_for {
            _ if !is_awake => (0.3 * profile.appetite, -5.0),
            2.0..10.0 => (profile.appetite, profile.workload * turn.dice.between("day", 0.3, 1.7)),
            _ => (profile.appetite, -2.0),
        };
        state.hunger = (state.hunger + hunger * turn.hours()).clamp(0.0, 100.0);
        state.stress = (state.stress + stress * turn.hours()).clamp(0.0, 100.0);
        let spoiled = state.age(turn.hours());
        let name = if is_awake { state.decide(profile, turn) } else { Action::IDLE.name };
        turn.metric("hunger", (state.hunger * 10.0).round() / 10.0);
        turn.metric("stress", (state.stress * 10.0).round() / 10.0);
        turn.metric("fridge_items", state.fridge.len());
        turn.metric("fridge_portions", state.portions());
        turn.metric("spoiled_portions", spoiled);
        let slot = turn.dice.between("slot", 0.0, SLOTS as f64) as i64;
        Action { name, after_ms: (turn.plan.tick_ms * slot / SLOTS) as u32 }
    }
}

impl State {
    fn portions(&self) -> u32 {
        self.fridge.iter().map(|item| u32::from(item.portions)).sum()
    }

    /// Returns the portions that have gone off.
    fn age(&mut self, hours: f64) -> u32 {
        let before = self.portions();
        self.fridge.retain_mut(|item| {
            item.hours_left = item.hours_left.map(|left| left - hours);
            item.portions > 0 && item.hours_left.is_none_or(|left| left > 0.0)
        });
        before - self.portions()
    }

    fn decide(&mut self, profile: &Profile, turn: &Turn) -> &'static str {
        let (meal, is_hungry) = (profile.people, self.hunger >= HUNGRY_FROM);
        let has_food = self.portions() >= meal;
        if is_hungry && self.leftovers >= meal {
            (self.leftovers, self.hunger) = (self.leftovers - meal, 5.0);
            "EAT"
        } else if is_hungry && has_food && self.stress < TOO_STRESSED_TO_COOK {
            let for_later = if self.portions() >= 2 * meal && turn.dice.chance("double", 0.4) {
                meal
            } else {
                0
            };
            self.use_up(meal + for_later);
            (self.leftovers, self.hunger) = (self.leftovers + for_later, 0.0);
            self.stress = (self.stress - 4.0).max(0.0);
            "COOK"
        } else if is_hungry && (has_food || self.hunger >= 85.0) {
            (self.hunger, self.stress) = (10.0, (self.stress - 10.0).max(0.0));
            "ORDER_IN"
        } else if self.portions() < 2 * meal
            && turn.dice.chance("errand", if is_hungry { 0.8 } else { 0.2 } * turn.hours())
        {
            self.stock(
                meal * profile.meals_per_trip,
                turn.dice.between("aisle", 0.0, 6.0) as usize,
            );
            self.stress = (self.stress + 5.0).min(100.0);
            "SHOP"
        } else {
            Action::IDLE.name
        }
    }

    fn stock(&mut self, portions: u32, first_kind: usize) {
        let item = |(name, hours): &(&'static str, f64)| Item {
            name: (*name).into(),
            portions: portions.div_ceil(3) as u16,
            hours_left: Some(*hours),
        };
        self.fridge.extend(GROCERIES.iter().cycle().skip(first_kind).take(3).map(item));
    }

    /// What goes off first is cooked first.
    fn use_up(&mut self, mut portions: u32) {
        let keeps = |item: &Item| item.hours_left.unwrap_or(f64::INFINITY);
        self.fridge.sort_by(|a, b| keeps(a).total_cmp(&keeps(b)));
        self.fridge.retain_mut(|item| {
            let taken = portions.min(item.portions.into());
            portions -= taken;
            item.portions -= taken as u16;
            item.portions > 0
        });
    }
}
