//! The `muster` binary: command line, settings, wiring and the HTTP API.

mod api;
mod backup;
mod cli;
mod client;
mod config;
mod demo;
pub mod doctor;
mod doors;
mod http;
mod reconcile;
mod server;
mod signing;
mod simulate;
mod succession;

pub use cli::run_command_line;
pub use config::{BrokerAccounts, Options};
pub use reconcile::Unexplained;
pub use server::Server;
