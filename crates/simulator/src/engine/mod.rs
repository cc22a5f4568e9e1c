//! The clock, and the barrier at the end of each tick.

mod chunk;
mod scheduler;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, stream};
use muster_model::{Json, Problem, excerpt};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use self::{
    chunk::{Chunk, Errand, Shared},
    scheduler::Scheduler,
};
use crate::{
    Helpers, Plan, Process, Progress, RedisCache, Result, Twin, Workers, batch::Tally, sinks::Sink,
};

/// Fixed, so that sums are taken in the same order with any number of threads.
const CHUNK_TWINS: usize = 256;

/// What a run borrows from the program that it runs in.
pub struct Surroundings {
    pub workers: Workers,
    /// States stay in memory if there is none.
    pub redis: Option<Arc<RedisCache>>,
    pub progress: Arc<Progress>,
}

/// From outside to a twin.
pub struct Letter {
    pub twin: usize,
    pub body: Json,
}

pub(crate) struct Population<P: Process> {
    process: P,
    plan: Plan,
    helpers: Helpers,
    chunks: Vec<Chunk<P>>,
}

struct Engine<P: Process> {
    shared: Arc<Shared<P>>,
    chunks: Vec<Chunk<P>>,
    sink: Box<dyn Sink>,
    letters: Option<mpsc::Receiver<Letter>>,
    scheduler: Scheduler,
}

impl<P: Process> Population<P> {
    pub fn of(process: P, twins: &[Twin], plan: Plan, helpers: Helpers) -> Result<Self> {
        let chunk = |twins: &[Twin]| {
            let mut chunk = Chunk::default();
            for twin in twins {
                chunk.add(&process, twin, &plan).map_err(|cause| {
                    Problem::invalid(format!("the twin {}: {cause}", excerpt(&twin.user_id)))
                })?;
            }
            Ok(chunk)
        };
        let chunks = twins.chunks(CHUNK_TWINS).map(chunk).collect::<Result<_>>()?;
        Ok(Self { process, plan, helpers, chunks })
    }

    pub async fn run(self, mut sink: Box<dyn Sink>, surroundings: Surroundings) -> Result<()> {
        let Self { process, plan, helpers: Helpers { warmer, executor, .. }, chunks } = self;
        surroundings.progress.follow(&plan);
        let (calls, keeps_messages) = (Semaphore::new(plan.concurrency), sink.acts_for_twins());
        let shared =
            Arc::new(Shared { process, plan, surroundings, warmer, calls, keeps_messages });
        let (letters, scheduler) = (sink.letters(), Scheduler::new(executor));
        let mut engine = Engine { shared: shared.clone(), chunks, sink, letters, scheduler };
        for tick in 0..shared.plan.ticks {
            engine.reach(shared.plan.time_of(tick), tick).await?;
            engine.step(tick).await?;
        }
        engine.reach(shared.plan.time_of(shared.plan.ticks), shared.plan.ticks).await?;
        engine.sink.finish().await
    }
}

impl<P: Process> Engine<P> {
    async fn step(&mut self, tick: u64) -> Result<()> {
        let shared = self.shared.clone();
        let Surroundings { workers, progress, .. } = &shared.surroundings;
        // Enough to keep every thread busy, and every outside call that may be made.
        let for_calls =
            shared.warmer.as_ref().map_or(0, |_| shared.plan.concurrency.div_ceil(CHUNK_TWINS));
        let start = |chunk: Chunk<P>| {
            AbortOnDropHandle::new(tokio::spawn(chunk.visit(shared.clone(), Errand::Tick(tick))))
        };
        let mut visits = stream::iter(std::mem::take(&mut self.chunks))
            .map(start)
            .buffered(2 * workers.threads() + for_calls);
        let (mut tally, mut intents) = (Tally::default(), 0);
        while let Some(visited) = visits.next().await {
            let (chunk, batch) =
                visited.map_err(|_| Problem::unavailable("the warmer panicked"))??;
            if chunk.is_followed {
                progress.add_to_stories(&batch.history);
            }
            self.chunks.push(chunk);
            tally.add(&batch.tally);
            intents += batch.scheduled.len() as u64;
            self.scheduler.add(&batch)?;
            self.sink.write(batch).await?;
        }
        self.sink.end_tick().await?;
        progress.end_tick(&shared.plan, tick, tally, intents);
        Ok(())
    }

    /// Moves the clock to the start of `tick`, past the intents that fall due on the way.
    async fn reach(&mut self, time_ms: i64, tick: u64) -> Result<()> {
        while let Some(due_ms) = self.scheduler.next_ms().filter(|due_ms| *due_ms <= time_ms) {
            self.wait_until(due_ms, tick).await?;
            self.scheduler
                .execute_next(&self.shared.plan, &self.shared.surroundings.progress)
                .await;
        }
        self.wait_until(time_ms, tick).await
    }

    /// Twins get their letters meanwhile.
    async fn wait_until(&mut self, time_ms: i64, tick: u64) -> Result<()> {
        let due = self.shared.plan.due(time_ms);
        let is_due = || due.is_none_or(|due| due <= tokio::time::Instant::now());
        let sleep = async || {
            if let Some(due) = due.filter(|_| !is_due()) {
                tokio::time::sleep_until(due).await;
            }
        };
        let mut arrived = Vec::new();
        while let Some(letters) = self.letters.as_mut().filter(|_| tick > 0) {
            let most = letters.max_capacity();
            tokio::select! {
                biased;
                1.. = letters.recv_many(&mut arrived, most) => self.deliver(std::mem::take(&mut arrived), tick - 1).await?,
                () = sleep() => {}
            }
            if is_due() {
                break;
            }
        }
        sleep().await;
        Ok(())
    }

    /// `tick` is the last that was done.
    async fn deliver(&mut self, letters: Vec<Letter>, tick: u64) -> Result<()> {
        let plan = &self.shared.plan;
        let (from_ms, next_ms) = (plan.time_of(tick), plan.time_of(tick + 1));
        let time_ms = plan.paced_now_ms().unwrap_or(next_ms).clamp(from_ms + 1, next_ms - 1);
        let mut by_chunk = BTreeMap::<_, Vec<_>>::new();
        letters
            .into_iter()
            .for_each(|letter| by_chunk.entry(letter.twin / CHUNK_TWINS).or_default().push(letter));
        for (place, letters) in by_chunk {
            let Some(held) = self.chunks.get_mut(place) else { continue };
            let errand = Errand::Letters { tick, time_ms, letters };
            let (chunk, batch) = std::mem::take(held).visit(self.shared.clone(), errand).await?;
            *held = chunk;
            self.sink.write(batch).await?;
        }
        Ok(())
    }
}
