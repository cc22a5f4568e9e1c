//! Integration endpoints: a tailored API for each outside system.
//!
//! A request passes `serve` (route, limits), `auth`, `formats` and `typing`, and then `flow`, which
//! runs the endpoint's steps. `manage` holds the use cases that define all this.

mod auth;
mod data;
pub mod definition;
mod describe;
mod exports;
mod failure;
mod flow;
mod formats;
mod jq;
mod live;
mod log;
mod manage;
mod reference;
mod serve;
mod typing;

use std::{path::PathBuf, sync::Arc};

pub use describe::Description;
pub use jq::{WORKER_ARGUMENT, work};
pub use manage::templates;
use muster_model::Problem;
use muster_platform::Platform;
pub use serve::Visitor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Settings {
    /// A program that calls [`work`] when it is given [`WORKER_ARGUMENT`].
    pub worker: PathBuf,
    pub export_folder: Option<PathBuf>,
    pub export_database: Option<Url>,
    /// The port on which client certificates are asked for.
    pub certificate_port: Option<u16>,
}

pub struct Integrations {
    platform: Arc<Platform>,
    settings: Settings,
    cache: live::Cache,
    /// Made when it is first needed, since it loads the system's certificates.
    client: tokio::sync::OnceCell<reqwest::Client>,
    tasks: TaskTracker,
    /// Ends the background loops, before `stopping` ends requests and exports.
    closing: CancellationToken,
    stopping: CancellationToken,
}

impl Integrations {
    pub fn start(platform: Arc<Platform>, settings: Settings) -> Arc<Self> {
        let integrations = Arc::new(Self {
            platform,
            settings,
            cache: Default::default(),
            client: Default::default(),
            tasks: Default::default(),
            closing: Default::default(),
            stopping: Default::default(),
        });
        integrations.tasks.spawn(integrations.clone().keep_logs());
        integrations.tasks.spawn(integrations.clone().keep_schedules());
        integrations
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Ends what still runs after `patience`, lets writes finish, and saves the request logs.
    pub async fn stop(&self, patience: std::time::Duration) {
        self.closing.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(patience, self.tasks.wait()).await;
        self.stopping.cancel();
        self.tasks.wait().await;
        self.save_logs().await;
    }

    fn db(&self) -> &muster_store::Db {
        self.platform.database()
    }

    fn now_ms(&self) -> i64 {
        self.platform.clock.now_ms()
    }

    /// False when the server is stopping.
    async fn pause(&self, length: std::time::Duration) -> bool {
        self.closing.run_until_cancelled(tokio::time::sleep(length)).await.is_some()
    }
}
