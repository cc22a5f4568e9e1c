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
/// Large messages wait outside beyond this, so that a fleet of backlogs leaves a single report little to wait behind.
const LARGE_QUEUE_BYTES: usize = QUEUE_BYTES / 4;
const LARGE_FROM_BYTES: usize = 4 << 10;
/// With so much in messages of its size, small or large, a sender that asks for no acknowledgement waits for its commit all the same.
const BUSY_FROM_BYTES: usize = 1 << 20;

type Outcome = Result<Option<Acknowledgement>>;

pub struct Queue {
    jobs: mpsc::Sender<Job>,
    room: Arc<Semaphore>,
    room_for_large: Arc<Semaphore>,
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
    permits: Permits,
}

struct Permits {
    bytes: OwnedSemaphorePermit,
    as_large: Option<OwnedSemaphorePermit>,
}

pub struct Job {
    pub(super) work: Work,
    pub(super) reply: Reply,
    pub(super) chain: Option<Chain>,
    done: Option<oneshot::Sender<Outcome>>,
    permits: Permits,
}

fn stopping() -> Problem {
    Problem::unavailable("the server is shutting down")
}

impl Queue {
    pub fn new() -> (Self, mpsc::Receiver<Job>) {
        let (jobs, waiting) = mpsc::channel(QUEUE_BYTES / JOB_BYTES);
        (
            Self {
                jobs,
                room: Arc::new(Semaphore::new(QUEUE_BYTES)),
                room_for_large: Arc::new(Semaphore::new(LARGE_QUEUE_BYTES)),
                fault: Mutex::default(),
            },
            waiting,
        )
    }

    pub async fn reserve(&self, payload_bytes: usize) -> Result<Room<'_>> {
        let bytes = (payload_bytes + JOB_BYTES).min(LARGE_QUEUE_BYTES);
        let take = |room: &Arc<Semaphore>| {
            room.clone().acquire_many_owned(bytes as u32).map_err(|_| stopping())
        };
        let as_large = match payload_bytes >= LARGE_FROM_BYTES {
            true => Some(take(&self.room_for_large).await?),
            false => None,
        };
        Ok(Room { queue: self, permits: Permits { bytes: take(&self.room).await?, as_large } })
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

    /// The same from a device, which is slowed while the queue is busy so that its flood cannot fill it.
    pub async fn enqueue_in_turn(self, work: Work) -> Result<()> {
        let large_bytes = LARGE_QUEUE_BYTES - self.queue.room_for_large.available_permits();
        let bytes_of_its_size = match self.permits.as_large {
            Some(_) => large_bytes,
            None => self.queue.waiting_bytes().saturating_sub(large_bytes),
        };
        if bytes_of_its_size < BUSY_FROM_BYTES {
            return self.enqueue(work);
        }
        self.commit(work, Reply::OverMqtt).await.map(drop)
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
            .try_send(Job { work, reply, chain, done, permits: self.permits })
            .map_err(|_| stopping())
    }
}

impl Job {
    pub(super) fn bytes(&self) -> usize {
        self.permits.bytes.num_permits()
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn backlogs_leave_room_for_a_single_report() {
        let (queue, _jobs) = Queue::new();
        let reserve = |bytes| queue.reserve(bytes).now_or_never().transpose().unwrap();
        let _backlogs = Vec::from_iter(std::iter::from_fn(|| reserve(100_000)));
        assert!(queue.waiting_bytes() <= LARGE_QUEUE_BYTES);
        assert!(reserve(100).is_some());
    }

    #[test]
    fn a_sender_that_asks_for_no_acknowledgement_cannot_fill_the_queue() {
        for bytes in [100, LARGE_FROM_BYTES, 100_000] {
            let (queue, _jobs) = Queue::new();
            let send = async || queue.reserve(bytes).await?.enqueue_in_turn(Work::Nothing).await;
            while send().now_or_never().transpose().unwrap().is_some() {}
            assert!((BUSY_FROM_BYTES..2 * BUSY_FROM_BYTES).contains(&queue.waiting_bytes()));
        }
    }
}
