//! The engine and its processes, with no server around them.

#![allow(clippy::unwrap_used, clippy::panic)]

mod clock;
mod fleet;
mod in_flight;
mod intents;
mod outputs;
mod states;
mod support;
