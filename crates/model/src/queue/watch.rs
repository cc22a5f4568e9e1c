//! What the server keeps of one gateway's queue from message to message.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::QueueState;
use crate::time::{MINUTE_MS, SECOND_MS};

/// After this much silence the link was down, so the time says nothing about a rate.
const SILENCE_MS: i64 = 45 * SECOND_MS;
const RATE_MEMORY_MS: f64 = 20_000.0;
const SAMPLE_EVERY_MS: i64 = 5 * MINUTE_MS;
const SAMPLE_AT_MOST_EVERY_MS: i64 = 2 * SECOND_MS;
/// A change of fewer records is not worth a sample.
const NOISE: u64 = 20;
const MOST_RESETS: usize = 50;

/// Stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watch {
    pub state: QueueState,
    /// What the queue held besides the records of the message that told of it.
    pub waiting: u64,
    /// Gathers until it is stored. Its time is the last message's.
    pub open: Sample,
    /// When a queue was last heard of, and when another had taken its place.
    resets: Vec<(i64, i64)>,
    stored_ms: i64,
    stored_records: u64,
    /// Both fade, so that their ratio follows the recent rate.
    shrunk: f64,
    watched_ms: f64,
}

/// The queue at one time. The peaks and sums cover the time since the sample before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    pub time_ms: i64,
    pub records: u64,
    pub peak_records: u64,
    pub peak_permille: u64,
    pub oldest_age_ms: u64,
    pub replayed: u64,
    pub replay_ms: u64,
}

impl Watch {
    /// Takes the `queue` of a message that held `delivered` records, and returns the samples to store.
    pub fn observe(&mut self, mut state: QueueState, delivered: u64, now_ms: i64) -> Vec<Sample> {
        let earlier = std::mem::take(&mut state.earlier);
        let (before_ms, now_ms) = (self.open.time_ms, now_ms.max(self.open.time_ms));
        let was_away = now_ms - before_ms > SILENCE_MS || !earlier.is_empty();
        state.id = state.id.or_else(|| self.state.id.clone());
        if self.state.id.is_some() && state.id != self.state.id {
            let held_for_ms = if self.waiting > 0 { self.state.oldest_age_ms } else { 0 };
            self.note_reset(before_ms.saturating_sub_unsigned(held_for_ms), now_ms);
        }
        let mut samples = Vec::new();
        if was_away {
            samples.extend((before_ms > self.stored_ms).then(|| self.close_sample()));
            // The gateway sends them again until it is answered, so some may be here already.
            let outage = earlier.into_iter().map(|[ago_ms, records, bytes]| Sample {
                time_ms: now_ms.saturating_sub_unsigned(ago_ms),
                records,
                peak_records: records,
                peak_permille: state.permille_with(records, bytes),
                ..Sample::default()
            });
            samples
                .extend(outage.filter(|sample| (before_ms + 1..now_ms).contains(&sample.time_ms)));
            (self.shrunk, self.watched_ms) = (0.0, 0.0);
        } else {
            self.measure_rates(state.records, delivered, now_ms.abs_diff(before_ms));
        }
        self.open = Sample {
            time_ms: now_ms,
            records: state.records,
            peak_records: self.open.peak_records.max(state.records),
            peak_permille: self.open.peak_permille.max(state.permille()),
            oldest_age_ms: self.open.oldest_age_ms.max(state.oldest_age_ms),
            ..self.open
        };
        let has_moved =
            state.records.abs_diff(self.stored_records) > NOISE.max(self.stored_records / 20);
        let has_emptied = state.records <= delivered && state.records < self.stored_records;
        let patience_ms = if has_moved { SAMPLE_AT_MOST_EVERY_MS } else { SAMPLE_EVERY_MS };
        if now_ms > self.stored_ms
            && (was_away || has_emptied || now_ms - self.stored_ms >= patience_ms)
        {
            samples.push(self.close_sample());
        }
        (self.waiting, self.state) =
            (state.records.saturating_sub(delivered) + state.held_losses, state);
        samples
    }

