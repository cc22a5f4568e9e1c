//! The group commit. Whatever arrived during the last transaction goes into the next.
//!
//! Invariants:
//! - No acknowledgement of any kind leaves before the transaction that covers it has committed.
//! - A transaction fails only for a reason of storage, never because of what one message holds.
//! - When it fails, none of its messages is acknowledged, so each is sent again.

mod gateways;
mod ledger;
mod queue;
mod refusals;
mod settle;

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use muster_broker::{Receipt, bridge::Chain};
use muster_model::{
    DeviceId, Problem, ack::Acknowledgement, command::CommandReply, limits, record::Entry,
};
use muster_store::{
    Tx, commands, events, journal, rejections, retained,
    sightings::{self, SightingRow},
};
pub use queue::{Job, Queue, Reply};
use tokio::sync::mpsc;

use self::{gateways::Gateways, ledger::Ledger};
use crate::{
    Platform, Result,
    firmware::{Heard, record_statuses},
    ingest::Prepared,
    metrics::Tally,
};

/// Keeps a transaction short, and so the wait of those that arrive during it.
const BATCH_BYTES: usize = 1 << 20;
const PROBE_EVERY: Duration = Duration::from_secs(1);

pub enum Work {
    Report(Prepared),
    Replied {
        device: DeviceId,
        reply: Box<CommandReply>,
        at_ms: i64,
    },
    Delivered {
        receipt: Receipt,
        at_ms: i64,
        /// The device answers no call.
        is_final: bool,
    },
    /// A message that a mapping's login leaves for later subscribers.
    Retained {
        login: DeviceId,
        topic: String,
        payload: Bytes,
        at_ms: i64,
    },
    Firmware(Box<Heard>),
    /// A message from a device that is not registered.
    Sighted(Box<SightingRow>),
    /// Input that needs no change.
    Nothing,
}

/// What one transaction writes.
#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    events: Vec<events::NewEvent>,
    rejections: Vec<rejections::NewRejection>,
    sightings: HashMap<[String; 2], SightingRow>,
    ledger: Ledger,
    gateways: Gateways,
    tally: Tally,
    /// Devices that changed in a way that no entry shows.
    touched: Vec<DeviceId>,
}

impl Platform {
    /// Why the last commit failed, if it did.
    pub(crate) fn commit_fault(&self) -> Option<String> {
        self.queue.fault.lock().clone()
    }

    pub(crate) async fn commit_jobs(self: Arc<Self>, mut waiting: mpsc::Receiver<Job>) {
        loop {
            let first = tokio::select! {
                biased;
                () = self.stopping.cancelled(), if !waiting.is_closed() => {
                    waiting.close();
                    continue;
                }
                job = waiting.recv() => match job {
                    Some(job) => Some(job),
                    None => return,
                },
                // An empty transaction finds out when storage is back, also if no device tries.
                () = tokio::time::sleep(PROBE_EVERY), if self.commit_fault().is_some() => None,
            };
            let mut bytes = first.as_ref().map_or(0, Job::bytes);
            let mut jobs = Vec::with_capacity(waiting.len() + 1);
            jobs.extend(first);
            while bytes < BATCH_BYTES
                && let Ok(job) = waiting.try_recv()
            {
                bytes += job.bytes();
                jobs.push(job);
            }
            self.commit_and_answer(jobs).await;
        }
    }

    async fn commit_and_answer(&self, mut jobs: Vec<Job>) {
        for job in jobs.extract_if(.., |job| job.chain.as_ref().is_some_and(Chain::is_broken)) {
            self.metrics.unacknowledged.inc();
            job.finish(Err(Problem::unavailable("an earlier message could not be stored")));
        }
        let started = Instant::now();
        let outcome = self.commit(&mut jobs).await;
        self.note_fault(outcome.as_ref().err());
        let acknowledgements = match outcome {
            Ok(acknowledgements) => acknowledgements,
            Err(problem) => {
                self.metrics.unacknowledged.inc_by(jobs.len() as u64);
                jobs.iter().filter_map(|job| job.chain.as_ref()).for_each(Chain::set_broken);
                return jobs.into_iter().for_each(|job| job.finish(Err(problem.clone())));
            }
        };
        self.metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        let tenants: Vec<_> =
            (jobs.iter().filter_map(Job::report).filter(|report| report.replaces.is_none()))
                .map(|report| report.sender.row.tenant_id)
                .collect();
        for run in tenants.chunk_by(|a, b| a == b) {
            self.metrics.count_messages(run[0], run.len() as u64, self.clock.now_ms());
            self.pass_on(|news| *news.messages.entry(run[0]).or_default() += run.len() as u64);
        }
        for (job, mut acknowledgement) in jobs.into_iter().zip(acknowledgements) {
            if let Some(report) = job.report().filter(|_| job.reply == Reply::OverMqtt)
                && let Some(Ok(payload)) = acknowledgement.take().as_ref().map(serde_json::to_vec)
                && let Ok(login) = report.sender.login()
            {
                self.broker.reply(&login, payload.into());
            }
            job.finish(Ok(acknowledgement));
        }
    }

