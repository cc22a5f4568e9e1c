//! A draft's trial run, which shows each step's result and writes nothing.

use std::time::Duration;

use muster_platform::Actor;
use muster_store::consumers::endpoints;
use parking_lot::Mutex;

use super::endpoints::{row, store_draft};
use crate::{
    Integrations, Result,
    auth::Caller,
    data::{self, Val},
    definition::{Endpoint, Field, StepRun, TrialRequest, TrialRun},
    failure::{Failure, Outcome, shortened},
    flow::{Input, SHOWN_BYTES, typed_parameters},
    formats::{self, Media, Parsed},
    live::Live,
    typing::{merged, shape_of},
};

impl Integrations {
    pub async fn try_draft(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
        request: TrialRequest,
    ) -> Result<TrialRun> {
        let consumer = self.find(actor, consumer).await?;
        let (found, trace) = (row(self.db(), consumer.id, name).await?, Mutex::default());
        self.check(&consumer, &found.draft).await?;
        let outcome = self.pretend(actor, &consumer, found.draft, &request, &trace).await;
        let run = TrialRun {
            revision: found.revision,
            request,
            steps: trace.into_inner(),
            ..TrialRun::default()
        };
        Ok(match outcome {
            Ok((status, answer, shape)) => TrialRun {
                status,
                answer: shortened(&answer, SHOWN_BYTES),
                shape: Some(shape),
                ..run
            },
            Err(failure) => {
                TrialRun { status: failure.status, error: Some(failure.in_full()), ..run }
            }
        })
    }

    async fn pretend(
        &self,
        actor: &Actor,
        consumer: &Live,
        mut draft: Endpoint,
        request: &TrialRequest,
        trace: &Mutex<Vec<StepRun>>,
    ) -> Outcome<(u16, String, Field)> {
        let body = match draft.body() {
            Some(expected) => {
                let media = Media {
                    charset: Some(encoding_rs::UTF_8),
                    ..Media::plain(request.body_format)
                };
                media
                    .parse(request.body.as_bytes(), "the body", &expected.fields)
                    .map_err(Failure::invalid)?
            }
            None => Parsed(Val::Null, None),
        };
        let parameters = typed_parameters(consumer, &draft, &request.parameters)?;
        let input = Input {
            parameters,
            body,
            caller: Caller::named("trial", &actor.name).as_value(),
            token: request.token.clone(),
        };
        let time = Duration::from_secs(consumer.definition.limits.timeout_seconds.into());
        let (status, answer) = self.run(consumer, &draft, input, time, Some(trace)).await?;
        let format = draft.answer.format.unwrap_or(request.answer_format);
        data::compute(true, move || {
            draft.answer.shape = None;
            let text = formats::write(&answer, format, draft.root(), &draft.answer)?;
            let text = match format {
                crate::definition::Format::Json if text.len() < SHOWN_BYTES => {
                    serde_json::to_string_pretty(&data::AsJson(&answer)).unwrap_or(text)
                }
                _ => text,
            };
            Ok((status, text, shape_of(&answer)))
        })
        .await
    }

    /// Keeps a run for the builder to show, and gives the draft the shape that it found. Runs of the same
    /// draft add up, so that each branch can show its part.
    pub async fn keep_trial(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
        mut run: TrialRun,
    ) -> Result<TrialRun> {
        let (mut tx, owner) = self.begin(actor, consumer).await?;
        let mut found = row(&mut tx, owner.id, name).await?;
        let last = endpoints::trial::<TrialRun>(&mut tx, found.id).await?;
        let earlier = last.filter(|last| last.revision == run.revision).and_then(|last| last.shape);
        run.shape = earlier.into_iter().chain(run.shape.take()).reduce(merged);
        if run.shape.is_some() && found.revision == run.revision {
            found.draft.answer.shape.clone_from(&run.shape);
            store_draft(&mut tx, owner.id, found.draft).await?;
            run.revision = row(&mut tx, owner.id, name).await?.revision;
        }
        endpoints::save_trial(&mut tx, found.id, &run).await?;
        tx.commit().await?;
        Ok(run)
    }

    pub async fn last_trial(
        &self,
        actor: &Actor,
        consumer: &str,
        name: &str,
    ) -> Result<Option<TrialRun>> {
        let found = row(self.db(), self.find(actor, consumer).await?.id, name).await?;
        Ok(endpoints::trial(self.db(), found.id).await?)
    }
}
