//! The bounded queue in front of the group commit.

use std::sync::Arc;

use futures_util::TryFutureExt;
use muster_broker::bridge::Chain;
use muster_model::{Problem, ack::Acknowledgement};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::Work;
use crate::{Result, firmware::Heard, ingest::Prepared};

const QUEUE_BYTES: usize = 16 << 20;
/// What a job costs besides its payload. It also bounds the number of jobs.
const JOB_BYTES: usize = 512;

type Outcome = Result<Option<Acknowledgement>>;

pub struct Queue {
    jobs: mpsc::Sender<Job>,
    room: Arc<Semaphore>,
    pub(super) fault: Mutex<Option<String>>,
}

/// Where an acknowledgement goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    /// On `data/reply`, if the message calls for one.
    OverMqtt,
    /// Always, as the result.
    ToCaller,
}

/// A place in the queue. It is taken before parsing, so that it bounds parsed input too.
pub struct Room<'a> {
    queue: &'a Queue,
    permit: OwnedSemaphorePermit,
}

pub struct Job {
    pub(super) work: Work,
    pub(super) reply: Reply,
    pub(super) chain: Option<Chain>,
    done: Option<oneshot::Sender<Outcome>>,
    permit: OwnedSemaphorePermit,
}

fn stopping() -> Problem {
    Problem::unavailable("the server is shutting down")
}

impl Queue {
    pub fn new() -> (Self, mpsc::Receiver<Job>) {
        let (jobs, waiting) = mpsc::channel(QUEUE_BYTES / JOB_BYTES);
        (
            Self { jobs, room: Arc::new(Semaphore::new(QUEUE_BYTES)), fault: Mutex::default() },
            waiting,
        )
    }

    pub async fn reserve(&self, payload_bytes: usize) -> Result<Room<'_>> {
        let bytes = (payload_bytes + JOB_BYTES).min(QUEUE_BYTES) as u32;
        Ok(Room {
            queue: self,
            permit: self.room.clone().acquire_many_owned(bytes).await.map_err(|_| stopping())?,
        })
    }

    pub fn waiting_bytes(&self) -> usize {
        QUEUE_BYTES - self.room.available_permits()
    }
}

impl Room<'_> {
    /// Returns once the work is on disk.
    pub fn commit(self, work: Work, reply: Reply) -> impl Future<Output = Outcome> + use<> {
        self.send_and_wait(work, reply, None)
    }

    /// The same for a message from an external broker, which fails if one before it has.
    pub fn commit_in(self, chain: Chain, work: Work) -> impl Future<Output = Result<()>> + use<> {
        self.send_and_wait(work, Reply::OverMqtt, Some(chain)).map_ok(drop)
    }

    fn send_and_wait(
        self,
        work: Work,
        reply: Reply,
        chain: Option<Chain>,
    ) -> impl Future<Output = Outcome> + use<> {
        let (done, outcome) = oneshot::channel();
        let sent = self.send(work, reply, chain, Some(done));
        async {
            sent?;
            outcome.await.map_err(|_| stopping())?
        }
    }

    /// For work that nobody waits for.
    pub fn enqueue(self, work: Work) -> Result<()> {
        self.send(work, Reply::OverMqtt, None, None)
    }

    fn send(
        self,
        work: Work,
        reply: Reply,
        chain: Option<Chain>,
        done: Option<oneshot::Sender<Outcome>>,
    ) -> Result<()> {
        // The channel has a place for every permit, so it can only be closed, never full.
        self.queue
            .jobs
            .try_send(Job { work, reply, chain, done, permit: self.permit })
            .map_err(|_| stopping())
    }
}

impl Job {
    pub(super) fn bytes(&self) -> usize {
        self.permit.num_permits()
    }

    pub(super) fn report(&self) -> Option<&Prepared> {
        if let Work::Report(report) = &self.work { Some(report) } else { None }
    }

    pub(super) fn firmware_status(&self) -> Option<&Heard> {
        if let Work::Firmware(heard) = &self.work { Some(heard) } else { None }
    }

    pub(super) fn finish(self, outcome: Outcome) {
        if let Some(done) = self.done {
            // A sender that has stopped waiting was not acknowledged, and will send again.
            let _ = done.send(outcome);
        }
    }
}
