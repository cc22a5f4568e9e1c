//! Where Muster's data is kept: a module per table, the journal, shadows and local history.

#[macro_use]
mod sql;

pub mod api_keys;
pub mod commands;
pub mod devices;
mod error;
pub mod events;
mod folder;
pub mod history;
pub mod journal;
pub mod ledger;
pub mod presence;
pub mod products;
pub mod rejections;
pub mod shadows;
pub mod sign_in;
pub mod users;

pub use error::{Error, Result};
pub use folder::DataFolder;
pub use sql::{Db, On, Tx};

/// The tenant that a new server starts with.
pub const DEFAULT_TENANT: muster_model::TenantId = 1;
