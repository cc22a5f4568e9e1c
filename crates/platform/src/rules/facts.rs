//! What conditions are asked about, and how each reads it.

use std::collections::{BTreeMap, VecDeque};

use muster_model::{
    Json, Value,
    record::{Occurrence, Record},
    rule::{Condition, Figure, Measure, Subject},
    time::SECOND_MS,
};
use serde::{Deserialize, Serialize};

use super::{binding::Binding, window::Window};

const REMEMBERED_EVENTS: usize = 16;
const SHOWN_CHARS: usize = 200;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// Each watched property's name, and the time and value of its newest reading.
    pub readings: Vec<(String, i64, Value)>,
    pub windows: Vec<Window>,
    /// Times and types, so that an event that is sent twice happens once.
    recent_events: VecDeque<(i64, String)>,
    pub offline: bool,
    pub silent_ms: i64,
    /// When that silence began.
    pub heard_ms: i64,
    pub figures: BTreeMap<Figure, f64>,
}

impl Facts {
    /// A repeat changes nothing, and neither does a reading older than the one that is held.
    pub fn take(&mut self, binding: &Binding, record: &Record) {
        let time_ms = record.time_ms;
        for (name, value) in
            record.values.iter().filter(|(name, _)| binding.properties.contains(name))
        {
            match self.readings.iter_mut().find(|(held, ..)| held == name) {
                Some((_, held_ms, held))
                    if time_ms < *held_ms || time_ms == *held_ms && held == value =>
                {
                    continue;
                }
                Some((_, held_ms, held)) => (*held_ms, *held) = (time_ms, value.clone()),
                None => self.readings.push((name.clone(), time_ms, value.clone())),
            }
            let Some(number) = value.as_number() else { continue };
            for (_, seconds) in binding.windows.iter().filter(|(property, _)| property == name) {
                let is_it =
                    |window: &&mut Window| window.property == *name && window.seconds == *seconds;
                match self.windows.iter_mut().find(is_it) {
                    Some(window) => window.add((time_ms, number)),
                    None => self.windows.push(Window::new(name, *seconds, (time_ms, number))),
                }
            }
        }
    }

    /// Those that have not been seen before.
    pub fn take_events(&mut self, time_ms: i64, events: &[Occurrence]) -> Vec<Occurrence> {
        let mut new = events.to_vec();
        new.retain(|event| !self.recent_events.contains(&(time_ms, event.kind.clone())));
        self.recent_events.extend(new.iter().map(|event| (time_ms, event.kind.clone())));
        self.recent_events.drain(..self.recent_events.len().saturating_sub(REMEMBERED_EVENTS));
        new
    }

    /// True if anything went.
    pub fn keep_only(&mut self, binding: &Binding) -> bool {
        let before = self.readings.len() + self.windows.len();
        self.readings.retain(|(name, ..)| binding.properties.contains(name));
        self.windows
            .retain(|window| binding.windows.contains(&(window.property.clone(), window.seconds)));
        self.readings.len() + self.windows.len() < before
    }

    pub fn latest(&self, property: &str) -> Option<&Value> {
        self.readings.iter().find(|(name, ..)| name == property).map(|(.., value)| value)
    }

    /// What `above` and `below` are compared with, if it is known.
    pub fn number(&self, condition: &Condition, now_ms: i64) -> Option<f64> {
        match condition.subject() {
            Subject::Latest(name) => self.latest(name)?.as_number(),
            Subject::Window(name, measure, seconds) => {
                let is_it = |window: &&Window| window.property == name && window.seconds == seconds;
                let window = self.windows.iter().find(is_it)?;
                let is_early =
                    matches!(measure, Measure::Sum | Measure::Count) && !window.is_full(now_ms);
                let is_low = |number: &f64| condition.below.is_some_and(|limit| *number < limit);
                window.measure(measure, now_ms).filter(|number| !(is_early && is_low(number)))
            }
            Subject::Figure(figure) => Some(self.figures.get(&figure).copied().unwrap_or(0.0)),
            _ => None,
        }
    }

    /// For a condition with no threshold.
    pub fn bear_out(&self, condition: &Condition, events: &[Occurrence]) -> bool {
        match (condition.subject(), &condition.equals) {
            (Subject::Latest(name), Some(wanted)) => {
                self.latest(name).is_some_and(|value| equals(value, wanted))
            }
            (Subject::Event(kind), _) => events.iter().any(|event| event.kind == kind),
            (Subject::Offline, _) => self.offline,
            (Subject::Silent(seconds), _) => self.silent_ms >= i64::from(seconds) * SECOND_MS,
            _ => false,
        }
    }

    /// How things stand with a condition, in words.
    pub fn words(
        &self,
        condition: &Condition,
        holds: bool,
        now_ms: i64,
        events: &[Occurrence],
    ) -> Option<String> {
        let subject = condition.subject_words();
        Some(match (condition.subject(), self.number(condition, now_ms)) {
            (Subject::Event(kind), _) => {
                match &events.iter().find(|event| event.kind == kind)?.description {
                    description if description.is_empty() => subject,
                    description => format!("{subject}: {description}"),
                }
            }
            (Subject::Offline | Subject::Silent(_), _) if holds => subject,
            (Subject::Offline, _) => "the device is online".into(),
            (Subject::Silent(_), _) => "the device has been heard".into(),
            (Subject::Latest(name), _) if condition.equals.is_some() => {
                let text = match self.latest(name)? {
                    Value::Text(text) | Value::Json(text) => {
                        text.chars().take(SHOWN_CHARS).collect()
                    }
                    other => other.to_json().to_string(),
                };
                format!("{subject} is {text}")
            }
            (_, Some(number)) if holds => {
                format!("{subject} is {}, {}", short(number), condition.test_words()?)
            }
            (_, number) => format!("{subject} is {}", short(number?)),
        })
    }
}

fn equals(value: &Value, wanted: &Json) -> bool {
    match (value, wanted) {
        (Value::Text(text), Json::String(wanted)) => text == wanted,
        (Value::Int(number), _) if wanted.is_i64() => wanted.as_i64() == Some(*number),
        (Value::Json(_), _) => value.meets(&Value::Json(wanted.to_string())),
        (_, Json::Bool(flag)) => value.as_number() == Some(f64::from(*flag)),
        _ => (value.as_number().zip(wanted.as_f64()))
            .is_some_and(|(number, wanted)| Value::Float(number).meets(&Value::Float(wanted))),
    }
}

/// Without the digits that only arithmetic has added.
fn short(number: f64) -> String {
    match format!("{number:.9e}").parse::<f64>() {
        Ok(rounded) if rounded.abs() < 1e15 => rounded.to_string(),
        _ => format!("{number:.3e}"),
    }
}
