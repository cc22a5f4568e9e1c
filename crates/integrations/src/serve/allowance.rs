//! A consumer's rate and concurrency.

use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::header;
use muster_model::time::{MINUTE_MS, SECOND_MS};
use parking_lot::Mutex;

use crate::{
    definition::ConsumerLimits,
    failure::{Failure, Outcome},
};

#[derive(Default)]
pub(crate) struct Allowance {
    /// What has been spent, and when. It fills evenly and holds a minute's requests, each of which
    /// costs a minute's milliseconds.
    spent: Mutex<(i64, i64)>,
    running: AtomicU32,
}

/// A request's place among those that run at once.
pub(crate) struct Place<'a>(&'a AtomicU32);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Allowance {
    pub fn admit(&self, limits: &ConsumerLimits, now_ms: i64) -> Outcome<Place<'_>> {
        let refuse = |message: String, seconds: i64| {
            Err(Failure::new(429, message).with_header(header::RETRY_AFTER, seconds))
        };
        let (before, place) = (self.running.fetch_add(1, Ordering::Relaxed), Place(&self.running));
        if before >= limits.concurrency {
            return refuse(
                format!("this consumer may have {} requests at once", limits.concurrency),
                1,
            );
        }
        let (per_minute, (spent, at_ms)) =
            (i64::from(limits.requests_per_minute.max(1)), &mut *self.spent.lock());
        let whole = per_minute * MINUTE_MS;
        *spent = ((*spent).min(whole) - (now_ms - *at_ms).clamp(0, MINUTE_MS) * per_minute).max(0);
        *at_ms = now_ms;
        if *spent + MINUTE_MS > whole {
            let wait_ms = (*spent + MINUTE_MS - whole) / per_minute;
            return refuse(
                format!("this consumer may make {per_minute} requests a minute"),
                wait_ms / SECOND_MS + 1,
            );
        }
        *spent += MINUTE_MS;
        Ok(place)
    }
}
