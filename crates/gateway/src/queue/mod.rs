//! The queue on disk. One thread owns it, and whatever arrived during its last commit shares the next.
//!
//! Invariants:
//! - A reading has an identity, and its source an answer, only once it is committed.
//! - A seq leaves the queue only by the server's reply, or together with the loss that names it.
//! - After any error the state in memory is thrown away and read again from the disk.

mod append;
mod batch;
mod disk;
mod summary;

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc as threads},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
pub use append::{Appended, Stop};
pub use batch::{Batch, Wanted};
pub use disk::inspect;
use muster_model::{ack::Acknowledgement, limits};

use tokio::sync::{Semaphore, oneshot, watch};

use self::{append::Group, disk::Disk};
use crate::{
    clock::Clock,
    reading::Reading,
    settings::{Overflow, Settings},
    status::Board,
};

const WAITING_REQUESTS: usize = 64;
const REFRESH_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Queue {
    requests: threads::SyncSender<Request>,
    /// Makes senders wait their turn, so that the channel is never full.
    places: Arc<Semaphore>,
    /// Signals each commit, and each return from a fault.
    pub changes: watch::Receiver<()>,
}

pub struct Submission {
    pub source: String,
    pub overflow: Overflow,
    pub readings: VecDeque<Reading>,
}

type Job = Box<dyn FnOnce(Option<&mut Disk>) -> rusqlite::Result<()> + Send>;

enum Work {
    /// What was not taken goes back with the answer.
    Append(Submission, oneshot::Sender<(Appended, Submission)>),
    Other(Job),
}

struct Request(Work, tokio::sync::OwnedSemaphorePermit);

struct Keeper {
    settings: Arc<Settings>,
    clock: Arc<Clock>,
    board: Board,

    disk: Option<Disk>,
    is_checked: bool,
    changes: watch::Sender<()>,
}

impl Queue {
    /// A disk that cannot be used is a fault and no error, so that it can be reported.
    pub fn start(settings: Arc<Settings>, clock: Arc<Clock>, board: Board) -> Result<Self> {
        let (requests, waiting) = threads::sync_channel(WAITING_REQUESTS);
        let (changed, changes) = watch::channel(());

        let mut keeper =
            Keeper { settings, clock, board, disk: None, is_checked: false, changes: changed };
        keeper.open()?;
        std::thread::spawn(move || keeper.serve(&waiting));
        Ok(Self { requests, places: Arc::new(Semaphore::new(WAITING_REQUESTS)), changes })
    }

    /// Takes readings from the front, for as long as it can.
    pub async fn append(&self, submission: Submission) -> Result<(Appended, Submission)> {
        let (answer, answered) = oneshot::channel();
        self.send(Work::Append(submission, answer)).await?;
        answered.await.context("the queue has stopped")
    }

    /// `None` while the disk has a fault.
    pub async fn next_batch(&self, wanted: Wanted) -> Option<Batch> {
        self.with_disk(move |disk| disk.next_batch(wanted)).await
    }

    /// Deletes what the reply names.
    pub async fn settle(&self, batch: Batch, reply: Acknowledgement) {
        self.with_disk(move |disk| disk.settle(&batch, &reply)).await;
    }

    /// What has been collected up to now is the backlog, and what follows is live.
    pub async fn mark_backlog(&self) {
        self.with_disk(|disk| {
            disk.mark_backlog();
            Ok(())
        })
        .await;
    }

    async fn with_disk<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Disk) -> rusqlite::Result<T> + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        // With no disk, or after an error, the answer is dropped.
        let job = move |disk: Option<&mut Disk>| {
            disk.map_or(Ok(()), |disk| job(disk).map(|outcome| drop(answer.send(outcome))))
        };
        self.send(Work::Other(Box::new(job))).await.ok()?;
        answered.await.ok()
    }

    async fn send(&self, work: Work) -> Result<()> {
        let place = self.places.clone().acquire_owned().await?;
        self.requests.try_send(Request(work, place)).ok().context("the queue has stopped")
    }
}

