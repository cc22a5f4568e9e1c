//! Simulations as people start, watch and remove them. `muster_simulator` does the running.

mod backfill;
mod devices;
mod profiles;
mod results;
mod run;
mod start;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use muster_model::{
    Json, Page, PageQuery, Problem, ProblemKind, TenantId, excerpt, limits,
    people::Role,
    simulation::{ProcessType, RunState, Simulation, SinkKind},
};
use muster_simulator::{
    Progress, Registry, Workers,
    sinks::{Endpoint, Quota},
};
use muster_store::{
    DEFAULT_TENANT,
    profile_table::ProfileDatabase,
    simulations::{self, RunRow},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Actor, Platform, Result};

/// What simulations may use on this server.
#[derive(Clone)]
pub struct Simulating {
    pub registry: Registry,
    pub quota_bytes: u64,
    pub profile_database: Option<ProfileDatabase>,
    /// Where simulated devices connect.
    pub broker: Option<Endpoint>,
}

impl Default for Simulating {
    fn default() -> Self {
        Self {
            registry: Registry::built_in(),
            quota_bytes: 2 << 30,
            profile_database: None,
            broker: None,
        }
    }
}

type Name = (TenantId, String);

pub struct Runs {
    /// A name is here from before its run starts until after it has ended, and while it is being removed.
    claimed: Mutex<HashMap<Name, Option<Arc<Active>>>>,
    quota: Arc<Quota>,
    /// Before the broker stops, so that no run takes that for a fault.
    pub stopping: CancellationToken,
    /// Started for the first run.
    workers: tokio::sync::OnceCell<Workers>,
}

struct Active {
    id: i64,
    as_started: Simulation,
    progress: Arc<Progress>,
    stop: CancellationToken,
    /// Once its end is saved and its name is free.
    ended: CancellationToken,
}

/// Frees the name when it is dropped.
struct Claim {
    platform: Arc<Platform>,
    name: Name,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let active = self.platform.runs.claimed.lock().remove(&self.name);
        active.flatten().inspect(|active| active.ended.cancel());
        self.platform.live.touch_tenant(self.name.0);
    }
}

impl Active {
    fn now(&self) -> Simulation {
        Simulation { figures: self.progress.figures(), ..self.as_started.clone() }
    }
}

impl Runs {
    pub fn new(settings: &Simulating) -> Self {
        Self {
            claimed: Mutex::default(),
            quota: Quota::new(settings.quota_bytes).into(),
            stopping: Default::default(),
            workers: Default::default(),
        }
    }

    fn active(&self, tenant: TenantId, process_id: &str) -> Option<Arc<Active>> {
        self.claimed.lock().get(&(tenant, process_id.into())).cloned().flatten()
    }
}

