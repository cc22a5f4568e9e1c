//! Muster's use cases. Each that a person or a key can call takes an [`Actor`], and checks role and
//! tenant itself, so that the API and the web app cannot differ.

mod actor;
mod alerts;
mod backups;
mod calendar;
mod clock;
mod commands;
mod commit;
mod connections;
mod consumers;
mod dashboards;
mod external;
mod firmware;
mod fleet;
mod history;
mod ingest;
mod lifecycle;
mod live;
mod mappings;
mod metrics;
pub mod notation;
mod notifications;
mod people;
mod presence;
mod projections;
mod reconciliation;
mod registry;
mod rules;
pub mod secrets;
mod servers;
mod services;
mod simulations;
mod system;
pub mod table;
mod tenants;
mod thingsboard;
mod upkeep;

use std::{fmt::Display, sync::Arc};

pub use actor::Actor;
pub use backups::BackupSchedule;
pub use clock::Clock;
pub use firmware::{Control, Download};
pub use fleet::{DeviceEntry, DeviceState, Saving, templates};
pub use history::named_zone;
pub use ingest::Reporter;
pub use mappings::presets;
use muster_broker::Broker;
use muster_model::{Json, Problem, time::DAY_MS};
pub use muster_store::{DEFAULT_TENANT, DataFolder};
use muster_store::{Db, Tx, history::History, shadows::Shadows};
pub use notifications::{Guard, Mailer, Outlets};
pub use people::{People, SignIn, SqlSessions};
pub use reconciliation::{Verifying, report_as_csv};
pub use servers::{Entrances, Follower};
pub use services::{Services, shown};
pub use simulations::Simulating;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub retention_days: u32,
    pub journal_quota_bytes: u64,
    pub rejection_quota_bytes: u64,
}

pub struct Platform {
    pub clock: Clock,
    pub people: People,
    settings: Settings,
    services: Services,
    db: Db,
    registry: registry::Registry,
    directory: fleet::Directory,
    jobs: fleet::Jobs,
    runs: simulations::Runs,
    updating: firmware::Updating,
    allowances: tenants::Allowances,
    marks: history::Marks,
    imports: history::Imports,
    mappings: mappings::Mappings,
    arrivals: ingest::Arrivals,
    queue: commit::Queue,
    feed: projections::Feed,
    shadows: Shadows,
    history: History,
    presence: presence::Presence,
    rules: rules::News,
    senders: notifications::Senders,
    broker: Broker,
    accounts: external::accounts::Accounts,
    returns: external::returns::Returns,
    followers: servers::Followers,
    /// Present on a follower.
    relay: Option<servers::Relay>,
    health: system::Health,
    verifications: Arc<Semaphore>,
    live: live::Live,
    metrics: metrics::Metrics,
    tasks: TaskTracker,
    stopping: CancellationToken,
    folder: DataFolder,
}

impl Platform {
    /// Commits a change together with its entry in the audit log, and tells the tenant's open pages.
    pub async fn commit_change(
        &self,
        mut tx: Tx,
        actor: &Actor,
        action: &str,
        subject: impl Display,
        details: Json,
    ) -> Result<()> {
        self.people.record(&mut tx, actor, action, subject, details).await?;
        tx.commit().await?;
        self.live.touch_tenant(actor.tenant);
        Ok(())
    }

    fn outlets(&self) -> &Outlets {
        &self.services.outlets
    }

    /// Of all that is kept about devices but their history, which each product sets.
    fn retention_start_ms(&self) -> i64 {
        self.clock.now_ms() - i64::from(self.settings.retention_days) * DAY_MS
    }
}
