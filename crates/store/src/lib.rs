//! Where Muster's data is kept: a module per table, the journal, shadows and history.

#[macro_use]
mod sql;

pub mod account_changes;
pub mod alerts;
pub mod api_keys;
pub mod audit;
pub mod backup;
pub mod bulk;
pub mod commands;
pub mod consumers;
pub mod dashboards;
pub mod devices;
mod error;
pub mod events;
pub mod export_table;
pub mod firmware;
mod folder;
pub mod gateways;
pub mod groups;
pub mod history;
pub mod invitations;
pub mod journal;
pub mod ledger;
pub mod mappings;
pub mod moving;
mod names;
pub mod outbox;
pub mod output;
pub mod presence;
pub mod products;
pub mod profile_table;
pub mod rejections;
pub mod restores;
pub mod retained;
pub mod rules;
pub mod servers;
pub mod set_aside;
pub mod shadows;
pub mod sightings;
pub mod sign_in;
pub mod simulations;
pub mod tenants;
pub mod unrolled;
pub mod users;
pub mod views;

pub use error::{Error, Result};
pub use folder::DataFolder;
pub use sql::{Db, On, Place, Tenure, Tx, postgres};

/// Is told what is being worked on, how much of that is done, and how much there is.
pub type Progress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);

/// The tenant that a new server starts with.
pub const DEFAULT_TENANT: muster_model::TenantId = 1;
