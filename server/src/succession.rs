//! Runs a server until it is told to stop: as the leader where it can be that, and else as a follower.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Result, bail};
use muster_model::{Problem, ProblemKind};
use muster_platform::{Clock, DataFolder, Entrances, Follower};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Options, Server,
    doors::{Doors, reachable},
};

const RETRY_AFTER: Duration = Duration::from_secs(1);

struct Succession<'a> {
    options: &'a Options,
    stopping: CancellationToken,
    doors: Option<Doors>,
    leader: watch::Sender<Entrances>,
    /// From then on a failure to start is an outage, and no mistake in the settings.
    has_run: bool,
}

pub async fn serve(options: &Options, open_files: u64, stopping: CancellationToken) -> Result<()> {
    let can_follow = options.services()?.can_be_shared();
    let mut this =
        Succession { options, stopping, doors: None, leader: Default::default(), has_run: false };
    let mut last_cause = String::new();
    while !this.stopping.is_cancelled() {
        let outcome = match Server::start_at(options, Clock::default(), &mut this.doors).await {
            Ok(server) => this.lead(server, open_files).await,
            Err(cause)
                if can_follow
                    && cause
                        .downcast_ref::<Problem>()
                        .is_some_and(|problem| problem.kind == ProblemKind::Conflict) =>
            {
                this.follow().await
            }
            failed => failed.map(drop),
        };
        if let Err(cause) = outcome {
            if !this.has_run || this.stopping.is_cancelled() {
                return Err(cause);
            } else if std::mem::replace(&mut last_cause, format!("{cause:#}")) != last_cause {
                tracing::error!(reason = last_cause, "the server cannot run, and will try again");
            }
            this.stopping.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
        }
    }
    Ok(())
}

/// Not in the log, because it may hold the set-up link. A closed stdout is no reason to stop.
fn greet(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

impl Succession<'_> {
    async fn lead(&mut self, server: Server, open_files: u64) -> Result<()> {
        self.has_run = true;
        let mqtt = server.mqtt.first().map(|(_, address)| address.to_string());
        tracing::info!(version = env!("CARGO_PKG_VERSION"), http = %server.http, mqtt, open_files, "started");
        greet(&server.greeting);
        if let Err(reason) = muster_footprint::release_code() {
            tracing::debug!(%reason, "the code of the start stays in memory");
        }
        // For visitors who came while it was following.
        let [http, consumers] = [Some(server.http), server.consumers_tls]
            .map(|bound| Some(reachable(bound?).to_string()));
        self.leader.send_replace(Entrances { http, consumers });
        if self.stopping.run_until_cancelled(server.platform.until_replaced()).await.is_none() {
            tracing::info!("stopping");
            self.doors = None;
            return server.stop().await;
        }
        tracing::warn!("another server has taken the lead");
        self.leader.send_replace(Entrances::default());
        // It can save nothing now, and the new leader replays the journal.
        let _ = server.stop().await;
        Ok(())
    }

    async fn follow(&mut self) -> Result<()> {
        let (options, services) = (self.options, self.options.services()?);
        if services.bucket.is_none() {
            tracing::warn!(
                "with no --s3-url, firmware images stay on the server that led when they were uploaded"
            );
        }
        let broker = services.broker.as_ref().map(|broker| broker.address()).unwrap_or_default();
        let (folder, doors) = (
            DataFolder::open(options.data_path())?.lock()?,
            Doors::kept_in(&mut self.doors, options)?,
        );
        let follower =
            Follower::open(services, folder, options.platform_settings(), Clock::default()).await?;
        let following = async {
            let own =
                doors.entrances(options, follower.own_host().await?)?.http.unwrap_or_default();
            let url = crate::server::own_url(options, doors.http.local_addr()?)?;
            let mut leader = self.leader.subscribe();
            let forwarding = async {
                let found = leader
                    .wait_for(|leader| leader.http.is_some())
                    .await?
                    .http
                    .clone()
                    .unwrap_or_default();
                if found == own {
                    bail!(
                        "the leader listens on {found} of its own machine: give each server an --http that the others can reach"
                    );
                }
                self.has_run = true;
                tracing::info!(version = env!("CARGO_PKG_VERSION"), leader = found, "following");
                greet(&format!(
                    "\nMuster is running, as a follower of {found}.\n\n  Web app   {url}\n  Broker    {broker}\n\n"
                ));
                Ok(doors.forward(leader).await?)
            };
            tokio::select! {
                ended = follower.follow(&own, &self.leader) => Ok(ended?),
                failed = forwarding => failed,
                () = self.stopping.cancelled() => Ok(()),
            }
        };
        let followed = following.await;
        self.leader.send_replace(Entrances::default());
        follower.stop().await?;
        followed
    }
}
