//! Opening the data, starting the background work, and stopping without losing any of it.

use std::sync::Arc;

use muster_broker::Listeners;
use muster_store::{DataFolder, history::LocalHistory, journal, shadows::Shadows};

use crate::{
    Clock, People, Platform, Result, Settings, commit::Queue, connections::Connections,
    projections::Feed, registry::Registry,
};

impl Platform {
    /// Returns once shadows and history hold all that the journal does.
    pub async fn open(folder: DataFolder, settings: Settings, clock: Clock) -> Result<Arc<Self>> {
        let db = folder.database().await?;
        let (shadows, shadow_position) = Shadows::load(&db).await?;
        let (history, history_position) = LocalHistory::open(&folder).await?;
        let (queue, jobs) = Queue::new();
        let platform = Arc::new(Self {
            people: People::new(db.clone(), clock.clone()),
            registry: Registry::new(db.clone()),
            feed: Feed::new(journal::head(&db).await?, shadow_position, history_position),
            clock,
            settings,
            db,
            queue,
            shadows,
            history,
            arrivals: Default::default(),
            presence: Default::default(),
            broker: Default::default(),
            live: Default::default(),
            metrics: Default::default(),
            tasks: Default::default(),
            stopping: Default::default(),
            folder,
        });
        platform.load_presence().await?;
        platform.replay_journal().await?;
        platform.tasks.spawn(platform.clone().commit_jobs(jobs));
        platform.tasks.spawn(platform.clone().project_shadows());
        platform.tasks.spawn(platform.clone().project_history());
        platform.tasks.spawn(platform.clone().keep_history());
        platform.tasks.spawn(platform.clone().watch_deadlines());
        platform.tasks.spawn(platform.clone().tidy());
        Ok(platform)
    }

    pub async fn accept_devices(self: &Arc<Self>, listeners: Listeners) {
        self.broker.start(listeners, Arc::new(Connections(self.clone()))).await;
    }

    /// Commits what is queued, then saves the projections so that the next start has nothing to replay.
    pub async fn stop(&self) -> Result<()> {
        self.broker.stop().await;
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let saved = async {
            self.replay_journal().await?;
            self.checkpoint_shadows().await?;
            self.flush_history().await?;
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
