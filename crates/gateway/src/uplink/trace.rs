//! The queue's size while the link is down, for the server's chart of the outage.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::status::Board;

const MOST_SAMPLES: usize = 240;

/// With records and bytes.
type Sample = (Instant, [u64; 2]);

#[derive(Clone, Default)]
pub struct Trace(Arc<watch::Sender<Vec<Sample>>>);

impl Trace {
    pub fn start(board: Board) -> Self {
        let trace = Self::default();
        let samples = trace.0.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let status = board.read();
                if status.link_fault.is_some() {
                    samples.send_modify(|samples| {
                        add(samples, [status.queue.records, status.queue.bytes])
                    });
                }
            }
        });
        trace
    }

    /// How many milliseconds ago, records and bytes.
    pub fn samples(&self) -> Vec<[u64; 3]> {
        self.0
            .borrow()
            .iter()
            .map(|(at, [records, bytes])| [at.elapsed().as_millis() as u64, *records, *bytes])
            .collect()
    }

    pub fn clear(&self) {
        self.0.send_modify(Vec::clear);
    }
}

/// They stay evenly spaced, and few, however long the outage.
fn add(samples: &mut Vec<Sample>, size: [u64; 2]) {
    if let [(first, _), .., (last, _)] = samples[..]
        && last.elapsed() < first.elapsed() / (MOST_SAMPLES as u32 / 2)
    {
        return;
    }
    if samples.len() >= MOST_SAMPLES {
        *samples = samples.iter().copied().step_by(2).collect();
    }
    samples.push((Instant::now(), size));
}
