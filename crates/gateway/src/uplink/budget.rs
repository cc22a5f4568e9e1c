//! How many records may be sent now, and of which kind.

use std::time::{Duration, Instant};

use crate::{
    queue::{Batch, Wanted},
    settings::{Live, Replay},
};

/// Records gather for this long, so that a small budget does not send each by itself.
const STEP: Duration = Duration::from_millis(250);

pub struct Budget {
    per_second: Option<f64>,
    live: Live,
    live_share: f64,
    credit: f64,
    updated: Instant,
    /// What live records may still have, of what their share has earned them.
    live_credit: f64,
    has_backlog: bool,
    wanted_backlog: bool,
}

impl Budget {
    pub fn new(replay: &Replay) -> Self {
        Self {
            per_second: replay.records_per_second.map(|rate| rate.get().into()),
            live: replay.live,
            live_share: f64::from(replay.live_weight) / 100.0,
            credit: 0.0,
            updated: Instant::now(),
            live_credit: 0.0,
            has_backlog: true,
            wanted_backlog: false,
        }
    }

    pub fn wanted(&mut self, total: usize) -> Wanted {
        let allowed = self.per_second.map_or(total, |rate| {
            // At most a second's worth is saved up.
            self.credit = (self.credit + rate * self.updated.elapsed().as_secs_f64()).min(rate);
            self.updated = Instant::now();
            if self.credit >= (rate * STEP.as_secs_f64()).min(total as f64) {
                (self.credit as usize).min(total)
            } else {
                0
            }
        });
        let (live, backlog) = match self.live {
            Live::Behind => (0, allowed),
            Live::First => (total, allowed),
            Live::Share if !self.has_backlog => (total, allowed),
            Live::Share => {
                let live =
                    ((self.live_credit + allowed as f64 * self.live_share) as usize).min(allowed);
                (live, allowed - live)
            }
        };
        self.wanted_backlog = backlog > 0;
        Wanted { total, live, backlog, keeps_order: self.live == Live::Behind }
    }

    pub fn spend(&mut self, batch: &Batch) {
        let is_sharing = self.live == Live::Share && self.has_backlog;
        let spent = (batch.backlog + if is_sharing { batch.live } else { 0 }) as f64;
        self.credit -= spent;
        self.live_credit =
            (self.live_credit + spent * self.live_share - batch.live as f64).clamp(0.0, 1.0);
        if self.wanted_backlog {
            self.has_backlog = batch.backlog > 0;
        }
    }

    /// How long to wait when there is nothing to send.
    pub fn pause(&self) -> Duration {
        if self.per_second.is_some() { STEP / 4 } else { Duration::MAX }
    }
}
