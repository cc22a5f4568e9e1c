//! Starts the queue, the uplink and each source.

use std::{io::IsTerminal, sync::Arc};

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
};
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    clock::Clock,
    commands::Router,
    firmware::{self, Depot},
    queue::Queue,
    settings::Settings,
    sources,
    status::{self, Board},
    uplink,
};

const UPWARD_MESSAGES: usize = 256;
const SIGXFSZ: i32 = 25;

/// Nothing needs saving at a stop, since nothing is acknowledged before it is on disk.
pub async fn until_stopped(settings: Settings) -> Result<()> {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("muster", tracing::Level::INFO))
        .try_init()?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // A limit on file size is then a write error like any other, and not the end of the process.
    let _file_too_large = signal(SignalKind::from_raw(SIGXFSZ))?;
    let (settings, board) = (Arc::new(settings), Board::default());
    let mut tasks = JoinSet::new();
    tasks.spawn(status::serve(status::listen(&settings)?, board.clone()));
    let clock = Arc::new(Clock::start());
    let queue = Queue::start(settings.clone(), clock.clone(), board.clone())?;
    let (upward, to_pass_up) = mpsc::channel(UPWARD_MESSAGES);
    let mut router = Router::new(clock.clone(), upward.clone());
    let depot = Depot::new(settings.clone());
    tasks.spawn(depot.clone().fetch_images());
    if let Some(listen) = settings.firmware.listen {
        let listener = TcpListener::bind(listen)
            .await
            .with_context(|| format!("cannot listen on {listen}"))?;
        tasks.spawn(firmware::http::serve(depot.clone(), listener));
    }
    for source in &settings.sources {
        let context = sources::Context {
            queue: queue.clone(),
            clock: clock.clone(),
            board: board.clone(),
            upward: upward.clone(),
            depot: depot.clone(),
            gateway: settings.server.username.clone(),
            source: source.clone(),
        };
        sources::start(context, &settings, &mut router, &mut tasks).await?;
    }
    tasks.spawn(uplink::run(settings, queue, board, router, depot, to_pass_up));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    loop {
        tokio::select! {
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            // Only standard input comes to an end, and what it gave has still to be forwarded.
            Some(ended) = tasks.join_next() => ended??,
        }
    }
}
