//! What can be seen of a run while it goes on. Its size does not depend on the run's length.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    time::Duration,
};

use muster_model::{
    limits,
    simulation::{Figures, PlotPoint, TwinEvent},
};
use parking_lot::Mutex;

use crate::{Lines, Plan, batch::Tally};

const PLOT_POINTS: usize = 750;
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Progress {
    figures: Mutex<Figures>,
    plots: Mutex<Plots>,
    stories: Mutex<BTreeMap<String, Story>>,
}

#[derive(Default)]
struct Plots {
    /// Each with its first time and its number of ticks.
    points: Vec<(i64, u64, Tally)>,
    /// A point takes 2 to this power of ticks.
    halvings: u32,
}

/// The newest events of one twin.
#[derive(Default)]
pub struct Story {
    lines: VecDeque<Box<[u8]>>,
    bytes: usize,
}

impl Progress {
    pub fn figures(&self) -> Figures {
        self.figures.lock().clone()
    }

    pub fn note(&self, change: impl FnOnce(&mut Figures)) {
        change(&mut self.figures.lock());
    }

    pub fn note_fault(&self, cause: impl Display) {
        self.figures.lock().last_fault = Some(cause.to_string());
    }

    /// Shows why the run waits, and returns when it is time to try again.
    pub async fn hold_up(&self, cause: impl Display) {
        self.figures.lock().waiting = Some(cause.to_string());
        tokio::time::sleep(TRY_AGAIN_AFTER).await;
    }

    pub fn plots(&self) -> Vec<PlotPoint> {
        let point = |(timestamp, ticks, Tally { actions, metrics }): &(i64, u64, Tally)| {
            let actions = actions
                .iter()
                .map(|(name, count)| (name.to_string(), *count as f64 / *ticks as f64));
            let metrics =
                metrics.iter().map(|(name, (sum, count))| (name.clone(), sum / *count as f64));
            // JSON has no way to keep a sum that has overflowed.
            let metrics = metrics.filter(|(_, mean)| mean.is_finite());
            PlotPoint {
                timestamp: *timestamp,
                actions: actions.collect(),
                metrics: metrics.collect(),
            }
        };
        self.plots.lock().points.iter().map(point).collect()
    }

    /// `None` unless the twin is followed.
    pub fn story(&self, user_id: &str) -> Option<Vec<TwinEvent>> {
        self.stories.lock().get(user_id).map(Story::events)
    }

    pub(crate) fn follow(&self, plan: &Plan) {
        *self.stories.lock() =
            plan.follow.iter().map(|id| (id.clone(), Story::default())).collect();
    }

    pub(crate) fn add_to_stories(&self, history: &Lines) {
        let mut stories = self.stories.lock();
        for (user_id, line) in history.iter() {
            stories.get_mut(&**user_id).into_iter().for_each(|story| story.add(line));
        }
    }

    pub(crate) fn end_tick(&self, plan: &Plan, tick: u64, tally: Tally, intents: u64) {
        let events: u64 = tally.actions.values().sum();
        self.plots.lock().add(plan.time_of(tick), tally);
        self.note(|figures| {
            figures.ticks_done = tick + 1;
            figures.progress = figures.ticks_done as f64 / plan.ticks as f64;
            figures.virtual_time = plan.spell(plan.time_of(tick + 1));
            figures.events += events;
            figures.intents.made += intents;
            figures.waiting = None;
        });
    }
}

impl Plots {
    fn add(&mut self, time_ms: i64, tally: Tally) {
        match self.points.last_mut().filter(|(_, ticks, _)| *ticks < 1 << self.halvings) {
            Some((_, ticks, held)) => {
                *ticks += 1;
                held.add(&tally);
            }
            None => self.points.push((time_ms, 1, tally)),
        }
        if self.points.len() > PLOT_POINTS {
            let joined = |pair: &[(i64, u64, Tally)]| {
                let mut both = Tally::default();
                pair.iter().for_each(|(.., tally)| both.add(tally));
                (pair[0].0, pair.iter().map(|(_, ticks, _)| ticks).sum(), both)
            };
            self.points = self.points.chunks(2).map(joined).collect();
            self.halvings += 1;
        }
    }
}

impl Story {
    pub fn add(&mut self, line: &[u8]) {
        while self.bytes + line.len() > limits::STORY_BYTES
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.len();
        }
        self.bytes += line.len();
        self.lines.push_back(line.into());
    }

    /// Oldest first.
    pub fn events(&self) -> Vec<TwinEvent> {
        self.lines.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}
