//! Every test that runs a whole server, in one binary because linking is slow.

#![allow(clippy::unwrap_used, clippy::panic)]

mod backups;
mod commands;
mod connections;
mod console;
mod durability;
mod field_cases;
mod files;
mod firmware;
mod fleet;
mod gateway;
mod harness;
mod history;
mod history_import;
mod ingest;
mod integrations;
mod isolation;
mod ledger;
mod mappings;
mod neighbours;
mod operation;
mod people;
mod reconciliation;
mod roles;
mod rules;
mod simulations;
mod stack;
mod thingsboard;
mod web;
