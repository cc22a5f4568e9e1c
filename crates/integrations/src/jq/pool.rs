//! One consumer's worker processes.

use std::{
    collections::VecDeque,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use muster_model::limits;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::{Semaphore, oneshot},
};

use super::{WORKER_ARGUMENT, mentions};
use crate::{
    data::{self, AsJson, Data, Val},
    failure::{Failure, Outcome},
    formats::weight,
    reference::Known,
};

const IDLE_FOR: Duration = Duration::from_secs(60);

const BATCHED_JOB_BYTES: usize = 2 * 1024;
/// Within what a pipe holds, since a batch is written whole before any answer is read.
const BATCH_BYTES: usize = 16 * 1024;
const BATCH_PATIENCE: Duration = Duration::from_millis(500);

pub struct Pool {
    /// With when each was last used. The latest is taken first, so that the others can lapse.
    idle: Mutex<Vec<(Box<Worker>, Instant)>>,
    turns: Semaphore,
    waiting: Mutex<VecDeque<Waiting>>,
}

/// A job, and where its answer goes.
type Waiting = (Vec<u8>, oneshot::Sender<Vec<u8>>);

/// Dropping it ends its process, which is how a time limit stops a program.
struct Worker {
    _process: Child,
    jobs: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            idle: Mutex::default(),
            waiting: Mutex::default(),
            turns: Semaphore::new(limits::PROGRAMS_AT_ONCE),
        }
    }
}

impl Pool {
    pub async fn run(&self, worker: &Path, program: &str, known: Known<'_>) -> Outcome<Val> {
        let used =
            mentions(program).filter_map(|(name, _)| Some((name, known.variable(name)?.clone())));
        self.ask(worker, program, data::object(used), Some(known.input.clone())).await
    }

    /// Compiles it with these variables.
    pub async fn check(&self, worker: &Path, program: &str, variables: &[&str]) -> Outcome<()> {
        let variables = data::object(variables.iter().map(|name| (*name, Val::Null)));
        self.ask(worker, program, variables, None).await.map(drop)
    }

    pub fn end_idle(&self) {
        self.idle.lock().retain(|(_, since)| since.elapsed() < IDLE_FOR);
    }

    async fn ask(
        &self,
        worker: &Path,
        program: &str,
        variables: Val,
        input: Option<Val>,
    ) -> Outcome<Val> {
        let parts = Val::from_iter([data::text(program), variables].into_iter().chain(input));
        let light = parts.size_within(BATCHED_JOB_BYTES).map(|_| line_of(&parts));
        let batched = match light.as_ref().filter(|_| self.turns.available_permits() == 0) {
            Some(job) => self.in_a_batch(worker, job.clone()).await,
            None => None,
        };
        let answer = match batched {
            Some(answer) => answer,
            None => self.alone(worker, parts, light).await?,
        };
        data::compute(data::is_long(&answer), move || {
            weight::check_json(&answer).map_err(|cause| {
                Failure::new(500, format!("the program's result is too large: {cause}"))
            })?;
            let value: Val = serde_json::from_slice(&answer[1..])
                .map_err(|_| Failure::new(500, "the program's result is nested too deeply"))?;
            if answer[0] == b'+' { Ok(value) } else { Err(Failure::internal(value.shown())) }
        })
        .await
    }

    async fn alone(&self, program: &Path, parts: Val, line: Option<Vec<u8>>) -> Outcome<Vec<u8>> {
        let _turn = self.turns.acquire().await;
        let job = match line {
            Some(line) => line,
            None => {
                let writing = data::compute(parts.is_heavy(), move || {
                    parts
                        .size_within(2 * limits::RESULT_BYTES)
                        .ok_or_else(|| data::too_large("what the program is given"))?;
                    Ok(line_of(&parts))
                });
                writing.await?
            }
        };
        let mut worker = self.hand_over(program, &job).await?;
        let answer = worker.answer().await.ok_or_else(|| {
            let most = limits::PROGRAM_MEMORY_BYTES >> 20;
            Failure::new(
                500,
                format!(
                    "the program was stopped: it took over {most} MiB, or called itself too deeply"
                ),
            )
        })?;
        self.idle.lock().push((worker, Instant::now()));
        Ok(answer)
    }

