//! All that is stored of one device: a track for its current records, and one for its late ones.

use muster_model::record::{Change, Entry};
use serde::{Deserialize, Serialize};

use super::track::{Pass, Track};

/// Stored as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Of the last entry that it has taken.
    pub position: u64,
    pub live: Track,
    /// How far the device's clock is behind the server's.
    pub behind_ms: i64,
    pub past: Option<Box<Past>>,
}

/// A run of late records.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Past {
    pub track: Track,
    /// The time of the first current record since, past which the run cannot go on.
    live_ms: Option<i64>,
}

impl State {
    pub fn take_current(&mut self, pass: &mut Pass<'_>, entry: &Entry, time_ms: i64) {
        if time_ms >= self.live.latest_ms {
            self.behind_ms = entry.received_ms - time_ms;
        }
        self.past.iter_mut().for_each(|past| _ = past.live_ms.get_or_insert(time_ms));
        follow(&mut self.live, pass, entry);
    }

    pub fn take_late(&mut self, pass: &mut Pass<'_>, entry: &Entry, time_ms: i64) {
        if let Change::Reported { record, .. } = &entry.change {
            self.live.doubt(pass.binding, record);
        }
        let goes_on = |past: &Past| {
            time_ms >= past.track.latest_ms && past.live_ms.is_none_or(|live_ms| time_ms <= live_ms)
        };
        let past = self.past.take().filter(|past| goes_on(past)).unwrap_or_else(|| {
            // What was already raised when the link went down is not raised again.
            let mut progress = self.live.progress.clone();
            progress.retain(|_, progress| {
                progress.fired_ms.is_some_and(|fired_ms| fired_ms <= time_ms)
            });
            Box::new(Past { track: Track { progress, ..Track::default() }, live_ms: None })
        });
        follow(&mut self.past.insert(past).track, pass, entry);
    }
}

fn follow(track: &mut Track, pass: &mut Pass<'_>, entry: &Entry) {
    match &entry.change {
        Change::Reported { record, .. } => track.record(pass, record),
        Change::Happened { time_ms, events, .. } => track.events(pass, *time_ms, events),
        _ => {}
    }
}
