//! A run in the background, from making its sink to saving how it ended.

use std::{sync::Arc, time::Duration};

use muster_model::{
    Problem, TenantId,
    simulation::{RunState, Simulation, SinkKind},
    thing::ThingModel,
};
use muster_simulator::{
    Plan, Prepared, RedisCache, Surroundings, Twin, Workers,
    processes::Fleet,
    sinks::{FileSink, KafkaSink, MqttSink, Sink},
};
use muster_store::simulations;
use tokio_util::sync::CancellationToken;

use super::{Active, Claim, backfill::Backfill};
use crate::{Actor, Platform, Result};

pub const CUT_OFF: &str = "it was cut off when the server stopped, and is not taken up again";
const SHOW_EVERY: Duration = Duration::from_secs(1);
const SHOWS_PER_SAVE: u64 = 15;
const CLEARING: Duration = Duration::from_secs(2);

pub struct Job {
    pub actor: Actor,
    pub prepared: Prepared,
    pub products: Vec<ThingModel>,
    pub has_gateways: bool,
    pub uses_redis: bool,
}

pub fn ended(mut run: Simulation, now_ms: i64) -> Simulation {
    (run.ended_at, run.figures.waiting) = (Some(now_ms), None);
    run
}

impl Platform {
    pub(super) async fn see_through(self: Arc<Self>, claim: Claim, active: Arc<Active>, job: Job) {
        let redis = self.redis_for(&active, job.uses_redis).await;
        let cache = redis.clone().ok().flatten();
        let over = active.stop.child_token();
        let running = async {
            let _ends_watch = over.drop_guard_ref();
            // As a task, so that a helper that panics fails the run and no more.
            let task = tokio::spawn(self.clone().carry_out(active.clone(), job, redis));
            task.await.unwrap_or_else(|_| Err(Problem::unavailable("the process panicked")))
        };
        let (outcome, ()) = tokio::join!(running, self.show_progress(claim.name.0, &active, &over));
        let (state, error) = match outcome {
            Ok(true) => (RunState::Finished, None),
            _ if self.runs.stopping.is_cancelled() => (RunState::Failed, Some(CUT_OFF.into())),
            Ok(false) => (RunState::Stopped, None),
            Err(problem) => (RunState::Failed, Some(problem.message)),
        };
        if let Some(cache) = cache {
            // What stays expires by itself.
            let _ = tokio::time::timeout(CLEARING, cache.clear()).await;
        }
        let run = ended(Simulation { state, error, ..active.now() }, self.clock.now_ms());
        tracing::info!(
            simulation = run.process_id,
            ?state,
            reason = run.error,
            "a simulation has ended"
        );
        while self.log_failure("saving a simulation", self.save_end(&active, &run).await)
            && self.pause(SHOW_EVERY).await
        {}
        drop(claim);
    }

    async fn redis_for(&self, active: &Active, is_used: bool) -> Result<Option<Arc<RedisCache>>> {
        let Some(url) = self.services.redis_url.as_ref().filter(|_| is_used) else {
            return Ok(None);
        };
        let name = format!("{}:{}", self.db.installation().await?, active.id);
        Ok(Some(RedisCache::new(url, &name)?.into()))
    }

    /// False if it was stopped.
    async fn carry_out(
        self: Arc<Self>,
        active: Arc<Active>,
        job: Job,
        redis: Result<Option<Arc<RedisCache>>>,
    ) -> Result<bool> {
        let workers = self.runs.workers.get_or_try_init(async || Workers::new(0)).await?.clone();
        let surroundings =
            Surroundings { workers, redis: redis?, progress: active.progress.clone() };
        // Devices are made outside of what a stop cancels, since a commit must not be left half told.
        let sink = self
            .sink_for(
                &active,
                &job.actor,
                &job.products,
                job.has_gateways,
                (&job.prepared.plan, &job.prepared.twins),
            )
            .await?;
        active.progress.note(|figures| figures.waiting = None);
        let outcome = active.stop.run_until_cancelled(job.prepared.run(sink, surroundings)).await;
        Ok(outcome.transpose()?.is_some())
    }

    async fn sink_for(
        self: &Arc<Self>,
        active: &Active,
        actor: &Actor,
        products: &[ThingModel],
        has_gateways: bool,
        (plan, twins): (&Plan, &[Twin]),
    ) -> Result<Box<dyn Sink>> {
        let (plan, progress) = (plan.clone(), active.progress.clone());
        let missing = || Problem::unavailable("the sink is not set up");
        Ok(match active.as_started.sink {
            SinkKind::File => Box::new(FileSink::create(
                &self.folder_of(active.id),
                self.runs.quota.clone(),
                progress,
            )?),
            SinkKind::Kafka => Box::new(KafkaSink::new(
                self.services.kafka.clone().ok_or_else(missing)?,
                plan,
                progress,
            )),
            sink @ (SinkKind::Mqtt | SinkKind::History) => {
                progress
                    .note(|figures| figures.waiting = Some("its devices are being made".into()));
                let mut keys = Vec::new();
                for twin in twins {
                    keys.push(Fleet::product_of(products, twin)?.key.as_str());
                }
                let (logins, change) = self
                    .make_simulated(actor, &plan.process_id, &keys, has_gateways, &active.stop)
                    .await?;
                if sink == SinkKind::History {
                    return Ok(Box::new(Backfill::new(self.clone(), logins, &plan, progress)));
                }
                progress.note(|figures| {
                    figures.waiting = Some("the broker is being told of its devices".into())
                });
                active.stop.run_until_cancelled(self.until_broker_knows(change)).await;
                let broker = self.services.simulating.broker.clone().ok_or_else(missing)?;
                Box::new(MqttSink::new(
                    broker.updating(Fleet::firmware(&active.as_started.settings)?),
                    logins,
                    plan,
                    progress,
                ))
            }
        })
    }

    /// Saves now and then too, so that a run which is cut off shows how far it came.
    async fn show_progress(&self, tenant: TenantId, active: &Active, over: &CancellationToken) {
        let mut saved_ticks = 0;
        for round in 0_u64.. {
            let Some(()) = over.run_until_cancelled(tokio::time::sleep(SHOW_EVERY)).await else {
                return;
            };
            self.live.touch_tenant(tenant);
            let run = active.now();
            if run.figures.ticks_done > saved_ticks
                && (saved_ticks == 0 || round.is_multiple_of(SHOWS_PER_SAVE))
            {
                saved_ticks = run.figures.ticks_done;
                let saved = async {
                    simulations::save(&self.db, active.id, &run).await?;
                    Ok(simulations::save_plots(&self.db, active.id, &active.progress.plots())
                        .await?)
                };
                self.log_failure("saving a simulation", saved.await);
            }
        }
    }

    async fn save_end(&self, active: &Active, run: &Simulation) -> Result<()> {
        let plots = active.progress.plots();
        let stories = Vec::from_iter(
            run.follow.iter().map(|twin| (twin, active.progress.story(twin).unwrap_or_default())),
        );
        let mut tx = self.db.begin().await?;
        simulations::save(&mut tx, active.id, run).await?;
        simulations::save_plots(&mut tx, active.id, &plots).await?;
        for (twin, events) in stories {
            simulations::save_story(&mut tx, active.id, twin, &events).await?;
        }
        Ok(tx.commit().await?)
    }
}
