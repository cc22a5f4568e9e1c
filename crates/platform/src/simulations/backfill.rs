//! A fleet's past, through the same checks and the same commit as any report. No device comes online by it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use muster_model::{
    DeviceAddress, Problem, ProblemKind, ack::Acknowledgement, simulation::TwinLogin,
};
use muster_simulator::{
    Batch, Message, Plan, Progress,
    processes::fleet::kinds,
    sinks::{Report, Sink},
};

use crate::{Platform, Result};

/// The more that is held, the more records share a message.
const HELD_BYTES: usize = 16 * 1024 * 1024;
const FLUSH_EVERY: Duration = Duration::from_secs(1);
/// Few enough that real devices' reports find room in every commit.
const MESSAGES_AT_ONCE: usize = 32;

pub struct Backfill {
    platform: Arc<Platform>,
    /// By twin.
    held: Vec<(DeviceAddress, Report)>,
    held_bytes: usize,
    flushed: Instant,
    is_paced: bool,
    progress: Arc<Progress>,
}

impl Backfill {
    pub fn new(
        platform: Arc<Platform>,
        logins: Vec<TwinLogin>,
        plan: &Plan,
        progress: Arc<Progress>,
    ) -> Self {
        let held = logins.into_iter().map(|login| (login.username, Report::default())).collect();
        Self {
            platform,
            held,
            held_bytes: 0,
            flushed: Instant::now(),
            is_paced: plan.pace.is_some(),
            progress,
        }
    }

    async fn flush(&mut self) {
        let deliver = |twin: usize| self.deliver(&self.held[twin].0, &self.held[twin].1);
        stream::iter(0..self.held.len()).for_each_concurrent(MESSAGES_AT_ONCE, deliver).await;
        self.held.iter_mut().for_each(|(_, report)| *report = Report::default());
        (self.held_bytes, self.flushed) = (0, Instant::now());
    }

    async fn deliver(&self, address: &DeviceAddress, report: &Report) {
        while !report.is_empty() {
            match self.commit(address, report).await {
                Ok(answer) => return report.settle(&answer, &self.progress),
                Err(cause)
                    if matches!(cause.kind, ProblemKind::Unavailable | ProblemKind::TooMany) =>
                {
                    self.progress.hold_up(cause).await
                }
                Err(cause) => return report.refuse(cause, &self.progress),
            }
        }
    }

    async fn commit(&self, address: &DeviceAddress, report: &Report) -> Result<Acknowledgement> {
        let device = self.platform.registry.by_address(address).await?;
        // Its name may have gone to a real device since.
        let device =
            device.filter(|device| device.row.simulation.is_some() && !device.row.disabled);
        let device = device
            .ok_or_else(|| Problem::conflict(format!("{address} has been disabled or deleted")))?;
        self.platform
            .take_report(&device, report.payload(0).into(), self.platform.clock.now_ms())
            .await
    }
}

#[async_trait]
impl Sink for Backfill {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        for Message { twin, kind, mut body } in batch.messages.into_iter().flatten() {
            let is_record = matches!(kind, kinds::RECORD | kinds::TWICE);
            let Some((_, report)) = self.held.get_mut(twin).filter(|_| is_record) else { continue };
            // Also the last minutes' records, which would else open alerts that nothing clears.
            body["replayed"] = true.into();
            let before = report.bytes();
            report.add(kind, &body);
            self.held_bytes += report.bytes() - before;
            if report.is_full() || self.held_bytes >= HELD_BYTES {
                self.flush().await;
            }
        }
        Ok(())
    }

    async fn end_tick(&mut self) -> Result<()> {
        if self.is_paced || self.flushed.elapsed() >= FLUSH_EVERY {
            self.flush().await;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.flush().await;
        Ok(())
    }

    fn acts_for_twins(&self) -> bool {
        true
    }
}
