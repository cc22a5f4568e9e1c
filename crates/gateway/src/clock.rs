//! The wall clock labels readings and may step. Everything that waits or ages uses the monotonic one.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::{Instant, UNIX_EPOCH},
};

use muster_model::time::{MINUTE_MS, SECOND_MS};

/// 2025-01-01T00:00:00Z. A clock that reads earlier was never set.
const EARLIEST_MS: i64 = 1_735_689_600_000;
const SMALLEST_STEP_MS: i64 = 2 * SECOND_MS;
/// Either reading of a clock that stepped back may be the wrong one, so doubt does not last for ever.
const DOUBT_MS: i64 = 10 * MINUTE_MS;

pub struct Clock {
    started: Instant,
    pub origin_ms: i64,
    /// The wall clock less the monotonic one, as last seen.
    offset_ms: AtomicI64,
    doubted_until_tick_ms: AtomicI64,
}

#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub wall_ms: i64,
    /// Since this run began.
    pub tick_ms: i64,
    pub is_trusted: bool,
}

fn wall_ms() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

impl Clock {
    pub fn start() -> Self {
        let origin_ms = wall_ms();
        Self {
            started: Instant::now(),
            origin_ms,
            offset_ms: origin_ms.into(),
            doubted_until_tick_ms: 0.into(),
        }
    }

    pub fn now(&self) -> Moment {
        let (wall_ms, tick_ms) = (wall_ms(), self.started.elapsed().as_millis() as i64);
        if self.offset_ms.swap(wall_ms - tick_ms, Relaxed) > wall_ms - tick_ms + SMALLEST_STEP_MS {
            self.doubt(tick_ms);
        }
        Moment {
            wall_ms,
            tick_ms,
            is_trusted: wall_ms >= EARLIEST_MS
                && tick_ms >= self.doubted_until_tick_ms.load(Relaxed),
        }
    }

    /// Takes a time that an earlier run saw.
    pub fn recall(&self, seen_ms: i64) {
        if seen_ms > self.origin_ms + SMALLEST_STEP_MS {
            self.doubt(0);
        }
    }

    fn doubt(&self, tick_ms: i64) {
        tracing::warn!(
            "the clock has stepped back, so times from it are marked unsynced for 10 minutes"
        );
        self.doubted_until_tick_ms.store(tick_ms + DOUBT_MS, Relaxed);
    }
}
