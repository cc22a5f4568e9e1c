//! What a run has to show: its plots, a twin's story and its files.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use bytes::Bytes;
use futures_util::Stream;
use muster_model::{
    Problem, ProblemKind, check_label, excerpt,
    simulation::{EventTopic, PlotPoint, SinkKind, TwinEvent},
};
use muster_simulator::{Lines, Story, sinks::FileSink};
use muster_store::simulations;
use tokio::io::AsyncReadExt;
use tokio_util::{either::Either, io::ReaderStream};

use crate::{Actor, Platform, Result};

const READ_BYTES: usize = 256 * 1024;

fn unreadable(cause: io::Error) -> Problem {
    Problem::unavailable(format!("the run's file cannot be read: {cause}"))
}

impl Platform {
    pub async fn simulation_plots(
        &self,
        actor: &Actor,
        process_id: &str,
    ) -> Result<Vec<PlotPoint>> {
        let (id, _) = self.find_run(actor, process_id).await?;
        match self.runs.active(actor.tenant, process_id) {
            Some(active) => Ok(active.progress.plots()),
            None => Ok(simulations::plots(&self.db, id).await?),
        }
    }

    /// Oldest first. A twin that is not followed is looked for in the run's file.
    pub async fn twin_story(
        &self,
        actor: &Actor,
        process_id: &str,
        user_id: &str,
    ) -> Result<Vec<TwinEvent>> {
        let (id, run) = self.find_run(actor, process_id).await?;
        check_label("the twin's id", user_id)?;
        let is_followed = run.follow.iter().any(|followed| followed == user_id);
        let kept = match self.runs.active(actor.tenant, process_id) {
            Some(active) => active.progress.story(user_id),
            None => simulations::story(&self.db, id, user_id).await?,
        };
        match (kept, run.sink) {
            (Some(events), _) => Ok(events),
            (None, SinkKind::File) if run.figures.ticks_done > 0 => {
                let (path, start) = (
                    FileSink::path(&self.folder_of(id), EventTopic::History),
                    Lines::start_of(user_id),
                );
                let search =
                    move || find_story(File::open(path)?.take(run.figures.file_bytes[0]), &start);
                let events = tokio::task::spawn_blocking(search)
                    .await
                    .map_err(io::Error::other)
                    .flatten()
                    .map_err(unreadable)?;
                if events.is_empty() {
                    Err(Problem::not_found("twin", user_id))
                } else {
                    Ok(events)
                }
            }
            (None, sink) if is_followed || sink == SinkKind::File => Ok(Vec::new()),
            (None, _) => Err(ProblemKind::NotFound.because(format!(
                "this run keeps the stories of the twins that it follows, and {} is none of them",
                excerpt(user_id)
            ))),
        }
    }

    /// The ticks that are done, as JSON Lines, and their length in bytes.
    pub async fn simulation_events(
        &self,
        actor: &Actor,
        process_id: &str,
        topic: EventTopic,
    ) -> Result<(impl Stream<Item = io::Result<Bytes>> + use<>, u64)> {
        let (id, run) = self.find_run(actor, process_id).await?;
        if run.sink != SinkKind::File {
            return Err(Problem::conflict("only a run whose sink is a file has a download"));
        }
        let bytes = run.figures.file_bytes[usize::from(topic == EventTopic::Intents)];
        let file = match bytes {
            0 => Either::Left(tokio::io::empty()),
            _ => Either::Right(
                tokio::fs::File::open(FileSink::path(&self.folder_of(id), topic))
                    .await
                    .map_err(unreadable)?,
            ),
        };
        Ok((ReaderStream::with_capacity(file.take(bytes), READ_BYTES), bytes))
    }
}

fn find_story(file: impl Read, start: &[u8]) -> io::Result<Vec<TwinEvent>> {
    let (mut lines, mut line, mut story) =
        (BufReader::with_capacity(READ_BYTES, file), Vec::new(), Story::default());
    while lines.read_until(b'\n', &mut line)? > 0 {
        if line.starts_with(start) {
            story.add(&line);
        }
        line.clear();
    }
    Ok(story.events())
}
