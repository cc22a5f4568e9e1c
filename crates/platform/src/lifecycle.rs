//! Opening the data, starting the background work, and stopping without losing any of it.

use std::{sync::Arc, time::Duration};

use muster_broker::{
    Broker, Listeners,
    bridge::{Accounts, Bridge, Seat},
};
use muster_store::{
    DataFolder, Db,
    firmware::Images,
    history::{History, influx},
    journal, output,
    postgres::Opener,
    rules,
    shadows::{Shadows, mirror::Mirror},
};
use tokio::sync::mpsc;

use crate::{
    Clock, People, Platform, Result, Services, Settings,
    commit::{Job, Queue},
    connections::Connections,
    external::Bridged,
    firmware::Updating,
    ingest::Arrivals,
    projections::Feed,
    registry::Registry,
    servers::{self, Relay},
    simulations::Runs,
};

/// What InfluxDB has not taken by then stays in the journal.
const LAST_WRITE: Duration = Duration::from_secs(5);
/// Each may hold a large register in memory.
const VERIFICATIONS_AT_ONCE: usize = 2;

impl Platform {
    /// Returns once shadows and history hold all that the journal does.
    pub async fn open(folder: DataFolder, settings: Settings, clock: Clock) -> Result<Arc<Self>> {
        Self::open_on(Services::default(), folder, settings, clock).await
    }

    /// Of the outside services only the database must be up. The others catch up in the background.
    pub async fn open_on(
        services: Services,
        folder: DataFolder,
        settings: Settings,
        clock: Clock,
    ) -> Result<Arc<Self>> {
        let db = services.database(&folder, Opener::Server).await?;
        let (platform, jobs) = Self::assemble(db, services, folder, settings, clock).await?;
        let mirror = platform
            .services
            .redis_url
            .as_ref()
            .map(|url| Mirror::new(&platform.db, url, &platform.shadows))
            .transpose()?;
        platform.adopt_retention().await?;
        platform.add_first_rules().await?;
        platform.load_quotas().await?;
        platform.load_mappings().await?;
        platform.load_presence().await?;
        platform.count_waiting().await?;
        platform.load_simulations().await?;
        platform.check_output_fits().await?;
        platform.replay_shadows().await?;
        if platform.has_local_history() {
            platform.replay_history().await?;
        }
        platform.check_history_fits().await?;
        platform.start_tasks(jobs, mirror);
        Ok(platform)
    }

    /// Not async, so that the tasks are compiled with this crate's optimisation and not the caller's.
    fn start_tasks(self: &Arc<Self>, jobs: mpsc::Receiver<Job>, mirror: Option<Mirror>) {
        self.start_committing(jobs);
        self.tasks.spawn(self.clone().project_shadows());
        self.tasks.spawn(self.clone().project_history());
        self.tasks.spawn(self.clone().project_rules());
        self.tasks.spawn(self.clone().project_output());
        self.tasks.spawn(self.clone().keep_outbox());
        self.tasks.spawn(self.clone().keep_local_history());
        self.tasks.spawn(self.clone().keep_influx());
        self.tasks.spawn(self.clone().keep_rollups());
        self.tasks.spawn(self.clone().watch_influx());
        self.tasks.spawn(self.clone().watch_database());
        if let Some(mirror) = mirror {
            self.tasks.spawn(self.clone().keep_mirror(mirror));
        }
        self.tasks.spawn(self.clone().watch_deadlines());
        self.tasks.spawn(self.clone().drive_rollouts());
        self.tasks.spawn(self.clone().tidy());
        self.tasks.spawn(self.clone().keep_backups());
    }

    pub(crate) fn start_committing(self: &Arc<Self>, jobs: mpsc::Receiver<Job>) {
        self.tasks.spawn(self.clone().commit_jobs(jobs));
    }

