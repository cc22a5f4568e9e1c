//! Runs an endpoint's steps for one request.

mod check;
mod each;
mod lists;
mod parameters;
mod reads;
mod text;
pub(crate) mod upstream;
mod writes;

use std::{
    ops::ControlFlow,
    sync::atomic::AtomicUsize,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use indexmap::IndexSet;
use muster_model::limits;
use muster_platform::Actor;
pub(crate) use parameters::{named_parameters, read_parameters, typed_parameters};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    Integrations,
    data::{self, AsJson, Data, Val},
    definition::{Action, Endpoint, Field, FieldType, Step, StepRun, Validate, all_steps},
    failure::{Failure, Outcome, shortened},
    formats::Parsed,
    live::Live,
    reference::{Known, Reference},
    typing::Reading,
};

/// What every step has from the start. `item` joins them in a step that repeats.
const GIVEN: [&str; 3] = ["params", "body", "caller"];
const NOTES_PER_STEP: usize = 4;
pub(crate) const SHOWN_BYTES: usize = 16 * 1024;

pub(crate) struct Input {
    pub parameters: Val,
    pub body: Parsed,
    pub caller: Val,
    /// The caller's bearer token, for upstreams that are passed it.
    pub token: Option<String>,
}

pub(crate) struct Flow<'a> {
    hub: &'a Integrations,
    consumer: &'a Live,
    token: Option<String>,
    sources: Mutex<Sources>,
    /// Only a trial has one, and writes nothing.
    trace: Option<&'a Mutex<Vec<StepRun>>>,
    notes: Mutex<IndexSet<String>>,
    running: Mutex<Option<(String, Instant)>>,
    actor: OnceCell<Actor>,
    /// What has been read from upstreams and from Muster.
    read_bytes: AtomicUsize,
}

/// What the request has read so far, which says how its texts are to be taken.
#[derive(Clone, Copy, Default)]
struct Sources {
    has_upstream: bool,
    has_csv: bool,
    /// One that commas do not separate.
    has_other_csv: bool,
}

impl Sources {
    /// A CSV has a separator.
    fn with(mut self, separator: Option<u8>) -> Self {
        self.has_csv |= separator.is_some();
        self.has_other_csv |= separator.is_some_and(|separator| separator != b',');
        self
    }
}

/// A stop step with a status of success breaks off with the answer.
type Progress = ControlFlow<(u16, Val), Val>;

impl Integrations {
    /// Returns the status and the answer.
    pub(crate) async fn run(
        &self,
        consumer: &Live,
        endpoint: &Endpoint,
        input: Input,
        time_left: Duration,
        trace: Option<&Mutex<Vec<StepRun>>>,
    ) -> Outcome<(u16, Val)> {
        let writes = all_steps(&endpoint.steps).any(|step| step.action.writes_to_muster());
        if writes && !consumer.definition.scope.write {
            return Err(Failure::new(403, "this endpoint writes, and its consumer may only read"));
        }
        let Input { parameters, body: Parsed(body, separator), caller, token } = input;
        let flow = Flow {
            hub: self,
            consumer,
            token,
            sources: Mutex::new(Sources::default().with(separator)),
            trace,
            notes: Mutex::default(),
            running: Mutex::default(),
            actor: OnceCell::new(),
            read_bytes: AtomicUsize::new(0),
        };
        let given = GIVEN.into_iter().map(String::from).zip([parameters, body.clone(), caller]);
        // A step in a branch that is not taken has the result null.
        let steps = all_steps(&endpoint.steps).map(|step| (step.name.clone(), Val::Null));
        let mut results = Vec::from_iter(given.chain(steps));
        let running =
            tokio::time::timeout(time_left, flow.steps(&endpoint.steps, &mut results, body));
        let failure = match self.stopping.run_until_cancelled(running).await {
            Some(Ok(Ok(ControlFlow::Continue(answer)))) => {
                return Ok((endpoint.answer.status, answer));
            }
            Some(Ok(Ok(ControlFlow::Break(answer)))) => return Ok(answer),
            Some(Ok(Err(failure))) => failure,
            Some(Err(_)) if writes => {
                Failure::new(504, "the time limit was reached, and a write may have been made")
            }
            Some(Err(_)) => Failure::new(504, "the time limit was reached"),
            None => Failure::new(503, "the server is stopping"),
        };
        let failed = flow.running.lock().take();
        if let Some((name, started)) = &failed {
            flow.record(name, *started, Err(&failure));
        }
        Err(failure.in_step(failed.map(|(name, _)| name)))
    }
}

