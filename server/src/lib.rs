//! The `muster` binary: command line, settings, wiring and the HTTP API.

mod api;
mod cli;
mod client;
mod config;
mod demo;
pub mod doctor;
mod http;
mod reconcile;
mod server;
mod signing;
mod simulate;

pub use cli::run_command_line;
pub use config::{BrokerAccounts, Options};
pub use reconcile::Unexplained;
pub use server::Server;
