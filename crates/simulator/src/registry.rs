//! The known processes, and a run of one that is ready to start.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::BoxFuture;
use muster_model::{
    Problem, check_label, excerpt, limits,
    simulation::{ProcessType, check_twins},
};

use crate::{
    Helpers, Plan, Process, Result, Seeded, Setup, Surroundings, Twin,
    engine::Population,
    processes::{Fleet, Household},
    sinks::Sink,
};

const FOLLOWED_BY_DEFAULT: usize = 10;

type Prepare = fn(Setup, Helpers) -> BoxFuture<'static, Result<Prepared>>;
type Run = dyn FnOnce(Box<dyn Sink>, Surroundings) -> BoxFuture<'static, Result<()>> + Send;

#[derive(Clone, Default)]
pub struct Registry(Vec<(ProcessType, Prepare)>);

/// Its twins are loaded and their profiles checked.
pub struct Prepared {
    pub plan: Plan,
    pub twins: Vec<Twin>,
    run: Box<Run>,
}

impl Registry {
    /// What the server and `muster simulate` offer.
    pub fn built_in() -> Self {
        Self::default().with::<Household>().with::<Fleet>()
    }

    pub fn with<P: Process>(mut self) -> Self {
        let described = ProcessType { name: P::NAME, description: P::DESCRIPTION };
        self.0.push((described, |setup, helpers| Box::pin(prepare::<P>(setup, helpers))));
        self
    }

    pub fn types(&self) -> Vec<ProcessType> {
        self.0.iter().map(|(described, _)| described.clone()).collect()
    }

    pub fn check(&self, process_type: &str) -> Result<()> {
        self.find(process_type).map(drop)
    }

    pub async fn prepare(
        &self,
        process_type: &str,
        setup: Setup,
        helpers: Helpers,
    ) -> Result<Prepared> {
        self.find(process_type)?(setup, helpers).await
    }

    fn find(&self, process_type: &str) -> Result<Prepare> {
        let found = self.0.iter().find(|(described, _)| described.name == process_type);
        found.map(|(_, prepare)| *prepare).ok_or_else(|| {
            let known =
                Vec::from_iter(self.0.iter().map(|(described, _)| described.name)).join(", ");
            Problem::invalid(format!(
                "there is no process_type {}: use one of {known}",
                excerpt(process_type)
            ))
        })
    }
}

impl Prepared {
    pub fn run(
        self,
        sink: Box<dyn Sink>,
        surroundings: Surroundings,
    ) -> BoxFuture<'static, Result<()>> {
        (self.run)(sink, surroundings)
    }
}

async fn prepare<P: Process>(setup: Setup, helpers: Helpers) -> Result<Prepared> {
    let process = P::new(&setup)?;
    let (mut plan, mut helpers) = (setup.plan, helpers.or(process.helpers()));
    let mut twins = helpers.loader.take().unwrap_or(Arc::new(Seeded)).load(plan.twins).await?;
    twins.iter_mut().enumerate().for_each(|(index, twin)| twin.index = index);
    if plan.follow.is_empty() {
        plan.follow =
            twins.iter().take(FOLLOWED_BY_DEFAULT).map(|twin| twin.user_id.clone()).collect();
    }
    let populate = move || {
        check_loaded(&twins, &plan)?;
        let population = Population::of(process, &twins, plan.clone(), helpers)?;
        let run: Box<Run> =
            Box::new(|sink, surroundings| Box::pin(population.run(sink, surroundings)));
        Ok(Prepared { plan, twins, run })
    };
    tokio::task::spawn_blocking(populate)
        .await
        .map_err(|_| Problem::unavailable("the process panicked"))?
}

fn check_loaded(twins: &[Twin], plan: &Plan) -> Result<()> {
    let count = twins.len();
    if count < plan.twins.unwrap_or(1) {
        let wanted =
            plan.twins.map(|wanted| format!(", and twins asks for {wanted}")).unwrap_or_default();
        return Err(Problem::invalid(format!("the number of profiles is {count}{wanted}")));
    }
    check_twins(count).map_err(|_| {
        Problem::invalid(format!(
            "the profile loader has over {} twins: ask for fewer",
            limits::TWINS
        ))
    })?;
    let mut ids = HashSet::new();
    for Twin { user_id, .. } in twins {
        check_label("a twin's id", user_id)?;
        if !ids.insert(user_id) {
            return Err(Problem::invalid(format!("two twins have the id {}", excerpt(user_id))));
        }
    }
    match plan.follow.iter().find(|id| !ids.contains(id)) {
        Some(id) => Err(Problem::invalid(format!(
            "follow names {}, and there is no such twin",
            excerpt(id)
        ))),
        None => Ok(()),
    }
}