impl Flow<'_> {
    fn steps<'s>(
        &'s self,
        steps: &'s [Step],
        results: &'s mut [(String, Val)],
        mut input: Val,
    ) -> BoxFuture<'s, Outcome<Progress>> {
        let running = async move {
            for step in steps {
                let started = Instant::now();
                *self.running.lock() = Some((step.name.clone(), started));
                let known = Known { results, input: &input, item: None };
                let progress = match &step.action {
                    Action::Branch(branch) => {
                        let holds = !matches!(
                            self.evaluate(&branch.condition, known).await?,
                            Val::Null | Val::Bool(false)
                        );
                        self.record(&step.name, started, Ok(&holds.into()));
                        self.steps(
                            if holds { &branch.then } else { &branch.otherwise },
                            results,
                            input,
                        )
                        .await?
                    }
                    Action::Stop(stop) if stop.status >= 400 => {
                        return Err(Failure::new(
                            stop.status,
                            shortened(&text::filled(&stop.message, known)?, 1_000),
                        ));
                    }
                    Action::Stop(stop) => {
                        self.record(&step.name, started, Ok(&input));
                        ControlFlow::Break((stop.status, input))
                    }
                    _ => {
                        let result = self.step(step, known).await?;
                        self.record(&step.name, started, Ok(&result));
                        ControlFlow::Continue(result)
                    }
                };
                let ControlFlow::Continue(result) = progress else { return Ok(progress) };
                results
                    .iter_mut()
                    .filter(|(name, _)| *name == step.name)
                    .for_each(|(_, kept)| *kept = result.clone());
                input = result;
            }
            Ok(ControlFlow::Continue(input))
        };
        running.boxed()
    }

    /// The larger futures are boxed, or every request would allocate and copy the largest.
    async fn step(&self, step: &Step, known: Known<'_>) -> Outcome<Val> {
        match &step.action {
            Action::Reshape(reshape) => self.evaluate(&reshape.program, known).await,
            Action::Validate(validate) => Box::pin(self.validate(validate, known)).await,
            Action::Filter(_) | Action::Join(_) | Action::Group(_) | Action::Sort(_) => {
                Box::pin(self.arrange(&step.action, known)).await
            }
            Action::SaveDevices(save) => Box::pin(self.save_devices(save, known)).await,
            Action::Report(report) => Box::pin(self.report(report, known)).await,
            _ => self.once_or_each(step, known).await,
        }
    }

    /// An empty program is `.`.
    async fn evaluate(&self, program: &str, known: Known<'_>) -> Outcome<Val> {
        let program = if program.trim().is_empty() { "." } else { program };
        match Reference::parse(program).and_then(|reference| reference.value(known)) {
            Some(value) => Ok(value.clone()),
            None => {
                self.consumer.gate.programs.run(&self.hub.settings.worker, program, known).await
            }
        }
    }

    async fn validate(&self, validate: &Validate, known: Known<'_>) -> Outcome<Val> {
        let from = if validate.from.trim().is_empty() { "$body" } else { &validate.from };
        let (value, fields) = (self.evaluate(from, known).await?, validate.fields.clone());
        let field = Field {
            kind: FieldType::Object,
            list: validate.list,
            required: true,
            fields,
            ..Field::default()
        };
        let sources = *self.sources.lock();
        let is_callers =
            !sources.has_upstream || crate::jq::mentions(from).any(|(name, _)| name == "body");
        let reading = Reading {
            zone: self.consumer.zone.clone(),
            ignores_others: validate.ignore_others,
            notation: None,
            doubts_points: sources.has_other_csv,
            keeps_texts_whole: !sources.has_csv,
        };
        data::compute(value.is_heavy(), move || {
            let cells = value
                .size_within(limits::RESULT_BYTES)
                .map(|_| value.items().len() * field.fields.len());
            cells
                .filter(|cells| cells * 16 <= limits::RESULT_BYTES)
                .ok_or_else(|| Failure::new(413, "the body has too many items"))?;
            match is_callers {
                true => reading.whole(&field, &value, "the body").map_err(Failure::invalid),
                false => reading.whole(&field, &value, "the value").map_err(|cause| {
                    Failure::new(502, "an upstream's answer is not as expected").caused_by(cause)
                }),
            }
        })
        .await
    }

    async fn actor(&self) -> Outcome<&Actor> {
        let Live { tenant, definition, .. } = self.consumer;
        let make = || {
            Box::pin(self.hub.platform.actor_for_consumer(
                *tenant,
                &definition.name,
                definition.scope.groups.clone(),
            ))
        };
        Ok(self.actor.get_or_try_init(make).await?)
    }

    fn count_read(&self, bytes: usize) -> Outcome<()> {
        let before = self.read_bytes.fetch_add(bytes, std::sync::atomic::Ordering::Relaxed);
        if before + bytes > limits::RESULT_BYTES {
            return Err(data::too_large("what one request has read"));
        }
        Ok(())
    }

    fn is_trial(&self) -> bool {
        self.trace.is_some()
    }

    /// For the trial to show beside the step.
    fn note(&self, note: impl FnOnce() -> String) {
        if self.is_trial() {
            let mut notes = self.notes.lock();
            notes.truncate(NOTES_PER_STEP - 1);
            notes.insert(note());
        }
    }

    fn record(&self, name: &str, started: Instant, result: Result<&Val, &Failure>) {
        let Some(trace) = self.trace else { return };
        let duration_ms = (started.elapsed().as_secs_f64() * 10_000.0).round() / 10.0;
        // Writing fails once the room is full, which is where it is meant to end.
        let mut room = [0; SHOWN_BYTES + 4];
        let mut written = std::io::Cursor::new(&mut room[..]);
        let _ = result.map(|value| serde_json::to_writer_pretty(&mut written, &AsJson(value)));
        let length = written.position() as usize;
        trace.lock().push(StepRun {
            name: name.into(),
            duration_ms,
            output: shortened(&String::from_utf8_lossy(&room[..length]), SHOWN_BYTES),
            note: self.notes.lock().drain(..).reduce(|first, next| format!("{first} {next}")),
            error: result.err().map(Failure::in_full),
        });
    }
}