    async fn commit(&self, jobs: &mut [Job]) -> Result<Vec<Option<Acknowledgement>>> {
        let mut tx = self.db.begin().await?;
        let head = journal::head(&mut tx).await?;
        if head.bytes >= self.settings.journal_quota_bytes {
            return Err(Problem::unavailable(
                "the journal is at its disk quota, because history or shadows are not being saved fast enough",
            ));
        }
        let ledger = Ledger::load(&mut tx, jobs.iter().filter_map(Job::report)).await?;
        let mut batch =
            Batch { entries: Vec::with_capacity(jobs.len()), ledger, ..Batch::default() };
        let mut acknowledgements = Vec::with_capacity(jobs.len());
        for job in jobs.iter_mut() {
            acknowledgements.push(batch.take_in(&mut tx, &mut job.work, job.reply).await?);
        }
        let Batch { entries, events, rejections, sightings, ledger, gateways, tally, touched } =
            batch;
        let statuses = Vec::from_iter(jobs.iter().filter_map(Job::firmware_status));
        let restarted = record_statuses(&mut tx, &statuses).await?;
        let unknown: i64 = sightings.values().map(|seen| seen.messages).sum();
        sightings::record(&mut tx, sightings.into_values().collect(), limits::INBOX_DEVICES)
            .await?;
        gateways.save(&mut tx, &ledger, self.clock.now_ms()).await?;
        ledger.save(&mut tx, self.clock.now_ms()).await?;
        events::insert(&mut tx, &events).await?;
        let evicted =
            rejections::insert(&mut tx, rejections, self.settings.rejection_quota_bytes).await?;
        self.commit_entries(tx, head, entries).await?;
        self.metrics.rejections_evicted.inc_by(evicted as u64);
        self.metrics.count_records(&tally);
        self.metrics.unknown.inc_by(unknown.unsigned_abs());
        self.pass_on(|news| news.count(&tally, unknown.unsigned_abs()));
        self.touch(touched);
        if !statuses.is_empty() {
            self.updating.remind(restarted);
        }
        if unknown > 0 {
            self.live.touch_tenant(muster_store::DEFAULT_TENANT);
        }
        Ok(acknowledgements)
    }

    fn note_fault(&self, problem: Option<&Problem>) {
        let fault = problem.map(|problem| problem.message.clone());
        let before = std::mem::replace(&mut *self.queue.fault.lock(), fault.clone());
        match fault {
            _ if fault == before => return,
            Some(reason) => tracing::error!(reason, "ingest has stopped acknowledging"),
            None => tracing::info!("ingest is acknowledging again"),
        }
        self.live.touch_all();
    }
}

impl Batch {
    async fn take_in(
        &mut self,
        tx: &mut Tx,
        work: &mut Work,
        reply: Reply,
    ) -> Result<Option<Acknowledgement>> {
        match work {
            // Someone else has processed it meanwhile.
            Work::Report(Prepared { replaces: Some(kept), .. })
                if !rejections::delete(tx, *kept).await? => {}
            Work::Report(report) => return self.settle(tx, report, reply == Reply::ToCaller).await,
            Work::Replied { device, reply, at_ms } => {
                self.entries
                    .extend(crate::commands::record_reply(tx, *device, reply, *at_ms).await?);
                self.touched.push(*device);
            }
            Work::Delivered { receipt, at_ms, is_final } => {
                for command in &receipt.commands {
                    commands::mark_sent(tx, command, *at_ms).await?;
                    if *is_final {
                        commands::end_call_as_sent(tx, command, *at_ms).await?;
                    }
                }
                self.touched.push(receipt.device);
            }
            Work::Retained { login, topic, payload, at_ms } => {
                if !retained::set(tx, *login, topic, payload).await? {
                    self.rejections.push(refusals::not_retained(*login, topic, payload, *at_ms));
                }
            }
            Work::Sighted(seen) => {
                self.touched.extend(seen.via_id);
                match self.sightings.entry([seen.product_key.clone(), seen.name.clone()]) {
                    hash_map::Entry::Occupied(mut earlier) => earlier.get_mut().add(seen),
                    hash_map::Entry::Vacant(place) => drop(place.insert((**seen).clone())),
                }
            }
            // Statuses are recorded together.
            Work::Firmware(heard) => self.touched.push(heard.device),
            Work::Nothing => {}
        }
        Ok(None)
    }
}