    /// Waking a process costs more than most programs do, so whoever gets the next turn takes all that wait.
    /// `None` if that batch failed. Programs change nothing, so each of its jobs can then run alone.
    async fn in_a_batch(&self, program: &Path, job: Vec<u8>) -> Option<Vec<u8>> {
        let (reply, mut answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            if waiting.len() >= limits::CONSUMER_CONCURRENCY as usize {
                waiting.retain(|(_, reply)| !reply.is_closed());
            }
            waiting.push_back((job, reply));
        }
        loop {
            let turn = tokio::select! {
                biased;
                answer = &mut answer => return answer.ok(),
                turn = self.turns.acquire() => turn,
            };
            let batch = self.next_batch();
            if batch.is_empty() {
                drop(turn);
                return answer.await.ok();
            }
            let _ = tokio::time::timeout(BATCH_PATIENCE, self.run_batch(program, batch)).await;
        }
    }

    fn next_batch(&self) -> Vec<Waiting> {
        let (mut waiting, mut bytes) = (self.waiting.lock(), 0);
        let fitting = waiting.iter().take_while(|(job, _)| {
            bytes += job.len();
            bytes <= BATCH_BYTES
        });
        let count = fitting.count().max(1).min(waiting.len());
        waiting.drain(..count).collect()
    }

    async fn run_batch(&self, program: &Path, batch: Vec<Waiting>) -> Option<()> {
        let (jobs, replies): (Vec<_>, Vec<_>) =
            batch.into_iter().filter(|(_, reply)| !reply.is_closed()).unzip();
        let mut worker = self.hand_over(program, &jobs.concat()).await.ok()?;
        for reply in replies {
            let _ = reply.send(worker.answer().await?);
        }
        self.idle.lock().push((worker, Instant::now()));
        Some(())
    }

    /// A process that has died while it was idle cannot be written to, and the next is tried.
    async fn hand_over(&self, program: &Path, job: &[u8]) -> Outcome<Box<Worker>> {
        loop {
            let idle = self.idle.lock().pop();
            let (is_new, mut worker) = match idle {
                Some((worker, _)) => (false, worker),
                None => (true, Box::new(Worker::start(program)?)),
            };
            if worker.jobs.write_all(job).await.is_ok() || is_new {
                return Ok(worker);
            }
        }
    }
}

fn line_of(job: &Val) -> Vec<u8> {
    let mut line = Vec::with_capacity(512);
    // Memory cannot fail to be written, and every key is text.
    let _ = serde_json::to_writer(&mut line, &AsJson(job));
    line.push(b'\n');
    line
}

impl Worker {
    fn start(program: &Path) -> Outcome<Self> {
        let failed =
            |cause: String| Failure::new(503, "programs cannot be run now").caused_by(cause);
        let mut command = Command::new(program);
        command.arg0("muster").arg(WORKER_ARGUMENT).env_clear().kill_on_drop(true);
        // Otherwise the allocator maps a gigabyte before the worker has set its limit.
        command.env("MIMALLOC_ARENA_EAGER_COMMIT", "0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().map_err(|cause| failed(cause.to_string()))?;
        let (jobs, answers) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .ok_or_else(|| failed("no pipe".into()))?;
        Ok(Self { _process: process, jobs, answers: BufReader::new(answers) })
    }

    /// `None` if the process has died.
    async fn answer(&mut self) -> Option<Vec<u8>> {
        let mut answer = Vec::new();
        self.answers.read_until(b'\n', &mut answer).await.ok()?;
        answer.ends_with(b"\n").then_some(answer)
    }
}
