//! From a request to a run that is known to be sound.

use std::sync::Arc;

use muster_model::{
    Problem, ProblemKind, excerpt, limits,
    people::Role,
    simulation::{CacheKind, Figures, Profiles, RunState, Simulation, SimulationRequest, SinkKind},
    thing::ThingModel,
    time,
};
use muster_simulator::{
    Helpers, Plan, Prepared, Process, Setup,
    http::{HttpExecutor, HttpWarmer},
    processes::Fleet,
};
use muster_store::{devices, products, simulations};
use serde_json::json;
use url::Url;

use super::{Active, run::Job};
use crate::{Actor, Platform, Result, fleet::check_room};

impl Platform {
    /// Returns once the twins are loaded. The run goes on in the background.
    pub async fn start_simulation(
        self: &Arc<Self>,
        actor: &Actor,
        request: SimulationRequest,
    ) -> Result<Simulation> {
        actor.require(Role::Operator)?;
        let registry = &self.services.simulating.registry;
        registry.check(&request.process_type)?;
        let (sink, uses_redis) = (self.choose_sink(actor, &request)?, self.uses_redis(&request)?);
        let plan = Plan::new(&request, sink, self.clock.now_ms())?;
        let claim = self.claim(actor, &request.process_id)?;
        self.check_runs_at_once(actor)?;
        let (helpers, products) =
            (self.helpers_for(actor, &request).await?, self.models_for(actor, &request).await?);
        if sink.makes_devices() {
            products.iter().try_for_each(|model| self.check_retained(model, &plan))?;
        }
        let setup = Setup { plan, settings: request.settings.clone(), products: products.clone() };
        let faults = if sink.makes_devices() { Fleet::faults(&setup)? } else { Default::default() };
        if sink == SinkKind::History && faults.bad_clocks > 0.0 {
            return Err(Problem::invalid(
                "bad_clocks needs the mqtt sink: a record with a bad clock gets the time of its receipt, and so has no past",
            ));
        }
        let prepared = registry.prepare(&request.process_type, setup, helpers).await?;
        let twins = prepared.twins.len();
        let has_gateways = sink == SinkKind::Mqtt
            && (faults.gateway_outage.is_some() || twins > limits::SIMULATED_CONNECTIONS);
        if sink.makes_devices() {
            self.check_device_room(actor, &request.process_id, twins, has_gateways).await?;
        }

        self.clear_away(actor, &request.process_id).await?;
        let run = self.describe_start(actor, &request, sink, &prepared);
        let mut tx = self.db.begin().await?;
        let id = simulations::insert(&mut tx, actor.tenant, &run).await?;
        check_room(
            "simulations",
            simulations::count(&mut tx, actor.tenant).await?,
            limits::SIMULATIONS,
        )?;
        let details = json!({"type": run.process_type, "twins": run.twins, "hours": request.hours, "sink": sink});
        self.commit_change(tx, actor, "simulation.start", &run.process_id, details).await?;
        let (stop, ended) = (self.runs.stopping.child_token(), Default::default());
        let active = Arc::new(Active {
            id,
            as_started: run.clone(),
            progress: Default::default(),
            stop,
            ended,
        });
        active.progress.note(|figures| *figures = run.figures.clone());
        self.runs.claimed.lock().insert(claim.name.clone(), Some(active.clone()));
        let job = Job { actor: actor.clone(), prepared, products, has_gateways, uses_redis };
        self.tasks.spawn(self.clone().see_through(claim, active, job));
        Ok(run)
    }

    fn describe_start(
        &self,
        actor: &Actor,
        request: &SimulationRequest,
        sink: SinkKind,
        Prepared { plan, twins, .. }: &Prepared,
    ) -> Simulation {
        let start = plan.spell(plan.start_ms);
        Simulation {
            process_id: plan.process_id.clone(),
            process_type: request.process_type.clone(),
            state: RunState::Running,
            error: None,
            twins: twins.len(),
            seed: plan.seed,
            sink,
            figures: Figures { virtual_time: start.clone(), ..Figures::default() },
            start,
            tick_seconds: (plan.tick_ms / time::SECOND_MS) as u32,
            ticks: plan.ticks,
            speed: plan.pace.map_or(0.0, |pace| pace.speed),
            product: request.product.clone(),
            settings: request.settings.clone(),
            follow: plan.follow.clone(),
            created_by: actor.name.clone(),
            created_at: self.clock.now_ms(),
            ended_at: None,
        }
    }

