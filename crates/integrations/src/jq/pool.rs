//! One consumer's worker processes.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use muster_model::limits;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::Semaphore,
};

use super::{WORKER_ARGUMENT, mentions};
use crate::{
    data::{self, Data, Val},
    failure::{Failure, Outcome},
    reference::Known,
};

const IDLE_FOR: Duration = Duration::from_secs(60);

pub struct Pool {
    /// With when each was last used. The latest is taken first, so that the others can lapse.
    idle: Mutex<Vec<(Worker, Instant)>>,
    turns: Semaphore,
}

/// Dropping it ends its process, which is how a time limit stops a program.
struct Worker {
    process: Child,
    jobs: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: Mutex::default(), turns: Semaphore::new(limits::PROGRAMS_AT_ONCE) }
    }
}

impl Pool {
    pub async fn run(&self, worker: &Path, program: &str, known: Known<'_>) -> Outcome<Val> {
        let used =
            mentions(program).filter_map(|(name, _)| Some((name, known.variable(name)?.clone())));
        let job = Val::from_iter([data::text(program), data::object(used), known.input.clone()]);
        self.ask(worker, job).await
    }

    /// Compiles it with these variables.
    pub async fn check(&self, worker: &Path, program: &str, variables: &[&str]) -> Outcome<()> {
        let variables = data::object(variables.iter().map(|name| (*name, Val::Null)));
        self.ask(worker, Val::from_iter([data::text(program), variables])).await.map(drop)
    }

    pub fn end_idle(&self) {
        self.idle.lock().retain(|(_, since)| since.elapsed() < IDLE_FOR);
    }

    async fn ask(&self, program: &Path, job: Val) -> Outcome<Val> {
        let _turn = self.turns.acquire().await;
        let job = data::compute(job.is_heavy(), move || {
            job.size_within(2 * limits::RESULT_BYTES)
                .ok_or_else(|| data::too_large("what the program is given"))?;
            Ok(job.json() + "\n")
        });
        let job = job.await?;
        let mut worker = match self.take_idle() {
            Some(worker) => worker,
            None => Worker::start(program)?,
        };
        let answer = worker.exchange(job.as_bytes()).await.ok_or_else(|| {
            let most = limits::PROGRAM_MEMORY_BYTES >> 20;
            Failure::new(
                500,
                format!(
                    "the program was stopped: it took over {most} MiB, or called itself too deeply"
                ),
            )
        })?;
        self.idle.lock().push((worker, Instant::now()));
        data::compute(data::is_long(&answer), move || {
            let value: Val = serde_json::from_slice(&answer[1..])
                .map_err(|_| Failure::new(500, "the program's result is nested too deeply"))?;
            if answer[0] == b'+' { Ok(value) } else { Err(Failure::internal(value.shown())) }
        })
        .await
    }

    fn take_idle(&self) -> Option<Worker> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop()).find_map(|(mut worker, _)| {
            matches!(worker.process.try_wait(), Ok(None)).then_some(worker)
        })
    }
}

impl Worker {
    fn start(program: &Path) -> Outcome<Self> {
        let failed =
            |cause: String| Failure::new(503, "programs cannot be run now").caused_by(cause);
        let mut command = Command::new(program);
        command.arg0("muster").arg(WORKER_ARGUMENT).env_clear().kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().map_err(|cause| failed(cause.to_string()))?;
        let (jobs, answers) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .ok_or_else(|| failed("no pipe".into()))?;
        Ok(Self { process, jobs, answers: BufReader::new(answers) })
    }

    /// `None` if the process has died.
    async fn exchange(&mut self, job: &[u8]) -> Option<Vec<u8>> {
        self.jobs.write_all(job).await.ok()?;
        let mut answer = Vec::new();
        self.answers.read_until(b'\n', &mut answer).await.ok()?;
        answer.ends_with(b"\n").then_some(answer)
    }
}
