use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use muster_model::people::{NewApiKey, Role};
use muster_platform::{Actor, Clock, DataFolder, People};
use muster_store::Db;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    Options, backup,
    config::{LogFormat, Place},
    doctor, reconcile, signing, simulate, succession,
};

/// A self-hosted IoT platform that accounts for every record
#[derive(Parser)]
#[command(name = "muster", version)]
struct Cli {
    /// A TOML file with a key for each flag
    #[arg(long, global = true, env = "MUSTER_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<Options>),
    /// Try each service with the server's settings, and name the fix for what is wrong
    Doctor(Box<Options>),
    /// Copy all data into a new folder, also while the server runs
    Backup(Box<backup::Backup>),
    /// Verify a backup, and make a server's data of it
    Restore(Box<backup::Restore>),
    /// Move a stopped server's data to PostgreSQL and InfluxDB. Run it again to resume
    Migrate(Box<backup::Stores>),
    /// Account for every record that a gateway accepted. Exits with 3 on unexplained loss
    Reconcile(Box<reconcile::Request>),
    /// Run digital twins in virtual time, into files or as load for a server
    Simulate(Box<simulate::Request>),
    /// Sign firmware images
    #[command(subcommand)]
    Firmware(signing::Command),
    /// Manage API keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Manage users
    #[command(subcommand)]
    User(UserCommand),
}

#[derive(Subcommand)]
enum KeyCommand {
    /// Make an API key, and print it
    Create {
        #[command(flatten)]
        place: Place,
        /// What will use it
        #[arg(long, env = "MUSTER_NAME")]
        name: String,
        /// admin, operator or viewer
        #[arg(long, env = "MUSTER_ROLE")]
        role: Role,
    },
}

#[derive(Subcommand)]
enum UserCommand {
    /// Give a user a new random password, and print it
    ResetPassword {
        #[command(flatten)]
        place: Place,
        username: String,
    },
}

pub async fn run_command_line() -> Result<()> {
    let Cli { config, command } = Cli::parse();
    let actor = Actor::local("command line");
    match command {
        Command::Serve(options) => serve(options.over_file(config.as_deref())?).await,
        Command::Doctor(options) => {
            doctor::examine(
                &options.over_file(config.as_deref())?,
                &Clock::default(),
                &mut io::stdout(),
            )
            .await
        }
        Command::Backup(request) => request.run(config.as_deref()).await,
        Command::Restore(request) => request.run(config.as_deref()).await,
        Command::Migrate(stores) => stores.migrate(config.as_deref()).await,
        Command::Reconcile(request) => reconcile::print(*request, &mut io::stdout()).await,
        Command::Simulate(request) => simulate::run(*request, &mut io::stdout()).await,
        Command::Firmware(command) => signing::run(command, &mut io::stdout()),
        Command::Key(KeyCommand::Create { place, name, role }) => {
            let create = async |people: &People| {
                Ok(people.create_key(&actor, NewApiKey { name, role, groups: None }).await?.key)
            };
            let make_folder = |path: &Path| {
                if !path.exists() {
                    eprintln!(
                        "muster: making {}; the key works only for a server that uses this folder",
                        path.display()
                    );
                }
                DataFolder::open(path)
            };
            print_secret(place.open(config.as_deref(), make_folder).await?, create).await
        }
        Command::User(UserCommand::ResetPassword { place, username }) => {
            let reset =
                async |people: &People| Ok(people.reset_password(&actor, &username).await?);
            print_secret(place.open(config.as_deref(), DataFolder::open_existing).await?, reset)
                .await
        }
    }
}

async fn print_secret(db: Db, make: impl AsyncFnOnce(&People) -> Result<String>) -> Result<()> {
    let people = People::new(db, Clock::default());
    let secret = make(&people).await;
    people.close().await;
    Ok(writeln!(io::stdout(), "{}", secret?)?)
}

async fn serve(options: Options) -> Result<()> {
    start_logging(&options)?;
    // Each device takes a descriptor, and the usual soft limit is 1,024.
    let open_files = rlimit::increase_nofile_limit(u64::MAX)?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stopping = CancellationToken::new();
    let signalled = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        stopping.cancel();
        std::future::pending().await
    };
    tokio::select! {
        served = succession::serve(&options, open_files, stopping.clone()) => served?,
        () = signalled => {}
    }
    tracing::info!("stopped");
    Ok(())
}

fn start_logging(options: &Options) -> Result<()> {
    let level = options.log_level.as_deref().unwrap_or("info");
    let level: LevelFilter = level
        .parse()
        .ok()
        .with_context(|| format!("--log-level is {level:?}: use error, warn, info or debug"))?;
    // Libraries may log whole packets and queries, and with them passwords.
    let targets = Targets::new()
        .with_target("muster", level)
        .with_target("tower_sessions", level.min(LevelFilter::ERROR));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal());
    let lines = match options.log_format {
        Some(LogFormat::Json) => lines.json().flatten_event(true).boxed(),
        Some(LogFormat::Text) | None => lines.with_target(false).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines).with(targets).try_init()?)
}