    fn note_reset(&mut self, from_ms: i64, to_ms: i64) {
        self.resets.push((from_ms, to_ms));
        if self.resets.len() > MOST_RESETS {
            self.resets[1].0 = self.resets[0].0;
            self.resets.remove(0);
        }
    }

    /// The spans, touching `times`, of which the gateway has lost its own account.
    pub fn resets_in(&self, times: &Range<i64>) -> Vec<(i64, i64)> {
        let touches = |(from_ms, to_ms): &(i64, i64)| *from_ms < times.end && *to_ms >= times.start;
        self.resets.iter().copied().filter(touches).collect()
    }

    fn measure_rates(&mut self, records: u64, delivered: u64, elapsed_ms: u64) {
        let kept = (-(elapsed_ms as f64) / RATE_MEMORY_MS).exp();
        self.shrunk = self.shrunk * kept + self.state.records as f64 - records as f64;
        self.watched_ms = self.watched_ms * kept + elapsed_ms as f64;
        if self.waiting > 0 {
            self.open.replayed += delivered;
            self.open.replay_ms += elapsed_ms;
        }
    }

    fn close_sample(&mut self) -> Sample {
        let Sample { time_ms, records, .. } = self.open;
        (self.stored_ms, self.stored_records) = (time_ms, records);
        std::mem::replace(&mut self.open, Sample { time_ms, records, ..Sample::default() })
    }

    /// By how many records a second the queue has lately shrunk.
    pub fn drain_rate(&self) -> Option<f64> {
        (self.waiting > 0 && self.watched_ms > 0.0).then(|| 1_000.0 * self.shrunk / self.watched_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(records: u64) -> QueueState {
        QueueState {
            records,
            bytes: 100 * records,
            quota_bytes: 100_000_000,
            ..QueueState::default()
        }
    }

    #[test]
    fn a_long_drain_gives_its_rates_and_peak_in_few_samples() {
        let (mut watch, start_ms) = (Watch::default(), 1_000_000_000);
        let mut samples = watch.observe(holding(576_000), 0, start_ms);
        for second in 1..9_600 {
            samples.extend(watch.observe(
                holding(576_000 - 60 * second),
                80,
                start_ms + 1_000 * second as i64,
            ));
            assert!(watch.drain_rate().is_none_or(|rate| (rate - 60.0).abs() < 1e-6));
        }
        let sum = |pick: fn(&Sample) -> u64| samples.iter().map(pick).sum::<u64>();
        assert_eq!(1_000 * sum(|sample| sample.replayed) / sum(|sample| sample.replay_ms), 80);
        assert_eq!((samples[0].peak_records, samples[0].peak_permille), (576_000, 576));
        assert!(samples.len() < 250, "{}", samples.len());
    }

    #[test]
    fn the_moment_at_which_a_small_backlog_has_gone_is_sampled() {
        let mut watch = Watch::default();
        watch.observe(holding(20), 0, 100_000);
        assert_eq!(watch.observe(holding(20), 20, 100_010), []);
        assert_eq!(watch.observe(holding(0), 0, 100_500)[0].time_ms, 100_500);
        assert_eq!(watch.observe(holding(0), 0, 110_000), []);
    }

    #[test]
    fn an_outage_that_is_told_of_twice_is_sampled_once() {
        let mut watch = Watch::default();
        watch.observe(holding(0), 0, 100_000);
        let told = |extra_ms: u64| QueueState {
            earlier: vec![
                [200_000 + extra_ms, 10, 0],
                [100_000 + extra_ms, 20, 0],
                [u64::MAX, 1, 0],
            ],
            ..holding(30)
        };
        let samples =
            [watch.observe(told(0), 0, 400_000), watch.observe(told(5_000), 0, 405_000)].concat();
        let points: Vec<_> =
            samples.iter().map(|sample| (sample.time_ms, sample.records)).collect();
        assert_eq!(points, [(200_000, 10), (300_000, 20), (400_000, 30), (405_000, 30)]);
    }
}