impl Keeper {
    /// Fails only for a queue of a newer format, which no waiting would mend.
    fn open(&mut self) -> Result<()> {
        match Disk::open(&self.settings, &self.clock, !self.is_checked, &self.board) {
            Err(error) if error.is::<disk::NewerFormat>() => return Err(error),
            Err(error) => self.fail(format!("{error:#}")),
            Ok(disk) => {
                (self.disk, self.is_checked) = (Some(disk), true);
                self.board.note_fault("the queue", None, |status| &mut status.queue.fault);
                self.publish();
                self.changes.send_replace(());
            }
        }
        Ok(())
    }

    fn serve(mut self, waiting: &threads::Receiver<Request>) {
        let (mut next, mut last_refresh) = (None, Instant::now());
        loop {
            let request = match next.take().map_or_else(|| waiting.recv_timeout(REFRESH_EVERY), Ok)
            {
                Err(threads::RecvTimeoutError::Disconnected) => return,
                request => request.ok(),
            };
            self.board.note(|status| status.busy_since = Some(Instant::now()));
            match request {
                Some(Request(Work::Append(submission, answer), _place)) => {
                    next = self.append_group((submission, answer), waiting)
                }
                Some(Request(Work::Other(job), _place)) => self.run(job),
                None => {}
            }
            if last_refresh.elapsed() >= REFRESH_EVERY {
                if self.disk.is_none() {
                    self.open().unwrap_or_else(|error| self.fail(error.to_string()));
                }
                last_refresh = Instant::now();
            }
            self.publish();
        }
    }

    fn run(&mut self, job: Job) {
        let before = self.disk.as_ref().map(|disk| disk.records);
        if let Err(error) = job(self.disk.as_mut()) {
            self.fail(self.explain(&error));
        } else if self.disk.as_ref().map(|disk| disk.records) != before {
            self.changes.send_replace(());
        }
    }

    /// Returns a request that it took from the channel and that belongs to no group.
    fn append_group(
        &mut self,
        first: (Submission, oneshot::Sender<(Appended, Submission)>),
        waiting: &threads::Receiver<Request>,
    ) -> Option<Request> {
        let (mut members, mut next) = (vec![first], None);
        while next.is_none()
            && members.len() < WAITING_REQUESTS
            && let Ok(request) = waiting.try_recv()
        {
            match request {
                Request(Work::Append(submission, answer), _place) => {
                    members.push((submission, answer))
                }
                other => next = Some(other),
            }
        }
        let committed = self.disk.as_mut().map(|disk| {
            disk.in_transaction(|disk| {
                let mut group = Group::default();
                members
                    .iter()
                    .map(|(submission, _)| disk.append(submission, &mut group))
                    .collect::<rusqlite::Result<Vec<_>>>()
            })
        });
        if let Some(Err(error)) = &committed {
            self.fail(self.explain(error));
        }
        let mut outcomes = committed.and_then(Result::ok).unwrap_or_default().into_iter();
        let fault = || Appended {
            stamps: Vec::new(),
            stop: Some(Stop::Fault(self.board.read().queue.fault.unwrap_or_default())),
        };
        let mut has_taken = false;
        for (mut submission, answer) in members {
            let appended = outcomes.next().unwrap_or_else(fault);
            has_taken |= !appended.stamps.is_empty();
            submission.readings.drain(..appended.stamps.len());
            // A source that has gone was not acknowledged.
            let _ = answer.send((appended, submission));
        }
        if has_taken {
            self.changes.send_replace(());
        }
        next
    }

    fn publish(&mut self) {
        let described = self.disk.as_mut().map(Disk::describe).transpose();
        match described {
            Ok(described) => self.board.note(|status| {
                status.busy_since = None;
                described.into_iter().for_each(|described| described.apply(status));
            }),
            Err(error) => self.fail(self.explain(&error)),
        }
    }

    fn explain(&self, error: &rusqlite::Error) -> String {
        format!("{} cannot be written: {error}", self.settings.data.display())
    }

    fn fail(&mut self, cause: String) {
        self.disk = None;
        self.board.note_fault(
            "the queue",
            Some(cause.chars().take(limits::LABEL_CHARS).collect()),
            |status| &mut status.queue.fault,
        );
    }
}
