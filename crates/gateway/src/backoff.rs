use std::time::Duration;

use rand::RngExt;

const SHORTEST: Duration = Duration::from_millis(250);

/// Doubles with each failure. The jitter keeps a site's gateways from returning all at once.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next(&mut self, longest: Duration) -> Duration {
        self.failures = (self.failures + 1).min(20);
        (SHORTEST * (1 << self.failures)).min(longest).mul_f64(rand::rng().random_range(0.5..1.0))
    }
}