/// Of the files in it, and in its folders.
fn size_of(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_file() => found.len(),
        _ => size_of(&entry.path()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

/// Runs are of the whole fleet, so they are closed to anyone who is limited to groups.
fn require_to_read(actor: &Actor) -> Result<()> {
    match actor.is_limited() {
        true => Err(ProblemKind::Forbidden
            .because("you are limited to groups, and simulations are of the whole fleet")),
        false => Ok(()),
    }
}

impl Platform {
    pub fn process_types(&self, actor: &Actor) -> Result<Vec<ProcessType>> {
        require_to_read(actor).map(|()| self.services.simulating.registry.types())
    }

    /// Those that the actor's runs can have. The first is the default.
    pub fn sinks_for(&self, actor: &Actor) -> Vec<SinkKind> {
        // Its topics have no field for a tenant.
        let has_kafka = self.services.kafka.is_some() && actor.tenant == DEFAULT_TENANT;
        let has_broker = self.services.simulating.broker.is_some();
        let all = [
            (SinkKind::Kafka, has_kafka),
            (SinkKind::File, true),
            (SinkKind::Mqtt, has_broker),
            (SinkKind::History, true),
        ];
        all.into_iter().filter_map(|(sink, is_there)| is_there.then_some(sink)).collect()
    }

    pub fn has_profile_database(&self, actor: &Actor) -> bool {
        self.services.simulating.profile_database.is_some() && actor.is_server_admin
    }

    /// Newest first.
    pub async fn simulations(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Simulation>> {
        require_to_read(actor)?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = simulations::list(&self.db, actor.tenant, before, limit + 1).await?;
        let current = |row: RunRow| {
            self.runs
                .active(actor.tenant, &row.run.process_id)
                .map_or(row.run, |active| active.now())
        };
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(current))
    }

    pub async fn simulation(&self, actor: &Actor, process_id: &str) -> Result<Simulation> {
        Ok(self.find_run(actor, process_id).await?.1)
    }

    /// Returns once every worker has stopped. A run that has ended stays as it is.
    pub async fn stop_simulation(&self, actor: &Actor, process_id: &str) -> Result<Simulation> {
        actor.require(Role::Operator)?;
        if self.halt(actor, process_id).await {
            self.people.record_apart(actor, "simulation.stop", process_id, Json::Null).await?;
        }
        self.simulation(actor, process_id).await
    }

    /// Stops it, and deletes its devices with all that is on record about them, and its files.
    pub async fn remove_simulation(
        self: &Arc<Self>,
        actor: &Actor,
        process_id: &str,
    ) -> Result<()> {
        actor.require(Role::Operator)?;
        muster_model::simulation::check_process_id(process_id)
            .map_err(|_| Problem::not_found("simulation", process_id))?;
        self.halt(actor, process_id).await;
        let _claim = self.claim(actor, process_id)?;
        match self.clear_away(actor, process_id).await? {
            true => Ok(()),
            false => Err(Problem::not_found("simulation", process_id)),
        }
    }

    /// Its runs would otherwise go on, or leave their files.
    pub(crate) async fn check_no_simulations(
        tx: &mut muster_store::Tx,
        tenant: TenantId,
    ) -> Result<()> {
        match simulations::count(tx, tenant).await? {
            0 => Ok(()),
            _ => Err(Problem::conflict("the tenant still has simulations: remove them first")),
        }
    }

    /// Marks what was running when the server last ended.
    pub(crate) async fn load_simulations(&self) -> Result<()> {
        self.runs.quota.count(size_of(&self.folder.simulations()));
        for RunRow { id, run, .. } in simulations::running(&self.db).await? {
            let cut_off =
                Simulation { state: RunState::Failed, error: Some(run::CUT_OFF.into()), ..run };
            simulations::save(&self.db, id, &run::ended(cut_off, self.clock.now_ms())).await?;
        }
        Ok(())
    }

    async fn find_run(&self, actor: &Actor, process_id: &str) -> Result<(i64, Simulation)> {
        require_to_read(actor)?;
        let missing = || Problem::not_found("simulation", process_id);
        muster_model::simulation::check_process_id(process_id).map_err(|_| missing())?;
        if let Some(active) = self.runs.active(actor.tenant, process_id) {
            return Ok((active.id, active.now()));
        }
        let row = simulations::by_name(&self.db, actor.tenant, process_id).await?;
        row.map(|row| (row.id, row.run)).ok_or_else(missing)
    }

    /// False if it was not running.
    async fn halt(&self, actor: &Actor, process_id: &str) -> bool {
        let Some(active) = self.runs.active(actor.tenant, process_id) else { return false };
        active.stop.cancel();
        active.ended.cancelled().await;
        true
    }

    fn claim(self: &Arc<Self>, actor: &Actor, process_id: &str) -> Result<Claim> {
        let (name, mut claimed) = ((actor.tenant, process_id.to_owned()), self.runs.claimed.lock());
        if let Some(holder) = claimed.get(&name) {
            let state = if holder.is_some() {
                "running: stop it, or choose another id"
            } else {
                "being started or removed"
            };
            return Err(Problem::conflict(format!(
                "the simulation {} is {state}",
                excerpt(process_id)
            )));
        }
        claimed.insert(name.clone(), None);
        Ok(Claim { platform: self.clone(), name })
    }

    /// Call it with the new run's name claimed.
    fn check_runs_at_once(&self, actor: &Actor) -> Result<()> {
        let most = limits::SIMULATIONS_AT_ONCE;
        if self.runs.claimed.lock().keys().filter(|(tenant, _)| *tenant == actor.tenant).count()
            > most
        {
            return Err(ProblemKind::TooMany
                .because(format!("{most} simulations are running, and no more may: stop one")));
        }
        Ok(())
    }

    /// The name must be claimed. False if nothing had it.
    async fn clear_away(&self, actor: &Actor, process_id: &str) -> Result<bool> {
        let devices = self.delete_simulated(actor, process_id).await?;
        let row = simulations::by_name(&self.db, actor.tenant, process_id).await?;
        if row.is_none() && devices == 0 {
            return Ok(false);
        }
        if let Some(RunRow { id, .. }) = row {
            self.delete_files(id).await?;
        }
        let mut tx = self.db.begin().await?;
        if let Some(RunRow { id, .. }) = row {
            simulations::delete(&mut tx, id).await?;
        }
        let details = serde_json::json!({"devices": devices});
        self.commit_change(tx, actor, "simulation.remove", process_id, details).await.map(|()| true)
    }

    fn folder_of(&self, run: i64) -> PathBuf {
        self.folder.simulations().join(run.to_string())
    }

    async fn delete_files(&self, run: i64) -> Result<()> {
        let folder = self.folder_of(run);
        let bytes = size_of(&folder);
        if folder.exists() {
            tokio::fs::remove_dir_all(folder).await.map_err(|cause| {
                Problem::unavailable(format!("its files cannot be deleted: {cause}"))
            })?;
        }
        self.runs.quota.give_back(bytes);
        Ok(())
    }
}
