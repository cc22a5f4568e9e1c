//! A few hundred twins that are computed together, and where their states come from.

use std::sync::Arc;

use futures_util::future::join_all;
use muster_model::{Json, JsonObject, Problem, simulation::StateCounts};
use serde_json::json;
use tokio::sync::Semaphore;

use super::{Letter, Surroundings};
use crate::{Batch, Dice, Plan, Process, Result, Turn, Twin, Warmer};

pub struct Shared<P> {
    pub process: P,
    pub plan: Plan,
    pub surroundings: Surroundings,
    pub warmer: Option<Arc<dyn Warmer>>,
    pub calls: Semaphore,
    pub keeps_messages: bool,
}

pub enum Errand {
    Tick(u64),
    Letters { tick: u64, time_ms: i64, letters: Vec<Letter> },
}

pub struct Chunk<P: Process> {
    ids: Vec<Arc<str>>,
    members: Vec<Member<P>>,
    pub is_followed: bool,
}

struct Member<P: Process> {
    index: usize,
    dice: Dice,
    profile: P::Profile,
    /// The cache in memory. With Redis it is empty between visits.
    state: Option<P::State>,
}

impl<P: Process> Default for Chunk<P> {
    fn default() -> Self {
        Self { ids: Vec::new(), members: Vec::new(), is_followed: false }
    }
}

impl<P: Process> Chunk<P> {
    pub fn add(&mut self, process: &P, twin: &Twin, plan: &Plan) -> Result<()> {
        let dice = Dice::of_twin(plan.seed, &twin.user_id);
        let profile = process.profile(twin, dice.named("profile"))?;
        self.members.push(Member { index: twin.index, dice, profile, state: None });
        self.ids.push(twin.user_id.as_str().into());
        self.is_followed |= plan.follow.contains(&twin.user_id);
        Ok(())
    }

    pub async fn visit(mut self, shared: Arc<Shared<P>>, errand: Errand) -> Result<(Self, Batch)> {
        let Surroundings { workers, redis, progress } = &shared.surroundings;
        if let Some(redis) = redis {
            let texts = redis.load(&self.ids, progress).await;
            self = workers.compute(move || self.with_states(texts)).await?;
        }
        let (answers, on_worker) = (self.ask_warmer(&shared).await, shared.clone());
        let computed = workers.compute(move || {
            self.fill_states(&on_worker, answers);
            let batch = self.compute(&on_worker, errand);
            let texts = on_worker.surroundings.redis.as_ref().map(|_| self.take_states());
            (self, batch, texts)
        });
        let (chunk, batch, texts) = computed.await?;
        if let Some((redis, texts)) = redis.as_ref().zip(texts) {
            redis.save(&chunk.ids, texts?, progress).await;
        }
        Ok((chunk, batch))
    }

    fn with_states(mut self, texts: Vec<Option<Vec<u8>>>) -> Self {
        for (member, text) in self.members.iter_mut().zip(texts) {
            member.state = text.and_then(|text| serde_json::from_slice(&text).ok());
        }
        self
    }

    fn take_states(&mut self) -> Result<Vec<Vec<u8>>> {
        let texts = self.members.iter_mut().map(|member| serde_json::to_vec(&member.state.take()));
        texts
            .collect::<Result<_, _>>()
            .map_err(|cause| Problem::unavailable(format!("a state is not JSON: {cause}")))
    }

    /// One answer for each twin that has no state, or none at all without a warmer.
    async fn ask_warmer(&mut self, shared: &Shared<P>) -> Vec<Result<JsonObject>> {
        let Some(warmer) = &shared.warmer else { return Vec::new() };
        let mut calls = Vec::new();
        for (user_id, _) in
            self.ids.iter().zip(&self.members).filter(|(_, member)| member.state.is_none())
        {
            calls.push(async move {
                let _turn = shared.calls.acquire().await;
                warmer.fetch(&shared.plan.process_id, user_id).await
            });
        }
        join_all(calls).await
    }

    fn fill_states(&mut self, shared: &Shared<P>, answers: Vec<Result<JsonObject>>) {
        let (mut answers, mut counts) = (answers.into_iter(), StateCounts::default());
        for member in &mut self.members {
            if member.state.is_some() {
                counts.cache += 1;
                continue;
            }
            let default = shared.process.default_state(&member.profile);
            member.state =
                Some(match answers.next().map(|answer| laid_over::<P>(&default, answer?)) {
                    Some(Ok(warmed)) => {
                        counts.warmer += 1;
                        warmed
                    }
                    failure => {
                        if let Some(Err(cause)) = failure {
                            counts.warmer_failures += 1;
                            shared.surroundings.progress.note_fault(format!("the warmer: {cause}"));
                        }
                        counts.default += 1;
                        default
                    }
                });
        }
        shared.surroundings.progress.note(|figures| {
            figures.states.cache += counts.cache;
            figures.states.warmer += counts.warmer;
            figures.states.default += counts.default;
            figures.states.warmer_failures += counts.warmer_failures;
        });
    }

    fn compute(&mut self, shared: &Shared<P>, errand: Errand) -> Batch {
        let (Shared { process, plan, .. }, mut batch) = (shared, Batch::new(shared.keeps_messages));
        match errand {
            Errand::Tick(tick) => {
                let time_ms = plan.time_of(tick);
                let time = (time_ms, &*plan.spell(time_ms));
                for (user_id, Member { index, dice, profile, state }) in
                    self.ids.iter().zip(&mut self.members)
                {
                    let Some(state) = state else { continue };
                    let mut turn = Turn {
                        plan,
                        tick,
                        time_ms,
                        dice: dice.at(tick),
                        twin: *index,
                        batch: &mut batch,
                    };
                    let action = process.step(profile, state, &mut turn);
                    batch.end_turn(plan, user_id, time, action);
                }
            }
            Errand::Letters { tick, time_ms, letters } => {
                for Letter { twin, body } in letters {
                    if let Some(Member { dice, profile, state: Some(state), .. }) =
                        self.members.iter_mut().find(|member| member.index == twin)
                    {
                        let mut turn = Turn {
                            plan,
                            tick,
                            time_ms,
                            dice: dice.at(tick),
                            twin,
                            batch: &mut batch,
                        };
                        process.receive(profile, state, body, &mut turn);
                    }
                }
            }
        }
        batch
    }
}

/// An answer that names nothing of the state is a mistake, and must not pass for a warm twin.
fn laid_over<P: Process>(default: &P::State, answer: JsonObject) -> Result<P::State> {
    let Json::Object(mut state) = json!(default) else {
        return Err(Problem::invalid("the state is not a JSON object"));
    };
    if !answer.keys().any(|key| state.contains_key(key)) {
        let keys = Vec::from_iter(state.keys().map(String::as_str)).join(", ");
        return Err(Problem::invalid(format!("its answer has none of {keys}")));
    }
    state.extend(answer);
    serde_json::from_value(state.into()).map_err(|cause| {
        Problem::invalid(format!(
            "its answer is not a state: {}",
            muster_model::excerpt(&cause.to_string())
        ))
    })
}