    /// With nothing running yet.
    pub(crate) async fn assemble(
        db: Db,
        services: Services,
        folder: DataFolder,
        settings: Settings,
        clock: Clock,
    ) -> Result<(Arc<Self>, mpsc::Receiver<Job>)> {
        let seat = servers::seat(&db).await?;
        let slot = if let Seat::Follower { slot } = seat { Some(slot) } else { None };
        let (shadows, shadow_position) = match slot {
            Some(_) => (Shadows::empty(&db), 0),
            None => Shadows::load(&db).await?,
        };
        let influx = services.influx.clone().map(influx::Client::new).transpose()?;
        let (history, history_position) = History::open(&db, &folder, influx).await?;
        let broker = match services.broker.clone() {
            Some(settings) => {
                Broker::External(Bridge::in_seat(settings, db.installation().await?, seat))
            }
            None => Broker::Embedded(Default::default()),
        };
        let output_position = match services.kafka_output {
            Some(_) => Some(output::cursor(&db).await?),
            None => None,
        };
        let (queue, jobs) = Queue::new();
        let platform = Arc::new(Self {
            people: People::new(db.clone(), clock.clone()).reached_by(services.outlets.clone()),
            registry: Registry::new(db.clone()),
            feed: Feed::new(
                journal::head(&db).await?,
                [shadow_position, history_position, rules::cursor(&db).await?],
                output_position,
            ),
            clock,
            settings,
            db,
            queue,
            shadows,
            history,
            directory: Default::default(),
            jobs: Default::default(),
            imports: Default::default(),
            runs: Runs::new(&services.simulating),
            updating: Updating::new(Images::open(&folder, services.bucket.clone())?),
            allowances: Default::default(),
            marks: Default::default(),
            mappings: Default::default(),
            arrivals: Arrivals::in_slot(slot.unwrap_or(0)),
            presence: Default::default(),
            rules: Default::default(),
            senders: Default::default(),
            services,
            broker,
            accounts: Default::default(),
            returns: Default::default(),
            followers: Default::default(),
            relay: slot.map(Relay::new),
            health: Default::default(),
            verifications: Arc::new(tokio::sync::Semaphore::new(VERIFICATIONS_AT_ONCE)),
            live: Default::default(),
            metrics: Default::default(),
            tasks: Default::default(),
            stopping: Default::default(),
            folder,
        });
        Ok((platform, jobs))
    }

    /// With an external broker there are no listeners, and [`Self::fault`] says when it is reached.
    pub async fn accept_devices(self: &Arc<Self>, listeners: Listeners) {
        let bridge = match &self.broker {
            Broker::Embedded(broker) => {
                return broker.start(listeners, Arc::new(Connections(self.clone()))).await;
            }
            Broker::External(bridge) => bridge,
        };
        self.lead_followers(bridge).await;
        bridge.start(Arc::new(Bridged(self.clone())));
        self.tasks.spawn(self.clone().greet_returns(bridge.clone()));
        self.tasks.spawn(self.clone().watch_dropped(bridge.clone()));
        if !matches!(bridge.settings().accounts, Accounts::Owner) {
            self.tasks.spawn(self.clone().keep_accounts(bridge.clone()));
        }
    }

    /// Commits what is queued, then saves the projections so that the next start has nothing to replay.
    pub async fn stop(&self) -> Result<()> {
        self.runs.stopping.cancel();
        self.rules.announce_end();
        tokio::join!(self.broker.stop(), self.followers.stop_draining());
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let saved = async {
            self.finish_rules().await?;
            self.replay_shadows().await?;
            self.checkpoint_shadows().await?;
            let flushed = async {
                self.replay_history().await?;
                self.flush_history().await
            };
            if self.has_local_history() {
                flushed.await?;
            } else if tokio::time::timeout(LAST_WRITE, flushed).await != Ok(Ok(())) {
                tracing::warn!(
                    "InfluxDB does not have all history yet; the rest waits in the journal for the next start"
                );
            }
            self.save_presence().await?;
            self.trim_journal().await
        };
        let saved = saved.await;
        self.history.close().await;
        self.db.close().await;
        self.folder.unlock()?;
        saved
    }
}
