//! Steps that can repeat. Each is first worked out into a job, so that equal jobs are done once.

use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexSet;
use muster_model::limits;

use super::{Flow, reads::Read, upstream::Request, writes::Wish};
use crate::{
    data::{self, Data, Val},
    definition::{Action, Step},
    failure::{Failure, Outcome},
    reference::Known,
};

const USUAL_CONCURRENCY: u32 = 8;

#[derive(PartialEq, Eq, Hash)]
enum Job {
    Read(Read),
    Call(Request),
    Desire(Wish),
}

fn unless_missing<T>(step: &Step, result: Outcome<T>) -> Outcome<Option<T>> {
    match result {
        Err(failure) if step.optional && failure.status == 404 => Ok(None),
        result => result.map(Some),
    }
}

impl Flow<'_> {
    pub(super) async fn once_or_each(&self, step: &Step, known: Known<'_>) -> Outcome<Val> {
        if !step.each.trim().is_empty() {
            return Box::pin(self.each(step, known)).await;
        }
        match self.job(step, known).await? {
            Some(job) => self.perform(step, &job).await,
            None => Ok(Val::Null),
        }
    }

    async fn each(&self, step: &Step, known: Known<'_>) -> Outcome<Val> {
        let list = self.evaluate(&step.each, known).await?;
        let items = list.listed();
        if items.len() > limits::EACH_ITEMS {
            return Err(Failure::new(
                413,
                format!(
                    "a step repeats for at most {} items, and has {}",
                    limits::EACH_ITEMS,
                    items.len()
                ),
            ));
        }
        // The number makes a write a job of its own, since two equal writes are not one.
        let (mut jobs, mut places) = (IndexSet::new(), Vec::new());
        for (number, item) in items.iter().enumerate() {
            let job = self.job(step, Known { input: item, item: Some(item), ..known }).await?;
            let number = step.action.changes_anything().then_some(number);
            places.push(job.map(|job| jobs.insert_full((number, job)).0));
            tokio::task::coop::consume_budget().await;
        }
        let at_once = step.concurrency.unwrap_or(USUAL_CONCURRENCY) as usize;
        let (jobs, mut found) = (&jobs, vec![Val::Null; jobs.len()]);
        let working = stream::iter(0..jobs.len()).map(|place| async move {
            tokio::task::coop::consume_budget().await;
            self.perform(step, &jobs[place].1).await.map(|value| (place, value))
        });
        let mut working = working.buffer_unordered(at_once);
        while let Some((place, value)) = working.try_next().await? {
            found[place] = value;
        }
        self.note(|| format!("{} look-ups for {} items.", jobs.len(), items.len()));
        let results = places
            .into_iter()
            .map(|place| place.map(|place| found[place].clone()).unwrap_or_default());
        if step.into.is_empty() {
            return Ok(results.collect());
        }
        Ok(items
            .iter()
            .zip(results)
            .map(|(item, result)| with_field(item, &step.into, result))
            .collect())
    }

    async fn job(&self, step: &Step, known: Known<'_>) -> Outcome<Option<Job>> {
        let job = match &step.action {
            Action::Call(call) => Box::pin(self.request(call, known)).await.map(Job::Call),
            Action::Desire(desire) => Box::pin(self.wish(desire, known)).await.map(Job::Desire),
            read => Read::of(read, known).map(Job::Read),
        };
        unless_missing(step, job)
    }

    async fn perform(&self, step: &Step, job: &Job) -> Outcome<Val> {
        let result = match job {
            Job::Read(read) => self.read(read).await,
            Job::Call(request) => Box::pin(self.call(request)).await,
            Job::Desire(wish) => Box::pin(self.desire(wish)).await,
        };
        Ok(unless_missing(step, result)?.unwrap_or_default())
    }
}

/// An item that is no object becomes the field `item` of one.
fn with_field(item: &Val, name: &str, value: Val) -> Val {
    let mut members = match item {
        Val::Obj(members) => (**members).clone(),
        other => data::Map::from_iter([(data::text("item"), other.clone())]),
    };
    members.insert(data::text(name), value);
    Val::obj(members)
}
