//! Intents that have not fallen due. Those of one moment are executed together, after all earlier ones have ended.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, stream};
use muster_model::{Problem, limits};

use crate::{Batch, Executor, Intent, Plan, Progress, Result};

pub struct Scheduler {
    executor: Option<Arc<dyn Executor>>,
    /// Each with its twin and its action.
    waiting: BTreeMap<i64, Vec<(Arc<str>, &'static str)>>,
    count: usize,
}

impl Scheduler {
    pub fn new(executor: Option<Arc<dyn Executor>>) -> Self {
        Self { executor, waiting: BTreeMap::new(), count: 0 }
    }

    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        self.count += batch.scheduled.len();
        if self.count > limits::WAITING_INTENTS {
            let most = limits::WAITING_INTENTS;
            return Err(Problem::conflict(format!("over {most} intents wait for their time")));
        }
        for ((user_id, _), (due_ms, action)) in batch.intents.iter().zip(&batch.scheduled) {
            self.waiting.entry(*due_ms).or_default().push((user_id.clone(), action));
        }
        Ok(())
    }

    pub fn next_ms(&self) -> Option<i64> {
        self.waiting.keys().next().copied()
    }

    /// With no executor, falling due is all that happens to an intent.
    pub async fn execute_next(&mut self, plan: &Plan, progress: &Progress) {
        let Some((due_ms, due)) = self.waiting.pop_first() else { return };
        self.count -= due.len();
        let Some(executor) = &self.executor else {
            return progress.note(|figures| figures.intents.executed += due.len() as u64);
        };
        let (process_id, virtual_time) = (&plan.process_id, &plan.spell(due_ms));
        let execute = |place: usize| {
            let (user_id, action_type) = &due[place];
            async move {
                let outcome = executor
                    .execute(&Intent { user_id, process_id, action_type, virtual_time })
                    .await;
                progress.note(|figures| match outcome {
                    Ok(()) => figures.intents.executed += 1,
                    Err(cause) => {
                        figures.intents.failed += 1;
                        figures.last_fault = Some(format!("the executor: {cause}"));
                    }
                });
            }
        };
        // No warmer is called between ticks, so this is the whole of the run's outside calls.
        stream::iter(0..due.len()).for_each_concurrent(plan.concurrency, execute).await;
    }
}