    fn choose_sink(&self, actor: &Actor, request: &SimulationRequest) -> Result<SinkKind> {
        let offered = self.sinks_for(actor);
        match request.sink.unwrap_or(offered[0]) {
            sink if sink.makes_devices() && request.process_type != Fleet::NAME => {
                Err(Problem::invalid(
                    "only a fleet makes devices: choose the file or Kafka as the sink",
                ))
            }
            sink if offered.contains(&sink) => Ok(sink),
            SinkKind::Kafka => Err(Problem::invalid(
                "the kafka sink needs a server with --kafka-url, and is for its first tenant",
            )),
            _ => Err(Problem::invalid("this server has no broker for simulated devices")),
        }
    }

    fn uses_redis(&self, request: &SimulationRequest) -> Result<bool> {
        match (request.cache, &self.services.redis_url) {
            (Some(CacheKind::Redis), None) => {
                Err(Problem::invalid("the redis cache needs a server with --redis-url"))
            }
            (cache, url) => Ok(url.is_some() && cache != Some(CacheKind::Memory)),
        }
    }

    fn check_retained(&self, model: &ThingModel, plan: &Plan) -> Result<()> {
        let kept_from_ms = self.kept_from_ms(model, None);
        if plan.start_ms < kept_from_ms {
            return Err(Problem::invalid(format!(
                "the run would begin at {}, and {} keeps readings only from {}: run fewer hours, or lengthen its retention",
                plan.spell(plan.start_ms),
                model.key,
                plan.spell(kept_from_ms - kept_from_ms % time::SECOND_MS)
            )));
        }
        Ok(())
    }

    /// The product that is named, or else all.
    async fn models_for(
        &self,
        actor: &Actor,
        request: &SimulationRequest,
    ) -> Result<Vec<ThingModel>> {
        let mut models = match &request.product {
            Some(key) => vec![self.find_product(actor, key).await?.model.clone()],
            None => products::all(&self.db)
                .await?
                .into_iter()
                .filter(|row| row.tenant_id == actor.tenant)
                .map(|row| row.model)
                .collect(),
        };
        models.retain(|model| !model.properties.is_empty());
        models.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(models)
    }

    async fn helpers_for(
        self: &Arc<Self>,
        actor: &Actor,
        request: &SimulationRequest,
    ) -> Result<Helpers> {
        let is_whole_fleet = request.process_type == Fleet::NAME
            && request.twins.is_none()
            && request.product.is_none();
        let profiles = match &request.profiles {
            None if is_whole_fleet
                && !devices::real_after(&self.db, actor.tenant, 0, 1).await?.is_empty() =>
            {
                Some(&Profiles::Devices)
            }
            chosen => chosen.as_ref(),
        };
        let mut helpers = Helpers::default();
        if let Some(profiles) = profiles {
            helpers.loader =
                Some(self.loader_for(actor, profiles, request.product.as_deref()).await?);
        }
        if request.warmer.is_none() && request.executor.is_empty() {
            return Ok(helpers);
        }
        actor.require(Role::Admin).map_err(|_| {
            ProblemKind::Forbidden
                .because("only an admin may have the server call a warmer or an executor")
        })?;
        if request.executor.len() > limits::SERVICES_PER_INTENT {
            return Err(Problem::invalid(format!(
                "an executor calls at most {} services",
                limits::SERVICES_PER_INTENT
            )));
        }
        // The run's own, so that its thousands of connections end with it.
        let client = self
            .outlets()
            .guard
            .client()
            .map_err(|cause| Problem::unavailable(cause.to_string()))?;
        if let Some(url) = &request.warmer {
            helpers.warmer = Some(Arc::new(HttpWarmer {
                client: client.clone(),
                url: self.outside_url("warmer", url)?,
            }));
        }
        if !request.executor.is_empty() {
            let urls = request
                .executor
                .iter()
                .map(|url| self.outside_url("executor", url))
                .collect::<Result<_>>()?;
            helpers.executor = Some(Arc::new(HttpExecutor { client, urls }));
        }
        Ok(helpers)
    }

    fn outside_url(&self, what: &str, text: &str) -> Result<Url> {
        let url = Url::parse(text.trim()).ok().filter(|url| {
            ["http", "https"].contains(&url.scheme()) && text.len() <= limits::SETTING_BYTES
        });
        let url = url.ok_or_else(|| {
            Problem::invalid(format!("the {what} {} is not an http or https URL", excerpt(text)))
        })?;
        self.outlets()
            .guard
            .check(&url)
            .map_err(|cause| Problem::invalid(format!("the {what}: {cause}")))?;
        Ok(url)
    }
}
