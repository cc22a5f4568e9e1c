//! A JSON Lines file for each topic.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use async_trait::async_trait;
use muster_model::{Problem, ProblemKind, simulation::EventTopic};

use super::Sink;
use crate::{Batch, Progress, Result};

/// The room that several runs' files share.
pub struct Quota {
    most_bytes: u64,
    used_bytes: AtomicU64,
}

pub struct FileSink {
    files: Arc<[File; 2]>,
    bytes: [u64; 2],
    quota: Arc<Quota>,
    progress: Arc<Progress>,
}

fn unwritable(cause: io::Error) -> Problem {
    Problem::unavailable(format!("the events cannot be written: {cause}"))
}

impl Quota {
    pub fn new(most_bytes: u64) -> Self {
        Self { most_bytes, used_bytes: 0.into() }
    }

    /// For files that are there already.
    pub fn count(&self, bytes: u64) {
        self.used_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn give_back(&self, bytes: u64) {
        let lessen = |used: u64| Some(used.saturating_sub(bytes));
        let _ = self.used_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lessen);
    }

    fn take(&self, bytes: u64) -> Result<()> {
        let add = |used: u64| used.checked_add(bytes).filter(|used| *used <= self.most_bytes);
        self.used_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).map(drop).map_err(|_| {
            ProblemKind::TooLarge.because(format!(
                "the quota of {} MiB for simulations' files is full: remove a run, run fewer twins or hours, or raise --simulation-quota-mib",
                self.most_bytes >> 20
            ))
        })
    }
}

impl FileSink {
    pub fn path(folder: &Path, topic: EventTopic) -> PathBuf {
        folder.join(format!("{}.jsonl", topic.name()))
    }

    /// Replaces the files of an earlier run in `folder`.
    pub fn create(folder: &Path, quota: Arc<Quota>, progress: Arc<Progress>) -> Result<Self> {
        fs::create_dir_all(folder).map_err(unwritable)?;
        let [history, intents] = EventTopic::ALL
            .map(|topic| File::create(Self::path(folder, topic)).map_err(unwritable));
        Ok(Self { files: Arc::new([history?, intents?]), bytes: [0; 2], quota, progress })
    }

    async fn on_files(
        &self,
        work: impl Fn(&File, EventTopic) -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let files = self.files.clone();
        let on_each = move || {
            files.iter().zip(EventTopic::ALL).try_for_each(|(file, topic)| work(file, topic))
        };
        tokio::task::spawn_blocking(on_each)
            .await
            .map_err(io::Error::other)
            .flatten()
            .map_err(unwritable)
    }
}

#[async_trait]
impl Sink for FileSink {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        let added = EventTopic::ALL.map(|topic| batch.of(topic).bytes.len() as u64);
        self.quota.take(added.iter().sum())?;
        self.bytes = [0, 1].map(|place| self.bytes[place] + added[place]);
        self.on_files(move |mut file, topic| file.write_all(&batch.of(topic).bytes)).await
    }

    /// So that a download holds whole ticks, however the run ends.
    async fn end_tick(&mut self) -> Result<()> {
        self.progress.note(|figures| figures.file_bytes = self.bytes);
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.on_files(|file, _| file.sync_all()).await
    }
}
