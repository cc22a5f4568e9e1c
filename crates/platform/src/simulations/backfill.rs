//! A fleet's past, through the same checks and the same commit as any report. No device comes online by it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use muster_model::{
    DeviceAddress, Problem, ProblemKind, ack::Acknowledgement, simulation::TwinLogin,
};
use muster_simulator::{
    Batch, Progress,
    processes::fleet::kinds,
    sinks::{Report, Sink},
};

use crate::{Platform, Result};

/// The more that is held, the more records share a message.
const HELD_BYTES: usize = 16 * 1024 * 1024;
/// Few enough that real devices' reports find room in every commit.
const MESSAGES_AT_ONCE: usize = 32;

pub struct Backfill {
    platform: Arc<Platform>,
    /// By twin.
    held: Vec<(DeviceAddress, Report)>,
    held_bytes: usize,
    progress: Arc<Progress>,
}

impl Backfill {
    pub fn new(platform: Arc<Platform>, logins: Vec<TwinLogin>, progress: Arc<Progress>) -> Self {
        let held = logins.into_iter().map(|login| (login.username, Report::default())).collect();
        Self { platform, held, held_bytes: 0, progress }
    }

    async fn flush(&mut self) {
        let deliver = |twin: usize| self.deliver(&self.held[twin].0, &self.held[twin].1);
        stream::iter(0..self.held.len()).for_each_concurrent(MESSAGES_AT_ONCE, deliver).await;
        self.held.iter_mut().for_each(|(_, report)| *report = Report::default());
        self.held_bytes = 0;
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
        for message in
            batch.messages.into_iter().flatten().filter(|message| message.kind == kinds::RECORD)
        {
            let Some((_, report)) = self.held.get_mut(message.twin) else { continue };
            let before = report.bytes();
            report.add(&message.body);
            self.held_bytes += report.bytes() - before;
            if report.is_full() || self.held_bytes >= HELD_BYTES {
                self.flush().await;
            }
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
