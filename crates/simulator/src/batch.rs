//! What one chunk of twins makes in one tick. Events are written as JSON once, on the worker.

use std::sync::Arc;

use indexmap::IndexMap;
use muster_model::{Json, simulation::EventTopic};
use serde::Serialize;

use crate::{Action, Intent, Plan};

/// Further metrics are in the events, and in no plot.
const PLOTTED_METRICS: usize = 24;

#[derive(Default)]
pub struct Batch {
    pub history: Lines,
    pub intents: Lines,
    /// `None` unless the sink acts for the twins.
    pub messages: Option<Vec<Message>>,
    /// The time and action of each of `intents`.
    pub(crate) scheduled: Vec<(i64, &'static str)>,
    pub(crate) tally: Tally,
    /// The current twin's, each with a comma before it.
    metrics: Vec<u8>,
}

/// JSON Lines, each with its twin's id.
#[derive(Default)]
pub struct Lines {
    pub bytes: Vec<u8>,
    ends: Vec<(Arc<str>, usize)>,
}

/// From a twin to a sink that acts for it. The process and the sink agree on the kinds.
#[derive(Debug, Clone)]
pub struct Message {
    pub twin: usize,
    pub kind: &'static str,
    pub body: Json,
}

#[derive(Default, Clone)]
pub(crate) struct Tally {
    pub actions: IndexMap<&'static str, u64, foldhash::fast::FixedState>,
    /// Each with its sum and its count.
    pub metrics: IndexMap<String, (f64, u64), foldhash::fast::FixedState>,
}

fn write(bytes: &mut Vec<u8>, before: &str, value: &(impl Serialize + ?Sized)) {
    bytes.extend_from_slice(before.as_bytes());
    // Text and JSON values always fit in memory.
    let _ = serde_json::to_writer(bytes, value);
}

impl Batch {
    pub(crate) fn new(keeps_messages: bool) -> Self {
        Self { messages: keeps_messages.then(Vec::new), ..Self::default() }
    }

    pub fn of(&self, topic: EventTopic) -> &Lines {
        match topic {
            EventTopic::History => &self.history,
            EventTopic::Intents => &self.intents,
        }
    }

    pub(crate) fn add_metric(&mut self, name: &str, value: &Json) {
        write(&mut self.metrics, ",", name);
        write(&mut self.metrics, ":", value);
        if let Some(number) = value.as_f64().or(value.as_bool().map(f64::from)) {
            self.tally.add_metric(name, (number, 1));
        }
    }

    /// `time` is the tick's, also as text.
    pub(crate) fn end_turn(
        &mut self,
        plan: &Plan,
        user_id: &Arc<str>,
        time: (i64, &str),
        action: Action,
    ) {
        let bytes = &mut self.history.bytes;
        write(bytes, r#"{"user_id":"#, user_id);
        write(bytes, r#","process_id":"#, &plan.process_id);
        write(bytes, r#","virtual_time":"#, time.1);
        write(bytes, r#","action":"#, action.name);
        bytes.extend_from_slice(br#","metrics":{"#);
        bytes.extend_from_slice(self.metrics.get(1..).unwrap_or_default());
        bytes.extend_from_slice(b"}}");
        self.history.end_line(user_id);
        self.metrics.clear();
        *self.tally.actions.entry(action.name).or_default() += 1;
        if action.name != Action::IDLE.name {
            let due_ms = time.0 + i64::from(action.after_ms);
            let (process_id, virtual_time) = (&plan.process_id, &plan.spell(due_ms));
            let intent = Intent { user_id, process_id, action_type: action.name, virtual_time };
            write(&mut self.intents.bytes, "", &intent);
            self.intents.end_line(user_id);
            self.scheduled.push((due_ms, action.name));
        }
    }
}

impl Lines {
    /// Each twin's id, and its line without the line's end.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &[u8])> {
        self.ends.iter().scan(0, |start, (user_id, end)| {
            Some((user_id, &self.bytes[std::mem::replace(start, end + 1)..*end]))
        })
    }

    /// How each line of one twin begins.
    pub fn start_of(user_id: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(&mut bytes, r#"{"user_id":"#, user_id);
        bytes
    }

    fn end_line(&mut self, user_id: &Arc<str>) {
        self.ends.push((user_id.clone(), self.bytes.len()));
        self.bytes.push(b'\n');
    }
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        for (action, count) in &other.actions {
            *self.actions.entry(action).or_default() += count;
        }
        other.metrics.iter().for_each(|(name, sums)| self.add_metric(name, *sums));
    }

    fn add_metric(&mut self, name: &str, (sum, count): (f64, u64)) {
        if let Some(held) = self.metrics.get_mut(name) {
            *held = (held.0 + sum, held.1 + count);
        } else if self.metrics.len() < PLOTTED_METRICS {
            self.metrics.insert(name.into(), (sum, count));
        }
    }
}
